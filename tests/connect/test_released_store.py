"""A store that release 0.2.0 wrote opens whole, and goes on with no row doubled and no cursor reset."""

import csv
import subprocess

import servers
import systems
from released.write_store import HERE, PASSWORD, PORT, add_events
from support import Project

AS_RELEASED = {
    "select id from raw.events": [1, 2, 3],
    "select id from raw.live": [1, 2, 3],
    "select zip from raw.places": ["10001"],
    "select id from m.appended": [1, 2, 3],
    "from m.snapshots": [1, 2],
    "select id || plan from m.upserted": ["1pro", "2pro"],
    "select id from m.reinserted": [2, 3],
    "select id from m.partitioned": [1, 2, 3],
    "select concat(id, plan, valid_to) from m.history": ["1free2026-01-02", "1pro", "2pro"],
    "from m.own": [1, 2, 3],
    "select basket from m.totals": [20, 20],
    "from m.counter": [1, 2],
}
AFTER_MORE_DATA = AS_RELEASED | {
    "select id from raw.events": [1, 2, 3, 4],
    "select id from raw.live": [1, 2, 3, 4],
    "select zip from raw.places": ["10001", "10002"],
    "select id from m.appended": [1, 2, 3, 4],
    "from m.snapshots": [1, 1, 2],
    "select id || plan from m.upserted": ["1team", "2pro"],
    "select id from m.reinserted": [3, 4],
    "select id from m.partitioned": [1, 2, 3, 4],
    "select concat(id, plan, valid_to) from m.history": [
        "1free2026-01-02",
        "1pro2026-01-03",
        "1team",
        "2pro",
    ],
    "from m.own": [1, 2, 3, 4],
    "select basket from m.totals": [20, 30],
    "from m.counter": [1, 2, 3],
}


def unpacked(folder):
    subprocess.run(["tar", "--xattrs", "-xzf", HERE / "0.2.0.tar.gz", "-C", folder], check=True)
    project = Project(folder / "project", (folder / "project/tablemill.toml").read_text())
    project.env = PASSWORD
    return project


def answers(project):
    return {query: sorted(value for (value,) in project.rows(query)) for query in AS_RELEASED}


def delivered_ids(project):
    texts = [path.read_text() for path in (project.root / "out/appended").glob("*.csv")]
    return sorted(int(row["id"]) for text in texts for row in csv.DictReader(text.splitlines()))


def test_it_opens_whole_and_goes_on(tmp_path):
    project = unpacked(tmp_path)
    assert answers(project) == AS_RELEASED
    assert project.rows("from m.draft", "--branch", "dev") == [(60,)]
    assert project.rows("select id from m.appended", "--at", "HEAD~1") == [(1,), (2,)]
    assert {owed["table"] for owed in project.json("deliveries")} == {"m.appended", "m.totals"}

    with servers.postgresql(PORT) as port:
        database = systems.Postgres(port)
        database.execute("create table live (id int, plan text, seen int)")
        # Row 2 is behind the cursor, so its new plan would only be seen if the cursor started over.
        database.execute("insert into live values (2, 'changed', 2), (3, 'team', 3)")
        project.run()
        assert answers(project) == AS_RELEASED
        assert delivered_ids(project) == [1, 2, 3]
        assert project.json("deliveries") == []

        database.execute("insert into live values (4, 'free', 4)")
        add_events(project, 3, (4, "b", 40))
        project.write("tables/raw/accounts.csv", "id,plan,changed\n1,team,2026-01-03\n")
        project.write("tables/raw/places.csv", "zip\n10001\n10002\n")
        statuses = project.run()

    assert answers(project) == AFTER_MORE_DATA
    assert project.rows("select plan from raw.live where id = 2") == [("pro",)]
    assert delivered_ids(project) == [1, 2, 3, 4]
    assert {statuses[table] for table in ("raw.events", "raw.live", "m.totals")} == {"incremental"}
    assert project.rows("from m.draft", "--branch", "dev") == [(60,)]


def test_its_first_batches_are_not_replaced_by_an_edit(tmp_path):
    project = unpacked(tmp_path)
    project.call("restore", "m.snapshots@HEAD~1")
    project.write("tables/m/snapshots.sql", "select count(*) as accounts from raw.accounts")
    assert "would now replace them" in project.error("m.snapshots")
    assert project.rows("from m.snapshots") == [(2,)]
    # An edit that leaves the options alone cannot have changed the strategy.
    project.write("tables/m/totals.sql", "select count(*) as n from raw.events")
    project.run("m.totals", "--no-deliver")
