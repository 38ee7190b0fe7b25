"""Values survive: between any two languages a value arrives unchanged, or the step fails and names it."""

import datetime as dt
import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from support import Project

PYTHON_FORMS = {
    "pandas": "pd.DataFrame",
    "polars": "pl.DataFrame",
    "lazy": "pl.LazyFrame",
    "arrow": "pa.Table",
    "stream": "pa.RecordBatchReader",
    "spark": "DataFrame",
}
FORMS = ["sql", *PYTHON_FORMS, "r", "r_arrow"]
IMPORTS = "import datetime as dt, decimal, numpy as np, pandas as pd, polars as pl, pyarrow as pa\n"


def identity(project, form, name, source):
    """Writes a step `v.<name>` that takes `source` in one form and returns it."""
    if form == "sql":
        project.write(f"tables/v/{name}.sql", f"from {source}")
    elif form.startswith("r"):
        kind = "arrow" if form == "r_arrow" else "data.frame"
        # Touching each column defeats R's lazy vectors, which would pass Arrow's memory straight through.
        body = "t" if form == "r_arrow" else "t[seq_len(nrow(t)), , drop = FALSE]"
        project.write(
            f"tables/v/{name}.R",
            f'#| inputs = {{ t = {{ table = "{source}", as = "{kind}" }} }}\n{name} <- function(t) {body}',
        )
    else:
        imports = "from pyspark.sql import DataFrame\n" if form == "spark" else IMPORTS
        project.python(
            f"tables/v/{name}.py",
            (
                f"{imports}@tm.transform(inputs={{'t': '{source}'}})\n"
                f"def {name}(t: {PYTHON_FORMS[form]}): return t"
            ),
        )


def random_table(seed, rows):
    pick = random.Random(seed)

    def column(kind, edges, draw):
        values = [*edges, None, *(None if pick.random() < 0.1 else draw() for _ in range(rows))][:rows]
        return pa.array(values, kind)

    def text():
        return "".join(pick.choices("ab é日😀'\"\\\n,", k=pick.randrange(4)))

    def micros():
        return pick.randrange(-2 * 10**15, 4 * 10**15)

    def small():
        return pick.randrange(-100, 100)

    levels = ["low", "", "high", "unused"]
    codes = column(pa.int32(), [], lambda: pick.randrange(3))
    point = pa.struct([("x", pa.int64()), ("a b", pa.string())])
    return pa.table(
        {
            "row": pa.array(range(rows), pa.int64()),
            "huge": column(pa.int64(), [9223372036854775707, -(2**63) + 1], lambda: pick.getrandbits(62)),
            "middling": column(pa.int64(), [2**53, -(2**31)], small),
            "int32": column(pa.int32(), [-(2**31), 2**31 - 1], small),
            "int8": column(pa.int8(), [-128], small),
            "uint8": column(pa.uint8(), [255], lambda: pick.randrange(256)),
            "uint32": column(pa.uint32(), [2**32 - 1], lambda: pick.getrandbits(32)),
            "uint64": column(pa.uint64(), [2**63 - 1], lambda: pick.getrandbits(60)),
            "nan": column(pa.float64(), [math.nan, math.inf, -0.0, 5e-324], pick.random),
            "float": column(pa.float64(), [0.1], lambda: pick.uniform(-1e300, 1e300)),
            "float32": column(pa.float32(), [0.1], pick.random),
            "money": column(
                pa.decimal128(14, 2), [Decimal("-0.01")], lambda: Decimal(pick.getrandbits(40)) / 100
            ),
            "flag": column(pa.bool_(), [], lambda: pick.random() < 0.5),
            "text": column(pa.string(), ["", "NA", "NaN", "null"], text),
            "bytes": column(pa.binary(), [b"", b"\0\xff"], lambda: pick.randbytes(3)),
            "day": column(pa.date32(), [-1, -719162, 2932896], lambda: pick.randrange(-50000, 50000)),
            "wall": column(
                pa.timestamp("us"), [-1, dt.datetime(2026, 3, 29, 2, 30), dt.datetime(9999, 12, 31)], micros
            ),
            "instant": column(pa.timestamp("us", "Europe/Paris"), [-1], micros),
            "nanos": column(pa.timestamp("ns"), [-1000], lambda: micros() * 1000),
            "clock": column(pa.time64("us"), [0, 86399999999], lambda: pick.randrange(86400 * 10**6)),
            "span": column(pa.duration("us"), [-1], lambda: pick.randrange(-(10**13), 10**13)),
            "factor": pa.DictionaryArray.from_arrays(codes, levels),
            "ranked": pa.DictionaryArray.from_arrays(codes, levels, ordered=True),
            "list": column(
                pa.list_(pa.int64()), [[], [None, 2**62 + 1]], lambda: [small()] * pick.randrange(3)
            ),
            "times": column(pa.list_(pa.timestamp("us", "UTC")), [[]], lambda: [micros()]),
            "struct": pa.array(
                [{"x": pick.choice([None, 2**62 + 1]), "a b": text()} for _ in range(rows)], point
            ),
            "structs": column(pa.list_(point), [[]], lambda: [{"x": small(), "a b": None}]),
            "map": column(pa.map_(pa.string(), pa.int64()), [[]], lambda: [("k", small()), ("l", None)]),
            "nothing": pa.nulls(rows, pa.string()),
            'odd.name `"*é 1': column(pa.int64(), [], small),
            "schema": column(pa.int64(), [], small),
        }
    )


