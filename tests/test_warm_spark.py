"""The JVM that stays warm between runs: what it must forget, when it is replaced, and how it ends."""

import os
import shutil
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest
from serving import Server
from support import Project, is_running, wait_until

HEADER = """
import os, time
from pathlib import Path
from pyspark.sql import DataFrame, functions as F

def jvm(spark): return spark._jvm.java.lang.ProcessHandle.current().pid()
"""
WHICH = """
@tm.transform
def which(ctx: tm.Context):
    while Path("hold").exists():
        Path("holding").write_text(str(jvm(ctx.spark)))
        time.sleep(0.05)
    row = ctx.spark.range(1).select(F.lit(jvm(ctx.spark)).alias("jvm"))
    return row.withColumn("flavour", F.udf(lambda: os.environ.get("FLAVOUR"))())
"""


@pytest.fixture
def temporary(project, tmp_path):
    """The folder that the project's commands take for `/tmp`."""
    (tmp_path / "tmp").mkdir()
    project.env["TMPDIR"] = str(tmp_path / "tmp")
    return tmp_path / "tmp"


def jvm_of_a_run(project):
    project.python("tables/a/steps.py", HEADER + WHICH)
    project.run("a.which")
    return project.rows("select jvm from a.which")[0][0]


def number_in(path):
    return int(wait_until(lambda: path.exists() and path.read_text(), 180))


def parent_of(pid):
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def test_the_next_run_has_the_same_jvm_and_nothing_else(project, temporary, runtime_folder):
    steps = """
import pyspark

def word():
    import helpers, neighbour, sent
    print("a UDF says", helpers.WORD)
    return helpers.WORD + neighbour.WORD + sent.WORD + "{word}"

@tm.transform
def seen(ctx: tm.Context):
    spark, context, system = ctx.spark, ctx.spark.sparkContext, ctx.spark._jvm.java.lang.System
    left = dict(
        view=spark.catalog.tableExists("global_temp.left"),
        table=spark.catalog.tableExists("left"),
        function=spark.catalog.functionExists("left_behind"),
        setting=spark.conf.get("left", None),
        hadoop=context._jsc.hadoopConfiguration().get("left"),
        property=system.getProperty("spark.left") or context.getConf().get("spark.left"),
        cached=context._jsc.getPersistentRDDs().size(),
        patch=getattr(pyspark, "left", None),
    )
    assert not any(left.values()), left
    spark.range(1).createGlobalTempView("left")
    spark.range(1).write.saveAsTable("left")
    spark.udf.register("left_behind", lambda: 1)
    spark.conf.set("left", "1")
    context._jsc.hadoopConfiguration().set("left", "1")
    system.setProperty("spark.left", "1")
    context.parallelize([1]).cache().count()
    pyspark.left = 1
    context.addPyFile("elsewhere/sent.py")
    return spark.read.text("notes").select("value", F.udf(word)().alias("word"), F.lit(jvm(spark)))
"""
    project.write("tablemill.toml", '[spark]\nconf = { "spark.own.phrase" = "hunter2 é\\\\ #=" }')
    jvms = set()
    for word in "ab":
        for name in ("helpers.py", "tables/a/neighbour.py", "elsewhere/sent.py"):
            project.write(name, f"WORD = '{word}'")
        shutil.rmtree(project.root / "notes", ignore_errors=True)
        project.write(f"notes/{word}.txt", word)
        project.python("tables/a/steps.py", HEADER + steps.replace("{word}", word))
        # A pipe that the caller lets the command inherit, as `flock` and `make` do.
        reading, writing = os.pipe()
        project.call("run", pass_fds=[writing])
        os.close(writing)
        with open(reading) as inherited:
            assert inherited.read() == ""
        [(note, words, jvm)] = project.rows("from a.seen")
        assert (note, words) == (word, word * 4)
        assert f"a UDF says {word}" in project.call("log").stdout
        jvms.add(jvm)

    project.write("tables/b/query.sql", '--| engine = "spark"\nselect wrong')
    assert "`wrong`" in project.error("b.query")
    query = r"select r'${spark.own.phrase}' as phrase"
    project.write("tables/b/query.sql", f'--| engine = "spark"\n{query}')
    project.run("b.query")
    assert project.rows("from b.query") == [("hunter2 é\\ #=",)]
    assert jvms == {jvm_of_a_run(project)}

    [jvm] = jvms
    assert stat.S_IMODE(runtime_folder.stat().st_mode) == 0o700
    assert [path.is_socket() for path in runtime_folder.iterdir()] == [True]
    assert "hunter2" not in subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(jvm)], text=True)
    assert not any(b"hunter2" in path.read_bytes() for path in temporary.rglob("*") if path.is_file())
    assert project.json("stop") == {"stopped": [{"project": str(project.root), "in_use": False}]}
    assert not is_running(jvm)
    assert not list(temporary.iterdir()) and not list(runtime_folder.iterdir())
    assert project.call("stop").stdout == "Nothing to stop.\n"


def test_a_jvm_that_is_out_of_date_is_replaced(project, tmp_path):
    def replaced():
        jvms.append(jvm_of_a_run(project))
        wait_until(lambda: not is_running(jvms[-2]))

    (tmp_path / "packages").mkdir()
    project.env |= {"PYTHONPATH": str(tmp_path / "packages"), "FLAVOUR": "old"}
    jvms = [jvm_of_a_run(project)]
    project.env |= {"OLDPWD": "/", "TERM_SESSION_ID": "another"}
    assert jvm_of_a_run(project) == jvms[0]

    project.env["FLAVOUR"] = "new"
    replaced()
    assert project.rows("select flavour from a.which") == [("new",)]
    (tmp_path / "packages/extra-1.0.dist-info").mkdir()
    replaced()
    project.write("tablemill.toml", '[spark]\nconf = { "spark.driver.memory" = "700m" }')
    replaced()
    project.root = project.root.rename(tmp_path / "moved")
    wait_until(lambda: not is_running(jvms[-1]))


