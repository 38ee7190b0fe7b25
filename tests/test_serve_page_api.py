"""The routes that look into tables and steps, and the web page's own files."""

import csv
import datetime
import http.client
import io
import random
import stat
from decimal import Decimal

import pyarrow as pa
import pytest
from serving import Server
from support import Project

SECRET = "a-secret-for-this-test"
PARTS = [300_000, 1, 250, 130_000]
WORKBOOK = """
    @transform_pandas(
        Output(rid="ri.vector.main.execute.1"),
        people=Input(rid="ri.foundry.main.dataset.2")
    )
    def adults(people):
        return people
"""
ALIAS = '[aliases] # by hand\n"ri.foundry.main.dataset.2" = "raw.people"\n'
KINDS = f"""
    select range as whole,
        if(range % 2 = 0, -9223372036854775807 + range, 9223372036854775807 - range) as wide,
        [1.7e308, -1.7e308, 'nan', 'inf', null][range % 5 + 1]::double as float,
        (range / 4)::decimal(38, 2) as money,
        if(range = 0, 'infinity', date '2026-01-01' + range::int) as day,
        to_timestamp(range * 60) as instant, make_timestamp_ns(range) as nanos,
        time '10:00' + to_minutes(range) as clock, to_days(range::int) as span, range % 3 = 0 as flag,
        [range % 2] as list, {{'a': range % 2}} as struct, map {{1: 2}} as map, 'a'::blob as bytes,
        'b'::enum('b', 'a') as level, '{{}}'::json as json, md5(range::varchar)::uuid as id,
        null::int as nothing, repeat('x', 190) || '{SECRET}' as text, range as file_row_number, range as v
    from range(100)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("api") / "project", 'connections.lake.url = "../lake"\n')
    project.env["TABLEMILL_SECRET_KEY"] = SECRET
    for position, rows in enumerate(PARTS):
        numbers = range(sum(PARTS[:position]), sum(PARTS[:position]) + rows)
        project.parquet(f"tables/raw/long/{position}.parquet", pa.table({"n": numbers}), row_group_size=5000)
    project.write("tables/s/kinds.sql", KINDS)
    # Of few values, so that its row groups are small, and a page is read from a copy of some of them.
    project.write("tables/s/repeated.sql", "select s.* exclude (file_row_number) from range(4000), s.kinds s")
    project.write("tables/s/none.sql", "from s.kinds where false")
    project.write(
        "tables/s/sent.sql", '--| deliver = [{ connection = "lake", path = "in/the/way.csv" }]\nselect 1 as n'
    )
    project.write("../lake/in", "a file where a folder should be")
    code = """
        import matplotlib.pyplot as plt

        @tm.transform
        def drawn(ctx: tm.Context):
            for line in range(5):
                print(line, ctx.secrets["key"])
            plt.plot([1, 2])
            return tm.Object(1)
    """
    project.python("tables/s/drawn.py", code)
    project.run(code=1)
    with Server(project) as server:
        yield server


def fetch(server, path, **headers):
    connection = http.client.HTTPConnection(server.host, timeout=120)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def test_the_page_needs_no_token_and_gives_only_its_own_files(server):
    for path in ("/", "/tables/s.kinds", "/assets/main.js"):
        with fetch(server, path) as response:
            assert response.status == 200 and server.token.encode() not in response.read()
            assert "script-src 'self';" in response.headers["Content-Security-Policy"]
    for path in ("/assets/../__init__.py", "/assets/..%2F__init__.py", "/assets/..", "/assets/none.js"):
        assert fetch(server, path).status == 404
    assert fetch(server, "/", Host="shop.example").status == 403
    assert fetch(server, "/api").status == fetch(server, "/api/health").status == 401


def test_the_printed_link_signs_in_and_does_not_hold_a_token_that_was_given(project):
    project.env["TABLEMILL_TOKEN"] = "a-token-that-lasts-long"
    with project.start("serve", "--port", "0") as process:
        try:
            url, link = (process.stdout.readline().split()[-1] for _ in range(2))
            start, token = link.split("/#token=")
            assert start == url and "lasts" not in token
            for given in (token, project.env["TABLEMILL_TOKEN"]):
                connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)
                connection.request("GET", "/api/health", headers={"Authorization": f"Bearer {given}"})
                assert connection.getresponse().status == 200
        finally:
            process.terminate()


def test_any_page_has_just_its_rows(server):
    chance, total = random.Random(1), sum(PARTS)
    edges = [0, 49_950, 299_950, 300_200, total - 1, total, 2**63]
    for offset in edges + [chance.randrange(total) for _ in range(5)]:
        page = server.get(f"/tables/raw.long/rows?offset={offset}&rows=400")
        assert page["rows"] == [[str(n)] for n in range(offset, min(offset + 400, total))]
        assert (page["total"], page["truncated"]) == (total, False)
    page = server.get("/tables/raw.long/rows?offset=1&rows=2&sort=n&descending=true")
    assert page["rows"] == [[str(total - 2)], [str(total - 3)]]
    assert server.get("/tables/s.kinds/rows?offset=98")["rows"] == server.rows("from s.kinds offset 98")
    assert len(server.get("/tables/s.kinds/rows?sort=flag")["rows"]) == 100
    assert server.get("/tables/s.none/rows")["rows"] == []
    server.get("/tables/raw.long/rows?sort=m", status=400)
    assert "object" in server.get("/tables/s.drawn/rows", status=400)["errors"][0]["message"]


def test_a_page_of_a_long_file_keeps_every_type(server):
    for offset in (0, 122_800, 399_950):
        page = server.get(f"/tables/s.repeated/rows?offset={offset}")
        assert page["rows"] == server.rows(f"from s.repeated offset {offset}") != []


def test_every_type_has_a_profile_that_adds_up(server):
    profile = server.get("/tables/s.kinds/profile")
    columns = {column["name"]: column for column in profile["columns"]}
    assert (profile["rows"], profile["examined"], len(columns)) == (100, 100, 21)
    for column in columns.values():
        if column["histogram"]:
            assert (
                sum(each["count"] for each in column["histogram"]) + column["nulls"] + column["not_finite"]
                == 100
            )
            assert (column["histogram"][0]["min"], column["histogram"][-1]["max"]) == (
                column["min"],
                column["max"],
            )
        else:
            assert column["commonest"] or column["nulls"] == 100
    assert [each["count"] for each in columns["whole"]["histogram"]] == [5] * 20
    assert (columns["wide"]["min"], columns["wide"]["max"]) == (str(-(2**63) + 1), str(2**63 - 2))
    assert [columns["float"][key] for key in ("nulls", "not_finite", "distinct")] == [20, 40, 4]
    assert (Decimal(columns["money"]["max"]), columns["money"]["mean"]) == (
        Decimal("24.75"),
        pytest.approx(12.375),
    )
    assert columns["day"]["max"] == str(datetime.date(2026, 1, 1) + datetime.timedelta(99))
    assert columns["flag"]["commonest"] == [{"value": "false", "count": 66}, {"value": "true", "count": 34}]
    assert SECRET[:8] not in str(profile)
    assert {column["distinct"] for column in server.get("/tables/s.none/profile")["columns"]} == {0}


def test_a_long_table_is_profiled_by_a_sample_that_is_spread_evenly(server):
    profile = server.get("/tables/raw.long/profile?column=n")
    [column] = profile["columns"]
    assert (profile["rows"], profile["examined"], column["distinct"]) == (sum(PARTS), 200_000, 200_000)
    assert (column["min"], column["max"]) == ("0", str(sum(PARTS) - 1))
    assert all(9000 <= each["count"] <= 11000 for each in column["histogram"])


def test_an_export_has_all_rows_and_no_secret_and_is_confined(server):
    with server.open(
        "POST", "/query/csv", {"sql": f"select -n as \"-n\", '{SECRET}' as key from raw.long limit 20000"}
    ) as response:
        text = response.read().decode()
    rows = list(csv.reader(io.StringIO(text)))
    assert rows[0][0] == "'-n" and [row[0] for row in rows[1:]] == [str(-n) for n in range(20000)]
    assert SECRET not in text
    server.post("/query/csv", status=400, sql=f"from read_text('{server.project.root}/tablemill.toml')")


def test_a_steps_plots_and_log(server):
    step = server.get("/steps/s.drawn")
    [plot], run = step["plots"], step["attempts"][-1]["run"]
    with server.open("GET", f"/steps/s.drawn/plots/{plot}") as response:
        assert response.read().startswith(b"\x89PNG") and response.headers["Content-Type"] == "image/png"
        assert response.headers["Content-Security-Policy"].startswith("sandbox;")
    server.get("/steps/s.drawn/plots/..%2F..%2Fserve.json", status=400)
    tail = server.get(f"/runs/{run}?step=s.drawn&lines=2")
    assert ([line["text"][0] for line in tail["log"]], tail["log_lines"]) == (["3", "4"], 5)
    assert "s.drawn" in server.get("/steps/s.drawm", status=400)["errors"][0]["hint"]
    refusal = server.call("PUT", "/steps/s.none/inputs/kinds", {"type": "pandas"}, status=400)
    assert "not a workbook node" in refusal["errors"][0]["message"]


def test_the_graph_the_plan_and_the_progress_agree_with_a_run(server):
    report = server.post("/runs", tables=["s.none"], force=True, wait=True)
    assert [step["status"] for step in report["steps"]] == ["unchanged", "built"]
    assert report["steps"][1]["start_seconds"] >= report["steps"][0]["start_seconds"]
    assert server.get("/progress")["run"]
    assert {step["action"] for step in server.post("/plan", tables=["s.none"])["steps"]} == {"skip"}
    shapes = {step["name"]: step["shape"] for step in server.get("/graph")["steps"]}
    assert (shapes["s.none"], shapes["s.drawn"]) == ("table", "object")


def test_a_delivery_that_fails_is_listed_and_still_owed(server):
    deliveries = server.get("/tables/s.sent/deliveries")
    assert deliveries["targets"] == ["lake:in/the/way.csv"] and deliveries["owed"][0]["error"]
    assert [owed["id"] for owed in server.get("/deliveries")["deliveries"]] == [deliveries["owed"][0]["id"]]
    assert {tried["status"] for tried in deliveries["tried"]} == {"failed"}
    assert server.get("/tables/s.kinds/deliveries") == {"targets": [], "owed": [], "tried": []}


def test_saving_an_input_type_changes_nothing_else_in_the_settings(project):
    section = '[workbook.adults]\npeople = "pandas"\n'
    cases = {
        f"{ALIAS}# the end\n": f"{ALIAS}# the end\n\n{section}",
        f"{ALIAS}[workbook.adults] # a\n# b\npeople  =  'spark'  # c\n": (
            f'{ALIAS}[workbook.adults] # a\n# b\npeople  =  "pandas"  # c\n'
        ),
        f'workbook = {{ adults = {{ people = "spark" }} }} # a\n{ALIAS}': (
            f'workbook = {{ adults = {{ people = "pandas" }} }} # a\n{ALIAS}'
        ),
        f"\ufeff{ALIAS}".replace("\n", "\r\n"): f"\ufeff{ALIAS}\n{section}".replace("\n", "\r\n"),
    }
    project.write("pipeline.py", WORKBOOK)
    # A file that cannot be read holds the node back, so no Spark starts.
    project.write("tables/raw/people.parquet", "not Parquet")
    with Server(project) as server:
        for before, after in cases.items():
            settings = project.write("tablemill.toml", before.encode())
            settings.chmod(0o640)
            step = server.call("PUT", "/steps/workbook.adults/inputs/people", {"type": "pandas"})
            assert step["inputs"][0]["form"] == "pandas"
            assert (settings.read_bytes().decode(), stat.S_IMODE(settings.stat().st_mode)) == (after, 0o640)
        server.call("PUT", "/steps/workbook.adults/inputs/people", {"type": "polars"}, status=400)
        server.call("PUT", "/steps/workbook.adults/inputs/nobody", {"type": "pandas"}, status=400)
        assert settings.read_bytes().decode() == after
