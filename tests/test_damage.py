"""Lost and damaged files are noticed, and `verify` finds and repairs them."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import tablemill as tm

NOISE = "select hash(range) as h from range(5000)"
TOTAL = "select sum(h) from a.t"


def file_of(project, table):
    return Path(project.json("show", table, "-n0")["files"][0])


def flip(path, keep_time=False):
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x55
    path.write_bytes(content)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def outcomes(project, *arguments, code=0):
    problems = project.json("verify", *arguments, code=code)["problems"]
    return [(problem["kind"], problem["tables"], problem["outcome"]) for problem in problems]


@pytest.mark.parametrize("harm", [flip, Path.unlink, lambda path: os.truncate(path, 100)])
def test_a_read_names_the_table_and_a_run_builds_it_again(harm, project):
    project.write("tables/a/t.sql", NOISE)
    project.run()
    total = project.rows(TOTAL)
    harm(file_of(project, "a.t"))
    assert "of `a.t` is" in project.call("sql", TOTAL, code=1).stderr
    with pytest.raises(Exception, match=r"of `a\.t` is"):
        tm.open(project.root).read("a.t")
    assert project.run() == {"a.t": "built"}
    assert project.rows(TOTAL) == total
    assert outcomes(project) == [("file", [], "noted")]


def test_what_verify_finds_stays_damaged_though_size_and_time_match(project):
    project.write("tables/a/t.sql", NOISE)
    project.run()
    total = project.rows(TOTAL)
    flip(file_of(project, "a.t"), keep_time=True)
    assert outcomes(project, code=1) == [("file", ["a.t"], "open")]
    project.call("sql", TOTAL, code=1)
    assert outcomes(project, "--repair") == [("file", ["a.t"], "repaired")]
    assert project.rows(TOTAL) == total


def test_rows_that_accumulated_wait_for_their_backup(project, tmp_path):
    project.write("tables/a/t.sql", '--| write = "append"\nselect {{ n }} as n')
    for n in (1, 2):
        project.run(f"--var=n={n}")
    file = file_of(project, "a.t")
    shutil.copy2(file, tmp_path / "backup")
    flip(file)
    project.run("--var=n=3", code=1)
    assert outcomes(project, "--repair", "--var=n=3", code=1) == [("file", ["a.t"], "open")]
    shutil.copy2(tmp_path / "backup", file)
    project.run("--var=n=3")
    assert project.rows("from a.t") == [(1,), (2,), (3,)]


def test_damage_in_history_is_an_error_until_it_is_accepted(project):
    project.write("tables/a/t.sql", "select {{ n }} as n")
    project.run("--var=n=1")
    old = file_of(project, "a.t")
    project.run("--var=n=2")
    old.unlink()
    assert "is lost" in project.call("restore", "a.t@HEAD~1", code=1).stderr
    assert outcomes(project, code=1) == [("file", [], "open")]
    assert outcomes(project, "--repair") == outcomes(project) == [("file", [], "noted")]


def test_the_files_of_a_copied_store_are_hashed_once(project):
    project.write("tables/a/t.sql", NOISE)
    project.run()
    file = file_of(project, "a.t")
    os.utime(file, (1e9, 1e9))
    assert project.ran() == set()
    # Only hashing it again would show this.
    flip(file, keep_time=True)
    assert project.ran() == set()
    assert outcomes(project, code=1) == [("file", ["a.t"], "open")]


@pytest.mark.parametrize("keep", [0, 50, 0.5])
def test_a_catalog_that_is_cut_short_is_no_new_store(keep, project):
    project.write("tables/a/t.sql", "select 1 as n")
    project.run()
    catalog = project.root / ".tablemill/catalog.db"
    whole = catalog.read_bytes()
    catalog.write_bytes(whole[: keep if keep != 0.5 else len(whole) // 2])
    for command in (["run"], ["gc", "--keep=0s"], ["verify"]):
        assert "is damaged" in project.call(*command, code=1).stderr
    catalog.write_bytes(whole)
    assert project.rows("from a.t") == [(1,)]


def test_verify_finds_a_record_that_is_missing(project):
    project.write("tables/a/t.sql", "select 1 as n")
    project.run()
    with closing(sqlite3.connect(project.root / ".tablemill/catalog.db")) as catalog, catalog:
        catalog.execute("delete from versions")
    assert outcomes(project, code=1) == [("catalog", [], "open")]


@pytest.mark.parametrize(
    "command", [["deliveries", "retry", "a.t"], ["verify", "--repair"], ["run", "a.t", "--full-refresh"]]
)
def test_a_target_that_was_removed_is_sent_again(command, project):
    project.write("tablemill.toml", 'connections.out.url = "out"')
    project.write("tables/a/t.sql", '--| deliver = [{ connection = "out", path = "t.csv" }]\nselect 1 as n')
    project.run()
    (project.root / "out/t.csv").unlink()
    assert outcomes(project, code=1) == [("target", ["a.t"], "open")]
    project.call(*command)
    assert (project.root / "out/t.csv").read_text() == "n\n1\n"
    assert outcomes(project) == []


def test_a_part_that_was_edited_at_its_target_is_sent_again(project):
    target = 'deliver = [{ connection = "out", path = "t", format = "csv" }]'
    project.write("tablemill.toml", f'connections.out.url = "out"\n[sources."raw.t"]\n{target}')
    for n in (1, 2):
        project.write(f"tables/raw/t/{n}.csv", f"n\n{n}\n")
        project.run()
    project.write("out/t/part-00000.csv", "n\n")
    assert outcomes(project, "--repair") == [("target", ["raw.t"], "repaired")]
    assert [path.read_text() for path in project.root.glob("out/t/*")] == ["n\n1\n2\n"]


def test_an_object_and_its_cached_copy_mend_each_other(project):
    project.write(
        "tablemill.toml", 'connections.it.url = "lake"\nstore.data = { connection = "it", path = "x" }'
    )
    project.write("tables/a/t.sql", NOISE)
    project.run()
    total, cached = project.rows(TOTAL), file_of(project, "a.t")
    [stored] = project.root.glob("lake/**/*.parquet")
    flip(cached)
    assert project.rows(TOTAL) == total
    for file in (cached, stored):
        flip(file, keep_time=True)
        project.call("verify", code=1)
        assert outcomes(project, "--repair") == [("file", [], "repaired")]
        assert project.rows(TOTAL) == total and cached.read_bytes() == stored.read_bytes()
    for harm in (flip, Path.unlink):
        cached = file_of(project, "a.t")
        cached.unlink()
        harm(next(project.root.glob(f"lake/**/{cached.name}")))
        assert "of `a.t` is" in project.call("sql", TOTAL, code=1).stderr
        assert project.run() == {"a.t": "built"}
        assert project.rows(TOTAL) == total
