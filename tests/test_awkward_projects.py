"""Projects in folders with awkward names, and project files as Windows editors save them."""

import json
import shutil

import pytest
from support import CHECKOUT, Project

AWKWARD = """mes données [1] *? 'a' "b", 100%25 #{c} $d"""
FRAMES = {
    "pandas": "pd.DataFrame",
    "eager": "pl.DataFrame",
    "lazy": "pl.LazyFrame",
    "arrow": "pa.Table",
    "batches": "pa.RecordBatchReader",
}
ROWS = [("007", 1), ("é", 2)]


def on_windows(content):
    return "\ufeff".encode() + content.replace(b"\n", b"\r\n")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / AWKWARD / "project")
    project.write(f"tables/raw/t/{AWKWARD}.csv", on_windows("code,n\n007,1\né,2\n".encode()))
    return project


def test_paths_in_sql_python_r_and_table_functions(project):
    # What the project's path would match, were it taken for a pattern.
    decoy = project.root.parent.with_name(AWKWARD.replace("[1]", "1")) / "project"
    Project(decoy).write("lookup.csv", "code,n\ndecoy,0\n")
    project.write("lookup.csv", "code,n\n007,1\né,2\n")
    project.write("tablemill.toml", '[sources."raw.glob"]\npath = "look*.csv"')
    project.write(f"tables/a/{AWKWARD}/query.sql", "from raw.t")
    project.write("tables/a/direct.sql", "from read_csv('lookup.csv')")
    project.write("tables/a/called.sql", "select code, twice // 2 as n from raw.t, table(doubled(n))")
    project.write("tables/a/merged.sql", '--| write = "upsert"\n--| key = "n"\nfrom raw.t')
    functions = "".join(
        f"@tm.transform(inputs={{'t': 'raw.t'}})\ndef {name}(t: {kind}): return t\n"
        for name, kind in FRAMES.items()
    )
    project.python(
        f"tables/a/{AWKWARD}/steps.py",
        f"import csv, pandas as pd, polars as pl, pyarrow as pa\n{functions}"
        "@tm.transform(inputs={'t': 'raw.t'})\n"
        "def files(t: tm.Files): return pl.DataFrame(csv.DictReader(t.open(t.ls()[0]))).cast({'n': int})\n"
        "@tm.udtf(columns='twice bigint')\nclass Doubled:\n    def process(self, n): yield (2 * n,)\n",
    )
    project.write(f"tables/a/{AWKWARD}/near.R", on_windows(b"same <- 1\n"))
    for name, form in [("frame", "data.frame"), ("r_arrow", "arrow")]:
        header = f'#| inputs = {{ t = {{ table = "raw.t", as = "{form}" }} }}'
        code = f'{header}\nsource("near.R")\n{name} <- function(t) t'
        project.write(f"tables/a/{AWKWARD}/{name}.R", on_windows(code.encode()))
    built = project.run()
    assert len(built) == 14
    for table in built:
        assert project.rows(f"from {table} order by n") == ROWS, table
    assert project.arrow("a.query").num_rows == 2
    project.write("tables/raw/t/more.csv", "code,n\nx,3\n")
    project.run()
    assert project.rows("select count(*) from a.merged") == [(3,)]
    project.call("gc")


def test_paths_in_deliveries_and_external_tables(project):
    names = ["t.csv", "t.jsonl", "t.parquet", "t.avro", "é [1] 'a' 5%.csv"]
    targets = [f'path = "{name}"' for name in names] + ['path = "delta", format = "delta"']
    lake = '[connections.lake]\nurl = "lake"\n'
    project.write("tablemill.toml", lake)
    deliver = ", ".join(f'{{ connection = "lake", {target} }}' for target in targets)
    project.write("tables/a/out.sql", f"--| deliver = [{deliver}]\nfrom raw.t")
    project.run()
    assert {path.name for path in (project.root / "lake").iterdir()} >= {*names, "delta"}
    sources = (
        f'[sources."back.t{number}"]\nconnection = "lake"\n{target.replace(", ", chr(10))}\n'
        for number, target in enumerate(targets)
    )
    project.write("tablemill.toml", lake + "".join(sources))
    project.run()
    for number, target in enumerate(targets):
        assert project.rows(f"from back.t{number} order by n") == ROWS, target


