"""A step runs again when a file, a listing or an environment variable that it read has changed."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import textwrap

import pyarrow as pa
import pyarrow.feather as feather
import pytest
from serving import Server
from support import wait_until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which files are opened")


def step(project, name, expression, top="", options=""):
    """A Python step whose one value is the text of `expression`."""
    code = f"""import os, pyarrow as pa
{textwrap.dedent(top)}
@tm.transform(always=False, {options})
def {name}():
    return pa.table({{"x": [str({expression})]}})
"""
    project.python(f"tables/m/{name}.py", code)


def r_step(project, name, expression):
    code = f"#| always = false\n{name} <- function() data.frame(x = as.character({expression}))\n"
    project.write(f"tables/m/{name}.R", code)


def values(project, names):
    return dict(project.rows(" union all ".join(f"select '{name}', x from m.{name}" for name in names)))


def tables(names):
    return {f"m.{name}" for name in names}


def write_number(project, folder, number):
    """The same number in each format. No step's code holds a whole name."""
    project.write(f"{folder}/n.csv", f"n\n{number}\n")
    project.parquet(f"{folder}/n.parquet", pa.table({"n": [number]}))
    feather.write_feather(pa.table({"n": [number]}), project.root / folder / "n.arrow")
    with sqlite3.connect(project.root / folder / "n.db") as database:
        database.executescript(f"drop table if exists t; create table t as select {number} as n")
    database.close()


READERS = {
    "plain": ("", "open(P + 'csv').read().split()[1]"),
    "on_import": ("N = open(P + 'csv').read().split()[1]", "N"),
    "by_pandas": ("import pandas", "pandas.read_parquet(P + 'parquet').n[0]"),
    "by_numpy": ("import numpy", "numpy.loadtxt(P + 'csv', skiprows=1, dtype=int)"),
    "by_polars": ("from polars import read_csv", "read_csv(P + 'csv').item()"),
    "lazily": ("import polars", "polars.scan_parquet(source=P + 'parquet').collect().item()"),
    "by_arrow": ("import pyarrow.csv", "pa.csv.read_csv(P + 'csv')['n'][0]"),
    "mapped": ("import pyarrow.feather", "pa.feather.read_table(P + 'arrow', memory_map=True)['n'][0]"),
    "by_duckdb": ("import duckdb", "duckdb.connect().execute(f\"from '{P}csv'\").fetchone()[0]"),
    "by_sqlite": ("import sqlite3", "sqlite3.connect(P + 'db').execute('select n from t').fetchone()[0]"),
    "as_resource": ("import pkgutil", "int(pkgutil.get_data('data', 'n.' + 'csv').split()[1])"),
    "by_program": ("import subprocess", "int(subprocess.check_output(['tail', '-n1', P + 'csv']))"),
}


def test_steps_that_read_one_file_at_once_all_depend_on_it(project):
    for name, (top, expression) in READERS.items():
        step(project, name, expression, f"P = os.path.join('data', 'n.')\n{top}")
    write_number(project, "data", 1)
    project.write("data/__init__.py", "")
    project.run("--jobs", "3")
    project.write("data/other.csv", "n\n")
    assert project.ran() == set()
    write_number(project, "data", 2)
    assert project.ran("--jobs", "3") == tables(READERS)
    assert values(project, READERS) == dict.fromkeys(READERS, "2")


def test_steps_that_run_at_once_do_not_take_on_each_others_files(project):
    names = ["plain", "by_polars", "by_arrow", "by_duckdb"]
    for name in names:
        top, expression = READERS[name]
        # Each reads only once all are running, and ends only once all have read.
        meet = f"""
            import time
            def meet(stage):
                open(os.environ["HOME"] + f"/{{stage}}-{name}", "w").close()
                while sum(file.startswith(stage) for file in os.listdir(os.environ["HOME"])) < {len(names)}:
                    time.sleep(0.01)
        """
        top = f"P = 'of_{name}/n.'\n{top}{textwrap.dedent(meet)}"
        step(project, name, f"(meet('start'), {expression}, meet('end'))[1]", top)
        write_number(project, f"of_{name}", 1)
    project.env["HOME"] = str(project.root.parent)
    project.run("--jobs", "4")
    write_number(project, "of_by_polars", 2)
    assert project.ran() == {"m.by_polars"}


