"""A query that reads the clock, chance or anything else outside its tables runs every time."""

import re
from pathlib import Path

import duckdb

SOURCE = Path(__file__).parent.parent / "crates/duck/src/volatility.rs"
LISTED = set(re.findall(r'"(\w+)"', SOURCE.read_text()))

# DuckDB marks these as unstable, but here they follow from their arguments.
STEADY = set(
    """
    + - century date_diff date_part date_sub date_trunc datediff datepart datesub datetrunc day dayname
    dayofmonth dayofweek dayofyear decade era generate_series hour isodow isoyear julian last_day
    make_timestamptz microsecond millennium millisecond minute month monthname quarter range second strftime
    time_bucket timezone timezone_hour timezone_minute week weekday weekofyear year yearweek
    current_database current_schema current_schemas in_search_path error setseed sleep_ms write_log
    """.split()  # noqa: SIM905
)

VOLATILE = [
    "select age(timestamp '2020-01-01') as v",
    "select born.age() as v from (select timestamp '2020-01-01' as born)",
    "select current_date.year() as v",
    "select ago(interval 1 day) as v",
    "select pg_conf_load_time() as v",
    "select current_setting('threads') as v",
    "select reservoir_quantile(range, 0.5) as v from range(9)",
    "select count(*) as v from pg_timezone_names() where is_dst",
    "from range(9) using sample 2",
    "from 'loose.csv'",
    "from glob('*.csv')",
]
FIXED = [
    "select age(timestamp '2021-01-01', timestamp '2020-01-01') as v",
    "select 'now' as now, month(date '2026-01-01') as today",
    "from range(9) using sample 2 (reservoir, 1)",
]


def test_only_volatile_queries_run_again(project):
    project.write("loose.csv", "a\n1\n")
    for number, query in enumerate([*VOLATILE, *FIXED]):
        project.write(f"tables/q/s{number}.sql", query)
    project.run()
    running = {step["name"] for step in project.json("plan")["steps"] if step["action"] == "run"}
    assert running == {f"q.s{number}" for number in range(len(VOLATILE))}


def test_every_unstable_function_and_macro_of_duckdb_is_known():
    functions = duckdb.sql(
        "select function_name, stability, macro_definition from duckdb_functions()"
        " where function_type in ('scalar', 'aggregate', 'macro')"
    ).fetchall()
    unstable = {name for name, stability, _ in functions if stability not in (None, "CONSISTENT")}
    assert unstable - STEADY - LISTED == set()
    unsteady = (unstable - STEADY) | {"current_timestamp", "current_time", "localtime", "localtimestamp"}
    for name, _, body in functions:
        words = set(re.findall(r"\w+", re.sub("'[^']*'", "", body or "")))
        if words & unsteady or any(word.startswith(("duckdb_", "pragma_")) for word in words):
            assert name in LISTED, body


def test_duckdb_takes_no_text_for_the_present_time():
    for word in ("now", "today", "yesterday", "tomorrow"):
        casts = ", ".join(
            f"try_cast('{word}' as {kind})" for kind in ("date", "time", "timestamp", "timestamptz")
        )
        assert duckdb.sql(f"select columns(*) is null from (select {casts})").fetchall() == [(True,) * 4]
