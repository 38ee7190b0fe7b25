"""What a worker is given and keeps: secrets, saved state, and its process."""

import json
import os
from urllib.parse import quote

import pytest

SECRET = "Zq7/fake 'S3cret'?é"

STATEFUL = {
    "py": """
        import pyarrow as pa, tablemill as tm
        from urllib.parse import quote
        @tm.transform(write="append")
        def s(ctx: tm.Context):
            key = ctx.secrets["k"]
            expected = {"next": f"https://api/?key={quote(key, safe='')}&page=2", "twice": f"{key}:{key}"}
            found = "same" if ctx.state == expected else "other" if ctx.state else "none"
            ctx.state = expected
            return pa.table({"x": [found]})
    """,
    "R": """
        #| write = "append"
        s <- function(ctx) {
          key <- ctx$secrets$k
          url <- paste0("https://api/?key=", URLencode(key, TRUE), "&page=2")
          expected <- list(url = url, twice = paste0(key, ":", key))
          found <- if (identical(ctx$state, expected)) "same" else if (length(ctx$state)) "other" else "none"
          ctx$state <- expected
          data.frame(x = found)
        }
    """,
}


def stored(project):
    return b"".join(file.read_bytes() for file in (project.root / ".tablemill").rglob("*") if file.is_file())


@pytest.mark.parametrize("language", STATEFUL)
def test_a_secret_in_saved_state_is_stored_as_a_reference(project, language):
    project.write(f"tables/m/s.{language}", STATEFUL[language].lstrip("\n"))
    for secret in (SECRET, SECRET, "a longer one, after Zq7 was withdrawn"):
        project.env["TABLEMILL_SECRET_K"] = secret
        project.run()
    assert project.rows("from m.s") == [("none",), ("same",), ("same",)]
    assert b"S3cret" not in stored(project) and b"withdrawn" not in stored(project)
    del project.env["TABLEMILL_SECRET_K"]
    assert project.error() == "the step's saved state refers to the secret `k`, which is not set"


def test_a_disguised_secret_in_saved_state_fails_the_step(project):
    code = """
        import base64
        @tm.transform()
        def s(ctx: tm.Context):
            ctx.state["header"] = base64.b64encode(f"me:{ctx.secrets['k']}".encode()).decode()
    """
    project.python("tables/m/s.py", code)
    project.env["TABLEMILL_SECRET_K"] = SECRET
    assert project.error() == "the saved state holds the secret `k`, encoded"


def test_a_step_that_appends_does_not_lose_its_state_to_another_language(project):
    project.env["TABLEMILL_SECRET_K"] = SECRET
    for before, after in (("py", "R"), ("R", "py")):
        file = project.write(f"tables/m/s.{before}", STATEFUL[before].lstrip("\n"))
        project.run("m.s", "--full-refresh")
        file.unlink()
        project.write(f"tables/m/s.{after}", STATEFUL[after].lstrip("\n"))
        assert "rows could be added twice" in project.error()
        assert project.rows("from m.s") == [("none",)]


def test_no_part_of_a_secret_survives_a_cut_in_a_line_or_a_message(project):
    code = """
        from urllib.parse import quote
        @tm.transform()
        def s(ctx: tm.Context):
            print(f"{ctx.secrets['k']},{quote(ctx.secrets['k'])};" * 20000)
            raise ValueError("-" * 3985 + ctx.secrets["k"] * 100)
    """
    project.python("tables/m/s.py", code)
    project.env["TABLEMILL_SECRET_K"] = SECRET
    done = project.call("run", "--json", code=1)
    [step] = json.loads(done.stdout)["steps"]
    assert step["error"]["message"] == "ValueError: " + "-" * 3985 + "***"
    assert "***,***;" in done.stderr
    for part in ("Zq", "3cret", "cret'", quote("é")):
        assert part not in done.stderr


def test_a_worker_has_only_the_secrets_that_its_step_asks_for(project):
    code = """
        import gc, os, pickle, pyarrow as pa
        from concurrent.futures import ThreadPoolExecutor
        @tm.transform()
        def s(ctx: tm.Context):
            lengths = list(ThreadPoolExecutor(8).map(lambda n: len(ctx.secrets[f"k{n}"]), range(8)))
            dicts = [found for found in gc.get_objects() if type(found) is dict]
            values = [value for found in dicts for value in list(found.values())]
            texts = [value for value in values if type(value) is str] + list(os.environ.values())
            has_other = any(text.endswith("-unasked") for text in texts)
            copied = len(pickle.loads(pickle.dumps(ctx.secrets))["other"])
            return pa.table({"lengths": [lengths], "has_other": [has_other], "copied": [copied]})
    """
    project.python("tables/m/s.py", code)
    project.env = {f"TABLEMILL_SECRET_K{n}": "x" * (10 + n) for n in range(8)}
    project.env["TABLEMILL_SECRET_OTHER"] = "it-is-unasked"
    project.run()
    assert project.rows("from m.s") == [(list(range(10, 18)), False, 13)]


def test_a_long_chain_of_late_reads_keeps_few_processes(project, tmp_path):
    code = f"""
        import os
        def is_alive(pid):
            try:
                return os.kill(pid, 0) is None
            except ProcessLookupError:
                return False
        def link(n):
            def read_next(ctx: tm.Context):
                open(f"{tmp_path}/{{os.getpid()}}.pid", "w").close()
                if n < 18:
                    return ctx.read(f"m.s{{n + 1:02}}", as_="arrow")
                pids = [int(name[:-4]) for name in os.listdir("{tmp_path}") if name.endswith(".pid")]
                import pyarrow as pa
                return pa.table({{"alive": [sum(map(is_alive, pids))]}})
            read_next.__name__ = f"s{{n:02}}"
            tm.transform()(read_next)
        for n in range(19):
            link(n)
    """
    project.python("tables/m/chain.py", code)
    project.run("m.s00", "--jobs", "1")
    assert project.rows("from m.s00") == [(15,)]


def test_a_library_sees_changes_to_its_own_environment(project, monkeypatch):
    import tablemill as tm

    code = """
        import os, pyarrow as pa
        @tm.transform(always=False)
        def s():
            return pa.table({"x": [os.environ["REGION"]]})
    """
    project.python("tables/m/s.py", code)
    opened = tm.open(project.root)
    for region in ("eu", "us"):
        monkeypatch.setitem(os.environ, "REGION", region)
        opened.run()
        assert opened.read("m.s", as_="arrow")["x"].to_pylist() == [region]


def test_a_step_leaves_no_setting_or_cached_line_to_the_next(project):
    project.write("tablemill.toml", "[run]\njobs = 1")
    project.python(
        "tables/m/steps.py",
        """
        import decimal, linecache
        import pandas as pd

        @tm.transform(always=False)
        def first():
            decimal.getcontext().prec = 2
            pd.set_option("display.precision", 1)
            return pd.DataFrame({"line": [linecache.getline("note.txt", 1)[:1]]})

        @tm.transform(inputs={"first": "m.first"})
        def second(first):
            line = linecache.getline("note.txt", 1)
            seen = [decimal.Decimal("123.45") * 1, pd.get_option("display.precision"), line]
            return pd.DataFrame({"seen": [" ".join(map(str, seen))]})
        """,
    )
    for note in ("a1", "a2"):
        project.write("note.txt", note)
        project.run()
        assert project.rows("from m.second") == [(f"123.45 6 {note}\n",)]
