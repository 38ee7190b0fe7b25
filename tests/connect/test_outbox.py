"""Outside writes follow the commit: through outages and crashes, in order, and once."""

import io
import itertools
import re
import threading

import pyarrow.parquet as pq
import pytest
from mocks import Proxy
from systems import configure, port_of
from test_kinds import sent


class Events:
    """A table that grows by a row at a time, and is delivered through a proxy."""

    def __init__(self, project, system):
        self.project, self.system, self.rows, settings = project, system, [], dict(system.settings)
        key = next(key for key in ("port", "uri", "endpoint") if key in settings)
        port = settings[key] if key == "port" else port_of(settings[key])
        self.proxy = Proxy(port)
        settings[key] = (
            self.proxy.port if key == "port" else settings[key].replace(str(port), str(self.proxy.port))
        )
        configure(project, settings, {"raw.events": {"deliver": [system.target("events")]}})
        self._numbers = itertools.count(1)

    def grow(self):
        self.rows.append((number := next(self._numbers),))
        self.project.write(f"tables/raw/events/{number:03}.csv", f"id\n{number}\n")

    def rewrite(self):
        (self.project.root / f"tables/raw/events/{self.rows.pop(0)[0]:03}.csv").unlink()
        self.grow()

    def kill_run(self, at):
        """Kills a run as it sends the chunk that `at` picks. That still arrives. Gives whether it did."""
        started = threading.Event()

        def before(chunk):
            if started.wait() and at(chunk):
                process.kill()
            return True

        self.proxy.before = before
        process = self.project.start("run")
        started.set()
        process.communicate(timeout=300)
        self.proxy.before = lambda chunk: True
        return process.returncode != 0


@pytest.fixture
def events(project, make):
    made = []
    yield lambda kind: made.append(Events(project, make(kind))) or made[-1]
    for each in made:
        each.proxy.close()


@pytest.mark.parametrize(("kind", "first"), [("postgres", b"begin"), ("files on azure", b"GET")])
def test_a_crash_at_any_request_loses_no_row_and_doubles_none(kind, first, events, project):
    table = events(kind)

    def crash(point):
        """Gives whether the delivery has that many chunks, from the one that has `first` on."""
        chunks, before = [], table.system.rows("events")

        def is_there(chunk):
            chunks.extend([chunk] if chunks or first in chunk else [])
            return len(chunks) > point

        was_killed = table.kill_run(is_there)
        seen = table.system.rows("events")
        # A folder that is being replaced may for a moment hold an older version.
        assert seen in (before, table.rows) or (kind != "postgres" and seen == before[:-1])
        project.run()
        assert table.system.rows("events") == table.rows
        return was_killed

    table.grow()
    project.run()
    for point in itertools.count():
        table.grow()
        was_killed = crash(point)
        table.rewrite()
        if not crash(point) and not was_killed:
            break
    assert point > 3


# The requests after which the rows are in the table, while the outbox still has the delivery.
COMMITS = {
    "delta on azure": rb"^PUT \S+_delta_log\S+json",
    "iceberg rest": rb'"requirements"',
    "snowflake": rb'"sqlText":"commit"',
    "bigquery": rb"^PUT \S*/upload/",
}


@pytest.mark.parametrize("kind", COMMITS)
def test_a_crash_just_after_the_rows_arrive_doubles_none(kind, events, project):
    table, seen = events(kind), []
    table.grow()
    project.run()
    table.grow()

    def follows_commit(chunk):
        is_after = bool(seen)
        seen.extend(re.findall(COMMITS[kind], chunk))
        return is_after or (seen and kind in ("iceberg rest", "snowflake"))

    assert table.kill_run(follows_commit)
    assert len(project.json("deliveries")) == 1
    table.grow()
    project.run()
    assert table.system.rows("events") == [(1,), (2,), (3,)]


def test_after_an_outage_versions_arrive_in_order_though_gc_has_run(events, project):
    table = events("postgres")
    table.grow()
    project.run()
    execute, schema = table.system.execute, table.system.schema
    execute(f"create table {schema}.arrivals (turn serial, id bigint)")
    note = f"begin insert into {schema}.arrivals (id) values (new.id); return new; end"
    execute(f"create function {schema}.note() returns trigger language plpgsql as $$ {note} $$")
    execute(
        f"create trigger note after insert on {schema}.events for each row execute function {schema}.note()"
    )

    table.proxy.before = lambda chunk: False
    for change in (table.grow, table.rewrite, table.grow):
        change()
        report = project.json("run", code=1)
        assert report["commit"] and report["steps"][0]["status"] != "failed"
    assert [entry["status"] for entry in report["deliveries"]] == ["failed", "waiting", "waiting"]
    assert [owed["attempts"] for owed in project.json("deliveries")] == [3, 0, 0]
    project.call("deliveries", "retry", code=1)
    project.call("gc", "--keep", "0s")

    table.proxy.before = lambda chunk: True
    assert [entry["action"] for entry in project.json("run")["deliveries"]] == [
        "appended",
        "replaced",
        "appended",
    ]
    assert execute(f"select id from {schema}.arrivals order by turn").fetchall() == [(2,), (2,), (3,), (4,)]
    assert project.json("deliveries") == []


