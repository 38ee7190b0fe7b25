"""A rerun keeps its table's version only if it gave the very same rows."""

import pyarrow as pa
import pytest

FIRST = """
@tm.transform(inputs={"t": "m.ranked"})
def first(t):
    return t.head(1)
"""


def changed(project, *arguments):
    return {step["name"] for step in project.json("run", *arguments)["steps"] if step["changed"]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        # DuckDB's hash is the same for these two.
        ("'Room 102, desk 0'", "'Room 105, desk 5'"),
        ("['Room 102, desk 0']", "['Room 105, desk 5']"),
        ("['a, b']", "['a', 'b']"),
        ("[null::text]", "['NULL']"),
        ("0.0::double", "-(0.0::double)"),
        ("interval 1 month", "interval 30 day"),
    ],
)
def test_a_changed_value_is_never_taken_for_the_old_one(project, before, after):
    for value in (before, after):
        project.write("tables/m/t.sql", f"select {value} as v")
        assert changed(project) == {"m.t"}
        assert project.rows("select v::text from m.t") == project.rows(f"select ({value})::text")


def test_the_order_of_a_file_counts_and_that_of_an_unsorted_query_does_not(project):
    project.write("tables/raw/t.csv", "n\n1\n2\n")
    project.write("tables/m/copy.sql", "from raw.t")
    project.write("tables/m/sorted.sql", "from raw.t order by n")
    project.run()
    project.write("tables/raw/t.csv", "n\n2\n1\n")
    assert changed(project) == {"raw.t"}
    assert project.rows("from raw.t") == [(2,), (1,)]
    project.write("tables/raw/t.csv", "n\r\n2\r\n1\r\n")
    assert changed(project) == set()


def test_a_new_sort_reaches_readers_also_when_an_earlier_result_is_reused(project):
    project.write("tables/raw/t.csv", "shop,sales\na,1\nb,3\nc,2\n")
    project.python("tables/m/first.py", FIRST)
    for order, shops in [("sales", "acb"), ("sales desc", "bca"), ("sales", "acb"), ("shop", "abc")]:
        project.write("tables/m/ranked.sql", f"select shop from raw.t order by {order}")
        project.run()
        assert project.rows("from m.ranked") == [(shop,) for shop in shops]
        assert project.rows("from m.first") == [(shops[0],)]


def test_ties_of_a_sort_may_change_places(project):
    project.write("tables/m/ranked.sql", "from (values (1, 'a'), (1, 'b'), (2, 'c')) t(n, v) order by n")
    project.run()
    project.write("tables/m/ranked.sql", "from (values (1, 'b'), (1, 'a'), (2, 'c')) t(n, v) order by n")
    assert changed(project) == set()


def test_the_order_of_a_frame_counts_only_with_new_code_or_inputs(project):
    code = """
        import pyarrow as pa

        @tm.transform()
        def t(ctx: tm.Context):
            ctx.state["runs"] = ctx.state.get("runs", 0) + 1
            return pa.table({{"n": [1, 2] if ctx.state["runs"] {} else [2, 1]}})
    """
    project.python("tables/m/t.py", code.format("== 1"))
    project.run()
    assert changed(project) == set()
    project.python("tables/m/t.py", code.format("== 0"))
    assert changed(project) == {"m.t"}
    assert project.rows("from m.t") == [(2,), (1,)]


def test_the_order_of_a_frame_follows_a_file_that_it_reads(project):
    code = """
        import polars as pl

        @tm.transform()
        def t():
            return pl.read_csv("config/steps.csv")
    """
    project.python("tables/m/t.py", code)
    for first, second in [(1, 2), (2, 1)]:
        project.write("config/steps.csv", f"n\n{first}\n{second}\n")
        project.run()
        assert project.rows("from m.t") == [(first,), (second,)]


def test_large_tables_are_compared_in_order(project):
    numbers = list(range(300_000))
    project.parquet("tables/raw/t.parquet", pa.table({"n": numbers}), row_group_size=50_000)
    project.run()
    project.parquet("tables/raw/t.parquet", pa.table({"n": numbers}), row_group_size=70_000)
    assert changed(project) == set()
    numbers[-2:] = numbers[:-3:-1]
    project.parquet("tables/raw/t.parquet", pa.table({"n": numbers}))
    assert changed(project) == {"raw.t"}
    assert project.arrow("raw.t")["n"].to_pylist() == numbers


def test_a_full_refresh_publishes_what_it_built_and_nothing_is_appended_again(project):
    project.write("tables/raw/t.csv", "n\n1\n2\n")
    project.write("tables/m/whole.sql", '--| write = "append"\nfrom raw.t')
    project.write("tables/m/new.sql", '--| write = "append"\n--| inputs = { t = "raw.t@NEW" }\nfrom t')
    project.run()
    files = project.json("show", "raw.t")["files"]
    assert changed(project, "--full-refresh") == {"raw.t"}
    assert project.json("show", "raw.t")["files"] != files
    project.write("tables/raw/t.csv", "n\n2\n1\n")
    assert changed(project) == {"raw.t"}
    assert project.rows("from m.whole") == project.rows("from m.new") == [(1,), (2,)]


def test_comments_and_spacing_make_no_query_stale(project):
    project.write("tables/m/t.sql", "select 1+1 as n, 'a b' as s")
    project.run()
    project.write(
        "tables/m/t.sql", "-- Two.\nselect\n  1 + 1 as n, /* a /* b */ c */ 'a b' as s; /* /* */ */"
    )
    assert project.json("run")["commit"] is None
    project.write("tables/m/t.sql", "select 1+1 as n, 'a  b' as s")
    assert changed(project) == {"m.t"}


def test_a_lost_file_is_built_again_without_doubling_what_was_appended_from_it(project):
    project.write("tables/raw/t.csv", "n\n1\n2\n")
    project.write("tables/m/copy.sql", "select n + 1 as n from raw.t")
    project.write(
        "tables/m/log.sql", '--| write = "append"\n--| inputs = { t = "m.copy@NEW" }\nselect -n from t'
    )
    project.run()
    for table in ("raw.t", "m.copy"):
        [path] = project.json("show", table)["files"]
        (project.root / path).unlink()
    assert {table["name"]: table["state"] for table in project.json("ls")}["raw.t"] == "stale"
    project.run()
    assert project.rows("from m.copy") == [(2,), (3,)]
    assert project.rows("from m.log") == [(-2,), (-3,)]

    [path] = project.json("show", "m.log")["files"]
    (project.root / path).unlink()
    assert "holds rows that cannot be built again" in project.error()
    project.run("m.log", "--full-refresh")
    assert project.rows("from m.log") == [(-2,), (-3,)]
