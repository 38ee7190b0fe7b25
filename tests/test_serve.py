"""What starts steps under `serve`, and what survives its end."""

import json
import random
import time

from serving import Server, change_catalog
from support import wait_until

COUNTER = """
import polars as pl

@tm.transform(write="append", {options})
def log({parameters}):
    return pl.DataFrame({{"n": [1]}})
"""


def counter(project, collection, options="", parameters=""):
    """A table with a row for each time that its step ran."""
    project.python(f"tables/{collection}/log.py", COUNTER.format(options=options, parameters=parameters))


def test_files_commits_and_edits_start_steps(project):
    project.write("tables/raw/a.csv", "n\n1\n")
    project.write("tables/s/double.sql", "select 2 * n as n from raw.a")
    with Server(project) as server:
        server.expect("from s.double", 2)
        project.write("tables/raw/a.csv", "n\n5\n")
        server.expect("from s.double", 10)
        project.write("tables/s/double.sql", "select 3 * n as n from raw.a")
        server.expect("from s.double", 15)
        project.write("tables/new/more.sql", "select n + 1 from s.double")
        server.expect("from new.more", 16)
        (project.root / "tables/new/more.sql").unlink()
        wait_until(lambda: server.rows("from new.more") is None)
        server.settle()
        runs = len(server.get("/runs?limit=100")["runs"])
        server.settle()
        assert len(server.get("/runs?limit=100")["runs"]) == runs
    assert not (project.root / ".tablemill/serve.json").exists()


def test_a_commit_by_another_process_starts_its_readers(project):
    project.write("tables/a/manual.sql", "--| trigger = []\nselect {{ n }} as n")
    project.write("tablemill.toml", "vars.n = 0")
    project.write("tables/b/next.sql", "select n + 1 from a.manual")
    with Server(project, "--poll", "1h") as server:
        server.settle()
        assert server.get("/runs")["runs"] == []
        for n in (1, 7):
            project.run("a.manual", "--var", f"n={n}")
            server.expect("from b.next", n + 1)


def test_triggers_narrow_what_starts_a_step(project):
    project.write("tables/raw/a.csv", "n\n1\n")
    project.write("tables/raw/b.csv", "n\n10\n")
    project.write("tables/s/sum.sql", '--| trigger = ["raw.a"]\nselect a.n + b.n from raw.a, raw.b')
    counter(project, "never")
    counter(project, "on_b", 'trigger=["raw.b"]')
    counter(project, "always", 'always=True, inputs={"a": "raw.a"}', "a: pl.LazyFrame")
    with Server(project) as server:
        server.expect("from s.sum", 11)
        server.expect("select count(*) from on_b.log", 1)
        project.write("tables/raw/b.csv", "n\n20\n")
        server.expect("select count(*) from on_b.log", 2)
        server.settle()
        assert server.rows("from s.sum") == [["11"]]
        project.write("tables/raw/a.csv", "n\n2\n")
        server.expect("from s.sum", 22)
        server.settle()
        assert (server.versions("always.log"), server.versions("on_b.log")) == (2, 2)
        assert server.rows("from never.log") is None
        assert server.post("/runs", tables=["never.log"], wait=True)["status"] == "succeeded"
        server.settle()
        assert server.versions("never.log") == 1


def test_ticks_that_were_missed_count_once(project):
    counter(project, "yearly", 'trigger={"cron": "@yearly"}')
    with Server(project) as server:
        server.settle()
        assert server.rows("from yearly.log") is None
    # As if the server had been down for years: before the first tick, and then after it.
    schedules = project.root / ".tablemill/schedules.json"
    schedules.write_text(json.dumps({"yearly.log": ["@yearly", 0]}))
    for ticks in (1, 2):
        with Server(project) as server:
            server.expect("select count(*) from yearly.log", ticks)
            server.settle()
            assert server.versions("yearly.log") == ticks
        change_catalog(project, "update builds set recipe = json_set(recipe, '$.marks.tick[1]', 1000)")


