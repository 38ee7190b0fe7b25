"""The HTTP API."""

import json
import stat

import pytest
from serving import Server
from support import CHECKOUT, Project, wait_until

SECRET = "a-secret-for-this-test"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("api") / "project")
    project.env["TABLEMILL_SECRET_KEY"] = SECRET
    project.write("tables/raw/a.csv", "id,text\n9007199254740993,<b>\n2,\n")
    project.write("tables/s/b.sql", "select id, 1.10 as price from raw.a")
    project.write("private.csv", "n\n1\n")
    with Server(project, "--query-time", "3s", "--query-memory", "100", "--query-rows", "500") as server:
        server.expect("select count(*) from s.b", 2)
        yield server


def test_every_route_needs_the_token(server):
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            for token in ("", f"Bearer {server.token[:-1]}", server.token):
                server.call(method.upper(), path[4:], status=401, headers={"Authorization": token})
    address = server.project.root / ".tablemill/serve.json"
    assert stat.S_IMODE(address.stat().st_mode) == 0o600
    assert server.host.startswith("127.0.0.1:") and server.token not in server.log()


def test_other_hosts_and_origins_are_refused(server):
    for host in ("shop.example", "127.0.0.1.shop.example", "localhost:80@shop.example", ""):
        server.get("/health", status=403, headers={"Host": host})
    for origin in ("http://shop.example", "null", "http://127.0.0.1:1", f"https://{server.host}"):
        server.get("/health", status=403, headers={"Origin": origin})
    server.get("/health", headers={"Origin": f"http://{server.host}"})
    server.get("/health", headers={"Host": "localhost:9", "Origin": "http://localhost:9"})


def test_the_openapi_file_is_current(server, request):
    path, served = CHECKOUT / "docs/openapi.json", server.get("/openapi.json")
    if request.config.getoption("--update"):
        path.write_text(json.dumps(served, indent=2, ensure_ascii=False) + "\n")
    assert json.loads(path.read_text()) == served


def test_graph_tables_and_versions(server):
    steps = {step["name"]: step for step in server.get("/graph")["steps"]}
    assert (steps["s.b"]["needs"], steps["s.b"]["state"], steps["s.b"]["trigger"]) == (
        ["raw.a"],
        "fresh",
        None,
    )
    assert {"raw.a", "s.b"} <= {table["name"] for table in server.get("/tables")["tables"]}
    table = server.get("/tables/s.b?rows=1")
    assert [column["name"] for column in table["columns"]] == ["id", "price"] and len(
        table["sample"]["rows"]
    ) == 1
    assert server.get("/steps?path=tables/s/b.sql")["code"].startswith("select id")
    for n in (1, 2):
        server.project.write("tables/raw/c.csv", f"k,n\n1,{n}\n")
        server.expect("select n from raw.c", n)
    _, first = server.get("/tables/raw.c/versions")["versions"]
    assert server.post("/query", sql="select n from raw.c", at=first["commit"])["rows"] == [["1"]]
    assert server.get("/tables/raw.c/diff?key=k")["tables"][0]["changed"] == 1


def test_wrong_calls_say_what_is_wrong(server):
    assert "s.b" in server.get("/tables/s.bb", status=400)["errors"][0]["hint"]
    assert "sql" in server.post("/query", status=400, sq="select 1")["errors"][0]["hint"]
    server.get("/tables/s.b?rows=many", status=400)
    server.call("POST", "/query", [], status=400)
    server.get("/nothing", status=404)
    run = server.post("/runs", tables=["s.missing"])["run"]
    wait_until(lambda: server.get(f"/runs/{run}")["status"] == "invalid")


def test_values_arrive_exactly_and_within_limits(server):
    result = server.post("/query", sql="from s.b join raw.a using (id) order by id desc; -- the end")
    assert (
        result["rows"] == [["9007199254740993", "1.10", "<b>"], ["2", "1.10", None]]
        and not result["truncated"]
    )
    for asked, given in ((None, 100), (7, 7), (10**9, 500)):
        result = server.post("/query", sql="from range(1000000000000)", rows=asked)
        assert (len(result["rows"]), result["truncated"]) == (given, True)
    assert ["b"] in server.rows("select table_name from information_schema.tables")
    slow = server.post("/query", status=400, sql="select sum(hash(range)) from range(1000000000000)")
    assert "timed out" in slow["errors"][0]["message"]
    large = server.post("/query", status=400, sql="select len(list(range)) from range(100000000)")
    assert "memory" in str(large).lower()


@pytest.mark.parametrize(
    "sql",
    [
        "from read_csv('private.csv')",
        "from read_text('{root}/tablemill.toml')",
        "from read_text('{root}/.tablemill/serve.json')",
        "from read_text('{root}/.tablemill/data/../serve.json')",
        "from '{root}/private.csv'",
        "from glob('{root}/*')",
        "from query('from read_csv(''{root}/private.csv'')')",
        "copy (select 1) to '{root}/made.csv'",
        "select 1); copy (select 1) to '{root}/made.csv'; (select 1",
        "select 1; set enable_external_access = true",
        "attach '{root}/made.db'",
        "create table made as select 1",
        "from enable_logging(storage = 'file', storage_path = '{root}/made.csv')",
        "from enable_profiling(format = 'json', save_location = '{root}/made.json')",
    ],
)
def test_a_query_only_reads_the_store(server, sql):
    server.post("/query", status=400, sql=sql.format(root=server.project.root))
    assert not list(server.project.root.glob("made*"))


def test_a_run_is_started_watched_and_cancelled(server):
    code = """
        import time

        @tm.transform
        def endless(ctx: tm.Context):
            print("working with", ctx.secrets["key"], flush=True)
            time.sleep(600)
    """
    server.project.python("tables/slow/endless.py", code)
    with server.open("GET", "/events") as stream:
        events = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
        assert next(events) == {"type": "ready"}
        run, queued = (server.post("/runs", tables=["slow"])["run"] for _ in range(2))
        own = (event for event in events if event.get("run") == run)
        assert [next(own)["type"], next(own)["step"]] == ["run_started", "slow.endless"]
        printed = next(own)["text"]
        assert printed.startswith("working with") and SECRET not in printed
        assert [server.get(f"/runs/{id_}")["status"] for id_ in (run, queued)] == ["running", "queued"]
        assert server.rows("select count(*) from s.b") == [["2"]]
        for id_ in (queued, run):
            server.post(f"/runs/{id_}/cancel")
        assert (
            next(event for event in own if event["type"] == "run_finished")["report"]["status"]
            == "interrupted"
        )
    assert server.get(f"/runs/{run}")["log"] == [{"step": "slow.endless", "text": printed}]
    assert server.get(f"/runs/{queued}")["status"] == "interrupted"
    server.post(f"/runs/{queued}/cancel", status=400)
