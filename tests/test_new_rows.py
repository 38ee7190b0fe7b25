"""A step that appends takes each row of an `@NEW` input once, or stops."""

import re

import deltalake
import pyarrow as pa
import pytest
from serving import Server

APPEND = '--| write = "append"\n--| inputs = {{ t = "{}@NEW" }}\nselect id from t'
NOTES = """
import pyarrow as pa

@tm.transform(inputs={"notes": "raw.notes@NEW"}, write="append")
def log(notes: tm.Files):
    return pa.table({"id": pa.array([int(notes.open(name).read()) for name in notes.ls()], "int64")})
"""
LAKE = 'connections.lake.url = "lake"\n[sources."raw.t"]\nconnection = "lake"\npath = "t"\nformat = "delta"'


def ids(project, table="m.log"):
    return sorted(id for (id,) in project.rows(f"select id from {table}"))


@pytest.fixture
def drops(project):
    project.write("tables/raw/t/1.csv", "id,v\n1,1\n2,2\n")
    project.write("tables/raw/t/2.csv", "id,v\n3,3\n")
    project.write("tables/m/log.sql", APPEND.format("raw.t"))
    project.run()
    return project.root / "tables/raw/t"


@pytest.mark.parametrize("text", ["id,v\n4,4.5\n", "id,v,more\n4,4,x\n"])
@pytest.mark.parametrize("table", ["raw.t", "m.staged"])
def test_a_wider_type_or_another_column_is_growth(project, drops, table, text):
    project.write("tables/m/staged.sql", "from raw.t order by id desc")
    project.write("tables/m/log.sql", APPEND.format(table))
    project.run("m.log", "--full-refresh")
    project.write("tables/raw/t/0.csv", text)
    project.run()
    assert ids(project) == [1, 2, 3, 4]


def test_archived_and_renamed_files_leave_only_the_added_rows(project, drops):
    (drops / "1.csv").unlink()
    project.run("raw")
    (drops / "2.csv").rename(drops / "old.csv")
    # The same row as in a file that has gone, and yet a new one.
    project.write("tables/raw/t/0.csv", "id,v\n1,1\n4,4\n")
    project.run()
    assert ids(project) == [1, 1, 2, 3, 4]


def test_a_file_that_comes_back_is_not_appended_again(project, drops):
    text = (drops / "1.csv").read_text()
    (drops / "1.csv").unlink()
    project.run()
    (drops / "1.csv").write_text(text)
    assert "was rewritten" in project.error()
    project.run("m.log", "--on-rewrite", "skip")
    assert ids(project) == [1, 2, 3]


def test_lines_added_to_a_file_are_new_rows_even_where_they_repeat(project, drops):
    project.write("tables/raw/t/1.csv", "id,v\n2,2\n5,5\n1,1\n2,2\n")
    project.run()
    assert ids(project) == [1, 2, 2, 3, 5]


@pytest.mark.parametrize(
    ("choice", "expected"), [("replace", [1, 3, 7]), ("append", [1, 1, 2, 3, 3, 7]), ("skip", [1, 2, 3])]
)
def test_a_rewrite_stops_the_step_until_it_is_settled_once(project, drops, choice, expected):
    project.write("tables/raw/t/1.csv", "id,v\n1,1\n7,2\n")
    assert project.error() == "`raw.t` was rewritten, so `m.log` cannot tell which of its rows are new"
    project.call("run", "--on-rewrite", choice, code=2)
    project.run("m.log", "--on-rewrite", choice)
    assert ids(project) == expected
    # With no rewrite to settle, the option changes nothing.
    project.write("tables/raw/t/3.csv", "id,v\n9,9\n")
    project.run("m.log", "--on-rewrite", choice)
    assert ids(project) == [*expected, 9]


