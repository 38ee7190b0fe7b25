"""Checks that cannot run just once, right after their step: those on the clock, and on tables downstream."""

import datetime as dt

import pytest
from support import wait_until

ITEMS = '--| {} = ["references(order_id, m.orders.order_id)"]\nfrom raw.items'


def states(project):
    return {table["name"]: table["state"] for table in project.json("ls")}


def test_a_check_on_the_clock_runs_every_time_and_holds_back_only_its_readers(project):
    project.write("tables/raw/other.csv", "n\n1\n")
    project.write("tables/m/reader.sql", "from m.feed, raw.other")
    project.write("tables/m/apart.sql", "from raw.other")
    project.write("tables/m/feed.sql", "select 1 as id")
    project.run()
    deadline = dt.datetime.now(dt.UTC) + dt.timedelta(seconds=8)
    check = f"[\"now() < timestamptz '{deadline}'\"]"
    project.write("tables/m/feed.sql", f"--| checks = {check}\nselect 1 as id")
    project.write("tables/m/warned.sql", f"--| warn = {check}\nselect 1 as id")
    project.run()
    assert project.json("run")["commit"] is None
    assert set(states(project).values()) == {"fresh"}

    wait_until(lambda: dt.datetime.now(dt.UTC) > deadline)
    project.write("tables/raw/other.csv", "n\n2\n")
    statuses = project.run(code=1)
    assert (statuses["m.feed"], statuses["m.reader"], statuses["m.apart"]) == ("failed", "blocked", "built")
    assert project.rows("select (select n from m.apart), (select n from m.reader)") == [(2, 1)]
    assert "warning: `m.warned`" in project.call("ls").stdout

    # New rows that fail it are an ordinary failure, which publishes nothing.
    project.write("tables/raw/other.csv", "n\n3\n")
    project.write("tables/m/feed.sql", f"--| checks = {check}\nselect 2 as id")
    assert project.json("run", code=1)["commit"] is None


@pytest.fixture
def orders(project):
    project.write("tables/raw/items.csv", "order_id\n1\n")
    project.write("tables/m/items.sql", ITEMS.format("checks"))
    project.write("tables/m/orders.sql", "select distinct order_id from m.items where order_id < 10")
    project.write("tables/m/apart.sql", "select count(*) as n from raw.items")
    project.run()


def test_a_check_may_read_a_table_downstream(project, orders):
    project.write("tables/raw/items.csv", "order_id\n1\n2\n")
    project.run("m.items")
    assert project.rows("from m.orders order by 1") == [(1,), (2,)]

    project.write("tables/raw/items.csv", "order_id\n1\n3\n10\n")
    assert "references(order_id, m.orders.order_id)" in project.error()
    statuses = project.run("--keep-going", code=1)
    assert (statuses["m.items"], statuses["m.orders"]) == ("failed", "blocked")
    assert project.rows("from m.items order by 1") == project.rows("from m.orders order by 1") == [(1,), (2,)]
    assert project.rows("from m.apart") == [(3,)]


@pytest.mark.parametrize("selection", [[], ["m.orders", "--only"]])
def test_it_runs_when_only_the_table_downstream_changes(project, orders, selection):
    project.write("tables/m/orders.sql", "select order_id from m.items where false")
    assert "check `references" in project.error(*selection)
    assert project.rows("from m.orders") == [(1,)]


def test_its_warning_stays_while_it_holds(project, orders):
    project.write("tables/m/items.sql", ITEMS.format("warn"))
    for condition, count in [("false", 1), ("false and true", 1), ("true", 0)]:
        project.write("tables/m/orders.sql", f"select order_id from m.items where {condition}")
        project.run()
        assert len(project.json("show", "m.items")["warnings"]) == count


def test_two_tables_may_check_each_other_and_a_real_cycle_is_still_one(project):
    project.write("tables/m/a.sql", '--| checks = ["references(n, m.b.n)"]\nselect 1 as n')
    project.write("tables/m/b.sql", '--| checks = ["references(n, m.a.n)"]\nselect 1 as n')
    project.run()
    project.write("tables/m/a.sql", '--| checks = ["references(n, m.b.n)"]\nselect unnest([1, 2]) as n')
    assert "check `references(n, m.b.n)` of `m.a` failed" in project.error()
    project.write("tables/m/a.sql", "from m.b")
    project.write("tables/m/b.sql", '--| checks = ["references(n, m.a.n)"]\nfrom m.a')
    assert "form a cycle" in project.call("run", code=2).stderr


def test_a_timeout_covers_checks(project):
    slow = "(select count(*) from range(1000000000000) where hash(range) = n) = 0"
    project.write("tables/m/t.sql", f'--| timeout = "1s"\n--| checks = ["{slow}"]\nselect 1 as n')
    assert "timed out after 1 s" in project.error()
