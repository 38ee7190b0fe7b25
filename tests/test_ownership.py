"""A store touches only what it owns, and each environment has its own."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import CHECKOUT, Project

import tablemill as tm

PLACES = {
    "folder": 'store.data = "{lake}"',
    "object store": 'connections.it.url = "{lake}"\n'
    'store = {{ data = {{ connection = "it", path = "x" }}, cache = "0.001kB" }}',
}
TARGETS = {
    "file": 'path = "t.csv"',
    "folder": 'path = "t", format = "csv", overwrite = true',
}


def at(root):
    return Project(root, (root / "tablemill.toml").read_text())


def copied(project, name):
    return at(shutil.copytree(project.root, project.root.with_name(name), copy_function=shutil.copy))


def moved(project, name):
    """With new inodes and times, as a cache restores it."""
    copy = copied(project, name)
    shutil.rmtree(project.root)
    return copy


def on_another_machine(project, name):
    """A copy that has had its first run where it could not see the original."""
    copy, hidden = copied(project, name), project.root.with_name("hidden")
    project.root.rename(hidden)
    copy.call("run", "--no-deliver")
    hidden.rename(project.root)
    return copy


def publish(project, n):
    project.write("tables/a/t.sql", f"select {n} as n")
    project.run()


def collect(project):
    return project.json("gc", "--keep=0s")["files"]


@pytest.fixture(params=PLACES)
def sharing(request, tmp_path):
    project = Project(tmp_path / "first", PLACES[request.param].format(lake=tmp_path / "lake"))
    publish(project, 1)
    return project


def test_a_copy_and_its_original_leave_each_others_files(sharing):
    copy = copied(sharing, "copy")
    publish(copy, 2)
    publish(copy, 3)
    assert collect(copy) == 1
    assert sharing.rows("from a.t") == [(1,)]
    publish(sharing, 4)
    assert collect(sharing) == 1
    assert (sharing.rows("from a.t"), copy.rows("from a.t")) == ([(4,)], [(3,)])


def test_the_original_leaves_what_a_copy_still_uses(sharing):
    copy = on_another_machine(sharing, "copy")
    publish(sharing, 2)
    assert collect(sharing) == 0
    assert copy.rows("from a.t") == [(1,)]


def test_a_distant_copy_sees_that_the_original_has_gone_on(sharing):
    copy = on_another_machine(sharing, "copy")
    sharing.write("tables/a/more.sql", "select 0 as n")
    sharing.run()
    publish(copy, 2)
    assert collect(copy) == 0
    assert sharing.rows("from a.t union all from a.more") == [(1,), (0,)]
    shutil.rmtree(sharing.root)
    assert copy.json("store", "claim")["files"] == 1
    assert collect(copy) == 2
    assert copy.rows("from a.t") == [(2,)]


def test_a_moved_store_frees_its_files(sharing, tmp_path):
    for n in (2, 3):
        sharing = moved(sharing, f"job{n}")
        publish(sharing, n)
    assert collect(sharing) == 2
    assert len([path for path in (tmp_path / "lake").rglob("*") if path.is_file()]) == 1
    assert sharing.rows("from a.t") == [(3,)]


@pytest.fixture(params=TARGETS)
def delivering(request, tmp_path):
    target = f'deliver = [{{ connection = "out", {TARGETS[request.param]} }}]'
    settings = f'connections.out.url = "{tmp_path}/out"\n[sources."raw.t"]\n{target}'
    project = Project(tmp_path / "first", settings)
    deliver(project, 1)
    return project


def deliver(project, n, code=0):
    project.write("tables/raw/t.csv", f"n\n{n}\n")
    return project.call("run", code=code).stderr


def delivered(tmp_path):
    [file] = (tmp_path / "out").rglob("*.csv")
    return int(file.read_text().split()[1])


def test_a_moved_store_keeps_its_targets_and_a_copy_has_none(delivering, tmp_path):
    original = moved(delivering, "moved")
    deliver(original, 2)
    assert "tablemill store claim" in deliver(copied(original, "copy"), 3, code=1)
    distant = on_another_machine(original, "distant")
    deliver(original, 4)
    assert "another store" in deliver(distant, 5, code=1)
    assert delivered(tmp_path) == 4


def test_a_claim_takes_targets_over_once(delivering, tmp_path):
    new = copied(delivering, "new")
    shutil.rmtree(new.root / ".tablemill")
    deliver(new, 2, code=1)
    assert delivered(tmp_path) == 1
    assert len(new.json("store", "claim")["targets"]) == 1
    assert delivered(tmp_path) == 2
    deliver(new, 3)
    deliver(delivering, 4, code=1)
    assert delivered(tmp_path) == 3
    delivering.call("store", "claim")
    deliver(new, 5, code=1)
    assert delivered(tmp_path) == 4


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("out:sales", "out:sales/b.csv"),
        ("out:sales", "inner:b.csv"),
        ("link:sales/", "out:sales/x/${DATE}.csv"),
    ],
)
def test_nested_targets_are_refused(outer, inner, project):
    urls = {"out": "out", "inner": "./out/../out/sales", "link": "link"}
    project.write(
        "tablemill.toml", "".join(f'connections.{name}.url = "{url}"\n' for name, url in urls.items())
    )
    (project.root / "out").mkdir()
    (project.root / "link").symlink_to("out")
    for name, target in {"outer": outer, "inner": inner}.items():
        connection, path = target.split(":")
        option = f'deliver = [{{ connection = "{connection}", path = "{path}", format = "csv" }}]'
        project.write(f"tables/a/{name}.sql", f"--| {option}\nselect 1 as n")
    assert "the target of `a.inner`" in project.call("run", "a.outer", code=2).stderr
    assert "the target of `a.outer`" in project.call("run", "a.inner", code=2).stderr


@pytest.mark.parametrize(
    ("settings", "full_name"),
    [
        ('type = "postgres"\nhost = "127.0.0.1"\ndatabase = "d"\nuser = "u"', "public.daily"),
        ('type = "bigquery"\nproject = "shop"\ndataset = "mart"', "shop.mart.daily"),
    ],
)
def test_two_spellings_of_one_table_are_one_target(settings, full_name, project):
    project.write("tablemill.toml", f"[connections.db]\n{settings}")
    for step, name in {"first": "daily", "second": full_name}.items():
        option = f'deliver = [{{ connection = "db", table = "{name}" }}]'
        project.write(f"tables/a/{step}.sql", f"--| {option}\nselect 1 as n")
    assert "`a.first` is delivered to" in project.call("plan", code=2).stderr


@pytest.mark.parametrize("path", [".tablemill/data", "lake"])
def test_a_target_may_not_overlap_the_store(path, project):
    project.write("tablemill.toml", 'connections.out.url = "."\nstore.data = "lake/store"')
    target = f'{{ connection = "out", path = "{path}", format = "csv", overwrite = true }}'
    project.write("tables/a/t.sql", f"--| deliver = [{target}]\nselect 1 as n")
    assert "overlaps the store" in project.call("run", code=2).stderr


def test_each_environment_has_its_own_store(project, monkeypatch):
    settings = 'vars.n = 1\nenv.prod.vars.n = 2\nenv.same = { vars.n = 3, store.path = ".tablemill" }'
    project.write("tablemill.toml", settings)
    project.write("tables/a/t.sql", '--| write = "append"\nselect {{ n }} as n')
    for arguments in (["--env=prod"], [], ["--env=same"]):
        project.run(*arguments)
    assert (project.rows("from a.t"), project.rows("from a.t", "--env=prod")) == ([(1,), (3,)], [(2,)])
    monkeypatch.setenv("TABLEMILL_ENV", "prod")
    assert tm.open(project.root).read("a.t", as_="arrow")["n"].to_pylist() == [2]


@pytest.fixture
def released(tmp_path):
    subprocess.run(
        ["tar", "--xattrs", "-xzf", CHECKOUT / "tests/released/0.2.0.tar.gz", "-C", tmp_path], check=True
    )
    return at(tmp_path / "project")


def test_an_environment_does_not_start_empty_beside_a_released_store(released):
    settings = (released.root / "tablemill.toml").read_text() + "[env.prod]\n"
    released.write("tablemill.toml", settings)
    released.call("log")
    [error] = released.json("ls", "--env=prod", code=2)["errors"]
    released.write("tablemill.toml", settings + error["detail"].split("\n", 1)[1])
    assert sorted(released.rows("from m.own", "--env=prod")) == [(1,), (2,), (3,)]
    released.write("tablemill.toml", f'store.path = "dev"\n{settings}')
    assert "may be in `.tablemill`" in released.call("ls", "--env=prod", code=2).stderr


def test_the_marks_of_a_released_store_are_not_a_new_stores(released):
    shutil.rmtree(released.root / ".tablemill")
    before = (released.root / "out/totals.csv").read_text()
    assert "another store" in released.call("run", "m.totals", code=1).stderr
    assert (released.root / "out/totals.csv").read_text() == before


def test_a_copy_of_a_released_store_leaves_the_shared_files_of_that_time(released, tmp_path):
    store = released.root / ".tablemill"
    with closing(sqlite3.connect(store / "catalog.db")) as catalog:
        [(name,)] = catalog.execute("select id from identity")
    (tmp_path / "lake").mkdir()
    (store / "data").rename(tmp_path / "lake" / name)
    settings = (released.root / "tablemill.toml").read_text()
    released.write("tablemill.toml", f'store.data = "{tmp_path}/lake"\n{settings}')
    copy = copied(released, "copy")
    copy.write("tables/m/totals.sql", "select 0 as n")
    copy.run("m.totals", "--no-deliver")
    copy.call("deliveries", "drop", "--all")
    before = set(tmp_path.glob("lake/*/??/*"))
    assert collect(copy) == 0 and set(tmp_path.glob("lake/*/??/*")) == before
    assert released.json("verify")["ok"]
    copy.call("store", "claim")
    assert collect(copy) > 0
    assert sorted(copy.rows("from m.own")) == [(1,), (2,), (3,)]


def test_the_files_of_a_released_store_get_checksums(released):
    assert released.json("verify")["ok"]
    for file in released.root.glob(".tablemill/data/??/*"):
        file.write_bytes(file.read_bytes().replace(b"DuckDB", b"DuckDC"))
    assert "does not match its checksum" in released.call("sql", "from m.own", code=1).stderr
