"""Spark steps on real Apache Spark: on this machine, and on a standalone cluster."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pyspark
import pytest
from support import wait_until

HEADER = "from pyspark.sql import DataFrame, SparkSession, functions as F\n"
PORTABLE = """
import helpers
POSITIVE = F.col("n") > 0

def shout(text):
    import neighbour
    return helpers.decorate(text) + neighbour.MARK

@tm.transform(inputs={"t": "raw.t"})
def shouted(t: DataFrame):
    t.createOrReplaceTempView("private")
    t.sparkSession.conf.set("spark.sql.shuffle.partitions", "77")
    t.sparkSession.stop()
    return t.where(POSITIVE).repartition(4).withColumn("word", F.udf(shout)("word"))

@tm.transform(inputs={"t": "a.shouted"})
def alone(t: DataFrame):
    spark = SparkSession.builder.master("yarn").getOrCreate()
    seen = spark.catalog.tableExists("private") or spark.conf.get("spark.sql.shuffle.partitions") == "77"
    policy = spark.conf.get("spark.sql.mapKeyDedupPolicy")
    return spark.createDataFrame([(seen, policy)], "seen boolean, conf string")
"""
CONF = 'conf = { "spark.sql.mapKeyDedupPolicy" = "LAST_WIN", "spark.driver.memory" = "1g" }'


def write_portable(project):
    project.write("helpers.py", "def decorate(text): return text.upper()")
    project.write("tables/a/neighbour.py", "MARK = '!'")
    project.write("tables/raw/t.csv", "n,word\n1,a\n2,b\n-3,c\n")
    project.python("tables/a/steps.py", HEADER + PORTABLE)
    query = (
        "with w as (select * from a.shouted) select concat_ws('', "
        "sort_array(collect_list(w.word))) as words, sum(raw.t.n) as n"
    )
    project.write("tables/a/query.sql", f'--| engine = "spark"\n{query} from w join raw.t using (n);')


def assert_portable(project):
    assert project.rows("from a.query") == [("A!B!", 3)]
    assert project.rows("from a.alone") == [(False, "LAST_WIN")]


def test_one_spark_serves_the_whole_run(project):
    project.write("tablemill.toml", f"[spark]\n{CONF}")
    write_portable(project)
    classic = """
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression

def application(spark): return F.lit(spark.sparkContext.applicationId).alias("application")

@tm.transform(inputs={"t": "raw.t"})
def model(t: DataFrame):
    stages = [VectorAssembler(inputCols=["n"], outputCol="features"), LinearRegression()]
    return tm.Object(Pipeline(stages=stages).fit(t.withColumn("label", F.col("n") * 2.0)))

@tm.transform(inputs={"t": "raw.t", "model": "b.model"})
def predicted(t: DataFrame, model: tm.Object):
    return model.value.transform(t).select(F.round("prediction").alias("n"), application(t.sparkSession))

@tm.transform(always=False)
def waiting(ctx: tm.Context):
    ctx.spark.range(5).createOrReplaceTempView("mine")
    total = ctx.read("b.predicted", as_=DataFrame).rdd.map(lambda row: row.n).sum()
    return ctx.spark.table("mine").select(F.lit(total).alias("n"), application(ctx.spark)).limit(1)

