"""Tabsdata functions on local files, and their frames."""

import os
import shutil
import textwrap

import polars as pl
import pytest
from serving import Server
from support import CHECKOUT, Project, wait_until

from tablemill.dialects.tabsdata.errors import ApiException
from tablemill.dialects.tabsdata.frame import ColumnDefinition, TableFrame, concat

HEADER = """from tabsdatak.api import *
from tabsdatak.conn.localfile import *
from tabsdatak.tableframe.functions import col, concat, lit
"""
SETTINGS = """
connections = { inbox.url = "inbox", outbox.url = "outbox" }
collections = { src.connection = "inbox", dst.connection = "outbox" }
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project", SETTINGS)


def functions(project, collection, code):
    project.write(f"tables/{collection}/functions.py", HEADER + textwrap.dedent(code))


def exported(project):
    return {path.name: path.read_text() for path in project.root.glob("outbox/*")}


def test_the_example(project):
    shutil.copytree(
        CHECKOUT / "examples/tabsdata",
        project.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".*", "exported"),
    )
    project.run()
    [export] = project.root.glob("exported/staffing_*.csv")
    assert export.read_text() == "department,people,hours\nBaking,2,58\nDelivery,1,38\nShop,1,32\n"
    assert project.ran() == {"hr.departments"}


def test_references_to_versions(project):
    spans = ["HEAD", "HEAD^", "INITIAL", "HEAD~2..HEAD", "INITIAL..HEAD", "HEAD,INITIAL^", "NEW"]
    functions(
        project,
        "t",
        f"""
        def shown(given):
            if isinstance(given, list):
                return "[" + "".join(map(shown, given)) + "]"
            return "-" if given is None else str(given.extract_one()["n"])

        @transformer([f"raw/a@{{span}}" for span in {spans}], ["seen"])
        def look(*inputs):
            return TableFrame.from_dict({{"seen": [" ".join(map(shown, inputs))]}})
        """,
    )
    expected = {
        1: "1 - 1 [--1] [1] [1-] [1]",
        4: "4 3 1 [234] [1234] [42] [234]",
        5: "5 4 1 [345] [12345] [52] [5]",
    }
    for n in range(1, 6):
        project.write("tables/raw/a.csv", f"n\n{n}\n")
        project.run(*([] if n in expected else ["raw.a"]))
        if n == 3:
            project.call("gc", "--keep", "0s")
        assert n not in expected or project.rows("from t.seen") == [(expected[n],)]
    assert project.ran() == set()


def test_state_commits_with_the_outputs_and_a_table_reads_itself(project):
    functions(
        project,
        "t",
        """
        @transformer(["raw/a", "all"], ["all", "runs"])
        def gather(new: TableFrameSpec, old: TableFrameSpec, ctx: TrxCtx):
            ctx.set_attr("runs", (ctx.get_attr("runs") or 0) + 1)
            assert new.extract_one()["n"] != 2
            return concat([old, new]), TableFrame.from_dict({"n": [ctx.get_attr("runs")]})
        """,
    )
    for n in (1, 2, 3):
        project.write("tables/raw/a.csv", f"n\n{n}\n")
        project.run(code=int(n == 2))
    assert (project.rows('from t."all"'), project.rows("from t.runs")) == ([(1,), (3,)], [(2,)])


def test_none_makes_no_version_and_writes_nothing(project):
    functions(
        project,
        "t",
        """
        @transformer(["raw/a"], ["odd"])
        def odd(a): return a if a.extract_one()["n"] % 2 else None
        """,
    )
    functions(
        project,
        "dst",
        """
        @subscriber(LocalFileDest(paths=["odd_${TRX_ID}.csv", "even_${EXEC_PLAN_ID}.csv"]), ["raw/a"])
        def split(a, ctx: TrxCtx):
            a = a.with_columns(run=lit(ctx.exec_plan_id))
            return (a, None) if a.extract_one()["n"] % 2 else (None, a)
        """,
    )
    expected = {}
    for n, versions in ((2, 0), (1, 1), (4, 1), (3, 2)):
        project.write("tables/raw/a.csv", f"n\n{n}\n")
        run = project.json("run")["run"]
        expected[f"{'odd' if n % 2 else 'even'}_{run}.csv"] = f"n,run\n{n},{run}\n"
        assert exported(project) == expected
        assert sum(bool(version["rows"]) for version in project.json("show", "t.odd")["versions"]) == versions


def test_files_are_read_once_from_a_time_on(project):
    functions(
        project,
        "src",
        """
        from datetime import UTC, datetime

        SINCE = datetime.fromtimestamp(200, UTC)

        @publisher(LocalFileSrc(paths=["in/*.csv"], initial_last_modified=SINCE), ["new"])
        def land(files: TableFramesSpec): return concat(files)
        """,
    )

    def arrive(**times):
        for name, time in times.items():
            os.utime(project.write(f"inbox/in/{name}.csv", f"name\n{name}\n"), (time, time))
        project.run()
        return "".join(name for (name,) in project.rows("select name from src.new"))

    project.write("inbox/in/below/x.csv", "name\nx\n")
    assert arrive(a=300, b=199, c=200) == "ca"
    assert arrive(d=300) == "d"
    assert arrive() == "d"
    assert arrive(c=400) == "c"


@pytest.mark.parametrize("ending", ["csv", "jsonl", "avro", "parquet"])
def test_formats_go_out_and_come_back(project, ending):
    project.write("tablemill.toml", SETTINGS.replace('"inbox", outbox', '"outbox", outbox'))
    project.write("tables/raw/a.csv", 'id,text\n1,"a,""b"""\n2,\n')
    functions(
        project, "dst", f"@subscriber(LocalFileDest(paths=['a.{ending}']), ['raw/a'])\ndef out(a): return a"
    )
    project.run()
    source = f"LocalFileSrc(paths=['a.{ending}'], src_cfg={{'tabsdata.src_metadata.drop': True}})"
    functions(project, "src", f"@publisher({source}, ['a'])\ndef back(files): return files")
    project.run()
    assert project.rows("from src.a") == project.rows("from raw.a")