def test_a_renamed_input_and_a_restored_one_are_rewrites(project, drops):
    (drops / "1.csv").unlink()
    project.run()
    project.call("restore", "raw.t@HEAD~1")
    assert "was rewritten" in project.error("m.log", "--only")
    drops.rename(drops.with_name("u"))
    project.write("tables/m/log.sql", APPEND.format("raw.u"))
    assert "was rewritten" in project.error()
    assert ids(project) == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        (
            "log.py",
            'import tablemill as tm\n@tm.transform(inputs={"t": "raw.t@NEW"}, write="append")\n'
            "def log(t, ctx: tm.Context):\n    return t[t.id > 3] if ASKS and ctx.is_whole('t') else t\n",
        ),
        (
            "log.R",
            '#| inputs = { t = "raw.t@NEW" }\n#| write = "append"\n'
            'log <- function(t, ctx) if (ASKS && ctx$is_whole("t")) t[t$id > 3, ] else t\n',
        ),
    ],
)
def test_a_function_that_asks_gets_the_whole_table(project, name, code):
    project.write("tables/raw/t.csv", "id,v\n1,1\n2,2\n")
    project.write(f"tables/m/{name}", code.replace("ASKS", "0"))
    project.run()
    project.write("tables/raw/t.csv", "id,v\n1,9\n4,4\n")
    assert "was rewritten" in project.error()
    project.write(f"tables/m/{name}", code.replace("ASKS", "1"))
    project.run()
    assert ids(project) == [1, 2, 4]


def test_a_reader_of_files_passes_over_archived_ones_and_stops_at_an_edit(project):
    project.python("tables/m/log.py", NOTES)
    first, second = project.write("tables/raw/notes/a.txt", "1"), project.write("tables/raw/notes/b.txt", "2")
    project.run()
    first.unlink()
    second.rename(first.with_name("old.txt"))
    project.write("tables/raw/notes/c.txt", "3")
    project.run()
    assert ids(project) == [1, 2, 3]
    project.write("tables/raw/notes/c.txt", "4")
    assert "was rewritten" in project.error()
    project.run("m.log", "--on-rewrite", "skip")
    project.write("tables/raw/notes/back.txt", "1")
    assert "was rewritten" in project.error()


def test_a_keyed_step_takes_the_whole_input_after_a_rewrite(project, drops):
    project.write(
        "tables/m/log.sql", '--| write = "upsert"\n--| key = "id"\n--| inputs = { t = "raw.t@NEW" }\nfrom t'
    )
    project.run("m.log", "--full-refresh")
    project.write("tables/raw/t/1.csv", "id,v\n1,9\n")
    project.run()
    assert project.rows("from m.log order by id") == [(1, 9), (2, 2), (3, 3)]


def test_a_step_that_reads_itself_is_protected_like_an_append(project, drops):
    project.write(
        "tables/m/own.sql", '--| inputs = { t = "raw.t@NEW" }\nselect id from t union all from m.own'
    )
    project.write("tables/m/again.sql", "select id from raw.t union all from m.again")
    project.run()
    project.write("tables/m/again.sql", "select id from raw.t where id > 0 union all from m.again")
    project.run()
    assert ids(project, "m.again") == [1, 2, 3]
    project.write("tables/raw/t/2.csv", "id,v\n3,9\n")
    assert "was rewritten" in project.error("m.own")


def test_accumulated_rows_are_replaced_only_by_a_full_refresh_that_names_the_table(project, drops):
    (drops / "1.csv").unlink()
    project.write("tables/m/log.sql", "select id from raw.t")
    assert "it would fail" in project.json("plan")["steps"][-1]["notes"][0]
    assert "would now replace them" in project.error()
    assert "would now replace them" in project.error("--full-refresh")
    assert ids(project) == [1, 2, 3]
    project.run("m.log", "--full-refresh")
    assert ids(project) == [3]


def test_close_missing_is_refused_with_new_rows_alone(project, drops):
    options = (
        '-- | write = "scd2"\n-- | key = "id"\n-- | close_missing = true\n-- | inputs = { t = "raw.t@NEW" }'
    )
    project.write("tables/m/history.sql", f"{options}\nfrom t")
    assert "would close every key" in project.call("plan", code=2).stderr


def test_a_function_does_not_inherit_the_state_of_a_source(project):
    source = project.write("tables/m/t.csv", "n\n1\n")
    project.run()
    source.unlink()
    code = """
        import pyarrow as pa

        @tm.transform()
        def t(ctx: tm.Context):
            return pa.table({"keys": [len(ctx.state)]})
    """
    project.python("tables/m/t.py", code)
    project.run()
    assert project.rows("from m.t") == [(0,)]


def test_a_function_that_reads_itself_keeps_its_rows_when_it_returns_nothing(project, drops):
    code = """
        @tm.transform(inputs={"t": "raw.t@NEW", "own": "m.own"})
        def own(t, own):
            return t if own is None else None
    """
    project.python("tables/m/own.py", code)
    project.run()
    project.write("tables/raw/t/3.csv", "id,v\n4,4\n")
    project.run()
    assert ids(project, "m.own") == [1, 2, 3]


