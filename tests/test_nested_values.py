"""Objects inside pandas and R columns, times at the ends of their range, indexes, and empty frames."""

import datetime as dt
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import Project
from test_values import IMPORTS, identity

import tablemill as tm
from tablemill._frames.pandas import to_arrow

DAY, NOON = dt.date(2026, 1, 1), dt.datetime(2026, 1, 1, 12)
TOKYO = dt.timezone(dt.timedelta(hours=9))
NESTINGS = [
    lambda a, b: [a, b],
    lambda a, b: [[a, b]],
    lambda a, b: [{"at": a}, None, {"at": b}],
    lambda a, b: [{"k": [{"at": a}]}, {"k": None}, {"k": [None, {"at": b}]}],
    lambda a, b: [(a,), np.array([b], dtype=object)],
]


def stored(values):
    return to_arrow(pd.DataFrame({"odd": pd.Series(values, dtype=object)}), {})["odd"]


def steps_of(project, code):
    return {step["name"]: step for step in project.json("run", "--keep-going", code=code)["steps"]}


@pytest.mark.parametrize(
    "pair",
    [
        (DAY, NOON),
        (NOON, NOON.replace(tzinfo=TOKYO)),
        (True, 2),
        (Decimal("0.1"), 0.5),
        ("a", b"a"),
        (2**53 + 1, 0.5),
        (2**70, 0.5),
        (10**40, 1),
        (Decimal("Infinity"), Decimal(1)),
        (dt.time(1, tzinfo=TOKYO), dt.time(2)),
        (np.timedelta64(1, "s"), 1),
        (dt.datetime(9999, 1, 1), pd.Timestamp(1)),
        ({1: 2}, {"a": 2}),
    ],
    ids=repr,
)
def test_objects_that_one_type_cannot_hold_are_refused_at_any_depth(pair):
    for nest in NESTINGS:
        for a, b in (pair, pair[::-1]):
            with pytest.raises(tm.Error, match="column `odd"):
                stored(nest(a, b))


def test_random_nested_objects_come_back_equal():
    pick = random.Random(1)
    leaves = [
        [1, -(2**63), 2**70],
        [1, np.int8(3), np.uint32(2**32 - 1)],
        [1, 0.5, np.float32(0.25)],
        [Decimal("1.50"), 2, Decimal("1E-20")],
        [NOON, pd.Timestamp("2026-01-01 00:00:00.000000001")],
        [NOON.replace(tzinfo=TOKYO), NOON.replace(tzinfo=dt.UTC), pd.Timestamp(1, tz="Europe/Paris")],
        [dt.timedelta(days=1), pd.Timedelta(1)],
        [DAY, dt.date.max],
        ["", "é"],
        [b"", b"\xff"],
        [True, np.False_],
    ]

    def maker(depth):
        shape = pick.choice(["leaf", "list", "dict"]) if depth else "leaf"
        if shape == "leaf":
            choices = pick.choice(leaves)
            return lambda: pick.choice([None, *choices])
        first, second = maker(depth - 1), maker(depth - 1)
        if shape == "list":
            return lambda: pick.choice([None, [first() for _ in range(pick.randrange(3))]])
        return lambda: pick.choice([None, {"a": first(), "b": second()}])

    for _ in range(200):
        make = maker(3)
        values = [make() for _ in range(8)]
        assert stored(values).to_pylist() == values


def test_objects_that_pyarrow_would_change():
    assert stored([np.uint64(2**64 - 1), -1]).to_pylist() == [2**64 - 1, -1]
    far = np.datetime64("20000-01-01T00:00:00", "us")
    assert stored([pd.Timestamp(far), None]).cast(pa.int64()).to_pylist() == [far.astype(int), None]
    assert stored([np.datetime64("2026-01-01"), DAY]).to_pylist() == [DAY, DAY]
    assert stored([NOON.replace(tzinfo=TOKYO), NOON.replace(tzinfo=dt.UTC)]).type.tz == "UTC"
    with pytest.raises(tm.Error, match="column `odd` mixes types"):
        to_arrow(pd.DataFrame({"odd": pd.Series([DAY, NOON], dtype="category")}), {})