def test_csv_options_logs_and_connector_columns(project):
    project.write("inbox/a.txt", "# note\nid;price\n1;1,5\n2;NA\n")
    project.write("inbox/app.log", "INFO 3 started\nnoise\n")
    functions(
        project,
        "src",
        """
        from tabsdatak.tableframe.datatypes import Int64
        from tabsdatak.tableframe.grok import ColumnDefinition

        OPTIONS = {"separator": ";", "comment_prefix": "#", "decimal_comma": True, "null_values": ["NA"]}
        CSV = SrcFileFormat.CSV

        @publisher(LocalFileSrc(paths=["a.txt"], format=CSV, format_cfg={CSV: OPTIONS}), ["a"])
        def land(a: TableFrameSpec): return a

        @publisher(LocalFileSrc(paths=["*.log"]), ["lines"])
        def lines(logs):
            return concat(logs).grok("message", "%{LOGLEVEL} %{INT:n}", {"n": ColumnDefinition(dtype=Int64)})
        """,
    )
    options = "{DestFileFormat.CSV: {'separator': '|', 'include_header': False, 'null_value': '?'}}"
    functions(
        project,
        "dst",
        f"@subscriber(LocalFileDest(paths=['a.csv'], format_cfg={options}), ['src/a'])\ndef out(a): return a",
    )
    project.run()
    assert project.rows('select distinct "@td.file.path" from src.a') == [("inbox/a.txt",)]
    assert project.rows("select n from src.lines") == [(3,), (None,)]
    assert exported(project) == {"a.csv": "1|1.5\n2|?\n"}


def test_files_are_read_as_sources_are_but_keep_the_types_that_tabsdata_gives(project):
    saved = "\ufeffOrders;;;;\r\n;;;;\r\nzip ;price;day;fee;note\r\n00123;2,5;2026-03-04;$5;\r\n;;;;\r\n"
    project.write("inbox/a.csv", saved.encode())
    project.write("inbox/b.jsonl", '\ufeff{"id": 12345678901234567890123, "on": {"day": "2026-03-04"}}\r\n')
    project.write("inbox/c.csv", "007,'x, y'\n")
    functions(
        project,
        "src",
        """
        @publisher(LocalFileSrc(paths=["a.csv"]), ["a"])
        def a(a): return a

        @publisher(LocalFileSrc(paths=["b.jsonl"]), ["b"])
        def b(b): return b

        BARE = {SrcFileFormat.CSV: {"has_header": False, "quote_char": "'"}}

        @publisher(LocalFileSrc(paths=["c.csv"], format_cfg=BARE), ["c"])
        def c(c): return c
        """,
    )
    project.run()
    assert project.rows("select zip, price, day[:4], fee from src.a") == [("00123", 2.5, "2026", "$5")]
    assert project.types("src.a")["note"] == "text"
    assert project.rows('select id, "on".day[:4] from src.b') == [("12345678901234567890123", "2026")]
    assert project.rows("select column_0, column_1 from src.c") == [("007", "x, y")]
    project.write("inbox/a.csv", "a,b\n1,2\n3")
    assert "the row has 1 field" in project.error()


