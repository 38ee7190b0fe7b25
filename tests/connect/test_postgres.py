"""PostgreSQL's own types, and names that would be SQL if they were not quoted."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from systems import configure, toml


@pytest.fixture
def system(make):
    system = make("postgres")
    system.execute(f"create schema {system.schema}; set search_path = {system.schema}")
    system.settings["schema"] = system.schema
    return system


def test_its_types_arrive_exactly(system, project):
    columns = {
        "1.50::numeric(5, 2)": ("decimal(5,2)", "1.50"),
        "0.123456789012345678901::numeric": ("decimal(38,21)", "0.123456789012345678901"),
        "'00000000-0000-0000-0000-000000000001'::uuid": ("uuid", "00000000-0000-0000-0000-000000000001"),
        "'{\"a\": 1.10}'::jsonb": ("json", '{"a": 1.10}'),
        "interval '-14 months 3 days -04:05:06.000007'": (
            "interval",
            "-1 year -2 months 3 days -04:05:06.000007",
        ),
        "'sad'::mood": ("text", "sad"),
        "'10.0.0.0/8'::cidr": ("text", "10.0.0.0/8"),
        "array[1, null]": ("list<int32>", "[1, NULL]"),
        "array[1.50]": ("list<text>", "[1.50]"),
        "time '23:59:59.999999'": ("time", "23:59:59.999999"),
        "'nan'::float4": ("float32", "nan"),
    }
    system.execute("create type mood as enum ('sad')")
    system.execute(
        f"create table t as select {', '.join(f'{sql} as c{at}' for at, sql in enumerate(columns))}"
    )
    system.execute("insert into t default values")
    configure(project, system.settings, {"raw.t": {"connection": "it", "table": "t"}})
    project.run()
    texts, nulls = project.rows("select columns(*)::varchar from raw.t order by c0")
    assert list(zip(project.types("raw.t").values(), texts, strict=True)) == list(columns.values())
    assert set(nulls) == {None}


def test_values_that_cannot_be_stored_are_named(system, project):
    refused = {
        "'infinity'::timestamptz": "infinity",
        "'nan'::numeric": "NaN",
        "array[[1], [2]]": "{{1},{2}}",
        "1e40": "1" + "0" * 40,
    }
    queries = {
        f"raw.t{at}": {"connection": "it", "query": f"select {sql} as odd"} for at, sql in enumerate(refused)
    }
    configure(project, system.settings, queries)
    for step, value in zip(project.json("run", code=1)["steps"], refused.values(), strict=True):
        assert "column `odd`" in step["error"]["message"] and value in step["error"]["message"]


def test_a_source_cannot_write(system, project):
    system.execute("create sequence counter")
    configure(project, system.settings, {"raw.t": {"connection": "it", "query": "select nextval('counter')"}})
    assert "read-only transaction" in project.error()


def test_our_types_arrive_exactly(system, project):
    key = uuid.uuid4()
    columns = {
        f"'{key}'::uuid": key,
        '\'{"b": 1, "a": 2}\'::json': {"b": 1, "a": 2},
        "interval '2 days 3 microseconds'": dt.timedelta(2, 0, 3),
        "['a', null]": ["a", None],
        "[[1], []]": [[1], []],
        "{'at': date '2024-01-02'}": {"at": "2024-01-02"},
        "time '01:02:03.000004'": dt.time(1, 2, 3, 4),
        "'b'::enum('a', 'b')": "b",
        "null": None,
    }
    selected = ", ".join(f"{sql} as c{at}" for at, sql in enumerate(columns))
    query = f"select {selected} union all by name select null as c0"
    configure(project, system.settings)
    project.write("tables/a/t.sql", f"--| deliver = {toml(system.target('t'))}\n{query}")
    project.run()
    assert system.execute("select * from t order by c0").fetchall() == [
        tuple(columns.values()),
        (None,) * len(columns),
    ]


def test_any_decimal_goes_there_and_back(system, project, other):
    chance = random.Random(6)

    def digits(most):
        return chance.choice("+-") + "".join(chance.choices("0001239", k=chance.randint(1, most)))

    kinds = [(38, 0), (38, 38), (38, 17), (18, 3), (9, 9), (5, 1), (4, 0)]
    columns = {
        f"d{p}_{s}": pa.array([Decimal(f"{digits(p)}e-{s}") for _ in range(500)], pa.decimal128(p, s))
        for p, s in kinds
    }
    project.parquet("tables/raw/t.parquet", table := pa.table(columns))
    configure(project, system.settings, {"raw.t": {"deliver": system.target("t")}})
    project.run()
    assert system.read("t") == table.to_pylist()
    configure(other, system.settings, {"raw.t": system.source("t")})
    other.run()
    assert other.arrow("raw.t") == table


def test_names_stay_names(system, project, other):
    name, column = "x\"; drop table victim; --\\'", "a\"b'; --"
    locator = {"connection": "it", "table": '"' + name.replace('"', '""') + '"'}
    system.execute("create table victim ()")
    configure(project, system.settings, {"raw.t": {"deliver": locator}})
    configure(other, system.settings, {"raw.t": locator | {"cursor": column, "key": column}})
    for rows in (["'); --\\"], ["'); --\\", "z"], ["zz"]):
        project.parquet("tables/raw/t.parquet", pa.table({column: rows}))
        project.run()
        other.run()
    assert system.names() == [("victim",), (name,)]
    assert other.rows("from raw.t order by 1") == [("'); --\\",), ("z",), ("zz",)]


def test_a_cursor_starts_over_for_a_new_column_and_moves_only_with_a_commit(system, project):
    system.execute("create table t as select id, id as turn from generate_series(1, 3) id")
    configure(project, system.settings, {"raw.t": system.source("t", cursor="turn", key="id")})
    project.run()
    system.execute("alter table t add more int default 7")
    assert project.run() == {"raw.t": "built"}
    system.execute("insert into t values (4, 4, 7), (5, 5, 7)")
    broken = project.write("tables/b/broken.sql", "select error('no') as a from raw.t")
    project.run(code=1)
    broken.unlink()
    project.run()
    assert project.rows("select id, more from raw.t order by id") == [(number, 7) for number in range(1, 6)]


def test_a_step_timeout_stops_a_slow_query(system, project):
    configure(
        project,
        system.settings,
        {"raw.t": {"connection": "it", "query": "select pg_sleep(600)", "timeout": "1s"}},
    )
    assert "timed out" in project.error()


def test_a_cursor_follows_a_numeric_column_that_grows(system, project):
    system.execute("create table t (id int, amount numeric)")
    configure(project, system.settings, {"raw.t": system.source("t", cursor="id", key="id")})
    amounts = []
    for amount in ("1", "0.125", "2.5", "1e25"):
        project.run()
        amounts.append(Decimal(amount))
        system.execute("insert into t values (%s, %s)", [len(amounts), amounts[-1]])
    project.run()
    assert sorted(project.arrow("raw.t")["amount"].to_pylist()) == sorted(amounts)