def test_rows_that_came_and_went_unread_stop_the_step(project, drops):
    passing = project.write("tables/raw/t/3.csv", "id,v\n4,4\n")
    project.run("raw")
    passing.unlink()
    assert project.error() == "`raw.t` has lost rows that `m.log` has not read"
    project.write("tables/raw/t/4.csv", "id,v\n5,5\n")
    assert "has lost rows" in project.error()
    project.run("m.log", "--on-rewrite", "skip")
    assert ids(project) == [1, 2, 3, 5]


def test_the_hint_brings_back_rows_that_came_and_went(project, drops):
    passing = project.write("tables/raw/t/3.csv", "id,v\n4,4\n")
    project.run("raw")
    passing.unlink()
    project.write("tables/raw/t/4.csv", "id,v\n5,5\n")
    hint = project.json("run", "--keep-going", code=1)["steps"][-1]["error"]["hint"]
    for command in re.findall("`tablemill (.*?)`", hint)[:2]:
        project.call(*command.split())
    project.run()
    assert ids(project) == [1, 2, 3, 4, 5]


def test_files_that_came_and_went_unread_stop_their_reader(project):
    project.python("tables/m/log.py", NOTES)
    project.write("tables/raw/notes/a.txt", "1")
    project.run()
    passing = project.write("tables/raw/notes/b.txt", "2")
    project.run("raw")
    passing.unlink()
    project.write("tables/raw/notes/c.txt", "3")
    assert "has lost files" in project.error()
    project.run("m.log", "--on-rewrite", "skip")
    assert ids(project) == [1, 3]


def test_a_whole_batch_from_a_branch_does_not_settle_a_rewrite(project):
    code = """
        @tm.transform(inputs={"t": "raw.t@NEW"}, write="append")
        def log(t):
            return t
    """
    project.python("tables/m/log.py", code)
    project.write("tables/raw/t.csv", "id\n1\n2\n")
    project.run()
    project.write("tables/raw/t.csv", "id\n1\n3\n")
    project.run("m.log", "--on-rewrite", "replace", "--branch", "dev")
    assert "was rewritten" in project.error()


def test_an_input_that_is_taken_out_and_put_back_is_not_appended_again(project, drops):
    project.write("tables/raw/u.csv", "id\n7\n")
    both = APPEND.format('raw.t@NEW", u = "raw.u') + " union all from u"
    for query in (both, APPEND.format("raw.t")):
        project.write("tables/m/log.sql", query)
        project.run()
    project.write("tables/m/log.sql", both)
    assert "cannot tell which" in project.error()
    project.run("m.log", "--on-rewrite", "skip")
    assert ids(project) == [1, 2, 3, 7]


@pytest.mark.parametrize(("choice", "expected"), [("replace", [1]), ("append", [1, 1, 2]), ("skip", [1, 2])])
def test_an_edit_that_names_another_table_does_not_append_by_itself(project, choice, expected):
    project.write("tables/raw/t.csv", "id\n1\n2\n")
    project.write("tables/raw/wanted.csv", "id\n1\n")
    project.write("tables/m/log.sql", '--| write = "append"\nfrom raw.t')
    project.run()
    project.write("tables/m/log.sql", '--| write = "append"\nfrom raw.t join raw.wanted using (id)')
    assert "it would fail" in project.json("plan")["steps"][-1]["notes"][-1]
    assert "may add the same rows again" in project.error()
    project.run("m.log", "--on-rewrite", choice)
    assert project.json("run")["commit"] is None
    assert ids(project) == expected


def test_another_output_does_not_append_to_the_first_again(project):
    code = """
        @tm.transform(inputs={{"t": "raw.t"}}, outputs={}, write="append")
        def log(t):
            return {}
    """
    project.write("tables/raw/t.csv", "id\n1\n")
    project.python("tables/m/log.py", code.format(["log"], "t"))
    project.run()
    project.python("tables/m/log.py", code.format(["log", "copy"], "t, t"))
    assert "may add the same rows again" in project.error()
    project.run("m.log", "--on-rewrite", "skip")
    assert ids(project) == ids(project, "m.copy") == [1]