def test_triggers_under_serve(project):
    project.write("inbox/a.csv", "n\n1\n")
    functions(project, "src", "@publisher(LocalFileSrc(paths=['a.csv']), ['a'])\ndef land(a): return a")
    functions(
        project,
        "dst",
        """
        @subscriber(LocalFileDest(paths=["any.csv"]), ["src/a"])
        def any_(a): return a

        @subscriber(LocalFileDest(paths=["never.csv"]), ["src/a"], trigger_by=TablesTrigger(tables=[]))
        def never(a): return a

        @subscriber(LocalFileDest(paths=["signalled.csv"]), ["src/a"], TablesTrigger(tables=["raw/go"]))
        def signalled(a): return a
        """,
    )
    project.write("tables/raw/go.csv", "n\n1\n")
    with Server(project) as server:
        server.settle()
        assert server.rows("from src.a") is None and exported(project) == {}
        server.post("/runs", tables=["src.a"], wait=True)
        server.settle()
        assert exported(project) == {"any.csv": "n\n1\n"}
        project.write("tables/raw/go.csv", "n\n2\n")
        wait_until(lambda: "signalled.csv" in exported(project))


def test_a_triggered_publisher_waits_for_a_file_that_is_being_written(project):
    project.write("tables/raw/go.csv", "n\n1\n")
    code = "@publisher(LocalFileSrc(paths=['*.csv']), ['a'], ['raw/go'])\ndef land(a): return a"
    functions(project, "src", code)
    with project.write("inbox/a.csv", "").open("w") as file:
        file.write("n\n1\n")
        file.flush()
        with Server(project) as server:
            wait_until(lambda: "still being written" in server.log())
            file.write("2\n")
            file.close()
            server.expect("select n from src.a", 1, 2)
            assert server.versions("src.a") == 1


def test_a_native_step_reads_versions_and_fetches_files(project):
    project.write("inbox/x.bin", "bytes")
    code = """
        import polars as pl

        @tm.transform(inputs={"a": "raw.a"}, always=True)
        def every(a: pl.DataFrame, ctx: tm.Context):
            files = ctx.fetch("inbox", "*.bin")
            versions = ctx.versions("a", "INITIAL..HEAD")
            return pl.concat(versions).with_columns(x=pl.lit(files.open("x.bin").read()))
    """
    project.python("tables/s/every.py", code)
    for n in (1, 2):
        project.write("tables/raw/a.csv", f"n\n{n}\n")
        project.run()
    assert project.rows("from s.every") == [(1, "bytes"), (2, "bytes")]


def test_frames():
    frame = TableFrame.from_dict({"k": ["a", "a", "b"], "n": [1, 1, None], "@td.file.path": ["x", "y", "z"]})

    def rows(frame):
        return sorted(frame.to_polars().collect().rows())

    assert (frame.width, frame[["k", "n"]].dtypes, rows(frame["k"][1:])) == (
        3,
        [pl.String, pl.Int64],
        [("a",), ("b",)],
    )
    assert rows(frame.unique().select("k", "n")) == [("a", 1), ("b", None)]
    assert rows(frame[["k", "n"]].group_by("k").count()) == [("a", 2), ("b", 0)]
    assert rows(frame["k"].unique().join(other=frame[["k", "n"]].last(), on="k")) == [("b", None)]
    assert (frame.max_for("n", "k"), frame.min_for("k"), frame.clear().max_for("n")) == (
        {"n": 1, "k": "a"},
        {"k": "a"},
        None,
    )
    assert frame.first().extract_one() == {"k": "a", "n": 1}
    assert concat([None]) is None and concat([None, frame["k"], frame["n"]], how="diagonal").columns == [
        "k",
        "n",
    ]
    assert (
        TableFrame.from_pandas(frame.to_polars().collect().to_pandas(), {"n": pl.Int8}).schema["n"] == pl.Int8
    )
    assert TableFrame.empty({"n": pl.Int8}).columns == ["n"]
    line = TableFrame.from_dict({"text": ['10.0.0.1 [09/Mar/2026:14:05:07 +0000] "GET /a?b"']})
    pattern = r'%{IP:client.ip} \[%{HTTPDATE}\] "%{WORD:verb} %{URIPATH:path}'
    parsed = line.grok("text", pattern, {"client.ip": ColumnDefinition("ip"), "path": ColumnDefinition()})
    assert parsed.drop("text").extract_one() == {"ip": "10.0.0.1", "path": "/a"}
    for mistake in (frame.extract_one, TableFrame, lambda: frame.clear().extract_one(fail_if_empty=True)):
        with pytest.raises(ApiException):
            mistake()