@on_linux
def test_native_code_and_other_programs_are_seen_without_their_help(project):
    project.write("tool.sh", "cat data/*.txt")
    project.write("data/a.txt", "1")
    step(project, "native", "pa.OSFile('data/a' + '.txt').read().decode()")
    step(project, "script", "subprocess.check_output(['sh', 'tool.sh'], text=True)", "import subprocess")
    project.run("--jobs", "1")
    project.write("data/a.txt", "2")
    assert project.ran("--jobs", "1") == {"m.native", "m.script"}
    project.write("data/b.txt", "3")
    assert project.ran() == {"m.script"}
    assert values(project, ["native", "script"]) == {"native": "2", "script": "23"}


@on_linux
def test_a_folder_that_native_code_lists_counts_though_its_name_is_computed(project):
    top = """
        from pyarrow.fs import FileSelector, LocalFileSystem
        def joined():
            found = LocalFileSystem().get_file_info(FileSelector("PARTS".lower()))
            return "".join(sorted(pa.OSFile(file.path).read().decode() for file in found))
    """
    step(project, "all_parts", "joined()", top)
    for number in "12":
        project.write(f"parts/{number}.bin", number)
        project.run()
    assert project.rows("from m.all_parts") == [("12",)]


@on_linux
def test_a_program_depends_on_a_file_that_a_source_reads_at_the_same_time(project):
    project.write("tool.sh", "tail -n1 tables/raw/t.csv")
    project.python(
        "tables/m/late.py",
        """
        import subprocess, pyarrow as pa
        @tm.transform(always=False)
        def late(ctx: tm.Context):
            ctx.read("raw.first")
            return pa.table({"x": [int(subprocess.check_output(["sh", "tool.sh"]))]})
        """,
    )
    project.write("tables/raw/first.sql", "select 1 as n from raw.t limit 1")
    for number in (1, 2):
        project.write("tables/raw/t.csv", f"n\n{number}\n")
        project.run("m.late")
    assert project.rows("from m.late") == [(2,)]


def test_listings_patterns_and_absent_files_count(project):
    optional = """
        import polars
        def optional():
            try:
                return polars.read_parquet("parts/b/2.parquet").height + 1
            except FileNotFoundError:
                return 1
    """
    listers = {
        "listed": ("", "len(os.listdir('parts'))"),
        "globbed": ("import glob", "len(glob.glob('parts/*/*.parquet'))"),
        "walked": ("from pathlib import Path\nN = len(list(Path('parts').rglob('*.parquet')))", "N"),
        "scanned": ("import polars", "polars.scan_parquet('parts/**/*.parquet').collect().height"),
        "dataset": ("import pyarrow.dataset", "pa.dataset.dataset('parts').count_rows()"),
        "queried": ("import duckdb", "len(duckdb.sql(\"from 'parts/*/*.parquet'\").fetchall())"),
        "asked": ("", "1 + os.path.exists('parts/b/2.parquet')"),
        "tried": (optional, "optional()"),
    }
    for name, (top, expression) in listers.items():
        step(project, name, expression, top)
    project.parquet("parts/a/1.parquet", pa.table({"n": [1]}))
    project.run()
    project.write("notes.txt", "")
    assert project.ran() == set()
    project.parquet("parts/b/2.parquet", pa.table({"n": [2]}))
    project.run()
    assert values(project, listers) == dict.fromkeys(listers, "2")