def exact(table):
    """Each column as values that are equal only if they are the very same."""

    def plain(column):
        kind = column.type
        if pa.types.is_timestamp(kind):
            return [
                (kind.tz is None, None if n is None else n * {"us": 1000, "ns": 1}[kind.unit])
                for n in column.cast(pa.int64()).to_pylist()
            ]
        return [repr(value) if isinstance(value, float) else value for value in column.to_pylist()]

    table = table.sort_by("row") if table.num_rows else table
    return {name: plain(table[name]) for name in table.column_names}


def make_source(project, table):
    """Through a step, since a Parquet source would not keep the levels of a category."""
    with pa.ipc.new_file(project.root / "input.arrow", table.schema) as writer:
        writer.write_table(table)
    project.python(
        "tables/v/made.py",
        (
            f"{IMPORTS}@tm.transform(always=False)\n"
            "def made(): return pa.ipc.open_file('input.arrow').read_all()"
        ),
    )


def every_ordered_pair(forms):
    """A walk in which each form follows each form once."""
    unused, path, walk = {form: list(forms) for form in forms}, [forms[0]], []
    while path:
        path.append(unused[path[-1]].pop()) if unused[path[-1]] else walk.append(path.pop())
    return walk


@pytest.mark.parametrize(
    ("seed", "rows", "zone", "walk"),
    [
        (1, 60, "Pacific/Kiritimati", every_ordered_pair(FORMS)),
        (2, 0, "America/St_Johns", FORMS),
        (3, 1, "Europe/Paris", FORMS[::-1]),
        (5, 200, "UTC", [form for form in FORMS * 2 if form != "spark"]),
    ],
    ids=["every ordered pair", "no rows", "one row", "without_spark"],
)
def test_values_pass_through_every_language(project, seed, rows, zone, walk):
    table, previous = random_table(seed, rows), "v.made"
    project.env["TZ"] = zone
    make_source(project, table)
    for position, form in enumerate(walk):
        identity(project, form, f"s{position}_{form}", previous)
        previous = f"v.s{position}_{form}"
    project.run()
    expected = exact(table)
    for position, form in enumerate(walk):
        assert exact(project.arrow(f"v.s{position}_{form}")) == expected, f"{walk[position - 1]} to {form}"


def test_each_language_returns_the_types_that_it_was_given(project):
    make_source(project, random_table(4, 20))
    for form in FORMS:
        identity(project, form, form + "_copy", "v.made")
    project.run()
    given = project.types("v.made")
    differing = {
        form: {name: kind for name, kind in project.types(f"v.{form}_copy").items() if kind != given[name]}
        for form in FORMS
    }
    assert {form: types for form, types in differing.items() if types} == {
        "sql": {"instant": "timestamp(UTC)", "span": "interval", "factor": "text"},
        "polars": {"clock": "time_ns"},
        "lazy": {"clock": "time_ns"},
        "spark": {"factor": "text"},
    }


