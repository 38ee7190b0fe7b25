"""Editing a PySpark step and running again, against the same job as a script of its own."""

import itertools
import sys
from collections.abc import Iterator

import pyarrow.parquet as pq
from harness import Bench, Comparison, command, first_row, require_equal, tablemill, timed

ORDERS = """copy (
    select range as id, (hash(range) % 5000)::bigint as customer, (hash(range, 1) % 20000)::bigint as cents
    from range(1000000)
) to 'tables/raw/orders.parquet'"""
JOB = """from pyspark.sql import DataFrame, SparkSession, Window, functions as F

def job(orders):
    spend = orders.where("cents > {least}").groupBy("customer").agg(F.sum("cents").alias("cents"))
    place = F.rank().over(Window.partitionBy({group}).orderBy(F.desc("cents")))
    return spend.withColumn("place", place)
"""
STEP = """
import tablemill as tm

@tm.transform(inputs={"orders": "raw.orders"})
def spend(orders: DataFrame): return job(orders)
"""
# The script has the settings with which Tablemill suits Spark to one machine.
SCRIPT = """
import os
settings = {
    "spark.master": "local[*]",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": 2 * os.cpu_count(),
}
spark = SparkSession.builder.config(map=settings).getOrCreate()
job(spark.read.parquet("tables/raw/orders.parquet")).write.mode("overwrite").parquet("spend")
"""
GROUPS = {
    "a PySpark step": 'F.col("customer") % 10',
    "a PySpark step that has a Python UDF": 'F.udf(lambda customer: customer % 10, "long")("customer")',
}
TIMES = 3


def compare(bench: Bench, name: str, work: str, group: str) -> Comparison:
    root = bench.project(name, {"tables/raw/.keep": "", "tables/sales/spend.py": ""})
    command([sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", ORDERS], root)
    ours, theirs = itertools.count(), itertools.count(1)

    def edit(file: str, ending: str, edits: Iterator[int]) -> None:
        (root / file).write_text(JOB.format(least=100 * next(edits), group=group) + ending)

    try:
        edit("tables/sales/spend.py", STEP, ours)
        tablemill(root, "run")
        seconds = timed(
            lambda: tablemill(root, "run"),
            times=TIMES,
            before=lambda: edit("tables/sales/spend.py", STEP, ours),
        )
    finally:
        tablemill(root, "stop")
    script = timed(
        lambda: command([sys.executable, "script.py"], root),
        times=TIMES,
        before=lambda: edit("script.py", SCRIPT, theirs),
    )
    rows = pq.read_table(root / "spend").to_pylist()
    require_equal(
        first_row(root, "select count(*), sum(customer * place + cents)::bigint from sales.spend"),
        [len(rows), sum(row["customer"] * row["place"] + row["cents"] for row in rows)],
    )
    return Comparison(f"Edit {work}, and run again", seconds, "its own script", script, at_least=3)


def measure(bench: Bench) -> Iterator[Comparison]:
    for number, (work, group) in enumerate(GROUPS.items()):
        yield compare(bench, f"warm-{number}", work, group)
