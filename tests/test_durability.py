"""One commit or none, whatever happens to a run."""

import os
import pty
import random
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest
from support import environment, is_running, wait_until

TABLES = 12
BLOCKING = """
import os, pathlib, subprocess, time
import pyarrow as pa

@tm.transform(always=False, write="append")
def slow():
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("pids.new").write_text(f"{os.getpid()} {child.pid}")
    os.rename("pids.new", "pids")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return pa.table({"n": [1]})
"""


def chain(project, rows=2000):
    """Tables that all hold the variable `n`, and a log of its values."""
    project.write("tablemill.toml", "vars = { n = 0 }")
    project.write(
        "tables/c/t0.sql", f"select {{{{ n }}}} as n, md5(range::text) as filler from range({rows})"
    )
    for number in range(1, TABLES):
        project.write(f"tables/c/t{number}.sql", f"from c.t{number - 1}")
    project.write("tables/c/log.sql", '--| write = "append"\nselect distinct n from c.t5')
    project.run()


def published(project):
    """The one value of `n` that every table has; it must be the latest in the log, and there once."""
    every = " union ".join(f"select n from c.t{number}" for number in range(TABLES))
    [(values, log)] = project.rows(
        f"select (select list(n) from ({every})), (select list(n order by n) from c.log)"
    )
    assert values == log[-1:] and len(set(log)) == len(log)
    return values[0]


def started_pids(project):
    wait_until((project.root / "pids").exists)
    return [int(pid) for pid in (project.root / "pids").read_text().split()]


