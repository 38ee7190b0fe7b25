"""A step reruns when what it depends on changes, and only then."""

import gzip
import random
import shutil
import subprocess
import sys

import pytest
from support import Project, environment

import tablemill as tm


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_rerun_exactly_what_they_reach(project, seed):
    """Each step is `(own number + sum of inputs) % 3`, so that many reruns give the same rows."""
    pick, count = random.Random(seed), 14
    reads = {step: pick.sample(range(step), min(step, pick.randrange(3))) for step in range(count)}
    own, built, values, handle = dict.fromkeys(reads, 0), {}, {}, tm.open(project.root)
    for _ in range(12):
        own.update({pick.randrange(count): pick.randrange(6) for _ in range(pick.randrange(3))})
        for step, inputs in reads.items():
            total = "".join(f" + (from g.s{other})" for other in inputs)
            project.write(f"tables/g/s{step}.sql", f"select ({own[step]}{total}) % 3 as v")
        target = pick.choice([None, pick.randrange(count)])
        wanted = set(reads) if target is None else {target}
        for step in reversed(range(count)):
            wanted.update(reads[step] if step in wanted else ())

        stale = set()
        for step in sorted(wanted):
            # A version is new whenever the rows change, even back to what they once were.
            recipe = (own[step], [values[other] for other in reads[step]])
            if built.get(step) != recipe:
                stale.add(f"g.s{step}")
                value = (own[step] + sum(values[other][0] for other in reads[step])) % 3
                values[step] = values[step] if values.get(step, (None,))[0] == value else (value, object())
            built[step] = recipe
        selection = [] if target is None else [f"g.s{target}"]
        planned = {step["name"] for step in handle.plan(*selection)["steps"] if step["action"] == "run"}
        report = handle.run(*selection)
        ran = {step["name"] for step in report.steps if step["status"] != "unchanged"}
        returned = {f"g.s{step}" for step in wanted if len(reads[step]) and f"g.s{step}" in stale - ran}
        assert ran <= stale and ran <= planned and not (stale - ran - returned)
        assert (report.commit is None) == (not ran)
        tables = ", ".join(f"(from g.s{step}) as s{step}" for step in sorted(wanted))
        assert handle.sql(f"select {tables}").iloc[0].tolist() == [values[step][0] for step in sorted(wanted)]