def test_duckdb_still_finds_the_frames_of_its_caller(project):
    top = """
        import duckdb
        outer = pa.table({"n": [1]})
        def total():
            inner = pa.table({"n": [2]})
            query = 'select sum(n) from (from "outer" union all from "inner")'
            return duckdb.connect().sql(query).fetchall()[0][0]
    """
    step(project, "total_", "total()", top)
    project.run()
    assert project.rows("from m.total_") == [("3",)]


def test_files_that_a_step_writes_do_not_count(project):
    top = """
        import polars, subprocess, sqlite3, time
        def work():
            os.makedirs("out", exist_ok=True)
            for name in os.listdir("out"):
                os.path.exists("out/log.txt")
            with open("out/log.txt", "a") as log:
                log.write(str(time.time()))
            polars.DataFrame({"t": [time.time()]}).write_csv("out/frame.csv")
            subprocess.run("date +%N > out/date.txt", shell=True)
            with sqlite3.connect("runs.db") as database:
                database.executescript("create table if not exists t(n); insert into t values (1)")
            database.close()
            return len(open("out/log.txt").read()) + polars.read_csv("out/frame.csv").height
    """
    step(project, "writer", "work()", top)
    project.write("out/date.txt", "")
    project.run()
    assert project.ran() == set()
    for name in ("log.txt", "frame.csv", "date.txt"):
        project.write(f"out/{name}", "edited")
    assert project.ran() == set()


@pytest.mark.parametrize(
    "read",
    ["open('data/n.txt').read()", pytest.param("pa.OSFile('data/n.txt').read().decode()", marks=on_linux)],
)
def test_a_file_that_is_edited_while_the_step_runs_leaves_it_stale(project, tmp_path, read):
    top = f"""
        import time
        def slowly():
            text = {read}
            open("{tmp_path}/read", "w").close()
            while not os.path.exists("{tmp_path}/edited"):
                time.sleep(0.01)
            return text
    """
    step(project, "slow", "slowly()", top)
    project.write("data/n.txt", "old")
    running = project.start("run")
    wait_until((tmp_path / "read").exists)
    project.write("data/n.txt", "new")
    (tmp_path / "edited").touch()
    running.communicate()
    assert project.rows("from m.slow") == [("old",)]
    project.run()
    assert project.rows("from m.slow") == [("new",)]


def test_a_changed_file_does_not_make_a_step_append_again(project):
    step(project, "log", "open('n.txt').read()", options="write='append'")
    project.write("n.txt", "old")
    project.run()
    project.write("n.txt", "new")
    project.run()
    assert project.rows("from m.log") == [("old",)]


def test_a_table_function_depends_on_what_it_reads(project):
    code = """
        import os
        @tm.udtf(columns="x varchar")
        class Lookup:
            def process(self, name: str):
                yield (open(name).read() + os.environ["SUFFIX"],)
    """
    project.python("lookup.py", code)
    project.write("tables/m/found.sql", "from table(lookup('n.txt'))")
    for text, suffix in [("a", "1"), ("b", "1"), ("b", "2")]:
        project.write("n.txt", text)
        project.env["SUFFIX"] = suffix
        project.run()
        assert project.rows("from m.found") == [(text + suffix,)]
    assert project.ran() == set()


def test_r_steps_depend_on_what_they_read(project):
    readers = {
        "base": "read.csv(file.path('data', 'n.csv'))$n",
        "native": "arrow::read_parquet(paste0('data/n', '.parquet'))$n",
        "listed": "length(list.files('parts'))",
        "globbed": "length(Sys.glob('par*/*.parquet'))",
        "dataset": "nrow(arrow::open_dataset('parts'))",
        "asked": "1 + file.exists('parts/2.parquet')",
        "variable": "Sys.getenv('NUMBER', '1')",
        "applied": "sapply('NUMBER', Sys.getenv, unset = '1')",
    }
    if sys.platform != "linux":
        del readers["dataset"]
    for name, expression in readers.items():
        r_step(project, name, expression)
    writes = "saveRDS(runif(1), 'out/own.rds'); arrow::write_parquet(cars, 'out/own.parquet')"
    r_step(project, "writer", f"{{ {writes}; readRDS('out/own.rds') }}")
    project.write("out/own.rds", "")
    r_step(project, "homely", "Sys.getenv('USER')")
    write_number(project, "data", 1)
    project.parquet("parts/1.parquet", pa.table({"n": [1]}))
    project.run("--jobs", "1")
    project.write("out/own.parquet", "")
    project.env["USER"] = "another"
    assert project.ran() == set()
    write_number(project, "data", 2)
    project.parquet("parts/2.parquet", pa.table({"n": [2]}))
    project.env["NUMBER"] = "2"
    assert project.ran("--jobs", "1") == tables(readers)
    assert values(project, readers) == dict.fromkeys(readers, "2")


