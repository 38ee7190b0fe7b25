"""Snowpark's table functions: registering them, and the ways to call them."""

import datetime
import decimal
import functools
import json
import sys
import zipfile
from collections.abc import Iterable
from typing import Optional, Union

import pandas as pd
import pytest
from snowpark_support import NUMBER, Upto, opened_session

# isort: split
from snowflake.snowpark import Row, Session
from snowflake.snowpark import exceptions as errors
from snowflake.snowpark import types as t
from snowflake.snowpark.functions import (
    call_table_function,
    call_udtf,
    col,
    lit,
    pandas_udtf,
    table_function,
    udtf,
)

session = pytest.fixture(opened_session, name="session")

SCRIPT = """
from snowflake.snowpark import Session
from snowflake.snowpark.functions import lit, udtf
from snowflake.snowpark.types import IntegerType, StructField, StructType

session = Session.builder.configs({"account": "none", "password": "hunter2"}).create()
shape = {"output_schema": StructType([StructField("number", IntegerType())]), "input_types": [IntegerType()]}

class Primes:
    def process(self, top):
        return [(n,) for n in range(2, top + 1) if all(n % d for d in range(2, n))]

print(session.table_function(udtf(Primes, **shape)(lit(20))).collect())

@udtf(name="alt_int", replace=True, **shape)
class Flip:
    def __init__(self):
        self.sign = -1

    def process(self, times):
        for _ in range(times):
            self.sign *= -1
            yield (self.sign,)

for times in (3, 2, 1):
    print(session.table_function("alt_int", lit(times)).collect())
"""


def numbers(frame):
    return [row[-1] for row in frame.collect()]


def test_a_script_runs_in_a_folder_that_is_no_project(project):
    (project.root / "tablemill.toml").unlink()
    project.write("script.py", SCRIPT)
    assert project.call("python", "script.py").stdout.splitlines() == [
        f"[{', '.join(f'Row(NUMBER={n})' for n in (2, 3, 5, 7, 11, 13, 17, 19))}]",
        "[Row(NUMBER=1), Row(NUMBER=-1), Row(NUMBER=1)]",
        "[Row(NUMBER=1), Row(NUMBER=-1)]",
        "[Row(NUMBER=1)]",
    ]
    assert not list((project.root / ".tablemill/stages").iterdir())


def test_every_way_to_call(session):
    upto = udtf(Upto, name=["db", "tools", "upto"], **NUMBER)
    assert upto.name == "db.tools.upto" and upto.handler is Upto
    for frame in [
        session.table_function(upto(lit(2))),
        session.table_function("UPTO", lit(2)),
        session.table_function(["db", "tools", "upto"], arg1=lit(2)),
        session.table_function(call_table_function("tools.upto", lit(2))),
        session.table_function(table_function("upto")(lit(2))),
        session.table_function(call_udtf("upto", 2)),
        session.sql("select * from table(db.tools.upto(?))", [2]),
        session.sql("select upto.n from (select 2 a), table(upto(arg1 => a))"),
    ]:
        assert repr(frame.collect()) == "[Row(N=1), Row(N=2)]"
    frame = session.create_dataframe([(2, "x"), (0, "y"), (1, "z")], ["a", "b"])
    assert sorted(frame.join_table_function(upto("a")).collect()) == [(1, "z", 1), (2, "x", 1), (2, "x", 2)]
    assert frame.join_table_function("upto", frame.a).columns == ["A", "B", "N"]
    assert frame.select(upto(col("a")).alias('"i"'), "b").columns == ['"i"', "B"]
    assert sorted(frame.with_column("a", upto("a")).collect()) == [("x", 1), ("x", 2), ("z", 1)]
    for wrong in [
        lambda: upto("a", arg1="a"),
        lambda: frame.select(upto("a"), upto("a")),
        lambda: frame.select(upto("a").alias("x", "y")),
        lambda: upto("a").alias("x", "X"),
    ]:
        with pytest.raises(ValueError):
            wrong()