@tm.transform(inputs={"t": "raw.t"})
def failing(t: DataFrame):
    return t.select(F.udf(lambda n: 1 // (n - 2))("n"))
"""
    project.python("tables/b/steps.py", HEADER + classic)
    project.write("tables/b/mistaken.sql", '--| engine = "spark"\nselect n,\n  wrod\nfrom raw.t')
    errors = {
        step["name"]: step["error"]
        for step in project.json("run", "--keep-going", code=1)["steps"]
        if step["error"]
    }
    assert_portable(project)
    assert project.rows(
        "select count(distinct application), "
        "list(n order by n) from (from b.predicted union all from b.waiting)"
    ) == [(1, [-6, 0, 2, 4])]
    assert errors.keys() == {"b.failing", "b.mistaken"}
    assert errors["b.failing"]["message"].startswith("ZeroDivisionError")
    assert (
        "lambda n"
        in (project.root / "tables/b/steps.py")
        .read_text()
        .splitlines()[errors["b.failing"]["location"]["line"] - 1]
    )
    assert "`wrod`" in errors["b.mistaken"]["message"] and errors["b.mistaken"]["location"]["line"] == 3
    assert not list(project.root.rglob("__pycache__")) and not (project.root / "spark-warehouse").exists()


def test_a_crashed_jvm_fails_its_step_alone(project):
    steps = """
@tm.transform
def crashes(ctx: tm.Context):
    ctx.spark._jvm.java.lang.Runtime.getRuntime().halt(1)
    return ctx.spark.range(1)

@tm.transform
def works(ctx: tm.Context): return ctx.spark.range(1)
"""
    project.python("tables/a/steps.py", steps)
    assert project.error("--jobs=1", "--keep-going") == "Spark's JVM ended unexpectedly"
    assert project.rows("from a.works") == [(0,)]


def test_spark_starts_only_when_needed_and_says_what_it_lacks(project):
    project.env["JAVA_HOME"] = "/nowhere"
    project.write("tables/raw/t.csv", "n\n1\n")
    steps = (
        "@tm.transform(inputs={'t': 'raw.t'})\ndef small(t): return t\n"
        "@tm.transform(inputs={'t': 'raw.t'})\ndef big(t: DataFrame): return t"
    )
    project.python("tables/a/steps.py", HEADER + steps)
    assert project.run("a.small")["a.small"] == "built"
    assert "apt-get install" in project.call("run", code=1).stderr


def test_sparkr(project):
    project.write("tables/raw/t.csv", "n,day\n1,2026-01-01\n9007199254740993,\n")
    first = (
        'first <- function(t) { SparkR::createOrReplaceTempView(t, "private"); '
        'SparkR::selectExpr(t, "n + 1 as n", "day") }'
    )
    project.write("tables/a/first.R", f'#| inputs = {{ t = {{ table = "raw.t", as = "spark" }} }}\n{first}')
    second = "second <- function(t) data.frame(rows = SparkR::nrow(t), views = length(SparkR::tableNames()))"
    project.write(
        "tables/a/second.R", f'#| inputs = {{ t = {{ table = "a.first", as = "spark" }} }}\n{second}'
    )
    project.run()
    assert project.rows("from a.first order by n") == [(2, "2026-01-01"), (9007199254740994, None)]
    assert project.rows("from a.second") == [(2, 0)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def cluster(tmp_path):
    """A master, two workers and a Connect server, on loopback. Gives the server's address."""
    home, master, connect = Path(pyspark.__file__).parent, free_port(), free_port()
    url, deploy = f"spark://127.0.0.1:{master}", "org.apache.spark.deploy"
    env = os.environ | {
        "SPARK_HOME": str(home),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": connect,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 4,
    }
    with ExitStack() as stack:

        def start(program, *arguments):
            log = stack.enter_context((tmp_path / "cluster.log").open("a"))
            process = subprocess.Popen(
                [home / "bin" / program, *map(str, arguments)],
                env=env,
                cwd=tmp_path,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)

        start(
            "spark-class",
            f"{deploy}.master.Master",
            "--host",
            "127.0.0.1",
            "--port",
            master,
            "--webui-port",
            0,
        )
        wait_until(lambda: is_listening(master), 180)
        for number in (1, 2):
            options = [
                "--host",
                "127.0.0.1",
                "--webui-port",
                0,
                "--cores",
                1,
                "--memory",
                "1g",
                "--work-dir",
                tmp_path / f"worker{number}",
            ]
            start("spark-class", f"{deploy}.worker.Worker", *options, url)
        options = [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
        start(
            "spark-submit",
            "--master",
            url,
            "--class",
            "org.apache.spark.sql.connect.service.SparkConnectServer",
            *options,
        )
        wait_until(
            lambda: (
                is_listening(connect)
                and (tmp_path / "cluster.log").read_text().count("Registered executor") >= 2
            ),
            300,
        )
        yield f"sc://127.0.0.1:{connect}"


def test_the_same_steps_run_on_a_cluster(project, cluster):
    project.write("tablemill.toml", f'[spark]\nremote = "{cluster}"\n{CONF}')
    # With no Java here, only the cluster can have done the work.
    project.env["JAVA_HOME"] = "/nowhere"
    write_portable(project)
    spread = """
@tm.transform(always=False)
def places(ctx: tm.Context):
    def place(_):
        import os, time
        time.sleep(1)
        return os.getcwd()
    return ctx.spark.range(0, 6, 1, 6).select(F.udf(place)("id").alias("folder"))
"""
    project.python("tables/b/steps.py", HEADER + spread)
    project.run()
    assert_portable(project)
    assert project.rows(r"select distinct regexp_extract(folder, 'worker\d') from b.places order by 1") == [
        ("worker1",),
        ("worker2",),
    ]


def test_an_unreachable_cluster_fails_at_once(project):
    port = free_port()
    project.write("tablemill.toml", f'[spark]\nremote = "sc://127.0.0.1:{port}/;token=hidden"')
    project.write("tables/a/t.sql", '--| engine = "spark"\nselect 1 as n')
    assert project.error() == f"cannot reach the Spark cluster at 127.0.0.1:{port}: Connection refused"