def test_environment_variables_count_where_the_projects_code_reads_them(project):
    project.write("helper.py", "import os\ndef region(): return os.getenv('REGION')")
    readers = {
        "inside": ("", "os.environ.get('REGION')"),
        "on_import": ("R = os.getenv('REGION')", "R"),
        "helped": ("import helper", "helper.region()"),
        "expanded": ("", "os.path.expandvars('$REGION')"),
        "searched": ("", "''.join(os.environ[name] for name in os.environ if name.startswith('REGI'))"),
        "in_shell": ("import subprocess", "subprocess.getoutput('echo ${REGION}')"),
        "defaulted": ("", "os.environ.setdefault('REGION', 'none')"),
    }
    for name, (top, expression) in readers.items():
        step(project, name, expression, top)
    step(project, "setter", "os.environ['REGION']", "os.environ['REGION'] = 'own'")
    step(project, "homely", "[os.environ.get('USER'), os.getenv('TABLEMILL_SECRET_K')]")
    step(project, "by_library", "getpass.getuser()", "import getpass")
    project.run()
    for region in ("northern-lights", "southern-cross"):
        project.env |= {"REGION": region, "USER": region, "TABLEMILL_SECRET_K": region[::-1]}
        assert project.ran() == tables(readers)
        assert values(project, readers) == dict.fromkeys(readers, region)
    assert project.ran() == set()
    project.env |= {"LNAME": "read by getpass", "PYARROW_IGNORE_TIMEZONE": "1"}
    assert project.ran() == {"m.searched"}
    for file in (project.root / ".tablemill").glob("ca*"):
        assert file.is_dir() or b"southern-cross" not in file.read_bytes()


def test_options_follow_what_they_are_computed_from_with_or_without_the_cache(project, tmp_path):
    (tmp_path / "outside.txt").write_text("1")
    project.write("limits/1", "")
    top = f"""
        outside = int(open("{tmp_path}/outside.txt").read())
        most = max(outside, len(os.listdir("limits")), int(os.getenv("LEAST", 1)))
    """
    step(project, "checked", "1", top, "checks=[f'min_rows({most})']")
    project.run()
    project.env["LEAST"] = "2"
    project.run(code=1)
    del project.env["LEAST"]
    project.run()
    (tmp_path / "outside.txt").write_text("2")
    project.run(code=1)
    (tmp_path / "outside.txt").write_text("1")
    project.run()
    project.write("limits/2", "")
    project.run(code=1)


@pytest.mark.parametrize(
    ("top", "stamp"),
    [
        ("from datetime import datetime", "datetime.now().strftime('%H%M%S%f')"),
        ("import helper", "helper.stamp()"),
    ],
)
def test_options_that_read_the_clock_are_not_cached(project, top, stamp):
    project.write("helper.py", "import time\ndef stamp(): return time.time_ns()")
    step(project, "t", "1", top, f"checks=[f\"x = '{{{stamp}}}'\"]")
    assert project.error() != project.error()


