"""Table functions against PySpark's, from Parquet to Parquet.

Tablemill's time is that of the step, with its workers' start. Spark's leaves out its start and a warm-up.
"""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator

import duckdb
from harness import Bench, Comparison, command, first_row, require_equal, step_seconds, tablemill, timed

LINES = """select range as id, range // 4 as small, range // 50 as medium,
array_to_string([format('w{}', (range * 7919 + i * 104729) % 50000) for i in range(8)], ' ') as line
from range(1000000)"""

HANDLERS = """import pandas as pd
import tablemill as tm

@tm.udtf(columns="word text")
class Words:
    def process(self, line: str):
        for word in line.split():
            yield (word,)

@tm.udtf(columns="total bigint")
class Total:
    def __init__(self):
        self.total = 0

    def process(self, n: int):
        self.total += n

    def end_partition(self):
        yield (self.total,)

@tm.udtf(columns="total bigint")
class FrameTotal:
    def end_partition(self, frame: pd.DataFrame):
        return pd.DataFrame({"total": [frame.id.sum()]})

@tm.udtf(columns="letters bigint")
class Letters:
    def process(self, frame: pd.DataFrame):
        return pd.DataFrame({"letters": frame.line.str.len()})
"""

STEPS = {
    "words": "select id, word from raw.lines, table(words(line))",
    "small": "select small, total from raw.lines, table(total(id) over (partition by small order by id))",
    "medium": "select medium, total from raw.lines, table(frame_total(id) over (partition by medium))",
    "letters": "select id, letters from raw.lines, table(letters(line))",
}

SPARK = """import json, os, sys, time
import pandas as pd
from pyspark.sql import SparkSession, functions as F

os.environ["PYSPARK_PYTHON"] = sys.executable
local = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
local = local.config("spark.sql.shuffle.partitions", os.cpu_count()).config("spark.driver.memory", "4g")
local = local.config("spark.driver.host", "127.0.0.1")
spark = local.config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()

class Words:
    def eval(self, line):
        for word in line.split():
            yield (word,)

class Total:
    def __init__(self):
        self.total = 0

    def eval(self, row):
        self.key, self.total = row[1], self.total + row[0]

    def terminate(self):
        yield self.key, self.total

spark.udtf.register("pickled", F.udtf(Words, returnType="word string", useArrow=False))
spark.udtf.register("arrow", F.udtf(Words, returnType="word string", useArrow=True))
spark.udtf.register("total", F.udtf(Total, returnType="small long, total long"))
letters = F.pandas_udf(lambda lines: lines.str.len(), "long")
total = lambda frame: pd.DataFrame({"medium": [frame.medium[0]], "total": [frame.id.sum()]})
works = {
    "pickled": lambda _: spark.sql("select id, word from lines, lateral pickled(line)"),
    "arrow": lambda _: spark.sql("select id, word from lines, lateral arrow(line)"),
    "small": lambda _: spark.sql(
        "select * from total(table(select id, small from lines) partition by small order by id)"),
    "medium": lambda lines: lines.select("medium", "id").groupBy("medium").applyInPandas(
        total, "medium long, total long"),
    "letters": lambda lines: lines.select("id", letters("line").alias("letters")),
}
seconds = {}
for name, work in works.items():
    for rows in (20_000, 1_000_000):
        lines = spark.read.parquet(sys.argv[1]).filter(f"id < {rows}")
        lines.createOrReplaceTempView("lines")
        start = time.perf_counter()
        work(lines).write.mode("overwrite").parquet(name)
        seconds[name] = time.perf_counter() - start
print(json.dumps(seconds))
"""

SCRIPT = """from snowflake.snowpark import Session
from snowflake.snowpark.functions import lit, udtf

class Upto:
    def process(self, top: int) -> list[tuple[int]]:
        return [(n,) for n in range(top)]

session = Session.builder.create()
print(len(session.table_function(udtf(Upto, output_schema=["n"])(lit(3))).collect()))
"""

DIGEST = "select count(*), sum(hash(columns(*)))::varchar from {}"


def measure(bench: Bench) -> Iterator[Comparison]:
    steps = {f"tables/out/{name}.sql": sql for name, sql in STEPS.items()}
    root = bench.project("ours", {"handlers.py": HANDLERS, "script.py": SCRIPT, **steps})
    source = root / "tables/raw/lines.parquet"
    source.parent.mkdir()
    duckdb.execute(f"copy ({LINES}) to ?", [str(source)])

    runs = []
    for _ in range(3):
        shutil.rmtree(root / ".tablemill", ignore_errors=True)
        runs.append({name: step_seconds(root, f"out.{name}")[f"out.{name}"] for name in STEPS})
    ours = {name: statistics.median(run[name] for run in runs) for name in STEPS}
    peer = bench.write("spark", {"work.py": SPARK})
    theirs = json.loads(command([sys.executable, "work.py", source], peer).splitlines()[-1])
    for name in theirs:
        [digest] = duckdb.execute(DIGEST.format(f"'{peer / name}/*.parquet'")).fetchall()
        require_equal(
            first_row(root, DIGEST.format(f"out.{name if name in STEPS else 'words'}")), list(digest)
        )

    words, mode = (
        "Split 1 million lines into 8 million words",
        min(("pickled", "arrow"), key=theirs.__getitem__),
    )
    yield Comparison(words, ours["words"], f"PySpark's faster UDTF mode ({mode})", theirs[mode], at_least=5)
    lines = [line for (line,) in duckdb.read_parquet(str(source)).select("line").fetchall()]
    yield Comparison(
        words,
        ours["words"],
        "a bare loop on one core that keeps nothing",
        timed(lambda: _drain(lines), times=3),
    )
    yield Comparison("250,000 partitions of 4 rows", ours["small"], "PySpark's UDTF", theirs["small"])
    yield Comparison(
        "20,000 partitions of 50 rows, as pandas frames", ours["medium"], "`applyInPandas`", theirs["medium"]
    )
    yield Comparison("1 million rows in pandas batches", ours["letters"], "`pandas_udf`", theirs["letters"])
    first = timed(lambda: require_equal(tablemill(root, "python", "script.py"), "3\n"), times=5)
    yield Comparison("A Snowpark script, from start to result", first, "the goal", 1, at_most=1)


def _drain(lines: list[str]) -> None:
    def words(line: str) -> Iterator[tuple[str]]:
        for word in line.split():
            yield (word,)

    for line in lines:
        for _ in words(line):
            pass