def test_rows_of_end_partition_keep_only_the_partition_columns(session):
    @udtf(output_schema=["trail"], name="trail")
    class Trail:
        def __init__(self):
            self.seen = ""

        def process(self, letter: str) -> None:
            self.seen += letter

        def end_partition(self) -> Iterable[tuple[str]]:
            return [(self.seen,)]

    frame = session.create_dataframe([(1, 1, "a"), (2, 1, "b"), (1, 2, "c"), (None, 1, "d")], ["k", "d", "s"])
    expected = [(1, None, None, "ca"), (2, None, None, "b"), (None, None, None, "d")]
    assert (
        frame.join_table_function(Trail("s").over(partition_by="k", order_by=col("d").desc())).collect()
        == expected
    )
    frame.write.save_as_table("t", table_type="temporary")
    assert (
        session.sql("select * from t, table(trail(s) over (partition by k order by d desc))").collect()
        == expected
    )


def test_replace_if_not_exists_and_overloads(session):
    def answering(answer, **options):
        class Answer:
            def process(self, _):
                yield (answer,)

        return udtf(Answer, **(NUMBER | options), name="f")

    first = answering(1)
    with pytest.raises(errors.SnowparkSQLException, match="already exists"):
        answering(2)
    assert numbers(session.table_function(answering(3, if_not_exists=True)(lit(0)))) == [1]
    answering(4, replace=True)
    answering(5, input_types=[t.StringType()])
    assert [numbers(session.table_function(first(lit(value)))) for value in (0, "0")] == [[4], [5]]
    session.sql("drop function f(int)").collect()
    session.sql("drop function if exists f(int)").collect()
    session.sql("drop function f(varchar)").collect()
    with pytest.raises(errors.SnowparkSQLException, match="Unknown table function F"):
        session.table_function("f", lit(0)).collect()


def test_a_temporary_function_belongs_to_its_session(session):
    with Session.builder.create() as other:
        with pytest.raises(errors.SnowparkSessionException):
            udtf(Upto, **NUMBER)
        upto = udtf(Upto, session=other, stage_location="@ignored", **NUMBER)
        assert numbers(other.table_function(upto(lit(1)))) == [1]
        with pytest.raises(errors.SnowparkSQLException, match="Unknown table function"):
            session.table_function(upto(lit(1))).collect()
    assert Session.builder.getOrCreate() is session
    with pytest.raises(errors.SnowparkSessionException, match="closed"):
        other.table_function(upto(lit(1))).collect()


def test_a_permanent_function_serves_later_processes_and_steps(session, project):
    def register(factor):
        class Times:
            def process(self, n):
                yield (n * factor,)

        udtf(Times, name="times", is_permanent=True, stage_location="@code/v1", replace=True, **NUMBER)

    register(2)
    project.write("tables/a/b.sql", "from table(times(21))")
    assert project.ran() == {"a.b"} and project.rows("from a.b") == [(42,)]
    assert project.ran() == set()
    register(3)
    assert project.ran() == {"a.b"} and project.rows("from a.b") == [(63,)]
    assert len(session.sql("list @code").collect()) == 1
    later = "from snowflake.snowpark import *; session = Session.builder.create()\n"
    later += "print(session.sql('select * from table(times(1))').collect())"
    assert project.call("python", "-c", later).stdout == "[Row(N=3)]\n"


