"""What surrounds a table function in Snowpark: frames, rows, SQL, tables and stages."""

import datetime
import pickle
from decimal import Decimal

import pandas as pd
import pytest
from snowpark_support import opened_session

# isort: split
from snowflake.snowpark import Row
from snowflake.snowpark import functions as f
from snowflake.snowpark import types as t
from snowflake.snowpark.exceptions import SnowparkSQLException

session = pytest.fixture(opened_session, name="session")


def test_a_row_is_a_tuple_with_names():
    row = Row(A=1, B="x")
    assert row == (1, "x") and hash(row) == hash(Row(1, "x"))
    assert (row[0], row["A"], row.B, repr(row[0:2])) == (1, 1, "x", "Row(1, 'x')")
    assert "A" in row and 1 not in row and 1 in Row(1)
    assert repr(pickle.loads(pickle.dumps(row))) == repr(Row("A", "B")(1, "x")) == "Row(A=1, B='x')"
    assert Row(R=row).asDict(recursive=True) == {"R": {"A": 1, "B": "x"}}
    for kind, wrong in [
        (KeyError, lambda: row["a"]),
        (AttributeError, lambda: row.a),
        (AttributeError, lambda: setattr(row, "A", 2)),
        (ValueError, lambda: Row(1, A=2)),
        (TypeError, Row("a", "a")(1, 2).as_dict),
    ]:
        with pytest.raises(kind):
            wrong()


def test_names_fold_to_upper_case_unless_quoted(session):
    frame = session.create_dataframe([(1, 2, 3)], ["id", '"id"', "a'; b"])
    assert frame.columns == ["ID", '"id"', '"a\'; b"']
    assert (
        repr(frame.select('"id"', "Id", frame["a'; b"].alias("count")).collect())
        == "[Row(id=2, ID=1, COUNT=3)]"
    )
    assert frame.filter('"id" = 2 and id = 1').count() == 1
    with pytest.raises(SnowparkSQLException, match="invalid identifier"):
        frame.select('"Id"').collect()


def test_frames_compute_as_snowflake_does(session, capsys):
    frame = session.create_dataframe([Row(k="a", n=5), Row(n=None, k="a"), Row(k="b", n=2**62 + 1)])
    assert [row.N for row in frame.sort("n").collect()] == [None, 5, 2**62 + 1]
    assert frame.orderBy(frame.n.desc()).to_pandas().N.tolist() == [2**62 + 1, 5, pd.NA]
    assert frame.group_by("k").agg(f.sum("n"), f.count("*")).sort("k").collect() == [
        ("a", 5, 2),
        ("b", 2**62 + 1, 1),
    ]
    five = frame.filter((frame.n > 1) & ~(frame.k == "b"))
    assert five.select(
        f.ceil(frame.n / 2),
        (frame.n / 2).cast("int"),
        (frame.n / 3).cast("number(10, 2)"),
        f.to_char(f.to_variant("k")),
        f.to_char(f.lit(datetime.date(2020, 1, 2)), "DD/MM/YYYY"),
        f.array_construct("n", "k"),
        f.object_construct("k", "n", f.lit("gone"), f.lit(None)),
    ).collect() == [(3, 3, Decimal("1.67"), "a", "02/01/2020", '[\n  5,\n  "a"\n]', '{\n  "a": 5\n}')]
    with pytest.raises(SnowparkSQLException, match="Division by zero"):
        five.select(frame.n / 0).collect()
    five.with_column("k", f.lit(None)).show()
    assert capsys.readouterr().out.split() == [
        "-" * 14,
        '|"N"',
        '|"K"',
        "|",
        "-" * 14,
        "|5",
        "|NULL",
        "|",
        "-" * 14,
    ]


def test_sql_is_snowflakes(session):
    [row] = session.sql(
        """select $1, column2, 3000000000::int as big, '2020-01-02'::timestamp_ntz "When", to_variant(1) v,
           array_construct(1, 'a') a, object_construct('k', 1, 'n', null) o,
           parse_json('{"a": "b"}'):a::string s,
           time '01:02:03' t, 1 + 1, to_geography('POINT(1 2)'):type::varchar g from values (1, 'x')"""
    ).collect()
    assert row.as_dict() == {
        "$1": 1,
        "COLUMN2": "x",
        "BIG": 3_000_000_000,
        "When": datetime.datetime(2020, 1, 2),
        "V": "1",
        "A": '[\n  1,\n  "a"\n]',
        "O": '{\n  "k": 1\n}',
        "S": "b",
        "T": datetime.time(1, 2, 3),
        "1 + 1": 2,
        "G": "Point",
    }
    texts = session.sql("select {'k': 1}, to_char('2020-01-02'::date, 'MM/YYYY')").collect()
    assert texts == [('{\n  "k": 1\n}', "01/2020")]
    with pytest.raises(SnowparkSQLException, match="invalid identifier 'NOPE'"):
        session.sql("select nope from values (1)").collect()
    assert session.sql("select seq4() from table(generator(rowcount => 3))").collect() == [(0,), (1,), (2,)]
    assert session.sql("with c as (select ? x) select * from c", ["it's ?"]).collect() == [("it's ?",)]