def test_running_totals_by_key_never_count_a_row_twice(project, drops):
    project.write(
        "tables/m/log.sql",
        '--| write = "upsert"\n--| key = "id"\n--| inputs = { t = "raw.t@NEW" }\n'
        "select id, sum(v)::int as v from (select id, v from t union all from m.log) group by id",
    )
    project.run("m.log", "--full-refresh")
    (drops / "1.csv").unlink()
    project.write("tables/raw/t/3.csv", "id,v\n1,10\n")
    project.run()
    assert project.rows("from m.log order by id") == [(1, 11), (2, 2), (3, 3)]
    project.write("tables/raw/t/3.csv", "id,v\n1,20\n")
    assert "was rewritten" in project.error()


def test_a_step_must_declare_that_it_reads_its_own_table(project):
    code = """
        import pyarrow as pa

        @tm.transform(inputs={"t": "raw.t"})
        def log(t: pa.Table, ctx: tm.Context):
            try:
                own = ctx.read("m.log", as_="arrow")
            except Exception:
                own = None
            return t if own is None else pa.concat_tables([own, t])
    """
    project.write("tables/raw/t.csv", "id\n1\n")
    project.python("tables/m/log.py", code)
    assert "reads its own table" in project.error()


@pytest.mark.parametrize("strategy", ["upsert", "delete_insert", "replace_partitions", "scd2"])
def test_archiving_brings_no_superseded_row_back(project, drops, strategy):
    key = "partition" if strategy == "replace_partitions" else "key"
    project.write(
        "tables/m/now.sql",
        f'--| write = "{strategy}"\n--| {key} = "id"\n--| inputs = {{ t = "raw.t@NEW" }}\nfrom t',
    )
    project.run()
    project.write("tables/raw/t/3.csv", "id,v\n1,7\n")
    project.run()
    (drops / "2.csv").unlink()
    project.write("tables/raw/t/4.csv", "id,v\n4,4\n")
    project.run()
    current = "where valid_to is null" if strategy == "scd2" else ""
    assert project.rows(f"select id, v from m.now {current} order by id") == [(1, 7), (2, 2), (3, 3), (4, 4)]

    unread = project.write("tables/raw/t/5.csv", "id,v\n5,5\n")
    project.run("m.log")
    unread.unlink()
    assert "has lost rows that `m.now` has not read" in project.error()


@pytest.mark.parametrize(
    ("between", "text"),
    [(["--full-refresh"], "id,v\n1,1\n2,2\n"), ([], "id,v\n1,1\n2,9\n"), (["--full-refresh"], "id,v\n2,9\n")],
)
def test_a_file_is_known_when_it_comes_back_corrected_or_after_a_refresh(project, drops, between, text):
    (drops / "1.csv").unlink()
    project.run()
    project.run(*between)
    (drops / "1.csv").write_text(text)
    assert "was rewritten" in project.error(*between)
    assert ids(project) == [1, 2, 3]


def test_files_that_are_exported_again_under_other_names_are_not_new(project, drops):
    for file in drops.iterdir():
        file.unlink()
    merged = project.write("tables/raw/t/merged.csv", "id,v\n3,3\n4,4\n2,2\n1,1\n")
    project.run()
    assert ids(project) == [1, 2, 3, 4]
    merged.unlink()
    project.write("tables/raw/t/corrected.csv", "id,v\n3,3\n4,4\n2,2\n1,9\n")
    assert "was rewritten" in project.error()


def test_a_lake_that_swaps_its_files_doubles_no_row(project):
    table = project.root / "lake/t"
    project.write("tablemill.toml", LAKE)
    project.write("tables/m/log.sql", APPEND.format("raw.t"))
    for id in (1, 2):
        deltalake.write_deltalake(table, pa.table({"id": [id], "v": [id]}), mode="append")
        project.run()
    deltalake.DeltaTable(table).optimize.compact()
    deltalake.write_deltalake(table, pa.table({"id": [3], "v": [3]}), mode="append")
    project.run()
    assert ids(project) == [1, 2, 3]
    deltalake.DeltaTable(table).update({"v": "9"}, predicate="id = 3")
    assert "was rewritten" in project.error()