def test_imports_replace_those_of_the_session(session, project):
    session.add_import(str(project.write("lib/first.py", "N = 1")))
    project.write("lib/pkg/second.py", "N = 2")
    with zipfile.ZipFile(project.root / "lib/third.zip", "w") as archive:
        archive.writestr("third.py", "N = 3")
    session.file.put(str(project.write("n.txt", "4")), "@data", auto_compress=False)
    project.write("loose.py", "N = 5")

    class Read:
        def process(self, name):
            if name.endswith(".txt"):
                with open(sys._xoptions["snowflake_import_directory"] + name) as file:
                    return [(int(file.read()),)]
            return [(__import__(name, fromlist=["N"]).N,)]

    shape = NUMBER | {"input_types": [t.StringType()]}
    own = [
        (str(project.root / "lib/pkg/second.py"), "pkg.second"),
        str(project.root / "lib/third.zip"),
        "@data/n.txt",
    ]
    inheriting, overriding = udtf(Read, **shape), udtf(Read, imports=own, parallel=2, **shape)
    project.write("lib/first.py", "N = 'edited after it was registered'")
    assert numbers(session.table_function(inheriting(lit("first")))) == [1]
    assert numbers(session.create_dataframe(["pkg.second", "third", "n.txt"]).select(overriding("_1"))) == [
        2,
        3,
        4,
    ]
    for hidden in ("first", "loose"):
        with pytest.raises(errors.SnowparkSQLException, match=f"No module named '{hidden}'"):
            session.table_function(overriding(lit(hidden))).collect()


def test_packages_replace_those_of_the_session_and_must_be_installed(session):
    session.add_packages("no-such-package")
    with pytest.raises(RuntimeError, match="no-such-package"):
        udtf(Upto, **NUMBER)
    with pytest.raises(RuntimeError, match=f"version {pd.__version__} is installed"):
        udtf(Upto, packages=["pandas<1"], **NUMBER)
    upto = udtf(Upto, packages=[pd, f"pandas=={pd.__version__[0]}.*", "snowflake-snowpark-python"], **NUMBER)
    assert numbers(session.table_function(upto(lit(1)))) == [1]


@pytest.mark.parametrize(
    ("options", "kind", "fragment"),
    [
        ({"handler": 1}, TypeError, "not a function or callable"),
        ({"handler": object}, AttributeError, "process"),
        ({"output_schema": t.IntegerType()}, ValueError, "must be a list of column names or StructType"),
        ({"output_schema": ["n"]}, ValueError, "The return type hint is not set"),
        (
            {"output_schema": t.StructType([t.StructField("a b", t.LongType())])},
            errors.SnowparkInvalidObjectNameException,
            "is invalid",
        ),
        ({"input_types": None}, TypeError, "type hints"),
        ({"is_permanent": True}, ValueError, "name must be specified for permanent table function"),
        ({"is_permanent": True, "name": "f"}, ValueError, "stage_location must be specified"),
        ({"replace": True, "if_not_exists": True}, ValueError, "incompatible"),
        ({"parallel": 100}, ValueError, "from 1 to 99"),
        ({"imports": [1]}, TypeError, "file path"),
        ({"imports": ["@nowhere/a.py"]}, errors.SnowparkSQLException, "does not exist or not authorized"),
        ({"imports": ["@s/../../catalog.db"]}, errors.SnowparkSQLException, "is invalid"),
        ({"statement_params": {"TIMEZONE": "Asia/Tokyo"}}, NotImplementedError, "TIMEZONE"),
        ({"stirct": True}, TypeError, "stirct"),
    ],
)
def test_a_wrong_registration_is_refused(session, options, kind, fragment):
    with pytest.raises(kind, match=fragment):
        udtf(**({"handler": Upto} | NUMBER | options))


