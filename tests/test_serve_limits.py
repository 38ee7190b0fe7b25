"""A server keeps to its limits, whatever its clients and its clock do."""

import contextlib
import json
import resource
import socket
import subprocess

from serving import Server, assistant, change_catalog
from support import is_running, wait_until

HUGE = "select strlen(repeat('x', 2000000000))"
# One call of one function, which DuckDB cannot interrupt.
SLOW = "select levenshtein(repeat('a', 1000000), repeat('b', 1000000))"


def refusal(server, path, sql):
    return server.post(path, status=400, sql=sql)["errors"][0]["message"]


def test_one_huge_value_is_held_to_the_limits(project):
    with Server(project, "--query-memory", "100") as server:
        for path in ("/query", "/query/csv"):
            assert refusal(server, path, HUGE) == "the query needs more than 100 MB of memory"
        assert server.rows("select 1") == [["1"]]
    with Server(project, "--query-memory", "100", "--query-time", "2s") as server:
        assert refusal(server, "/query", SLOW) == "the query timed out after 2 s"
        assert len(refusal(server, "/query", "select error(repeat('x', 1000000))")) < 100_000
        assert server.rows("select 1") == [["1"]]


def test_an_assistants_query_has_the_same_limits(project):
    with assistant(project) as call:
        assert "memory" in call.refusal("query", sql=HUGE)
        assert call("query", sql="select 1")["rows"] == [["1"]]


def test_a_query_process_and_its_files_end_with_the_server(project, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    project.env["TMPDIR"] = str(temporary)
    with Server(project) as server:
        server.settle()
        before = set(temporary.iterdir())
        assert server.rows("select 1") == server.rows("select 1") == [["1"]]
        [folder] = set(temporary.iterdir()) - before
        [child] = subprocess.check_output(["pgrep", "-P", str(server.process.pid)], text=True).split()
        server.kill()
        wait_until(lambda: not is_running(child) and not folder.exists())


def test_idle_connections_make_room_for_builds_clients_and_streams(project, monkeypatch):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    start = project.start
    monkeypatch.setattr(
        project, "start", lambda *words, **how: start(*words, preexec_fn=few_descriptors, **how)
    )
    with Server(project) as server, server.open("GET", "/events") as events:
        host, port = server.host.split(":")
        idle = [socket.create_connection((host, int(port)), timeout=60) for _ in range(140)]
        for slow in idle[::2]:
            slow.sendall(b"GET /api/health HTTP/1.1\r\n")
        project.write("tables/raw/t.csv", "n\n1\n")
        server.expect("select count(*) from raw.t", 1)
        assert any(b'"commit"' in line for line in events)
        for connection in idle:
            with connection, contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_a_schedule_goes_on_after_the_clock_is_put_back(project):
    project.write(
        "tables/s/t.sql", '--| trigger = { cron = "@yearly" }\n--| write = "append"\nselect now() as t'
    )
    project.run()
    # The mark of a build under a clock that was centuries ahead.
    change_catalog(project, "update builds set recipe = json_set(recipe, '$.marks.tick[1]', 20000000000)")
    with Server(project) as server:
        server.settle()
        assert server.versions("s.t") == 1
    # Then the next true tick passes.
    file = project.root / ".tablemill/schedules.json"
    schedules = json.loads(file.read_text())
    schedules["s.t"]["tick"] = 1000
    file.write_text(json.dumps(schedules))
    with Server(project) as server:
        server.expect("select count(*) from s.t", 2)
        server.settle()
        assert server.versions("s.t") == 2


def test_no_tick_runs_twice_after_a_small_correction(project):
    project.write(
        "tables/s/t.sql", '--| trigger = { cron = "* * * * *" }\n--| write = "append"\nselect now() as t'
    )
    project.run()
    # The clock was four minutes ahead, and a tick that the build answered has just come again.
    ahead = "json_set(recipe, '$.marks.tick[1]', json_extract(recipe, '$.marks.tick[1]') + 240)"
    change_catalog(project, f"update builds set recipe = {ahead}")
    file = project.write(".tablemill/schedules.json", json.dumps({"s.t": ["* * * * *", 1000]}))
    with Server(project) as server:
        server.settle()
        assert server.versions("s.t") == 1
    assert json.loads(file.read_text()) == {"s.t": ["* * * * *", 1000]}


def test_each_endless_round_of_triggers_is_one_error(project):
    starters = {"a": "c", "b": "a", "c": "b", "after": "c", "own": "own"}
    for name, starter in starters.items():
        project.write(f"tables/s/{name}.sql", f'--| trigger = ["s.{starter}"]\nselect 1 as n')
    lines = project.call("plan", code=2).stderr.splitlines()
    rounds = sorted(line.partition("for ever: ")[2] for line in lines if line.startswith("error"))
    assert rounds == ["s.a → s.b → s.c → s.a", "s.own → s.own"]