def test_paths_in_spark(project):
    project.write("helpers.py", "def same(text): return text")
    project.write("tables/a/query.sql", '--| engine = "spark"\nselect * from raw.t')
    project.python(
        f"tables/a/{AWKWARD}/steps.py",
        """
        import helpers
        from pyspark.sql import DataFrame, functions as F

        @tm.transform(inputs={"t": "a.query"})
        def frame(t: DataFrame):
            return t.withColumn("code", F.udf(helpers.same)("code"))
        """,
    )
    project.write(
        "tables/a/in_r.R", '#| inputs = { t = { table = "a.frame", as = "spark" } }\nin_r <- function(t) t'
    )
    project.run()
    assert project.rows("from a.in_r order by n") == ROWS


def example(name, root, save=lambda content: content):
    shutil.copytree(
        CHECKOUT / "examples" / name,
        root,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "lake", "exported"),
    )
    for path in root.rglob("*"):
        if path.is_file():
            path.write_bytes(save(path.read_bytes()))
    project = Project.__new__(Project)
    project.root, project.env = root, {}
    return project


@pytest.mark.parametrize("name", ["shop", "sessions", "starlake", "tabsdata"])
def test_an_example_saved_on_windows_gives_the_same_tables(tmp_path, name):
    def tables(project):
        project.run()
        listed = [table["name"] for table in project.json("ls") if table["rows"]]
        # Rejected rows have the time of their load.
        rows = {name: project.arrow(name).to_pylist() for name in listed if not name.startswith("audit.")}
        assert len(rows) > 1
        return {name: sorted(json.dumps(row, default=str) for row in table) for name, table in rows.items()}

    saved = example(name, tmp_path / AWKWARD / name, on_windows)
    assert tables(saved) == tables(example(name, tmp_path / name))


@pytest.mark.parametrize("name", ["foundry", "workbook"])
def test_a_spark_example_saved_on_windows_has_the_same_steps(tmp_path, name):
    graph = example(name, tmp_path / AWKWARD / name, on_windows).json("graph")
    assert len(graph["nodes"]) > 4
    assert graph == example(name, tmp_path / name).json("graph")


NESTED = "[" * 5000 + "]" * 5000


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tablemill.toml", f"[vars]\na = {NESTED}", "recursion"),
        ("tablemill.toml", "[vars]\n" + "a." * 5000 + "a = 1", "recursion"),
        ("tablemill.toml", "# comment\n" * 2_000_000, "16 MiB"),
        ("tablemill.toml", "[vars]\na = \u201cb\u201d", "curly quotes"),
        ("tablemill.toml", "[vars]\na =\u00a01", "no-break"),
        ("tablemill.toml", '[vars]\na = "C:\\data"', "single quotes"),
        ("metadata/application.sl.yml", "application:\n\tname: a", "not tabs"),
        ("tables/a/t.sql", "select 1".encode("utf-16-le"), "UTF-8"),
        ("tables/a/t.sql", f"--| checks = {NESTED}\nselect 1", "recursion"),
        ("tables/a/t.sql", f"select {{{{ {NESTED} }}}}", "more than 32 deep"),
        ("tables/a/t.sql", "select " + "(" * 50_000 + "1" + ")" * 50_000, "depth"),
        ("tables/a/t.sql", "select 1".encode("utf-16"), "UTF-8"),
        ("metadata/application.sl.yml", f"application: {NESTED}", "nested too deeply"),
        (
            "metadata/application.sl.yml",
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "aliases expand",
        ),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_project_file_that_is_mistyped_or_past_a_limit_is_refused_with_its_cause(
    project, name, text, cause
):
    project.write(name, text if isinstance(text, bytes) else text.encode())
    message = project.call("plan", code=2).stderr
    assert cause in message and name in message