def test_hints_give_the_types(session):
    zone = datetime.timezone(datetime.timedelta(hours=2))
    point = {"coordinates": [1.5, 2], "type": "Point"}
    values = [
        1,
        0.1,
        decimal.Decimal("1.25"),
        "it's",
        b"\0\\",
        True,
        datetime.date(1, 2, 3),
        datetime.time(4, 5, 6, 7),
    ]
    values += [
        datetime.datetime(2020, 1, 2, 3),
        datetime.datetime(2020, 1, 2, tzinfo=zone),
        datetime.timedelta(-1, 2),
    ]
    nested = [[1, None], {"b": 1, "a": "é"}, 1, point]

    hints = [int, float, decimal.Decimal, Optional[str], bytes, bool, datetime.date, datetime.time]  # noqa: UP045
    hints += [datetime.datetime, t.Timestamp[t.TZ], datetime.timedelta]
    hints += [list[int], dict, "Variant", t.Geography, int]

    def process(self, a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q=7):
        assert [a, b, c, d, e, f, g, h, i, j, k, m, n, o, p] == values + nested
        yield a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q

    process.__annotations__ = dict(zip("abcdefghijkmnopq", hints, strict=True))
    process.__annotations__["return"] = Iterable[tuple[*hints]]
    titles = ["int", "date", *(f"c{at}" for at in range(14))]
    same = udtf(type("Same", (), {"process": process}), output_schema=titles)
    arguments = [*map(lit, values + nested[:3]), lit("POINT(1.5 2)", t.GeographyType())]
    frame = session.table_function(same(*arguments))
    assert frame.collect() == [
        (*values, *(json.dumps(each, indent=2, sort_keys=True, ensure_ascii=False) for each in nested), 7)
    ]
    assert [type(field.datatype) for field in frame.schema.fields[11:15]] == [
        t.ArrayType,
        t.MapType,
        t.VariantType,
        t.GeographyType,
    ]


def test_unions_and_hints_under_a_decorator_are_refused(session):
    class Either:
        def process(self, n: Union[int, str]) -> Iterable[tuple[int]]:  # noqa: UP007
            yield (1,)

    def logged(method):
        return lambda *arguments: method(*arguments)

    class Wrapped:
        @logged
        def process(self, n: int) -> Iterable[tuple[int]]:
            yield (n,)

    class Pairs:
        @functools.cache  # noqa: B019
        def process(self) -> Iterable[tuple[int]]:
            return [(1,)]

    with pytest.raises(TypeError, match="invalid type"):
        udtf(Either, output_schema=["n"])
    with pytest.raises(TypeError, match="decorated"):
        udtf(Wrapped, output_schema=NUMBER["output_schema"])
    with pytest.raises(ValueError, match="has 2 names while type hints Tuple has only 1"):
        udtf(Pairs, output_schema=["a", "b"])
    assert numbers(session.table_function(udtf(Wrapped, **NUMBER)(lit(4)))) == [4]


def test_strict_and_the_rounding_of_decimals(session):
    @udtf(
        output_schema=t.StructType([t.StructField("third", t.DecimalType(10, 2))]),
        input_types=[t.FloatType()],
        strict=True,
    )
    class Third:
        def process(self, n):
            yield (n / 3,)

    assert numbers(session.create_dataframe([2, None, -0.045]).select(Third("_1"))) == [
        decimal.Decimal("0.67"),
        None,
        decimal.Decimal("-0.02"),
    ]


def test_vectorized_handlers(session):
    frame = session.create_dataframe([(k, n) for k in "ab" for n in range(5)], ["k", "n"])

    class Batches:
        def process(self, batch: t.PandasDataFrame[int]) -> t.PandasDataFrame[int]:
            return pd.DataFrame({"ignored": batch.ARG1 * 0 + len(batch)})

    class Mean:
        def end_partition(self, rows):
            yield [rows["n"].mean()], pd.Series([len(rows)], index=[9])

    sizes = pandas_udtf(Batches, output_schema=["size"], max_batch_size=4)
    assert sorted(numbers(frame.select(sizes("n").over(partition_by="k")))) == [1] * 2 + [4] * 8
    mean = session.udtf.register(
        Mean, t.PandasDataFrameType([t.FloatType(), t.LongType()], ["mean", "rows"]), [t.LongType()], ['"n"']
    )
    means = frame.select("k", mean("n").over(partition_by=["k"]))
    assert sorted(means.collect()) == [("a", 2.0, 5), ("b", 2.0, 5)]
    shape = t.StructType([t.StructField("k", t.StringType()), t.StructField("n", t.LongType())])
    assert frame.group_by("k").apply_in_pandas(lambda rows: rows.nlargest(1, "N"), shape).sort(
        "k"
    ).collect() == [Row(K="a", N=4), Row(K="b", N=4)]