def test_a_killed_run_takes_its_jobs_along_and_a_killed_keeper_is_replaced(
    project, temporary, runtime_folder
):
    endless = """
@tm.transform(timeout=tm_timeout)
def endless(ctx: tm.Context):
    def spin():
        Path("udf").write_text(str(os.getpid()))
        while True: time.sleep(1)
    return ctx.spark.range(1).select(F.udf(spin)())
"""
    for timeout in ("5", "None"):
        jvm = jvm_of_a_run(project)
        project.python("tables/b/steps.py", HEADER + endless.replace("tm_timeout", timeout))
        if timeout == "5":
            assert project.error("b.endless") == "timed out after 5 s"
        else:
            (project.root / "udf").unlink(missing_ok=True)
            run = project.start("run", "b.endless")
            udf = number_in(project.root / "udf")
            run.kill()
            run.communicate()
            wait_until(lambda udf=udf: not is_running(udf))
        wait_until(lambda jvm=jvm: not is_running(jvm) and not list(temporary.iterdir()))

    jvm = jvm_of_a_run(project)
    os.kill(parent_of(parent_of(jvm)), signal.SIGKILL)
    wait_until(lambda: not is_running(jvm) and not list(temporary.iterdir()))
    project.write("tablemill.toml", "[spark]\nidle = 1")
    jvm = jvm_of_a_run(project)
    wait_until(lambda: not is_running(jvm) and not list(runtime_folder.iterdir()))


def test_runs_at_once_have_a_jvm_each_and_stop_lets_them_finish(project, tmp_path):
    project.write("tablemill.toml", '[env.other]\nstore = { path = "../other-store" }')
    project.python("tables/a/steps.py", HEADER + WHICH)
    project.write("hold", "")
    first = project.start("run")
    held = number_in(project.root / "holding")
    project.write("tables/b/query.sql", '--| engine = "spark"\nselect 1 as n')
    assert project.run("--env=other", "b.query") == {"b.query": "built"}

    # It needs no project, and ends the JVMs of all.
    elsewhere = Project(tmp_path / "elsewhere")
    (elsewhere.root / "tablemill.toml").unlink()
    assert sorted(jvm["in_use"] for jvm in elsewhere.json("stop")["stopped"]) == [False, True]
    (project.root / "hold").unlink()
    assert first.communicate() and first.returncode == 0
    assert project.rows("select jvm from a.which") == [(held,)]
    wait_until(lambda: not is_running(held))


def test_the_jvm_used_longest_ago_makes_room(project, tmp_path, runtime_folder):
    oldest = jvm_of_a_run(project)
    # Two more that have been used since, as far as their sockets show.
    for name in "ab":
        with socket.socket(socket.AF_UNIX) as other:
            other.bind(str(runtime_folder / name))
        os.utime(runtime_folder / name, (time.time() + 60,) * 2)
    assert is_running(oldest)
    newest = jvm_of_a_run(Project(tmp_path / "another"))
    wait_until(lambda: not is_running(oldest))
    assert is_running(newest)


def test_a_server_runs_the_new_code_of_a_module_that_a_udf_imports(project):
    step = """
@tm.transform(inputs={"t": "raw.t"})
def said(t: DataFrame):
    def word():
        import helpers
        return helpers.WORD
    return t.select(F.udf(word)(), F.lit(jvm(t.sparkSession)))
"""
    project.write("tables/raw/t.csv", "n\n1\n")
    project.write("helpers.py", "WORD = 'old'")
    project.python("tables/a/steps.py", HEADER + step)
    project.run()
    [(_, jvm)] = project.rows("from a.said")
    with Server(project):
        for word in ("new", "newer"):
            project.write("helpers.py", f"WORD = '{word}'")
            wait_until(lambda word=word: project.rows("from a.said") == [(word, jvm)])


def test_a_setting_that_the_jvm_refuses_is_reported(project):
    project.write("tables/a/query.sql", '--| engine = "spark"\nselect 1 as n')
    project.write("tablemill.toml", '[spark]\nidle = "soon"')
    assert "`idle` must be a time" in project.call("run", code=2).stderr
    project.write("tablemill.toml", '[spark]\nconf = { "spark.driver.memory" = "lots" }')
    shown = project.call("run", code=1).stderr
    assert "-Xmxlots" in shown and "Spark's JVM did not start" in shown


def test_workers_leave_no_temporary_files(project, temporary, tmp_path):
    project.root = project.root.rename(tmp_path / "one, two")
    project.write("tablemill.toml", "[spark]\nidle = 0")
    project.write("tables/raw/t.csv", "n\n1\n")
    steps = {"plain": '"raw.t"', "sparkr": '{ table = "raw.t", as = "spark" }'}
    for name, table in steps.items():
        project.write(f"tables/r/{name}.R", f"#| inputs = {{ t = {table} }}\n{name} <- function(t) t")
    project.run()
    jvm = jvm_of_a_run(project)
    wait_until(lambda: not is_running(jvm) and not list(temporary.iterdir()))
    assert not list(Path("/tmp").glob(f"hsperfdata_*/{jvm}"))
    assert {path.name for path in tmp_path.iterdir()} == {"one, two", "tmp"}
    assert {path.name for path in project.root.iterdir()} == {".tablemill", "tablemill.toml", "tables"}