def test_a_tick_comes_by_the_clock(project):
    counter(project, "soon", 'trigger={"cron": "@yearly"}')
    project.call("plan")
    tick = int(time.time()) + 3
    project.write(".tablemill/schedules.json", json.dumps({"soon.log": ["@yearly", tick]}))
    with Server(project, "--poll", "1h") as server:
        server.expect("select count(*) from soon.log", 1)
        assert time.time() >= tick


def test_a_file_is_not_published_while_it_is_being_written(project):
    project.write("tables/raw/other.csv", "n\n1\n")
    path = project.write("tables/raw/a.csv", "")
    # Opened before the server starts, and then while it runs.
    with path.open("w") as early:
        early.write("n\n1\n")
        early.flush()
        with Server(project) as server:
            server.expect("from raw.other", 1)
            server.settle()
            assert server.rows("from raw.a") is None
            early.write("2\n")
            early.close()
            server.expect("from raw.a", 1, 2)
            with path.open("w") as late:
                late.write("n\n3\n")
                late.flush()
                project.write("tables/raw/other.csv", "n\n2\n")
                server.expect("from raw.other", 2)
                server.settle()
                late.write("4\n")
            server.expect("from raw.a", 3, 4)
            assert server.versions("raw.a") == 2


def test_sources_outside_the_project_and_behind_connections(project, tmp_path):
    for folder in ("plain", "lake"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.csv").write_text("n\n1\n")
    settings = f"""
        connections.lake.url = "{tmp_path}/lake"
        sources."raw.plain".path = "{tmp_path}/plain/*.csv"
        sources."raw.lake" = {{ connection = "lake", path = "*.csv" }}
    """
    project.write("tablemill.toml", settings)
    with Server(project, "--poll", "1h") as server:
        for folder in ("plain", "lake"):
            server.expect(f"from raw.{folder}", 1)
            (tmp_path / folder / "2.csv").write_text("n\n2\n")
            server.expect(f"from raw.{folder}", 1, 2)


def test_a_burst_is_merged(project):
    project.write("tables/raw/a.csv", "n\n0\n")
    with Server(project) as server:
        server.expect("from raw.a", 0)
        for n in range(1, 301):
            project.write("tables/raw/a.csv", f"n\n{n}\n")
        server.expect("from raw.a", 300)
        assert server.versions("raw.a") < 150
        assert {run["status"] for run in server.get("/runs?limit=1000")["runs"]} == {"succeeded"}


def test_a_failure_holds_back_only_its_readers_and_is_retried_ever_later(project, tmp_path):
    project.write("tables/raw/a.csv", "n\n1\n")
    code = f"""
        import os, time, polars as pl

        @tm.transform(inputs={{"a": "raw.a"}})
        def flaky(a: pl.LazyFrame):
            with open("{tmp_path}/attempts", "a") as attempts:
                print(time.monotonic(), file=attempts)
            os.stat("{tmp_path}/mended")
            return a
    """
    project.python("tables/s/flaky.py", code)
    project.write("tables/s/after.sql", "from s.flaky")
    project.write("tables/s/beside.sql", "from raw.a")
    with Server(project) as server:
        server.expect("from s.beside", 1)
        wait_until(lambda: [step for step in server.get("/health")["failing"] if step["attempts"] >= 2])
        assert server.get("/health")["status"] == "degraded" and server.rows("from s.after") is None
        (tmp_path / "mended").touch()
        server.expect("from s.after", 1)
        first, second, third, *_ = map(float, (tmp_path / "attempts").read_text().split())
        assert second - first >= 1 and third - second >= 2
        wait_until(lambda: server.get("/health")["status"] == "ok")


def test_broken_code_is_reported_and_the_rest_keeps_running(project):
    project.write("tables/raw/a.csv", "n\n1\n")
    project.write("tables/s/good.sql", "from raw.a")
    step = (
        "import helper, polars as pl\n@tm.transform(inputs={'a': 'raw.a'})\n"
        "def mine(a: pl.LazyFrame): return a.select(pl.all() * helper.N)"
    )
    project.write("helper.py", "N = 2")
    project.python("tables/s/mine.py", step)
    with Server(project) as server:
        server.expect("from s.mine", 2)
        project.write("tables/s/mine.py", "def (")
        project.write("tables/raw/a.csv", "n\n5\n")
        server.expect("from s.good", 5)
        wait_until(lambda: "SyntaxError" in str(server.get("/health")["problems"]))
        assert server.rows("from s.mine") == [["2"]]
        project.write("tablemill.toml", "[oops")
        wait_until(lambda: "tablemill.toml" in str(server.get("/health")["problems"]))
        project.write("tablemill.toml", "")
        project.python("tables/s/mine.py", step)
        server.expect("from s.mine", 10)
        project.write("helper.py", "N = 3")
        server.expect("from s.mine", 15)
    assert "SyntaxError" in server.log()


def test_a_new_target_is_served_and_a_failed_delivery_is_retried(project, tmp_path):
    project.write("tablemill.toml", f'connections.out.url = "{tmp_path}/out/deep"')
    project.write("tables/s/one.sql", "select 1 as n")
    (tmp_path / "out").touch()
    with Server(project) as server:
        server.expect("from s.one", 1)
        project.write(
            "tables/s/one.sql", '--| deliver = { connection = "out", path = "a.csv" }\nselect 1 as n'
        )
        wait_until(lambda: [owed for owed in server.get("/deliveries")["deliveries"] if owed["attempts"]])
        (tmp_path / "out").unlink()
        wait_until((tmp_path / "out/deep/a.csv").exists)
        assert (tmp_path / "out/deep/a.csv").read_text() == "n\n1\n"


def test_kills_lose_no_trigger_and_double_none(project, tmp_path):
    project.write("tablemill.toml", f'connections.out.url = "{tmp_path}/out"')
    options = '--| write = "append"\n--| inputs = { new = "raw.events@NEW" }\n'
    options += '--| deliver = { connection = "out", path = "log", format = "csv" }\n'
    project.write("tables/s/log.sql", options + "from new")
    chance, count = random.Random(8), 0

    def arrive():
        nonlocal count
        project.write(f"tables/raw/events/{count:03}.csv", f"n\n{count}\n")
        count += 1

    for _ in range(10):
        arrive()
        with Server(project) as server:
            for _ in range(chance.randrange(4)):
                arrive()
                # Only to vary the moment of the kill.
                time.sleep(chance.random() / 8)
            server.kill()
    with Server(project) as server:
        server.expect("from s.log order by n", *range(count))
        server.settle()
    delivered = [
        int(n) for part in (tmp_path / "out/log").glob("part*") for n in part.read_text().split()[1:]
    ]
    assert sorted(delivered) == list(range(count))


def test_a_request_outlives_a_kill_and_runs_once(project, tmp_path):
    code = f"""
        import os, time, polars as pl

        @tm.transform(write="append")
        def slow():
            open("{tmp_path}/started", "w").close()
            while not os.path.exists("{tmp_path}/go"):
                time.sleep(0.01)
            return pl.DataFrame({{"n": [1]}})
    """
    project.python("tables/s/slow.py", code)
    with Server(project) as server:
        run = server.post("/runs")["run"]
        wait_until((tmp_path / "started").exists)
        [request] = (project.root / ".tablemill/requests").iterdir()
        text = request.read_text()
        server.kill()
    (tmp_path / "go").touch()
    for _ in range(2):
        with Server(project) as server:
            wait_until(lambda: server.get(f"/runs/{run}")["status"] == "succeeded")
            server.settle()
            assert server.rows("from s.slow") == [["1"]]
        # As if it had been killed just after its commit.
        request.write_text(text)


def test_one_server_serves_a_project(project):
    with Server(project) as server:
        assert "being served already" in project.call("serve", "--port", "0", code=2).stderr
        assert server.get("/health")["status"] == "ok"
