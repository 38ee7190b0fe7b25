"""Twenty small steps in R, and in Spark, against twenty scripts that hand on a Parquet file."""

import sys
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from harness import Bench, Comparison, command, first_row, require_equal, tablemill, timed

LENGTH = 20
SEED = {"tables/c/s0.sql": "select range::integer as n from range(1000)"}
R_SCRIPT = """n <- as.integer(commandArgs(TRUE))
t <- arrow::read_parquet(sprintf("%d.parquet", n - 1))
arrow::write_parquet(transform(t, n = n + 1L), sprintf("%d.parquet", n))
"""
SPARK_SCRIPT = """import sys
from pyspark.sql import SparkSession
n = int(sys.argv[1])
local = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
local = local.config("spark.driver.host", "127.0.0.1")
spark = local.config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()
spark.read.parquet(f"{n - 1}.parquet").selectExpr("n + 1 as n").write.parquet(f"{n}.parquet")
"""


def compare(bench: Bench, name: str, steps: dict[str, str], program: str, script: str) -> Comparison:
    root = bench.project(name, SEED | steps)
    # The project is new, so its time includes the start of a JVM.
    seconds = timed(lambda: tablemill(root, "run"))
    tablemill(root, "stop")
    scripts = bench.write(f"{name}-scripts", {"script": script})
    pq.write_table(pa.table({"n": pa.array(range(1000), pa.int32())}), scripts / "0.parquet")
    theirs = timed(lambda: [command([program, "script", str(n + 1)], scripts) for n in range(LENGTH)])
    require_equal(
        first_row(root, f"select sum(n) from c.s{LENGTH}"),
        [sum(pq.read_table(scripts / f"{LENGTH}.parquet")["n"].to_pylist())],
    )
    return Comparison(
        f"A chain of {LENGTH} small {name} steps", seconds, f"{LENGTH} scripts", theirs, at_least=5
    )


def measure(bench: Bench) -> Iterator[Comparison]:
    in_r = {
        f"tables/c/s{n + 1}.R": (
            f'#| inputs = {{ t = "c.s{n}" }}\ns{n + 1} <- function(t) transform(t, n = n + 1L)'
        )
        for n in range(LENGTH)
    }
    yield compare(bench, "R", in_r, "Rscript", R_SCRIPT)
    steps = (
        (
            f"@tm.transform(inputs={{'t': 'c.s{n}'}})\n"
            f"def s{n + 1}(t: DataFrame): return t.selectExpr('n + 1 as n')\n"
        )
        for n in range(LENGTH)
    )
    in_spark = {
        "tables/c/steps.py": "from pyspark.sql import DataFrame\nimport tablemill as tm\n" + "".join(steps)
    }
    yield compare(bench, "Spark", in_spark, sys.executable, SPARK_SCRIPT)
