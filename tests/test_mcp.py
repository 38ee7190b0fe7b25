"""`tablemill mcp`, through the official client."""

import jsonschema
import pytest
from serving import assistant
from support import Project

SECRET = "a-secret-for-this-test"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mcp") / "project", "# Ours.\n[vars]\nn = 1  # Keep this.\n")
    project.env |= {"LAKE_KEY": SECRET, "XDG_CONFIG_HOME": str(project.root.parent / "config")}
    project.write("tables/raw/orders.csv", "customer,amount,placed_at\na,150,2026-01-01\nb,20,2026-01-02\n")
    return project


@pytest.fixture(scope="module")
def ask(project):
    with assistant(project) as ask:
        yield ask


def test_tools_describe_themselves(ask):
    tools = ask.tools()
    assert 8 <= len(tools) <= 14
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert tool.description and all(
            field["description"] for field in tool.input_schema["properties"].values()
        )
    assert tools["query"].annotations.read_only_hint and not tools["write_step"].annotations.read_only_hint


def test_the_templates_of_the_guide_run(ask):
    assert set(ask("read_guide")["topics"]) >= {"steps", "connections", "tabsdata"}
    blocks = ask("read_guide", topic="steps")["text"].split("```")
    ask("write_step", path="tables/sales/daily.sql", code=blocks[1].removeprefix("sql\n"))
    written = ask("write_step", path="tables/sales/scoring.py", code=blocks[3].removeprefix("python\n"))
    assert ([step["name"] for step in written["steps"]], written["errors"]) == (["sales.scores"], [])
    blocks = ask("read_guide", topic="tabsdata")["text"].split("```")
    ask("write_step", path="tables/td/large.py", code=blocks[3].removeprefix("python\n"))
    assert {step["action"] for step in ask("plan", tables=["sales", "td"])["steps"]} == {"run"}
    assert ask("run", tables=["sales", "td"])["commit"]
    assert ask("query", sql="select customer from td.large")["rows"] == [["a"]]
    assert ask("describe_table", table="sales.daily")["rows"] == 2
    assert "sales.scores" in [table["name"] for table in ask("list_tables")["tables"]]


def test_a_failure_is_found_in_the_logs_and_mended(ask):
    path = "tables/mend/it.py"
    assert "SyntaxError" in ask("write_step", path=path, code="def (")["errors"][0]["message"]
    code = "import tablemill as tm\n@tm.transform\ndef it():\n    print('so far')\n    return 1 / 0\n"
    ask("write_step", path=path, code=code)
    run = ask("run", fails=True, tables=["mend"])["run"]
    assert ask("list_runs", limit=1)["runs"][0]["run"] == run
    logs = ask("read_logs", run=run)
    assert (logs["log"][0]["text"], logs["steps"][0]["error"]["location"]["line"]) == ("so far", 5)
    ask("write_step", path=path, code=ask("read_step", path=path)["code"].replace("1 / 0", "None"))
    assert ask("run", tables=["mend"])["status"] == "succeeded"


def test_secrets_go_by_reference_only(ask, project):
    before = (project.root / "tablemill.toml").read_text()
    for settings in (
        {"url": "az://box", "account_name": "acme", "account_key": SECRET},
        {"url": f"postgresql://me:{SECRET}@127.0.0.1/db"},
        {"type": "iceberg", "url": "sqlite:///c.db", "s3": {"secret-access-key": SECRET}},
    ):
        assert "by reference" in ask.refusal("add_connection", name="lake", settings=settings)
    assert "unknown option" in ask.refusal("add_connection", name="lake", settings={"url": "out", "ulr": 1})
    ask.refusal("add_connection", name='a"]\n[vars', settings={"url": "out"})
    assert (project.root / "tablemill.toml").read_text() == before

    settings = {"url": 'az://box/a"b', "account_name": "acme", "account_key": {"env": "LAKE_KEY"}}
    assert ask("add_connection", name="lake", settings=settings)["connections"][0]["url"] == settings["url"]
    code = (
        "import os, tablemill as tm\n@tm.transform\ndef it():\n    raise ValueError(os.environ['LAKE_KEY'])\n"
    )
    ask("write_step", path="tables/leak/it.py", code=code)
    assert "ValueError" in str(ask("run", fails=True, tables=["leak"]))
    after = (project.root / "tablemill.toml").read_text()
    assert after.startswith(before) and SECRET not in after + ask.heard


def test_files_stay_inside_the_project(ask, project, tmp_path):
    (tmp_path / "theirs.py").write_text("theirs")
    (project.root / "out").symlink_to(tmp_path)
    (project.root / "link.py").symlink_to(tmp_path / "theirs.py")
    (project.root / "dangling.py").symlink_to(tmp_path / "new.py")
    (project.root / "settings.py").symlink_to(project.root / "tablemill.toml")
    escapes = [
        "../a.py",
        f"{tmp_path}/a.py",
        "tables/../../a.py",
        "out/a.py",
        "out/theirs.py",
        "link.py",
        "dangling.py",
    ]
    for path in [*escapes, ".tablemill/a.py", "tablemill.toml", "settings.py", "a\0.py", ""]:
        ask.refusal("write_step", path=path, code="ours")
        ask.refusal("read_step", path=path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("theirs.py", "theirs")]
    ask.refusal("query", sql=f"from read_text('{tmp_path}/theirs.py')")