def test_options_that_come_from_a_server_are_not_cached(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        top = f"import socket\nsocket.create_connection({server.getsockname()}).close()\nprint('imported')"
        step(project, "t", "1", top)
        assert ["imported" in project.call("plan").stderr for _ in range(2)] == [True, True]


def test_a_file_whose_steps_read_the_clock_only_as_they_run_is_imported_once(project):
    top = "import time\nprint('imported')\nif __name__ == '__main__': print(time.time())"
    step(project, "t", "time.time()", top)
    assert ["imported" in project.call("plan").stderr for _ in range(2)] == [True, False]


def install(site, value, **files):
    info = site / "ourlib-0.1.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (site / "ourlib.py").write_text(f"V = {value!r}\n")
    (info / "RECORD").write_text(f"ourlib.py,sha256={value},9\n")
    for name, text in {"INSTALLER": "pip\n", **files}.items():
        (info / name).write_text(text)


def test_a_local_build_counts_by_its_files_and_a_package_from_an_index_by_its_version(project, tmp_path):
    site = tmp_path / "site"
    project.env["PYTHONPATH"] = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    step(project, "user", "ourlib.V", "import ourlib")
    install(site, "one")
    project.run()
    install(site, "for another machine")
    assert project.ran() == set()
    direct = {"direct_url.json": json.dumps({"url": "file:///lib", "dir_info": {}})}
    for value in ("first build", "the second build"):
        install(site, value, **direct)
        project.run()
        assert project.rows("from m.user") == [(value,)]
    install(site, "the second build", **direct)
    assert project.ran() == set()


def test_spark_depends_on_what_its_readers_and_executors_read(project):
    code = """
        import os
        from pyspark.sql import functions as F
        @tm.transform(always=False)
        def counted(ctx: tm.Context):
            region = F.udf(lambda: os.getenv("REGION"))
            return ctx.spark.read.csv("parts", header=True).select("n", region().alias("region"))
    """
    project.python("tables/m/counted.py", code)
    project.env["REGION"] = "eu"
    project.write("parts/1.csv", "n\n1\n")
    project.run()
    assert project.ran() == set()
    project.write("parts/2.csv", "n\n2\n")
    project.run()
    assert project.rows("from m.counted order by n") == [("1", "eu"), ("2", "eu")]
    project.env["REGION"] = "us"
    assert "environment variable `REGION` changed" in project.call("plan").stdout


def test_under_serve_an_edit_starts_the_step_and_warm_workers_drop_old_packages(project, tmp_path):
    def install_for_r(value):
        project.write("lib/R/v.R", f"v <- function() '{value}'\n")
        command = f"install.packages('{project.root}/lib', '{tmp_path}', repos = NULL, type = 'source')"
        subprocess.run(["Rscript", "-e", command], check=True, capture_output=True)

    project.write("lib/NAMESPACE", "export(v)\n")
    project.write(
        "lib/DESCRIPTION", "Package: ourlib\nVersion: 0.1\nTitle: T\nDescription: D.\nLicense: MIT\n"
    )
    project.env = {"R_LIBS": str(tmp_path), "PYTHONPATH": str(tmp_path / "site")}
    install(tmp_path / "site", "old", INSTALLER="")
    install_for_r("old")
    project.write("tables/raw/t.csv", "n\n1\n")
    code = """
        import ourlib, pyarrow as pa
        @tm.transform(inputs={"t": "raw.t"})
        def py(t: pa.Table):
            return pa.table({"x": [ourlib.V + open(".config/n.txt").read()]})
    """
    project.python("tables/m/py.py", code)
    project.write(
        "tables/m/r.R", '#| inputs = { t = "raw.t" }\nr <- function(t) data.frame(x = ourlib::v())\n'
    )
    project.write(".config/n.txt", "1")
    with Server(project) as server:
        server.expect("from m.py union all from m.r", "old1", "old")
        server.settle()
        project.write(".config/n.txt", "2")
        server.expect("from m.py", "old2")
        install(tmp_path / "site", "newer", INSTALLER="")
        install_for_r("newer")
        project.write("notes.txt", "any edit makes the server look")
        server.expect("from m.py union all from m.r", "newer2", "newer")