def test_a_partitioned_lake_keeps_the_right_rows_through_compaction_and_retention(project):
    table = project.root / "lake/t"
    project.write("tablemill.toml", LAKE)
    project.write("tables/m/log.sql", APPEND.format("raw.t"))

    def add(id, day):
        deltalake.write_deltalake(
            table, pa.table({"id": [id], "day": [day]}), mode="append", partition_by=["day"]
        )

    for id, day in [(1, "a"), (2, "b"), (3, "a")]:
        add(id, day)
        project.run()
    deltalake.DeltaTable(table).optimize.compact()
    project.run()
    deltalake.DeltaTable(table).delete("day = 'b'")
    add(4, "c")
    project.run()
    assert (ids(project, "raw.t"), ids(project)) == ([1, 3, 4], [1, 2, 3, 4])
    deltalake.DeltaTable(table).update({"day": "'d'"}, predicate="day = 'a'")
    assert "was rewritten" in project.error()


def test_a_link_to_a_file_that_is_read_anyway_is_refused(project, drops):
    (drops / "latest.csv").symlink_to("2.csv")
    assert "would be read twice" in project.error()


LATEST = '--| inputs = { t = "raw.t@NEW" }\nfrom t'


def test_an_append_behind_a_table_of_the_latest_rows_is_refused(project):
    project.write("tables/raw/t/1.csv", "id\n1\n")
    project.write("tables/m/latest.sql", LATEST)
    project.write("tables/m/between.sql", "select id from m.latest")
    project.write("tables/m/log.sql", '--| write = "append"\nfrom m.between')
    assert "holds only its latest `@NEW` rows, and `m.log` adds" in project.call("run", code=2).stderr
    project.write("tables/m/latest.sql", f'--| write = "append"\n{LATEST}')
    project.write("tables/m/log.sql", APPEND.format("m.between"))
    for id in (2, 3):
        project.write(f"tables/raw/t/{id}.csv", f"id\n{id}\n")
        project.run("--full-refresh")
    assert ids(project) == [1, 2, 3]


def test_an_upsert_behind_a_table_of_the_latest_rows_misses_none(project):
    project.write("tables/m/latest.sql", LATEST)
    project.write("tables/m/between.sql", "select id from m.latest")
    project.write("tables/m/log.sql", '--| write = "upsert"\n--| key = "id"\nfrom m.between')
    for id in (1, 3):
        project.write(f"tables/raw/t/{id}.csv", f"id\n{id}\n")
        project.run("m.latest")
        project.write(f"tables/raw/t/{id + 1}.csv", f"id\n{id + 1}\n")
        assert "`tablemill run m.between m.log --only`" in project.call("run", code=1).stderr
        project.run("m.between", "m.log", "--only")
        project.run()
    project.write("tables/raw/t/5.csv", "id\n5\n")
    project.run("m.latest")
    project.write("tables/raw/t/6.csv", "id\n6\n")
    with Server(project) as server:
        server.expect("select count(*) from m.log", 6)
    assert ids(project) == [1, 2, 3, 4, 5, 6]


def test_an_edit_does_not_hide_that_a_file_came_back(project, drops):
    text = (drops / "1.csv").read_text()
    (drops / "1.csv").unlink()
    project.run()
    (drops / "1.csv").write_text(text)
    project.run("raw")
    project.write("tables/raw/t/2.csv", "id,v\n3,3\n4,4\n")
    assert "was rewritten" in project.error()


def test_merged_files_are_not_new_while_others_are_archived(project, drops):
    for file in drops.iterdir():
        file.unlink()
    project.write("tables/raw/t/merged.csv", "v,id\n3,3\n4,4\n5,5\n")
    assert "was rewritten" in project.error()


@pytest.mark.parametrize(("choice", "expected"), [("replace", [1, 2, 3, 4]), ("skip", [4])])
def test_an_added_output_does_not_lack_rows_in_silence(project, drops, choice, expected):
    step = """
        @tm.transform(inputs={{"t": "raw.t@NEW"}}, outputs={0}, write="append")
        def f(t):
            return (t,) * len({0})
    """
    project.python("tables/m/f.py", step.format(["one", "two"]))
    project.run()
    project.python("tables/m/f.py", step.format(["three", "one", "two"]))
    project.write("tables/raw/t/3.csv", "id,v\n4,4\n")
    assert "`m.three` lacks" in project.error()
    project.run("m.one", "--on-rewrite", choice)
    assert (ids(project, "m.one"), ids(project, "m.three")) == ([1, 2, 3, 4], expected)
