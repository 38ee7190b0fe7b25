"""Steps that cannot simply be run again: those with saved state, and those that stamp their rows."""

import pytest
from serving import change_catalog

BATCH = """
    @tm.transform(inputs={"t": "raw.t"})
    def batch(t, ctx: tm.Context):
        last, ctx.state["last"] = ctx.state.get("last", 0), int(t.id.max())
        return t[t.id > last]
"""


def add(project, id):
    project.write(f"tables/raw/t/{id}.csv", f"id\n{id}\n")


def ids(project, table):
    return [id for (id,) in project.rows(f"select id from {table} order by id")]


def test_batches_from_saved_state_are_appended_once(project):
    project.python("tables/m/batch.py", BATCH)
    project.write("tables/m/log.sql", '--| write = "append"\nfrom m.batch')
    for id, arguments in [(1, []), (2, ["--full-refresh"]), (3, ["m.batch"])]:
        add(project, id)
        project.run(*arguments)
    add(project, 4)
    assert "`m.log` has not read them" in project.error()
    project.run("m.log", "--only")
    project.run()
    assert ids(project, "m.log") == [1, 2, 3, 4]
    assert "would append its rows again" in project.error("m.batch", "--full-refresh")
    project.run("m.log", "--full-refresh")
    assert ids(project, "m.log") == [1, 2, 3, 4]


def test_a_running_total_of_batches_goes_on(project):
    project.python("tables/m/batch.py", BATCH)
    project.write("tables/m/total.sql", "select sum(id) as id from (from m.batch union all from m.total)")
    for id in (1, 2, 3):
        add(project, id)
        project.run()
    assert ids(project, "m.total") == [6]


def pretend_upgrade(project):
    earlier = "json_extract(recipe, '$.declared.revision') || '-earlier'"
    change_catalog(project, f"update builds set recipe = json_set(recipe, '$.declared.revision', {earlier})")


def test_an_upgrade_hides_no_change_that_comes_with_it(project):
    project.python(
        "tables/m/steps.py",
        """
        @tm.transform(always=False)
        def plain(ctx: tm.Context):
            return ctx.read("raw.t")

        @tm.transform(always=False)
        def stateful(ctx: tm.Context):
            ctx.state["cached"] = 1
            return ctx.read("raw.t")
        """,
    )
    project.write("tables/m/snapshots.sql", '--| write = "append"\nfrom m.plain')
    project.write("tables/raw/t.csv", "id\n1\n")
    project.run()
    pretend_upgrade(project)
    project.write("tables/raw/t.csv", "id\n2\n")
    project.run()
    assert (ids(project, "m.stateful"), ids(project, "m.snapshots")) == ([2], [1, 2])


def test_a_fix_in_tablemill_alone_adds_and_drops_no_row(project):
    add(project, 1)
    project.python("tables/m/batch.py", BATCH)
    project.python(
        "tables/m/stamped.py",
        """
        import time

        @tm.transform(inputs={"t": "raw.t"})
        def stamped(t):
            return t.assign(loaded_at=time.time_ns())
        """,
    )
    project.write("tables/m/snapshots.sql", '--| write = "append"\nfrom m.stamped')
    project.write("tables/m/log.sql", '--| write = "append"\n--| inputs = { t = "m.stamped@NEW" }\nfrom t')
    keyed = '--| write = "upsert"\n--| key = "id"\n--| inputs = { t = "m.stamped@NEW" }\nfrom t'
    project.write("tables/m/keyed.sql", keyed)
    project.write("tables/m/latest.sql", '--| inputs = { t = "raw.t@NEW" }\nfrom t')
    project.run()
    pretend_upgrade(project)
    assert "m.stamped" in project.ran()
    for table in ("m.batch", "m.snapshots", "m.log", "m.latest"):
        assert ids(project, table) == [1], table
    assert project.rows("from m.keyed") == project.rows("from m.stamped")
    assert project.ran() == set()


@pytest.mark.parametrize("strategy", ["upsert", "scd2"])
def test_a_timestamp_that_is_not_a_number_is_refused(project, strategy):
    options = f'--| write = "{strategy}"\n--| key = "id"\n--| timestamp = "t"'
    project.write("tables/m/t.sql", f"{options}\nselect 1 as id, 'nan'::double as t")
    assert "holds NaN" in project.error()