def test_scripts_and_steps_share_tables_and_functions(session, project):
    project.write("tables/raw/orders.csv", "id,amount\n1,5\n")
    project.python(
        "f.py", "@tm.udtf(columns='twice int')\nclass Double:\n  def process(self, n): yield (2 * n,)"
    )
    project.run()
    doubled = session.table("raw.orders").join_table_function("double", "amount")
    assert repr(doubled.collect()) == "[Row(ID=1, AMOUNT=5, TWICE=10)]"
    assert (
        repr(session.sql("select * from shop.raw.orders o join raw.orders p using (id)").columns)
        == "['ID', 'AMOUNT', 'AMOUNT']"
    )
    doubled.write.save_as_table("made.doubled")
    with pytest.raises(SnowparkSQLException, match="already exists"):
        doubled.write.save_as_table("made.doubled")
    doubled.write.mode("ignore").save_as_table("made.doubled")
    session.create_dataframe([(2, 1, 2)]).write.save_as_table("made.doubled", mode="append")
    project.write("tables/sales/total.sql", "select sum(twice) as total from made.doubled")
    project.run()
    assert project.rows("from sales.total") == [(12,)]
    for change in [
        lambda: doubled.write.save_as_table("raw.orders", mode="overwrite"),
        session.table("raw.orders").drop_table,
    ]:
        with pytest.raises(SnowparkSQLException, match="built by a step"):
            change()
    session.sql("drop table made.doubled").collect()
    with pytest.raises(SnowparkSQLException, match="retired"):
        session.table("made.doubled").collect()


@pytest.mark.parametrize("kind", ["", "temporary"])
def test_files_on_a_stage_load_into_a_table_once(session, project, kind):
    session.sql("create stage inbox").collect()
    [put] = session.file.put(f"file://{project.write('a.csv', 'n,text' + chr(10) + '1,x')}", "@inbox/day")
    assert (put.target, put.status) == ("a.csv.gz", "UPLOADED")
    assert [row.name for row in session.sql("list @inbox").collect()] == ["inbox/day/a.csv.gz"]
    session.sql(f"create {kind} table lines (n number(10, 2), text varchar)").collect()
    for _ in range(2):
        session.sql("copy into lines from @inbox/day file_format = (type = csv skip_header = 1)").collect()
    assert session.sql("insert into lines (text) values ('y'), ('z')").collect() == [(2,)]
    assert session.table("lines").collect() == [(Decimal(1), "x"), (None, "y"), (None, "z")]
    project.call("sql", "from lines", code=2 if kind else 0)
    session.sql("drop stage inbox").collect()
    with pytest.raises(SnowparkSQLException, match="does not exist"):
        session.sql("list @inbox").collect()


def test_files_saved_on_windows_load_into_a_table(session, project):
    session.sql("create stage inbox").collect()
    session.sql("create table lines (zip varchar, text varchar)").collect()

    def load(name, content, form=""):
        session.file.put(f"file://{project.write(name, content)}", "@inbox")
        session.sql(f"copy into lines from @inbox/{name} file_format = (type = csv {form})").collect()

    load("a.csv", '\ufeff007;"as is"\r\n;\r\n\r\n8;\\N\n'.encode(), "field_delimiter = ';'")
    load("b.csv", b"zip,text\r\n", "skip_header = 1")
    form = """field_optionally_enclosed_by = '"' encoding = 'WINDOWS1252'"""
    load("c.csv", b'9,"caf\xe9, noir"\r\n', form)
    assert session.table("lines").collect() == [("007", '"as is"'), ("8", None), ("9", "café, noir")]
    with pytest.raises(SnowparkSQLException, match=r"(?s)the row has 3 fields.*d\.csv\.gz:2"):
        load("d.csv", b"1,a\n2,b,c\n")
    with pytest.raises(SnowparkSQLException, match="Number of columns"):
        load("e.csv", b"1;a\n")


def test_a_step_can_use_a_session_but_not_for_the_projects_tables(project):
    step = """
        from snowflake.snowpark import Session

        @tm.transform
        def made():
            with Session.builder.create() as session:
                return session.sql("select 1 as n {}").to_pandas()
    """
    project.python("tables/a/steps.py", step.format(""))
    project.run()
    assert project.rows("from a.made") == [(1,)]
    project.python("tables/a/steps.py", step.format("from a.made"))
    assert "name the table in the step's `inputs`" in project.error()
    project.python("f.py", "@tm.udtf(columns='n int')\nclass F:\n  def process(self): yield (1,)")
    project.python("tables/a/steps.py", step.format("from table(f())"))
    assert "Unknown table function F" in project.error()


def test_what_is_missing_is_named(session):
    frame = session.create_dataframe([1], t.StructType([t.StructField("a", t.LongType())]))
    for name, use in {
        "DataFrame.pivot": lambda: frame.pivot("a"),
        "Session.sproc": lambda: session.sproc,
        "functions.udf": lambda: f.udf,
        "Column.over": lambda: frame.a.over(),
        "block": lambda: frame.collect(block=False),
        "CREATE PROCEDURE": session.sql("create procedure p()").collect,
        "FLATTEN": session.sql("select * from table(flatten(input => [1]))").collect,
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            use()
