"""The Foundry example, and more Spark transforms beside it. Each run starts a JVM, so there are few."""

import shutil

import pyarrow as pa
from deltalake import DeltaTable
from support import CHECKOUT

MORE = """
from pyspark.sql import functions as F, types as T
from transforms.api import *
from transforms.verbs.dataframes import union_many

IS_LATE = F.col("delay") > 15
SCHEMA = T.StructType([T.StructField("flight_id", T.LongType())])


def doubled(number):
    from myproject.cleaning import parse_notice

    return number * len(parse_notice("a: b"))


@incremental()
@transform(out=Output("/modes"), ids=Output("/ids"), flights=Input("/Airline/clean/flights"))
def modes(ctx, out, ids, flights):
    ids.write_dataframe(flights.dataframe().select("flight_id"), partition_cols=["flight_id"])
    names = ("added", "previous", "current")
    counts = [flights.dataframe(mode).count() for mode in names]
    counts += [ids.dataframe(mode, SCHEMA).count() for mode in names]
    try:
        ids.dataframe("previous", T.StructType([T.StructField("flight_id", T.LongType(), False)]))
        refused = False
    except SchemaMismatchError:
        refused = True
    out.write_dataframe(ctx.spark_session.createDataFrame([(ctx.is_incremental, counts, refused)]))


@configure(["SHUFFLE_PARTITIONS_SMALL"])
@transform_df(Output("/wide"), flights=Input("/Airline/clean/flights"))
def wide(ctx, flights):
    late = flights.where(IS_LATE).select(F.udf(doubled, "int")("delay").alias("twice"))
    setting = ctx.spark_session.conf.get("spark.sql.shuffle.partitions")
    return union_many(late, ctx.spark_session.createDataFrame([(setting,)], ["setting"]), how="wide")


@transform(out=Output("/copies"), lines=Output("/lines"), raw=Input("/Airline/raw/notices"))
def files(ctx, out, lines, raw):
    def copy(status):
        with raw.filesystem().open(status.path) as given, out.filesystem().open(status.path, "w") as file:
            file.write(given.read())

    lines.write_dataframe(ctx.spark_session.read.text(raw.filesystem().hadoop_path))
    raw.filesystem().files().foreach(copy)
    assert len(list(out.filesystem().ls())) == len(list(raw.filesystem().ls()))
"""


def test_the_example_runs_in_full_and_then_incrementally(project):
    shutil.copytree(
        CHECKOUT / "examples/foundry",
        project.root,
        dirs_exist_ok=True,
        ignore=lambda *_: [".tablemill", "lake"],
    )
    project.write("transforms-python/src/myproject/datasets/more.py", MORE)
    assert set(project.run().values()) == {"built"}
    assert project.rows('select delay from "/Airline/clean/flights" order by flight_id') == [
        (4,),
        (38,),
        (0,),
        (None,),
    ]

    project.write("tables/raw/flights/2026-03-02.csv", "flight_id,day,origin,delay\n5,2026-03-02,lis,50\n")
    project.write("tables/raw/notices/2026-03-02.txt", "LIS: fog\n")
    statuses = project.run()
    continued = ["clean/flights", "clean/notices", "reports/totals", "exports/late"]
    assert {statuses[f"/Airline/{name}"] for name in continued} == {"incremental"}
    joined = 'from "/Airline/reports/totals" join "/Airline/reports/delays" using (city) order by city'
    assert project.rows(joined) == [("Amsterdam", 2, 38), ("Lisbon", 2, 50), ("Oslo", 1, None)]
    assert project.rows('select airport from "/Airline/clean/notices" order by 1') == [
        ("AMS",),
        ("LIS",),
        ("OSL",),
    ]
    assert sorted(
        pa.table(DeltaTable(project.root / "lake/late_flights").scan())["flight_id"].to_pylist()
    ) == [2, 5]
    assert project.rows('from "/modes" order by 1') == [
        (False, [4, 0, 4] * 2, False),
        (True, [1, 4, 5] * 2, True),
    ]
    assert project.rows('from "/wide" order by 1') == [(76, None), (100, None), (None, "20")]
    assert project.rows('select count(*) from "/lines"') == [(3,)]
    assert project.ran() == set()


def test_a_repositorys_own_tests_get_a_spark_session(project):
    shutil.copytree(CHECKOUT / "examples/foundry", project.root, dirs_exist_ok=True)
    assert "1 passed" in project.call("python", "-m", "pytest", "-q").stdout
