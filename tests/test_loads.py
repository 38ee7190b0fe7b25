"""A load never appends a file twice, and a write's statements stop at the step's timeout."""

import sqlite3

TABLE = 'table:\n  pattern: "t.*\\\\.csv"\n  attributes: [{ name: n, type: int }]\n'


def define_load(project):
    project.write("metadata/application.sl.yml", "application: {}\n")
    project.write("metadata/load/d/t.sl.yml", TABLE)
    return project.write("datasets/incoming/d/t1.csv", "n\n1\n")


def test_a_list_of_files_that_cannot_be_read_is_an_error(project):
    define_load(project)
    project.run()
    [path] = project.root.glob(".tablemill/*.db")
    with sqlite3.connect(path) as catalog:
        assert catalog.execute(
            "update builds set state = substr(state, 1, 9) where state like '[[%'"
        ).rowcount
    catalog.close()
    project.write("datasets/incoming/d/t2.csv", "n\n2\n")
    assert "list of the files that were loaded cannot be read" in project.error()
    assert project.rows("from d.t") == [(1,)]
    project.run("d.t", "--full-refresh")
    assert project.rows("from d.t order by n") == [(1,), (2,)]


def test_a_load_does_not_append_to_the_rows_of_another_step_unasked(project):
    source = project.write("tables/d/t.csv", "n\n1\n")
    project.run()
    source.unlink()
    loaded = define_load(project)
    assert "rows from another step" in project.error()
    loaded.unlink()
    project.run()
    project.write("datasets/incoming/d/t2.csv", "n\n2\n")
    project.run()
    assert project.rows("from d.t order by n") == [(1,), (2,)]


def test_the_statements_of_a_write_stop_at_the_timeout(project):
    project.write("metadata/application.sl.yml", "application: {}\n")
    project.write("metadata/transform/s/t.sql", "select 1 as n")
    endless = "update s.t set n = (select count(*) from range(1000000000000) where hash(range) = 7)"
    project.write("metadata/transform/s/t.sl.yml", f"task:\n  taskTimeoutMs: 500\n  postsql: ['{endless}']\n")
    assert "timed out" in project.error()