R_COLUMNS = {
    "list(data.frame(at = day), data.frame(at = noon))": "2026-01-01 (Date) and 2026-01-01 12:00:00",
    "list(list(day), list(noon))": "different types",
    "list(noon, tokyo)": "POSIXct with a zone",
    "list(data.frame(a = TRUE), data.frame(a = 2L))": "TRUE (logical) and 2 (integer)",
    "list(data.frame(a = 1), data.frame(a = 1, b = 2))": "data.frame of a, b",
    "list(day, day + Inf)": "infinite",
    "day + c(0, 1e10)": "10000020454 days",
    "noon + c(0, 1e14)": "out of range",
    "list(data.frame(a = 1L), data.frame(a = 1.5))": ["[{'a': 1.0}]", "[{'a': 1.5}]"],
    "list(list(1L), list(integer(), 1.5))": ["[[1.0]]", "[[], [1.5]]"],
    "list(NA, day)": ["[NULL]", "[2026-01-01]"],
    "list(data.frame(at = NA), data.frame(at = day))": ["[{'at': NULL}]", "[{'at': 2026-01-01}]"],
    "list(as.raw(1), raw())": ["\\x01", ""],
    "list(tokyo, as.POSIXct('2026-01-01 12:00', 'UTC'))": [
        "['2026-01-01 03:00:00+00']",
        "['2026-01-01 12:00:00+00']",
    ],
}


def test_r_list_columns_keep_every_value_or_fail(project):
    for position, column in enumerate(R_COLUMNS):
        project.write(
            f"tables/v/r{position}.R",
            f"""\
            r{position} <- function() {{
              day <- as.Date("2026-01-01"); noon <- as.POSIXct("2026-01-01 12:00")
              tokyo <- as.POSIXct("2026-01-01 12:00", "Asia/Tokyo")
              frame <- data.frame(n = 1:2); frame$odd <- {column}; frame
            }}""",
        )
    steps = steps_of(project, 1)
    for position, (column, expected) in enumerate(R_COLUMNS.items()):
        error = steps[f"v.r{position}"]["error"]
        if isinstance(expected, str):
            assert error and "column `odd`" in error["message"] and expected in error["message"], (
                column,
                error,
            )
        else:
            assert not error, (column, error)
            assert project.rows(f"select odd::text from v.r{position} order by n") == [(e,) for e in expected]


INFINITE = [
    "'infinity'::timestamp",
    "'-infinity'::timestamptz",
    "'infinity'::timestamp_ns",
    "'-infinity'::date",
    "[{'at': 'infinity'::timestamp}]",
    "map {'k': 'infinity'::date}",
]


def test_infinity_passes_through_arrow_and_fails_where_it_would_be_a_date(project):
    for position, value in enumerate(INFINITE):
        project.write(f"tables/v/given{position}.sql", f"select {value} as odd union all select null")
        for form in ("pandas", "lazy", "r", "arrow", "r_arrow"):
            identity(project, form, f"{form}{position}", f"v.given{position}")
    steps = steps_of(project, 1)
    for position in range(len(INFINITE)):
        for form in ("pandas", "lazy", "r"):
            message = steps[f"v.{form}{position}"]["error"]["message"]
            assert "column `odd` holds" in message and "infinity" in message
        for form in ("arrow", "r_arrow"):
            [(text,)] = project.rows(f"select max(odd::text) from v.{form}{position}")
            assert "infinity" in text
    for form in ("pandas", "polars", "spark"):
        with pytest.raises(tm.Error, match="column `odd` holds infinity"):
            tm.open(project.root).read("v.given0", form)
    assert project.rows(f"select {INFINITE[0]}, {INFINITE[4]}") == [("infinity", [{"at": "infinity"}])]
    assert (
        project.call("sql", "--format", "csv", "from v.given3 where odd is not null").stdout
        == "odd\n-infinity\n"
    )


@pytest.mark.parametrize("method", ["process(self, odd)", "end_partition(self, frame: pd.DataFrame)"])
def test_a_table_function_is_not_given_infinity_as_a_date(project, method):
    project.python("f.py", f"{IMPORTS}@tm.udtf(columns='n int')\nclass F:\n    def {method}: return None")
    for value in (INFINITE[0], *INFINITE[3:]):
        query = f"select n from (select {value} as odd) t, table(f(odd) over (partition by 1))"
        error = project.call("sql", query, code=1).stderr
        assert "`odd` holds" in error and "infinity" in error


def test_far_times_arrive_or_fail(project):
    project.write(
        "tables/v/far.sql", "select date '20000-01-01' as day, [timestamp '20000-01-01 01:02:03'] as times"
    )
    project.write("tables/v/farther.sql", "select date '300000-01-01' as odd")
    project.write("tables/v/midnight.sql", "select time '24:00:00' as odd")
    for form in ("pandas", "polars", "r"):
        identity(project, form, f"far_{form}", "v.far")
    identity(project, "polars", "beyond", "v.farther")
    identity(project, "pandas", "late", "v.midnight")
    project.python(
        "tables/v/made.py",
        f"""{IMPORTS}
@tm.transform
def last(): return pd.DataFrame({{"odd": [pd.Timestamp.max]}})

@tm.transform
def millis(): return pa.table({{"odd": pa.array([2**62], pa.timestamp("ms"))}})

@tm.transform
def days(): return pa.table({{"odd": pa.array([[1001]], pa.list_(pa.date64()))}})
""",
    )
    steps = steps_of(project, 1)
    for form in ("pandas", "polars", "r"):
        assert project.rows(f"from v.far_{form}") == project.rows("from v.far")
    shown = {
        "beyond": "300000-01-01",
        "late": "24:00",
        "last": "2262-04-11",
        "millis": str(2**62),
        "days": "1001",
    }
    for name, value in shown.items():
        message = steps[f"v.{name}"]["error"]["message"]
        assert "column `odd`" in message and value in message


