"""The messages of DuckDB that Tablemill reads, where its structured errors do not say enough.

A release that words one otherwise costs a hint or a shortcut, and never a wrong table.
These tests then say which.
"""

import duckdb
import pytest


@pytest.mark.parametrize(
    ("query", "words"),
    [
        # duck/src/results.rs
        ("select 170141183460469231731687303715884105727::hugeint::decimal(38, 0)", "DECIMAL(38,0)"),
        # duck/src/failure.rs
        ("select t.b from t", 'does not have a column named "b"'),
        # engine/src/execute/query/stand_in.rs
        ("from t join t as u using (b)", 'Column "b"'),
        ("select * exclude (b) from t", 'Column "b"'),
        ("select a from t, t as u", "Ambiguous"),
        # engine/src/udtf/arguments.rs
        ("select other.a from t", "not found"),
    ],
)
def test_wording(query, words):
    with pytest.raises(duckdb.Error) as raised:
        duckdb.execute(f"with t as (select 1 as a) {query}").fetchall()
    assert words in str(raised.value)


def test_wide_integers_are_told_from_a_querys_own_failing_cast(project):
    wide = "(range + 1)::hugeint << 70"
    project.write("tables/q/wide.sql", f"select {wide} as n, {{'n': [{wide}]}} as nested from range(1)")
    project.run()
    assert project.rows("select n::varchar, nested.n[1]::varchar from q.wide") == [(str(2**70),) * 2]
    project.write(
        "tables/q/wide.sql", f"select 1::hugeint as n, ({wide})::decimal(38, 0)::int as m from range(1)"
    )
    assert "more than 38 digits" not in project.error()
