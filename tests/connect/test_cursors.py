"""A source with a cursor keeps the rows that its database has purged, and never mixes two tables."""

import sqlite3
from decimal import Decimal

import pytest
from systems import configure


class Source:
    """`raw.t` has the rows 1 to 3, of which the database has purged the first."""

    def __init__(self, system, project):
        self.system, self.project, self.execute = system, project, system.execute
        system.execute(f"create schema {system.schema}; set search_path = {system.schema}")
        system.settings["schema"] = system.schema
        system.execute("create table t (id int, n int, x numeric, seen int)")
        system.execute("insert into t select i, i * 10, 1.5, i from generate_series(1, 3) i")
        self.set()
        project.run()
        system.execute("delete from t where id = 1")

    def set(self, **options):
        source = {"connection": "it", "table": "t", "cursor": "seen", "key": "id"} | options
        source = {name: value for name, value in source.items() if value is not None}
        configure(self.project, self.system.settings, {"raw.t": source})

    def run(self, columns):
        self.project.run()
        return self.project.rows(f"select {columns} from raw.t order by all")


@pytest.fixture
def source(make, project):
    return Source(make("postgres"), project)


def test_a_numeric_that_follows_its_values_is_no_reason_to_fetch_again(source, project):
    source.execute("update t set n = 0 where id = 2; insert into t values (4, 40, 2.25, 4)")
    assert project.run() == {"raw.t": "incremental"}
    source.execute("insert into t values (5, 50, 3, 5)")
    assert source.run("n") == [(10,), (20,), (30,), (40,), (50,)]
    assert sum(project.arrow("raw.t")["x"].to_pylist()) == Decimal("9.75")
    assert project.json("run")["commit"] is None


@pytest.mark.parametrize(
    ("change", "columns", "expected"),
    [
        ("add more int default 7", "n, more", [(10, None), (20, 7), (30, 7)]),
        ("drop n", "id, n", [(1, 10), (2, None), (3, None)]),
        ("rename n to m", "n, m", [(10, None), (None, 20), (None, 30)]),
        ("alter n type float8 using n + 0.5", "n", [(10,), (20.5,), (30.5,)]),
        ("alter n type text", "n", [("10",), ("20",), ("30",)]),
        ("alter id type text", "id", [("1",), ("2",), ("3",)]),
        ("alter seen type text", "seen", [("1",), ("2",), ("3",)]),
    ],
)
def test_changed_columns_keep_the_purged_rows(source, project, change, columns, expected):
    source.execute(f"alter table t {change}")
    assert source.run(columns) == expected
    source.execute("insert into t (id, seen) values ('4', '4')")
    assert project.run() == {"raw.t": "incremental"}
    assert project.rows("select count(*) from raw.t") == [(4,)]


def test_an_added_column_is_an_append(source, project):
    source.execute("alter table t add more int default 7; insert into t values (0, 0, 0, 4, 8)")
    project.run()
    assert project.rows("select id, more from raw.t") == [(1, None), (2, 7), (3, 7), (0, 8)]
    assert "append" in project.call("log", "raw.t").stdout


def test_purged_values_that_the_new_type_cannot_hold_stop_the_source(source, project):
    source.execute("alter table t alter n type boolean using n > 20")
    assert "`n` is boolean in the database" in project.error()
    source.set(types={"n": "int"})
    assert source.run("id, n") == [(1, 10), (2, 0), (3, 1)]


@pytest.mark.parametrize("edit", [{"cursor": "id"}, {"key": "n"}, {"types": {"n": "bigint"}}])
def test_edited_options_keep_the_purged_rows(source, edit):
    source.execute("update t set n = 21 where id = 2")
    source.set(**edit)
    assert source.run("id, n") == [(1, 10), (2, 21), (3, 30)]


def test_a_key_that_does_not_tell_rows_apart_is_refused(source, project):
    source.execute("update t set n = 10 where id = 2")
    source.set(key="n")
    assert "is repeated" in project.error()
    source.set()
    source.execute("insert into t values (4, 1, 1, 4), (4, 2, 1, 4)")
    assert "is repeated" in project.error()
    assert "is repeated" in project.error("raw.t", "--full-refresh")


def test_of_rows_with_one_key_the_one_with_the_highest_cursor_is_kept(source, project):
    source.execute("insert into t values (2, 22, 1, 5), (2, 21, 1, 4)")
    for arguments in ([], ["raw.t", "--full-refresh"]):
        [step] = project.json("run", *arguments)["steps"]
        assert "repeats in the database" in step["warnings"][0]["message"]
        assert project.rows("select n from raw.t where id = 2") == [(22,)]


@pytest.mark.parametrize("edit", ["table", "query", "connection"])
def test_another_table_is_taken_only_if_that_loses_no_row(source, project, edit):
    other = f"{source.system.schema}_other"
    source.execute(f"create schema {other}; create table {other}.t as select id, 0 as n, x, 0 as seen from t")
    if edit == "connection":
        source.system.settings["schema"] = other
    edits = {"table": {"table": f"{other}.t"}, "query": {"table": None, "query": f"select * from {other}.t"}}
    source.set(**edits.get(edit, {}))
    assert "lacks 1 row" in project.error()
    assert project.rows("select sum(n) from raw.t") == [(60,)]
    source.execute(f"insert into {other}.t values (1, 0, 0, 0)")
    assert source.run("id, n") == [(1, 0), (2, 0), (3, 0)]


def test_a_full_refresh_drops_the_purged_rows(source, project):
    source.set(table=None, query="select * from t")
    project.run(code=1)
    project.run("raw.t", "--full-refresh")
    assert source.run("id") == [(2,), (3,)]


def test_a_failed_fetch_leaves_the_cursor(source, project):
    source.execute("insert into t values (4, 40, 'nan', 4), (5, 50, 1, 5)")
    assert "NaN" in project.error()
    source.execute("update t set x = 1 where id = 4")
    assert source.run("id") == [(1,), (2,), (3,), (4,), (5,)]


def test_a_cursor_that_cannot_be_read_is_an_error(source, project):
    [path] = project.root.glob(".tablemill/*.db")
    with sqlite3.connect(path) as catalog:
        assert catalog.execute("update builds set state = substr(state, 1, 20)").rowcount
    catalog.close()
    assert "the saved cursor cannot be read" in project.error()
    assert project.rows("select count(*) from raw.t") == [(3,)]


def test_a_key_that_is_spelled_otherwise_in_its_new_type_is_not_kept_twice(source, project):
    source.execute(
        "create table u (id text, seen int); insert into u values (upper(gen_random_uuid()::text), 1)"
    )
    source.set(table="u")
    project.run("raw.t", "--full-refresh")
    source.execute("alter table u alter id type uuid using id::uuid")
    assert "spelled otherwise" in project.error()


def test_a_cursor_of_short_floats_misses_no_tie(source, project):
    source.execute("create table u (id int, seen real); insert into u values (1, 0.7)")
    source.set(table="u")
    project.run("raw.t", "--full-refresh")
    source.execute("insert into u values (2, 0.7)")
    assert source.run("id") == [(1,), (2,)]
