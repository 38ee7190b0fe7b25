"""What holds for every kind of external table."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pytest
from systems import configure, toml

STORES = ["disk", "azure", "s3", "gcs"]
CATALOGS = ["iceberg rest", "iceberg sql", "databricks delta", "databricks iceberg"]
DATABASES = ["postgres", "snowflake", "bigquery"]
KINDS = [f"{kind} on {store}" for kind in ("files", "delta") for store in STORES] + CATALOGS + DATABASES

VALUES = {
    "big": ("9223372036854775707", 9223372036854775707),
    "small": ("(-7)::tinyint", -7),
    "unsigned": ("18446744073709551615::ubigint", 18446744073709551615),
    "ratio": ("0.1::double", 0.1),
    "money": ("-12345678901234.50::decimal(18, 2)", Decimal("-12345678901234.50")),
    "words": ("'it''s \"é\" \\ 🙂' || chr(10)", 'it\'s "é" \\ 🙂\n'),
    "blank": ("''", ""),
    "not_null": ("'\\N'", "\\N"),
    "bytes": ("'\\x00\\xFF'::blob", b"\0\xff"),
    "flag": ("true", True),
    "day": ("date '1969-12-31'", dt.date(1969, 12, 31)),
    "wall": ("timestamp '2024-03-31 02:30:00.123456'", dt.datetime(2024, 3, 31, 2, 30, 0, 123456)),
    "instant": ("timestamptz '2024-03-31 02:30:00.000001+02'", dt.datetime(2024, 3, 31, 0, 30, 0, 1, dt.UTC)),
    "whole_nanos": ("timestamp_ns '2024-01-01 00:00:00.000001'", dt.datetime(2024, 1, 1, 0, 0, 0, 1)),
}
EXPECTED = [
    {"id": 1} | {name: value for name, (_, value) in VALUES.items()},
    {"id": 2} | dict.fromkeys(VALUES),
]
COLUMNS = ", ".join(f"{sql} as {name}" for name, (sql, _) in VALUES.items())
TYPED = f"select 1 as id, {COLUMNS} union all by name select 2 as id"


def people(*ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "name": [f"n{id}" for id in ids]})


def sent(report):
    """What each delivery of a run did, by its table."""
    return {
        entry["table"]: (entry["action"] or entry["status"], entry["rows"])
        for entry in report.get("deliveries", [])
    }


def by_id(table):
    rows = ({name.lower(): value for name, value in row.items()} for row in table.to_pylist())
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_is_written_and_read_by_us_and_by_its_own_client(kind, make, project, other):
    system = make(kind)

    def deliver(**theirs):
        configure(project, system.settings, {"raw.events": {"deliver": [system.target("events")]}})
        project.write(
            "tables/a/takeover.sql",
            f"--| deliver = {toml([system.target('theirs', **theirs)])}\n"
            "select 5::bigint as id, 'ours' as name",
        )

    system.add("theirs", people(1, 2))
    deliver()
    project.write("tables/raw/events/1.csv", "id,name\n1,a\n2,b\n")
    project.write("tables/a/typed.sql", f"--| deliver = {toml([system.target('typed')])}\n{TYPED}")
    project.write(
        "tables/a/nothing.sql",
        f"--| deliver = {toml([system.target('nothing')])}\nselect 1 as id where false",
    )
    report = project.json("run", code=1)
    created = {"raw.events": ("created", 2), "a.typed": ("created", 2), "a.nothing": ("created", 0)}
    assert sent(report) == created | {"a.takeover": ("failed", None)}, project.call("deliveries").stdout
    assert "Tablemill did not create it" in json.dumps(project.json("deliveries"))
    expected = EXPECTED
    if kind == "snowflake":
        # fakesnow sends any client a null timestamp as 1970, so those nulls are looked for in place.
        moments = {name: value for name, value in EXPECTED[0].items() if isinstance(value, dt.datetime)}
        nulls = " and ".join(f"{name} is null" for name in moments)
        assert system.execute(f"select id from {system.schema}.typed where {nulls}").fetchall() == [(2,)]
        epochs = {name: dt.datetime(1970, 1, 1, tzinfo=value.tzinfo) for name, value in moments.items()}
        expected = [EXPECTED[0], EXPECTED[1] | epochs]
    assert by_id(system.read("typed")) == expected
    assert (system.rows("nothing"), system.rows("theirs")) == ([], [(1, "n1"), (2, "n2")])

    configure(
        other, system.settings, {f"in.{name}": system.source(name) for name in ("typed", "nothing", "theirs")}
    )
    assert set(other.run().values()) == {"built"}
    assert by_id(other.arrow("in.typed")) == expected
    assert [name.lower() for name in other.types("in.nothing")] == ["id"]
    system.add("theirs", people(3))
    again, grown = ("built", "built") if system.is_database else ("unchanged", "incremental")
    assert other.run() == {"in.typed": again, "in.nothing": again, "in.theirs": grown}
    assert other.rows('from "in".theirs order by id') == [(1, "n1"), (2, "n2"), (3, "n3")]

    deliver(overwrite=True)
    project.write("tables/raw/events/2.csv", "id,name\n3,c\n")
    assert sent(project.json("run")) == {"raw.events": ("appended", 1), "a.takeover": ("replaced", 1)}
    assert (system.rows("events"), system.rows("theirs")) == ([(1, "a"), (2, "b"), (3, "c")], [(5, "ours")])

    # A new store must claim the table, and may then give it other columns.
    configure(other, system.settings)
    # BigQuery's emulator, unlike BigQuery, keeps a table's columns when a load replaces it.
    row = {"id": 2**40, "name": "x"} if kind == "bigquery" else {"id": "x", "more": 2**40}
    columns = ", ".join(f"{value!r} as {name}" for name, value in row.items())
    other.write("tables/a/new.sql", f"--| deliver = {toml([system.target('events')])}\nselect {columns}")
    assert "another store delivered" in other.call("run", code=1).stderr
    assert sent(other.json("store", "claim")) == {"a.new": ("replaced", 1)}
    assert by_id(system.read("events")) == [row]


@pytest.mark.parametrize(
    "kind", ["files on azure", "files on s3", "files on gcs", "delta on disk", *CATALOGS, *DATABASES]
)
def test_a_check_writes_reads_and_leaves_nothing(kind, make, project):
    system = make(kind)
    system.add("theirs", people(1))
    configure(project, system.settings, {"raw.a": system.source("theirs", deliver=[system.target("ours")])})
    before = system.names()
    findings = project.json("connection", "check")
    assert [(finding["access"], finding["ok"]) for finding in findings] == [
        ("read", True),
        ("read", True),
        ("write", True),
    ]
    assert system.names() == before


@pytest.mark.parametrize("kind", DATABASES)
def test_a_cursor_fetches_only_what_is_at_or_past_it(kind, make, project):
    system = make(kind)

    def add(*rows):
        ids, names, hours = zip(*rows, strict=True)
        times = [hour and dt.datetime(2026, 1, 1, hour, 0, 0, 7, dt.UTC) for hour in hours]
        system.add(
            "accounts",
            pa.table({"id": ids, "name": names, "seen": pa.array(times, pa.timestamp("us", "UTC"))}),
        )

    add((1, "a", 1), (2, "b", 2))
    # BigQuery's emulator has the results of queries in its REST API alone.
    system.settings.pop("storage_endpoint", None)
    sources = {
        "raw.accounts": system.source("accounts", cursor="seen", key=["id"]),
        "raw.named": {
            "connection": "it",
            "query": f"select name from {system.schema}.accounts; -- all",
            "cursor": "name",
            "key": "name",
        },
    }
    configure(project, system.settings, sources)
    assert set(project.run().values()) == {"built"}
    add((1, "it's \\", 3), (3, "same time", 2), (4, "no time", None), (5, "too early", 1))
    assert set(project.run().values()) == {"incremental"}
    expected = [(1, "it's \\"), (2, "b"), (3, "same time"), (4, "no time")]
    assert project.rows("select id, name from raw.accounts order by id") == expected
    assert project.json("run")["commit"] is None
    project.run("raw.accounts", "--full-refresh")
    assert (5, "too early") in project.rows("select id, name from raw.accounts")