def test_a_run_with_nothing_to_do_imports_no_user_code_and_no_duckdb(project):
    project.write("tables/raw/t.csv", "n\n1\n")
    project.write("tables/a/q.sql", '--| checks = ["n > 0"]\nfrom raw.t')
    project.python(
        "tables/a/steps.py", "print('imported')\n@tm.transform(inputs={'q': 'a.q'})\ndef p(q): return q"
    )
    project.write("tables/a/r.R", '#| inputs = { p = "a.p" }\nr <- function(p) p')
    assert "imported" in project.call("run").stderr
    project.run()
    look = (
        "import resource, sys, tablemill as tm; steps = tm.open('.').run().steps;"
        "print({step['status'] for step in steps}, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss,"
        "sys.platform == 'linux' and '_duckdb' in open('/proc/self/maps').read())"
    )
    done = subprocess.run(
        [sys.executable, "-c", look], cwd=project.root, env=environment(), capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("{'unchanged'} 0 False\n", "")


def test_a_package_counts_with_what_it_requires(project, tmp_path):
    site = tmp_path / "site"

    def install(name, version, requires=""):
        for old in site.glob(f"{name}_dist-*"):
            shutil.rmtree(old)
        metadata = site / f"{name}_dist-{version}.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "RECORD").write_text(f"{name}.py,,\n")
        (metadata / "METADATA").write_text(requires and f"Requires-Dist: {requires}>=1\n")
        (site / f"{name}.py").write_text("")

    for name, requires in (("direct", "Indirect.Dist"), ("indirect", ""), ("unused", ""), ("named", "")):
        install(name, "1.0", requires)
    project.env["PYTHONPATH"] = str(site)
    project.write("tables/raw/t.csv", "n\n1\n")
    step = (
        "import importlib\n@tm.transform(inputs={'t': 'raw.t'})\ndef p(t):\n import direct\n"
        " importlib.import_module('nam' + 'ed')\n return t"
    )
    project.python("tables/a/steps.py", step)
    project.run()
    install("unused", "2.0")
    assert project.ran() == set()
    for name in ("indirect", "named"):
        install(name, "2.0")
        assert project.json("plan")["steps"][-1]["reason"] == f"package `{name}-dist` changed from 1.0 to 2.0"
        assert project.ran() == {"a.p"}


@pytest.mark.parametrize("seed", range(3))
def test_a_folder_equals_its_files_after_any_history(project, seed):
    pick, files, handle, seen = random.Random(seed), {}, tm.open(project.root), []
    project.write("tables/a/new.sql", '--| inputs = { new = "raw.t@NEW" }\nfrom new')
    for _ in range(14):
        before = dict(files)
        for _ in range(pick.choice([1, 1, 2, 9])):
            name = f"{pick.randrange(1000)}.csv{pick.choice(['', '.gz'])}"
            action = pick.choice(["add"] * 6 + ["edit", "remove", "rename"]) if len(files) > 1 else "add"
            old = pick.choice(sorted(files)) if files else None
            rows = [pick.randrange(10**6) for _ in range(pick.randint(not files, 4))]
            if action != "remove":
                files[old if action == "edit" else name] = files[old] if action == "rename" else rows
            if action in ("remove", "rename"):
                del files[old]
        for name in before.keys() - files.keys():
            (project.root / "tables/raw/t" / name).unlink()
        for name, rows in files.items():
            if before.get(name) != rows:
                text = "".join(f"{line}\n" for line in ["n", *rows]).encode()
                project.write(
                    f"tables/raw/t/{name}", gzip.compress(text, mtime=0) if name.endswith("gz") else text
                )
        handle.run()
        everything = sorted(n for rows in files.values() for n in rows)
        assert sorted(handle.read("raw.t")["n"]) == everything
        if everything != seen:
            # A renamed file has the same bytes, and a removed file without rows takes none away.
            old, new = (
                {(name.endswith("gz"), *rows) for name, rows in each.items() if rows}
                for each in (before, files)
            )
            is_edited = any(files.get(name, rows) != rows for name, rows in before.items())
            added, gone = (sorted(n for _, *rows in each for n in rows) for each in (new - old, old - new))
            is_rewritten = is_edited or set(added) & set(gone)
            assert sorted(handle.read("a.new")["n"]) == (everything if is_rewritten else added)
        seen = everything


def test_an_unchanged_file_is_not_read_again(project):
    """Its rows stay in the store's file that they were first written to, and its warning stays with them."""
    project.write("tables/raw/t/a.csv", "Report\n\nid,n\n1,2\n")
    project.run()
    [first] = project.json("show", "raw.t")["files"]
    for text, warnings in [("Report\n\nid,n\n5,6\n", 2), ("id,n\n3,4\n", 1)]:
        project.write("tables/raw/t/b.csv", text)
        assert project.call("run").stderr.count("passed over the title") == warnings
        assert project.json("show", "raw.t")["files"][0] == first
    assert project.rows("from raw.t") == [(1, 2), (3, 4)]


@pytest.mark.parametrize(("last", "kind"), [("0.5", "float64"), ("n/a", "text")])
def test_a_value_a_million_rows_down_decides_the_type(project, last, kind):
    numbers = range(1_000_000)
    project.write("tables/raw/c.csv", "".join(f"{n}\n" for n in ["n", *numbers, last]).encode())
    project.write(
        "tables/raw/j.jsonl",
        "".join(f'{{"n": {n}}}\n' for n in [*numbers, last.replace("n/a", '"n/a"')]).encode(),
    )
    project.run()
    for table in ("raw.c", "raw.j"):
        assert project.types(table) == {"n": kind}
        assert project.rows(f"select n::text from {table} offset 1000000") == [(last,)]


def test_a_project_can_move_and_its_path_can_hold_anything(tmp_path):
    project = Project(tmp_path / 'it\'s "é" [1] {a,b} * ? 100% key=value')
    project.write("tables/raw/a[1].csv", "n\n1\n")
    project.write("tables/raw/j.json", '{"n": 1}')
    project.write("data/x.csv", "n\n1\n")
    project.write("tablemill.toml", '[sources."raw.g"]\npath = "data/*.csv"')
    project.write(
        "tables/a/q.sql",
        (
            '--| write = "upsert"\n--| key = "n"\n'
            'select n, {{ v }} as v from raw."a[1]" natural join raw.j natural join raw.g'
        ),
    )
    project.write("tables/a/r.R", '#| inputs = { t = "a.q" }\nr <- function(t) { plot(1); t }')
    steps = """
    import polars as pl
    from pyspark.sql import DataFrame

    @tm.transform(inputs={"t": "a.r"})
    def p(t: pl.LazyFrame): return t

    @tm.transform(inputs={"t": "a.p"})
    def d(t): return t

    @tm.transform(inputs={"t": "a.d"})
    def s(t: DataFrame): return t
    """
    project.python("tables/a/steps.py", steps)
    project.run("--var=v=1", "a.q")
    project.run("--var=v=2")
    assert project.rows("from a.s") == [(1, 2)]
    project.root = project.root.rename(tmp_path / "moved")
    assert project.ran("--var=v=2") == set()
    assert project.rows("from a.s") == [(1, 2)]