def test_readers_of_postgres_never_see_half_a_table(make, project):
    system, seen, is_done = make("postgres"), set(), threading.Event()
    configure(project, system.settings, more="vars.n = 0")
    target = f'{{ connection = "it", table = "{system.schema}.t" }}'
    project.write("tables/a/t.sql", f"--| deliver = [{target}]\nselect {{{{ n }}}} as n from range(50000)")
    project.run()
    system.execute(
        f"create view {system.schema}.summary as select min(n), max(n), count(*) from {system.schema}.t"
    )

    def watch():
        while not is_done.is_set():
            seen.add(system.execute(f"select * from {system.schema}.summary").fetchone())

    (watcher := threading.Thread(target=watch)).start()
    try:
        for n in (1, 2):
            project.run("--var", f"n={n}")
    finally:
        is_done.set()
        watcher.join()
    assert {(0, 0, 50000), (1, 1, 50000)} <= seen <= {(n, n, 50000) for n in range(3)}


@pytest.mark.parametrize("kind", ["postgres", "delta on disk", "iceberg sql"])
def test_a_target_that_someone_else_changed_is_made_whole(kind, make, project):
    system = make(kind)
    configure(project, system.settings, {"raw.events": {"deliver": [system.target("events")]}})
    project.write("tables/raw/events/1.csv", "id\n1\n")
    project.run()
    system.add("events", project.arrow("raw.events"))
    assert "does not hold the published version" in project.call("verify", code=1).stderr
    project.write("tables/raw/events/2.csv", "id\n2\n")
    assert sent(project.json("run")) == {"raw.events": ("replaced", 2)}
    assert system.rows("events") == [(1,), (2,)]


def test_a_databricks_table_that_was_written_and_not_registered_is_finished(make, project):
    system = make("databricks delta")
    system.settings = {key: value for key, value in system.settings.items() if key != "token"}
    system.settings |= dict(zip(["client_id", "client_secret"], system.mock.CLIENT, strict=True))
    configure(project, system.settings, {"raw.a": {"deliver": [system.target("a")]}})
    project.write("tables/raw/a.csv", "id\n1\n")
    system.mock.refuses_tables = True
    assert "lacks the permission" in project.call("run", code=1).stderr
    system.mock.refuses_tables = False
    project.run()
    assert system.rows("a") == [(1,)]
    assert system.mock.tables["main.mart.a"]["columns"][0]["type_text"] == "bigint"


def test_a_dated_path_is_fixed_by_the_commit(make, project):
    store = make("disk")
    target = {"connection": "it", "path": "${DATE}/a_${TRIGGERED_ON}.parquet"}
    configure(project, store.settings, {"raw.a": {"deliver": [target]}})
    for number in (1, 2):
        project.write("tables/raw/a.csv", f"id\n{number}\n")
        project.run("--no-deliver")
    paths = [owed["target"]["path"] for owed in project.json("deliveries")]
    assert store.names() == []
    project.call("deliveries", "retry")
    assert store.names() == paths
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d/a_\d{8}T\d{6}\.\d{3}Z\.parquet", path) for path in paths)
    assert [pq.read_table(io.BytesIO(store.get(path)))["id"].to_pylist() for path in paths] == [[1], [2]]
    assert sent(project.json("run")) == {}


def test_only_main_delivers_and_only_in_the_environment_that_published(make, project):
    store = make("disk")
    sources = {"raw.a": {"deliver": [{"connection": "it", "path": "a.csv"}]}}
    prod = f'env.prod = {{ connections.it.url = "{store.root}/prod", store.path = ".tablemill" }}'
    configure(project, {"url": f"{store.root}/dev"}, sources, prod)
    project.write("tables/raw/a.csv", "id\n1\n")
    project.run("--branch", "try")
    assert (store.names(), project.json("deliveries")) == ([], [])
    project.run("--no-deliver")
    project.write("tables/raw/a.csv", "id\n2\n")
    project.run("--env", "prod")
    assert (store.names(), store.get("prod/a.csv")) == (["prod/a.csv"], b"id\n2\n")
    assert "leave out `--env`" in project.call("deliveries", "retry", "--env", "prod", code=2).stderr
    assert [entry["action"] for entry in project.json("run")["deliveries"]] == ["created", "replaced"]


def test_a_new_target_or_place_gets_the_current_version_and_a_restore_is_delivered(make, project):
    store = make("disk")
    for name in ("1", "2"):
        project.write(f"tables/raw/a/{name}.csv", f"id\n{name}\n")
        project.run()
    for place in ("here", "there"):
        configure(
            project,
            {"url": f"{store.root}/{place}"},
            {"raw.a": {"deliver": {"connection": "it", "path": "a.csv"}}},
        )
        report = project.json("run")
        assert (report["commit"], store.get(f"{place}/a.csv")) == (None, b"id\n1\n2\n")
    project.call("restore", "raw.a@HEAD~1")
    assert store.get("there/a.csv") == b"id\n1\n"