def test_every_row_keeps_its_own_value_across_batches_and_slices(project):
    rows = 600_000
    project.python(
        "tables/v/made.py",
        f"""{IMPORTS}
@tm.transform(always=False)
def made():
    n = np.arange({rows + 7})
    lists = pa.ListArray.from_arrays(np.arange(len(n) + 1), n)
    table = pa.table({{"n": n, "text": pa.array(n).cast(pa.string()), "list": lists}})
    yield table.slice(7, 1)
    yield table.slice(8)
""",
    )
    forms = [form for form in FORMS if form != "spark"]
    for form in forms:
        identity(project, form, form + "_copy", "v.made")
    project.run()
    for form in forms:
        query = (
            f"select count(distinct n), min(n), count_if(text != n::text or list != [n]) from v.{form}_copy"
        )
        assert project.rows(query) == [(rows, 7, 0)], form


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("refusals"))
    for position, (form, value, _) in enumerate(REFUSED):
        project.write(f"tables/v/given{position}.sql", f"select {value} as odd")
        identity(project, form, f"taken{position}", f"v.given{position}")
    return {step["name"]: step["error"] for step in project.json("run", code=1)["steps"]}


REFUSED = [
    ("r", "0.12345678901234567890", "0.12345678901234567890"),
    ("r", "18446744073709551615::ubigint", "18446744073709551615"),
    ("r", "(-9223372036854775808)::bigint", "-9223372036854775808"),
    ("r", "[(-9223372036854775808)::bigint]", "-9223372036854775808"),
    ("r", "timestamp '9999-12-31 23:59:59.999999'", "9999-12-31 23:59:59.999999"),
    ("r", "'2026-01-01 00:00:00.000000001'::timestamp_ns", "00:00:00.000000001"),
    ("r", "null::struct(a int)", "a null struct"),
    ("spark", "['2026-01-01 00:00:00.000000001'::timestamp_ns]", "00:00:00.000000001"),
    ("pandas", "interval 1 month", "1 month"),
]


@pytest.mark.parametrize(
    "position", range(len(REFUSED)), ids=[f"{form} {value}" for form, value, _ in REFUSED]
)
def test_a_value_that_would_change_fails_the_step(refusals, position):
    error = refusals[f"v.taken{position}"]
    assert "column `odd` holds" in error["message"] and REFUSED[position][2] in error["message"]
    assert error["hint"]


def test_sql_results_that_parquet_would_change(project):
    project.env["TZ"] = "Asia/Tokyo"
    values = {
        "total": ("sum(n)", "9007199254740993"),
        "nested": ("[{'s': sum(n)}]", "[{'s': 9007199254740993}]"),
        "span": ("interval '-1 month 2 days 0.000001 seconds'", "-1 month 2 days 00:00:00.000001"),
        "spans": ("map {'a': [interval '100 hours', null]}", "{a=['100:00:00', NULL]}"),
        "offset": ("'01:02:03+02'::timetz", "01:02:03+02"),
        "zoned": ("'2026-01-01 00:00'::timestamptz", "2026-01-01 00:00:00+00"),
        "id": ("'00000000-0000-0000-0000-000000000001'::uuid", "00000000-0000-0000-0000-000000000001"),
        "mood": ("'sad'::enum('sad', 'happy')", "sad"),
    }
    columns = ", ".join(f'{sql} as "{name}"' for name, (sql, _) in values.items())
    project.write("tables/v/a.sql", f"select {columns} from (values (9007199254740992), (1)) t(n)")
    project.write("tables/v/wide.sql", "select sum(n) as total from (values (9223372036854775807), (2)) t(n)")
    project.write("tables/v/b.sql", "from v.a")
    project.run()
    assert project.rows("select columns(*)::varchar from v.b") == [tuple(text for _, text in values.values())]
    assert project.rows("select mood < 'happy'::enum('sad', 'happy'), enum_range(mood) from v.b") == [
        (True, ["sad", "happy"])
    ]
    assert project.rows("from v.wide") == [(2**63 + 1,)]
    project.write("tables/v/wide.sql", f"select {2**127 - 1}::hugeint as total")
    assert "`total` has more than 38 digits" in project.error()


