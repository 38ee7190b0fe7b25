"""`tablemill.open()`."""

import signal
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import environment, wait_until

import tablemill as tm


@pytest.fixture
def handle(project):
    project.write("tablemill.toml", "vars = { n = 1 }\nenv.prod.vars = { n = 2 }")
    project.write("tables/a/t.sql", '--| checks = ["n < 9"]\nselect {{ n }} as n, interval 1 second as span')
    return tm.open(project.root / "tables")


def test_runs_and_reads_in_each_type(handle, capsys):
    first = handle.run()
    assert "built a.t" in capsys.readouterr().err
    assert handle.run(vars={"n": 3}).steps[0]["reasons"] == ["variable `n` changed"]
    assert isinstance(handle.read("a.t"), pd.DataFrame)
    assert handle.read("A.T", as_=pa.Table, at=first.commit)["n"].to_pylist() == [1]
    # These two outlive the temporary file that holds the converted interval.
    assert handle.read("a.t", as_=pl.LazyFrame).collect()["n"].to_list() == [3]
    assert handle.sql("select n + 1 as m from a.t", pa.RecordBatchReader).read_all().to_pylist() == [{"m": 4}]
    prod = tm.open(handle.root, env="prod")
    prod.run()
    assert [each.sql("from a.t", as_="polars")["n"].to_list() for each in (handle, prod)] == [[3], [2]]


def test_errors_keep_their_kind(handle, project, tmp_path):
    with pytest.raises(tm.RunError, match=r"check `n < 9` of `a.t` failed") as failed:
        handle.run(vars={"n": 9})
    assert (failed.value.diagnostic["kind"], failed.value.report.commit) == ("check", None)
    for call in (lambda: handle.read("a.t"), lambda: handle.sql("selec"), lambda: tm.open(tmp_path)):
        with pytest.raises(tm.UsageError):
            call()
    project.write("tables/a/broken.sql", "from a.missing")
    with pytest.raises(tm.ProjectError, match=r"unknown table `a.missing`"):
        handle.run()


def test_a_marked_function_is_still_a_function():
    @tm.transform(inputs={"t": "a.t"})
    def doubled(t):
        return t * 2

    assert doubled(21) == 42


def test_ctrl_c_raises_and_leaves_the_project_usable(project):
    project.write("tables/a/endless.sql", "select sum(hash(range)) as n from range({{ n }})")
    script = """
import tablemill as tm
try:
    tm.open().run(vars={"n": 10**13})
except KeyboardInterrupt:
    print(tm.open().run(vars={"n": 1}).steps[0]["status"])
"""
    process = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=project.root,
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: project.json("log"))
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "built\n"
