"""Read-only stores, full disks, `gc` beside readers and runs, and what expires."""

import os
import subprocess

import pytest
from support import CHECKOUT, environment

# Without this capability, root obeys file modes too.
OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
MANY_ROWS = "select {{ n }} as n, md5(range::text) as filler from range(100000)"


def shell(project, script, wrapper=()):
    command = [*wrapper, "bash", "-ec", script]
    done = subprocess.run(command, cwd=project.root, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_only(project, script):
    shell(project, "chmod -R a-w .tablemill")
    try:
        return shell(project, script, OBEYING_MODES)
    finally:
        shell(project, "chmod -R u+w .tablemill")


def test_a_read_only_store_can_be_queried_and_not_changed(project):
    for n in (1, 2):
        project.write("tables/a/t.sql", f"select {n} as n")
        project.run()
    script = """
        for command in ls "show a.t" log plan "diff a.t" verify; do tablemill $command >&2; done
        python -c 'import tablemill as tm; print(tm.open().read("a.t", as_="arrow")["n"][0])'
        tablemill run 2>&1 | grep -c "is read-only"
    """
    assert read_only(project, script) == "2\n1\n"


def test_a_read_only_store_shows_commits_that_are_only_in_its_write_ahead_log(project):
    project.write("tables/a/t.sql", MANY_ROWS)
    project.run("--var=n=1")
    with project.start("sql", "--format=csv", "from a.t") as holder:
        holder.stdout.readline()
        project.run("--var=n=2")
        assert (project.root / ".tablemill/catalog.db-wal").stat().st_size > 0
        assert read_only(project, "tablemill sql --format csv 'select distinct n from a.t'") == "n\n2\n"


def test_a_read_only_store_of_an_earlier_format_can_be_queried(project):
    shell(project, f"tar -xzf {CHECKOUT}/tests/released/0.2.0.tar.gz --strip-components=1")
    assert read_only(project, "tablemill sql --format csv 'select sum(id) as n from m.own'") == "n\n6\n"


def test_a_private_source_file_is_as_readable_as_the_catalog(project):
    project.write("tables/raw/notes/a.txt", "hello").chmod(0o600)
    shell(project, "umask 022; tablemill run")
    assert {file.stat().st_mode & 0o044 for file in project.root.glob(".tablemill/data/??/*")} == {0o044}


def test_queries_and_gc_work_on_a_full_disk(project):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    project.write("tables/a/t.sql", "select {{ n }} as n, hash(range) as filler from range(50000)")
    script = """
        mkdir disk; mount -t tmpfs -o size=4m tmpfs disk; cp -r tables tablemill.toml disk; cd disk
        mkdir .tmp; export TMPDIR=$PWD/.tmp
        for n in 1 2 3; do tablemill run --var n=$n; done
        cat /dev/zero > .filler || true
        tablemill ls --var n=3 >&2
        tablemill sql --format csv 'select distinct n from a.t'
        tablemill gc --keep 0s | cut -d, -f1
        tablemill gc --keep 0s | cut -d, -f1
        tablemill run --var n=4
    """
    expected = "n\n3\nRemoved 2 versions: 2 files\nRemoved 0 versions: 0 files\n"
    assert shell(project, script, ["unshare", "-rm"]) == expected


def test_gc_holds_up_no_run_and_spares_what_a_later_reader_has(project):
    def reading():
        reader = project.start("sql", "--format=csv", "from a.t")
        reader.stdout.readline()
        return reader

    project.write("tables/a/t.sql", MANY_ROWS)
    project.run("--var=n=1")
    early = reading()
    project.run("--var=n=2")
    collector = project.start("gc", "--keep=0s")
    assert "waiting for readers" in collector.stderr.readline()
    project.run("--var=n=3")
    assert len(early.stdout.readlines()) == 100_000
    assert "1 version: 1 file" in collector.communicate()[0]
    assert (early.communicate(), early.returncode) == (("", ""), 0)
    assert project.rows("select distinct n from a.t", "--at=HEAD~1") == [(2,)]


def test_an_erased_row_leaves_the_store(project):
    project.write("tables/a/warned.sql", '--| warn = ["age > 0"]\nfrom raw.people')
    project.write("tables/a/failed.sql", '--| checks = ["age > 0"]\nfrom raw.people')
    step = '@tm.transform(inputs={"t": "raw.people"})\ndef printed(t):\n    print(t)\n    return t'
    project.python("tables/a/steps.py", step)
    project.write("tables/raw/people.csv", "email,age\nerase.me@example.com,-1\n")
    project.run(code=1)
    project.run("--keep-going", code=1)
    project.write("tables/raw/people.csv", "email,age\nok@example.com,1\n")
    project.run()

    def holders():
        files = (path for path in (project.root / ".tablemill").rglob("*") if path.is_file())
        return {path.suffix for path in files if b"erase.me" in path.read_bytes()}

    project.call("gc")
    assert holders() == {".db", ".jsonl", ".parquet"}
    project.call("gc", "--keep=0s")
    assert holders() == set()
    assert [run["status"] for run in project.json("log")] == ["succeeded", "failed"]


def test_a_row_that_only_a_failed_run_staged_leaves_the_store(project):
    project.write("tables/a/t.sql", '--| checks = ["age > 0"]\nfrom raw.people')
    for row, code in [("ok,1", 0), ("erase.me,-1", 1), ("ok,1", 0)]:
        project.write("tables/raw/people.csv", f"email,age\n{row}\n")
        project.run(code=code)
    project.call("gc", "--keep=0s")
    assert shell(project, "grep -rl erase.me .tablemill || true") == ""


def test_gc_drops_the_staged_work_of_a_step_that_is_gone(project):
    step = project.write("tables/a/t.sql", '--| checks = ["n > 1"]\nselect 1 as n')
    project.run(code=1)
    assert project.json("gc", "--keep=0s")["files"] == 0
    step.unlink()
    assert project.json("gc", "--keep=0s")["files"] == 1


def test_gc_keeps_the_version_that_a_lagging_step_last_read(project):
    project.write("tables/a/reader.sql", "select n + 1 as n from raw.t")
    for n, selection in [(1, "a.reader"), (2, "raw.t"), (3, "raw.t")]:
        project.write("tables/raw/t.csv", f"n\n{n}\n")
        project.run(selection)
    project.call("gc", "--keep=0s")
    assert [version["rows"] for version in project.json("log", "raw.t")] == [1, None, 1]


def test_a_log_keeps_the_start_and_the_end_of_a_flood(project):
    code = """
    import pyarrow as pa

    @tm.transform()
    def flood():
        for number in range(5000):
            print(f"{number:01000}")
        return pa.table({"n": [1]})
    """
    project.python("tables/a/steps.py", code)
    project.run()
    lines = [line["text"] for line in project.json("log", "HEAD")["log"]]
    assert (int(lines[0]), int(lines[-1])) == (0, 4999)
    assert f"[{5001 - len(lines):,} lines left out]" in lines and len(lines) < 1300