HANDLERS = """
import pandas
from _snowflake import vectorized

class Halves:
    def process(self, n: int) -> list[tuple[float]]:
        return [(n / 2,)]

class Total:
    @vectorized(input=pandas.DataFrame)
    def end_partition(self, rows):
        return ([rows.iloc[:, 0].sum()],)
"""


def test_handlers_in_files_and_in_sql(session, project):
    path = str(project.write("lib/handlers.py", HANDLERS))
    halves = session.udtf.register_from_file(path, "Halves", ["half"])
    assert halves.handler == (path, "Halves") and numbers(session.table_function(halves(lit(3)))) == [1.5]
    stage = session.get_session_stage()
    session.file.put(path, stage, auto_compress=False)
    total = session.udtf.register_from_file(f"{stage}/handlers.py", "Total", **NUMBER)
    assert numbers(session.create_dataframe([1, 2]).select(total("_1"))) == [3]
    with pytest.raises(ValueError, match="does not exist"):
        session.udtf.register_from_file("absent.py", "Halves", ["half"])

    head = "returns table (x float) language python runtime_version = 3.12 packages = ('pandas')"
    session.sql(
        f"create function inline(a int default 2 + 3) {head} handler = 'Halves' as $${HANDLERS}$$;"
    ).collect()
    session.sql(
        f"create function staged(a int) {head} imports = ('{stage}/handlers.py') handler = 'handlers.Total'"
    ).collect()
    assert session.sql("select * from table(staged(4)), table(inline())").collect() == [(4.0, 2.5)]
    assert session.sql("describe function inline(number)").collect()[0] == ("signature", "(A NUMBER)")
    assert "n / 2" in session.sql("select get_ddl('function', 'inline(int)')").collect()[0][0]
    assert project.rows("from table(inline(a => 1))") == [(0.5,)]


def test_a_failure_shows_the_code_and_the_row_unless_the_function_is_secure(session):
    texts = {}
    for name, secure in [("plain", ""), ("hidden", "secure")]:
        code = "class F:\n  def process(self, n):\n    yield (424242 / n,)"
        head = f"create {secure} function {name}(n int) returns table (x float)"
        session.sql(f"{head} language python handler='F' as $${code}$$").collect()
        with pytest.raises(errors.SnowparkSQLException, match="ZeroDivisionError") as caught:
            session.table_function(name, lit(0)).collect()
        assert "the input row" in caught.value.message
        shown = (
            session.sql(f"describe function {name}(int)"),
            session.sql(f"select get_ddl('function', '{name}(int)')"),
        )
        texts[name] = [caught.value.message, *(str(frame.collect()) for frame in shown)]
    assert all("424242" in text for text in texts["plain"])
    assert not any("424242" in text for text in texts["hidden"]) and "SECURE" in texts["hidden"][2]


def test_a_statement_stops_at_its_timeout_and_the_session_goes_on(session):
    upto = udtf(Upto, **NUMBER)
    with pytest.raises(errors.SnowparkSQLException, match="timed out"):
        session.table_function(upto(lit(10**15))).collect(
            statement_params={"STATEMENT_TIMEOUT_IN_SECONDS": 0.5}
        )
    assert numbers(session.table_function(upto(lit(1)))) == [1]


INTERRUPTED = """
import os, signal
from snowflake.snowpark import Session
from snowflake.snowpark.functions import lit, udtf

session, script = Session.builder.create(), os.getpid()

@udtf(output_schema=["n"])
class Loop:
    def process(self, is_endless: bool) -> list[tuple[int]]:
        if is_endless:
            os.kill(script, signal.SIGINT)
        while is_endless:
            yield (0,)
        yield (1,)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    session.table_function(Loop(lit(True))).collect()
except KeyboardInterrupt:
    print(session.table_function(Loop(lit(False))).collect())
"""


def test_ctrl_c_stops_a_query_and_the_session_goes_on(project):
    project.write("script.py", INTERRUPTED)
    assert project.call("python", "script.py").stdout == "[Row(N=1)]\n"