def test_kill_at_any_point_leaves_a_whole_commit_and_the_next_run_resumes(project):
    chain(project)
    start = time.monotonic()
    project.run("--var=n=1")
    whole, pick, current, resumed = time.monotonic() - start, random.Random(1), 1, 0
    for n in range(2, 32):
        run = project.start("run", f"--var=n={n}")
        # Some runs die after a number of steps, so that the middle is hit however fast the machine is.
        if n % 2:
            time.sleep(pick.uniform(0, 1.1 * whole))
        else:
            [run.stderr.readline() for _ in range(pick.randint(1, TABLES + 1))]
        run.kill()
        run.communicate()
        assert published(project) in (current, n)
        resumed += sum(step["reused"] for step in project.json("run", f"--var=n={n}")["steps"])
        assert published(project) == (current := n)
    assert resumed > 0
    assert project.rows("select count(*) from c.log") == [(32,)]
    assert not list((project.root / ".tablemill/data/tmp-tablemill").iterdir())
    with closing(sqlite3.connect(project.root / ".tablemill/catalog.db")) as catalog:
        assert catalog.execute("pragma integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("rows", [10, 20_000], ids=["catalog", "data files"])
def test_a_full_disk_publishes_nothing(project, rows):
    chain(project, rows)
    for n, size in enumerate(range(33_000, 330_000, 60_000), start=1):

        def limit(size=size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        failed = project.call("run", f"--var=n={n}", code=1, preexec_fn=limit)
        assert "hint: free some disk space" in failed.stderr
        assert published(project) == n - 1
        project.run(f"--var=n={n}")
        assert published(project) == n


def test_a_second_run_waits_and_readers_do_not(project):
    project.write("tables/a/ready.sql", "select 1 as n")
    project.run()
    project.python("tables/a/steps.py", BLOCKING)
    first = project.start("run")
    started_pids(project)
    second = project.start("run")
    assert "waiting for another run" in second.stderr.readline()
    assert project.rows("from a.ready") == [(1,)]
    assert project.json("log")[0]["status"] == "running"
    project.write("go", "")
    assert [run.communicate() and run.returncode for run in (first, second)] == [0, 0]
    assert project.rows("from a.slow") == [(1,)]


def test_readers_never_see_half_a_run_or_lose_a_file_to_gc(project):
    chain(project)
    script = "for n in $(seq 12); do tablemill run --var n=$n && tablemill gc --keep 0s || exit 1; done"
    writer = subprocess.Popen(
        script,
        shell=True,
        cwd=project.root,
        env=environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    seen = []
    while writer.poll() is None:
        seen.append(published(project))
    assert writer.returncode == 0 and seen == sorted(seen) and len(set(seen)) > 1


def test_gc_waits_for_a_reader_that_began_before_it(project):
    chain(project, rows=300_000)
    reader = project.start("sql", "--format=csv", "from c.t0 union all from c.t1")
    reader.stdout.readline()
    project.run("--var=n=1")
    collector = project.start("gc", "--keep=0s")
    assert "waiting for readers" in collector.stderr.readline()
    assert sum(line.startswith("0,") for line in reader.stdout) == 600_000
    assert f"{TABLES} files" in collector.communicate()[0]
    assert reader.wait() == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_stopping_a_run_leaves_no_process(project, stop):
    project.python("tables/a/steps.py", BLOCKING)
    project.write("tables/a/endless.sql", "select sum(hash(range)) as n from range(10000000000000)")
    run = project.start("run", "--jobs=2")
    pids = started_pids(project)
    run.send_signal(stop)
    stderr = run.communicate(timeout=30)[1]
    wait_until(lambda: not any(map(is_running, pids)), seconds=10)
    assert project.rows("select count(*) from information_schema.tables") == [(0,)]
    if stop != signal.SIGKILL:
        assert run.returncode == 130 and "Traceback" not in stderr


def test_code_edited_while_its_step_waits_is_not_taken_for_the_old(project):
    project.python("tables/a/steps.py", BLOCKING)
    after = "@tm.transform(inputs={{'t': 'a.slow'}})\ndef after(t): return t + {}"
    project.python("tables/b/after.py", after.format(1))
    run = project.start("run")
    started_pids(project)
    project.python("tables/b/after.py", after.format(2))
    project.write("go", "")
    run.communicate()
    project.python("tables/b/after.py", after.format(1))
    project.run()
    assert project.rows("from b.after") == [(2,)]


def test_independent_steps_run_at_once(project):
    meet = """
    import os, pathlib, time, pyarrow as pa

    @tm.transform(timeout=60)
    def {0}():
        pathlib.Path("{0}").touch()
        while not os.path.exists("{1}"):
            time.sleep(0.01)
        return pa.table({{"n": [1]}})
    """
    project.python("tables/a/left.py", meet.format("left", "right"))
    project.python("tables/a/right.py", meet.format("right", "left"))
    assert project.run("--jobs=2") == {"a.left": "built", "a.right": "built"}


def test_a_query_over_more_data_than_memory_finishes(project):
    project.write("tablemill.toml", 'run = { memory = "150MB" }')
    project.write("tables/a/keys.sql", "select repeat(md5(range::text), 4) as key from range(2500000)")
    project.write("tables/a/sorted.sql", "select key from a.keys order by key")
    project.run()
    assert project.rows("select count(*) from a.sorted") == [(2_500_000,)]


def test_a_store_from_a_later_release_is_left_alone(project):
    project.run()
    with closing(sqlite3.connect(project.root / ".tablemill/catalog.db")) as catalog:
        catalog.execute("pragma user_version = 999")
    assert "has format 999" in project.call("run", code=2).stderr


def test_a_terminal_gets_a_live_bar(project):
    project.python("tables/a/steps.py", BLOCKING)
    project.env["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    run = project.start("run", stderr=theirs)
    os.close(theirs)
    screen = b""
    while not (b"0/1" in screen and b"a.slow" in screen):
        screen += os.read(ours, 4096)
    project.write("go", "")
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    assert run.wait() == 0 and b"Published commit" in screen.rpartition(b"\x1b[2K")[2]


@pytest.mark.parametrize(("cap", "budget"), [(8 * 10**9, "3.2 GiB"), (4 * 10**9, "890.0 MiB")])
def test_the_memory_budget_fits_a_cap_on_the_address_space(project, cap, budget):
    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    query = "select current_setting('memory_limit') as budget"
    assert project.call("sql", "--format", "csv", query, preexec_fn=capped).stdout.split("\n")[1] == budget