def test_a_dropped_index_is_reported_unless_it_may_be_row_numbers(project):
    project.write("tables/v/given.sql", "select range as n from range(100)")
    frames = {
        "years": ("pd.DataFrame({'a': {2019: 1, 2021: 2}})", True),
        "negative": ("pd.DataFrame({'a': {-1: 1, 0: 2}})", True),
        "levels": ("pd.DataFrame({'a': {('x', 2019): 1}})", True),
        "filtered": ("t[t.n > 90]", False),
        "longer": ("pd.concat([t, t], ignore_index=True)", False),
        "copied": ("pd.DataFrame({'year': {2019: 2019}})", False),
        "chunks": ("(pd.DataFrame({'a': 1}, index=range(n, n + 80)) for n in (0, 80, 160))", False),
    }
    code = [
        f"@tm.transform(inputs={{'t': 'v.given'}})\ndef {name}(t): return {frame}"
        for name, (frame, _) in frames.items()
    ]
    code.append("@tm.transform\ndef alone(): return pd.DataFrame({'a': {7: 1}})")
    project.python("tables/v/steps.py", IMPORTS + "\n".join(code))
    header = '#| inputs = { t = "v.given" }\n'
    project.write(
        "tables/v/r_years.R", header + 'r_years <- function(t) data.frame(a = 1, row.names = "2019")'
    )
    project.write("tables/v/r_filtered.R", header + "r_filtered <- function(t) t[c(95, 95), , drop = FALSE]")
    steps = steps_of(project, 0)
    expected = {f"v.{name}" for name, (_, warns) in frames.items() if warns} | {"v.alone", "v.r_years"}
    assert {name for name, step in steps.items() if step["warnings"]} == expected
    assert "2019" in steps["v.years"]["warnings"][0]["message"]


EMPTY = [
    "pd.DataFrame([])",
    "pd.DataFrame(columns=['id', 'day'])",
    "pd.DataFrame({'id': [], 'day': []})",
    "pl.DataFrame()",
    "pl.DataFrame({'id': [], 'day': []})",
    "pa.table({})",
    "pa.table({'id': [], 'day': []})",
]
R_EMPTY = ["data.frame()", "setNames(data.frame(matrix(nrow = 0, ncol = 2)), c('id', 'day'))"]


@pytest.mark.parametrize("write", ["write='replace'", "write='upsert', key=['id']"])
def test_an_empty_frame_is_an_empty_batch(tmp_path, write):
    project = Project(tmp_path, "[vars]\nid = 0")
    code = [f"{IMPORTS}def page(id): return pd.DataFrame({{'id': [id], 'day': [dt.date(2026, 1, id)]}})"]
    for position, empty in enumerate(EMPTY):
        code.append(f"""
@tm.transform({write})
def returned{position}(ctx: tm.Context): return page(ctx.vars["id"]) if ctx.vars["id"] else {empty}

@tm.transform({write})
def yielded{position}(ctx: tm.Context):
    yield from [{empty}, *([page(ctx.vars["id"])] if ctx.vars["id"] else []), {empty}]
""")
    project.python("tables/v/steps.py", "\n".join(code))
    for position, empty in enumerate(R_EMPTY):
        options = "".join(f"#| {option}\n" for option in write.split(", "))
        page = "data.frame(id = bit64::as.integer64(1), day = as.Date('2026-01-01'))"
        project.write(
            f"tables/v/r{position}.R",
            f"{options}r{position} <- function(ctx) if (ctx$vars$id) {page} else {empty}",
        )
    tables = list(project.run())
    types = (
        "select distinct column_name, data_type from information_schema.columns "
        "where table_schema = 'v' order by 1"
    )
    rows = " union all ".join(f"from {table}" for table in tables)
    for id, kept in ((1, 1), (0, 0 if "replace" in write else 1)):
        project.run("--var", f"id={id}")
        assert project.rows(types) == [("day", "DATE"), ("id", "BIGINT")]
        assert project.rows(rows) == [(1, "2026-01-01")] * (kept * len(tables))