def test_what_pandas_steps_see_and_return(project):
    project.write(
        "tables/v/given.sql",
        (
            "from (values (1, 1, 0.5::double, 'a', true), (2, null, null, null, null)) t(whole, "
            "holes, float, text, flag)"
        ),
    )
    project.python(
        "tables/v/steps.py",
        f"""{IMPORTS}
@tm.transform(inputs={{"t": "v.given"}})
def seen(t):
    t.loc[0, ["whole", "holes", "float"]] = 7
    return pd.DataFrame({{"dtype": t.dtypes.astype(str).drop("text")}})

@tm.transform(inputs={{"t": "v.given"}}, outputs=["grouped", "filtered", "kept"])
def indexes(t):
    grouped = t.groupby(["whole", "flag"]).sum(numeric_only=True)
    return grouped, t[t.whole > 1][["whole"]], t[["whole"]].set_index("whole", drop=False)

@tm.transform
def objects():
    return pd.DataFrame({{
        0: pd.Series([2**70, None], dtype=object),
        "nanos": pd.Series([pd.Timestamp("2026-01-01 00:00:00.000000001"), np.nan], dtype=object),
        "money": [decimal.Decimal("1.50"), 2],
    }})
""",
    )
    project.run()
    assert project.rows("from v.seen") == [
        ("whole", "int32"),
        ("holes", "Int32"),
        ("float", "float64"),
        ("flag", "boolean"),
    ]
    assert project.rows("from v.grouped") == [(1, True, 1, 0.5)]
    assert (project.rows("from v.filtered"), project.rows("from v.kept")) == ([(2,)], [(1,), (2,)])
    assert project.rows("from v.objects") == [(2**70, "2026-01-01 00:00:00.000000001", 1.5), (None, None, 2)]


@pytest.mark.parametrize(
    "values",
    [
        "[dt.date(2026, 1, 1), dt.datetime(2026, 1, 1, 5)]",
        "[dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, tzinfo=dt.UTC)]",
        "['a', b'a']",
        "[2**53 + 1, 0.5]",
    ],
)
def test_pandas_objects_that_one_type_cannot_hold(project, values):
    project.python(
        "tables/v/a.py",
        f"{IMPORTS}@tm.transform\ndef a(): return pd.DataFrame({{'odd': pd.Series({values}, dtype=object)}})",
    )
    assert "column `odd`" in project.error()


def test_what_r_steps_see_and_return(project):
    project.env["TZ"] = "Europe/Paris"
    project.write(
        "tables/v/given.sql",
        (
            "select 1::bigint as small, 3000000000 as large, 9007199254740993 as huge, "
            "timestamp '2026-03-29 02:30' as wall, 1.5 as money"
        ),
    )
    project.write(
        "tables/v/seen.R",
        """\
        #| inputs = { t = "v.given" }
        seen <- function(t) data.frame(
          classes = paste(sapply(t, function(x) class(x)[[1]]), collapse = " "),
          shown = paste(t$large, format(t$wall)),
          day = structure(-0.1, class = "Date"), typed = as.POSIXct("2026-07-01 10:00:00.25"),
          zoned = as.POSIXct("2026-07-01 10:00", tz = "Asia/Tokyo"), days = as.difftime(1.5, units = "days"),
          scaled = scale(1, FALSE, 2), row.names = "first")
        """,
    )
    project.run()
    assert project.rows("from v.seen") == [
        (
            "first",
            "integer numeric integer64 POSIXct numeric",
            "3000000000 2026-03-29 02:30:00",
            "1969-12-31",
            "2026-07-01 10:00:00.25",
            "2026-07-01 01:00:00+00",
            "36:00:00",
            0.5,
        )
    ]


def test_statistics_that_are_missing_or_leave_out_nan_change_no_answer(project):
    project.parquet("tables/raw/t/a.parquet", pa.table({"x": [1.0, math.nan]}))
    project.parquet("tables/raw/t/b.parquet", pa.table({"x": [7.0]}), write_statistics=False)
    project.run()
    assert project.rows("select count(*) from raw.t where x > 5") == [(2,)]


def test_parquet_sources_in_unusual_types(project):
    import uuid

    columns = {
        "id": pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        "half": pa.array([1.5], pa.float16()),
        "short": pa.array([Decimal("1.25")], pa.decimal64(5, 2)),
        "clock": pa.array([1500], pa.time32("ms")),
        "seconds": pa.array([1], pa.timestamp("s", "+02:00")),
        "span": pa.array([90], pa.duration("s")),
        "pair": pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
    }
    project.parquet("tables/raw/t.parquet", pa.table(columns))
    project.parquet(
        "tables/raw/old.parquet",
        pa.table({"at": pa.array([1000], pa.timestamp("ns"))}),
        use_deprecated_int96_timestamps=True,
    )
    for form in ("polars", "pandas"):
        identity(project, form, form + "_copy", "raw.t")
    project.run()
    expected = [
        (str(uuid.UUID(int=1)), 1.5, 1.25, "00:00:01.5", "1970-01-01 00:00:01+00", "00:01:30", [1, 2])
    ]
    assert [project.rows(f"from {table}") for table in ("raw.t", "v.polars_copy", "v.pandas_copy")] == [
        expected
    ] * 3
    assert project.rows("from raw.old") == [("1970-01-01 00:00:00.000001",)]
