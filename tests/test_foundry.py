"""Single-node Foundry transforms: reading, writing and incremental runs."""

import random
import textwrap

import pytest
from foundry_support import add, code, copying, numbers
from foundry_support import no_java as no_java

pytestmark = pytest.mark.usefixtures("no_java")


def test_every_read_mode_follows_a_model_through_random_histories(project):
    steps = """
        @incremental(snapshot_inputs=["fixed"], semantic_version={version})
        @transform.using(
            kept=Output("/kept"), seen=Output("/seen"),
            a=Input("raw.a"), b=Input("raw.b"), fixed=Input("raw.fixed"),
        )
        def compute(kept, seen, ctx, a, b, fixed):
            edits = {edits}
            kept.write_table(pl.concat([a.polars(), b.polars()]))
            views = dict(a=a, b=b, fixed=fixed)
            read = lambda mode: [sorted(own.polars(mode=mode)["n"]) for own in views.values()]
            back = lambda mode: sorted(kept.polars(mode=mode, schema=dict(n=pl.Int64))["n"])
            modes = [[*read(mode), back(mode)] for mode in ("added", "previous", "current")]
            seen.set_mode("replace")
            seen.write_table(pl.DataFrame(dict(text=[repr([ctx.is_incremental, *modes])])))
    """
    chance, counter = random.Random(7), iter(range(1000))
    files, read, version, edits = {"a": {}, "b": {}, "fixed": {}}, None, 1, 0

    def put(table, name):
        files[table][name] = [next(counter) for _ in range(chance.randint(1, 3))]
        add(project, table, name, *files[table][name])

    for table in files:
        put(table, "00")
    actions = ["append"] * 4 + ["both", "rewrite", "snapshot", "version", "edit"] * 2
    chance.shuffle(actions)
    for turn, action in enumerate(["first", *actions], 1):
        for table in {"append": chance.choice("ab"), "both": "ab"}.get(action, ""):
            put(table, f"{turn:02}")
        if action in ("rewrite", "snapshot"):
            put(chance.choice("ab") if action == "rewrite" else "fixed", "00")
        version, edits = version + (action == "version"), edits + (action == "edit")
        code(project, steps.format(version=version, edits=edits))
        continues = action not in ("first", "rewrite", "version")
        assert project.run()["/kept"] == ("incremental" if continues else "built"), action

        now = [sorted(n for rows in own.values() for n in rows) for own in files.values()]
        before = [*read[:2], []] if continues else [[], [], []]
        added = [sorted(set(new) - set(old)) for new, old in zip(now, before, strict=True)]
        expected = [continues, *([*own, sorted(own[0] + own[1])] for own in (added, before, now))]
        both = 'select (from "/seen"), (select list(n order by n) from "/kept")'
        assert project.rows(both) == [(repr(expected), sorted(now[0] + now[1]))], action
        read = now


def test_new_code_alone_appends_nothing(project):
    add(project, "a", "1", 1)
    steps = """
        @incremental()
        @transform_polars(Output("/log"), rows=Input("raw.a"))
        def compute(rows):
            return pl.DataFrame(dict(n=[{}]))
    """
    for number in (10, 20):
        code(project, steps.format(number))
        project.run()
    add(project, "a", "2", 2)
    project.run()
    assert numbers(project, "/log") == [10, 20]


def test_require_incremental_fails_on_a_rewrite_until_told(project):
    add(project, "a", "1", 1)
    code(project, copying("raw.a", "/out", "@incremental(require_incremental=True)"))
    project.run()
    add(project, "a", "1", 2)
    assert "must run incrementally, and cannot: `raw.a` was rewritten" in project.error()
    project.run("--full-refresh", "/out")
    add(project, "a", "1", 3)
    code(project, copying("raw.a", "/out", "@incremental(require_incremental=True, semantic_version=2)"))
    project.run()
    assert numbers(project, "/out") == [3]


def test_an_input_that_takes_anothers_place_starts_over_and_an_added_one_does_not(project):
    add(project, "a", "1", 1)
    add(project, "b", "1", 2)
    for source in ("raw.a", "raw.b"):
        code(project, copying(source, "/out", "@incremental()"))
        assert project.run()["/out"] == "built"
    steps = """
        @incremental()
        @transform_polars(Output("/out"), rows=Input("raw.b"), more=Input("raw.a"))
        def compute(rows, more):
            return pl.concat([rows, more])
    """
    code(project, steps)
    assert project.run()["/out"] == "incremental"
    assert numbers(project, "/out") == [1, 2]


def test_an_aborted_job_leaves_its_input_unread(project):
    project.write("tablemill.toml", "[connections.lake]\nurl = 'lake'\nrid = 'ri.magritte..source.1'")
    steps = """
        @incremental()
        @transform.using(
            out=TableOutput("/out", "ri.magritte..source.1", FilesTable("out", "csv")), rows=Input("raw.a")
        )
        def in_pairs(ctx, out, rows):
            out.write_table(rows.polars())
            if rows.polars().height < 2:
                ctx.abort_job()
    """
    code(project, textwrap.dedent(steps) + copying("/out", "/next"))
    statuses = []
    for number in range(1, 5):
        add(project, "a", str(number), number)
        statuses.append(project.run()["/out"])
        assert (project.root / "lake/out").exists() == (number > 1)
    assert statuses == ["unchanged", "built", "unchanged", "incremental"]
    assert numbers(project, "/next") == [1, 2, 3, 4]


def test_aborting_one_output_makes_the_next_run_full(project):
    steps = """
        @incremental()
        @transform.using(x=Output("/x"), y=Output("/y"), rows=Input("raw.a"))
        def compute(x, y, rows):
            x.write_table(rows.arrow())
            y.write_table(rows.pandas())
            if rows.polars()["n"].to_list() == [2]:
                y.abort()
    """
    code(project, steps)
    seen = []
    for number in (1, 2, 3, 4):
        add(project, "a", str(number), number)
        seen.append((project.run()["/x"], numbers(project, "/y")))
    assert seen == [("built", [1]), ("incremental", [1]), ("built", [1, 2, 3]), ("incremental", [1, 2, 3, 4])]
    assert numbers(project, "/x") == [1, 2, 3, 4]


def test_an_output_that_is_not_written_is_emptied_by_a_full_run_only(project):
    steps = """
        def make(target, modifier):
            @modifier
            @transform.using(out=Output(target), rows=Input("raw.a"))
            def compute(out, rows):
                if rows.polars()["n"].max() % 2 == 0:
                    out.write_table(rows.polars(lazy=True))
            return compute

        TRANSFORMS = [make("/full", lambda own: own), make("/added", incremental())]
    """
    code(project, steps)
    for number in (1, 2, 3):
        add(project, "a", str(number), number)
        project.run()
    assert (numbers(project, "/full"), numbers(project, "/added")) == ([], [2])


def test_files_are_read_and_written_incrementally(project):
    steps = """
        @incremental(strict_append={})
        @transform.using(out=Output("/out"), raw=Input("raw.notes"))
        def copy(out, raw):
            for status in raw.filesystem().ls():
                with out.filesystem().open(status.path, "w") as file:
                    file.write(raw.filesystem().open(status.path).read().upper())
                with out.filesystem().open("index", "a") as file:
                    file.write(status.path + " ")

        @transform.using(out=Output("/listing"), raw=Input("/out"))
        def listing(out, raw):
            files = raw.filesystem()
            rows = [dict(name=file.path, text=files.open(file.path).read()) for file in files.ls()]
            out.write_table(pl.DataFrame(rows))
    """
    code(project, steps.format(False))
    for name in ("a.csv", "b.csv"):
        project.write(f"tables/raw/notes/{name}", f'not,"a table\n{name}')
        project.run()
    texts = [(name, f'NOT,"A TABLE\n{name.upper()}') for name in ("a.csv", "b.csv")]
    assert project.rows('from "/listing" order by 1') == [*texts, ("index", "a.csv b.csv ")]
    code(project, steps.format(True))
    project.write("tables/raw/notes/c.csv", "c")
    assert "`index` is in `/out` already" in project.error()


def test_every_kind_of_single_node_result_is_stored(project):
    add(project, "a", "1", 1, 2)
    project.write("tables/f/query.txt", "select n + 1 as n from rows")
    steps = """
        names = ["duck", "file", "path", "inferred", "twice"]

        @lightweight(cpu_cores=1)
        @transform(rows=Input("raw.a"), step=IntegerParam(5), **{name: Output("/" + name) for name in names})
        def compute(ctx, rows, step, duck, file, path, inferred, twice):
            duck.write_table(ctx.duckdb().conn.sql(f"select n * {step.value} as n from rows"))
            file.write_table(ctx.duckdb().conn.sql_from_file("query.txt"))
            pl.read_parquet(rows.path() + "/*.parquet").write_parquet(path.path_for_write_table)
            path.write_table(path.path_for_write_table)
            with inferred.filesystem().open("x.parquet", "wb") as target:
                rows.polars().write_parquet(target)
            inferred.write_table(None)
            twice.write_pandas(rows.dataframe())
            twice.write_table(twice.arrow())

        @transform_pandas(Output("/pandas"), rows=Input("raw.a"))
        def in_pandas(rows):
            return rows[rows.n > 1]
    """
    code(project, steps)
    project.run()
    expected = {"duck": [5, 10], "file": [2, 3], "path": [1, 2], "inferred": [1, 2], "twice": [1, 1, 2, 2]}
    assert {name: numbers(project, f"/{name}") for name in [*expected, "pandas"]} == expected | {
        "pandas": [2]
    }
    project.write("tables/f/query.txt", "select 0 as n")
    assert project.ran() == {"/duck"}
    assert numbers(project, "/file") == [0]


def test_another_kind_of_reader_does_not_start_an_incremental_transform_over(project):
    project.write("tables/raw/a/1.csv", "n\n1\n")
    code(project, copying("raw.a", "/out", "@incremental(require_incremental=True)"))
    project.run()
    reader = """
        @transform.using(out=Output("/names"), given=Input("raw.a"))
        def compute(out, given):
            out.write_table(pl.DataFrame(dict(n=[status.path for status in given.filesystem().ls()])))
    """
    code(project, reader, "tables/f/reader.py")
    project.write("tables/raw/a/2.csv", "n\n2\n")
    assert project.run()["/out"] == "incremental"
    assert (numbers(project, "/out"), numbers(project, "/names")) == ([1, 2], ["1.csv", "2.csv"])


def turn_to_files(project, first_line=""):
    """Runs a transform on one file's rows, then has it list the files, and adds a second."""
    project.write("tables/raw/a/1.csv", "n\n1\n")
    code(project, copying("raw.a", "/out", "@incremental()"))
    project.run()
    steps = f"""
        @incremental()
        @transform.using(out=Output("/out"), rows=Input("raw.a"))
        def compute(out, rows):
            {first_line}
            out.write_table(pl.DataFrame(dict(n=[int(file.path[0]) for file in rows.filesystem().ls()])))
    """
    code(project, steps)
    project.write("tables/raw/a/2.csv", "n\n2\n")


def test_turning_from_rows_to_files_starts_over(project):
    turn_to_files(project)
    assert project.run()["/out"] == "built"
    assert numbers(project, "/out") == [1, 2]


def test_reading_files_beside_rows_never_counts_old_files_as_new(project):
    turn_to_files(project, "assert len(rows.polars()) > 0")
    assert "cannot tell which files of `raw.a` are new" in project.error()
    project.run("/out", "--full-refresh")
    project.write("tables/raw/a/3.csv", "n\n3\n")
    project.run()
    assert numbers(project, "/out") == [1, 2, 3]


def test_threads_may_read_inputs_and_an_unused_import_starts_no_spark(project):
    for number in range(4):
        add(project, f"t{number}", "1", number)
    steps = """
        from concurrent.futures import ThreadPoolExecutor
        import pyspark

        @transform.using(out=Output("/out"), **{f"t{n}": Input(f"raw.t{n}") for n in range(4)})
        def compute(out, **inputs):
            frames = list(ThreadPoolExecutor(8).map(lambda given: given.polars(), [*inputs.values()] * 10))
            assert [frame.item() for frame in frames] == [0, 1, 2, 3] * 10
            out.write_table(pl.concat(frames[:4]))
    """
    code(project, steps)
    project.run()
    assert numbers(project, "/out") == [0, 1, 2, 3]


def test_misuse_of_an_output_fails_its_transform(project):
    add(project, "a", "1", 1)
    mistakes = {
        "out.set_mode('modify')": "needs `@incremental()`",
        "out.write_table(rows.polars()), out.set_mode('replace')": "once the output has been written",
        "out.polars(mode='previous')": "needs a `schema`",
        "rows.polars(mode='new')": "the mode is one of",
        "out.write_table([1])": "a `list` cannot be written",
        "out.write_table(rows.polars()), out.filesystem().open('x', 'w')": "both a frame and files",
        "out.filesystem().open('../x', 'w')": "cannot be the name of a stored file",
        "rows.filesystem().open('x', 'w')": "belongs to an input",
        "rows.changelog()": "not supported",
        "ctx.spark_session": "has no Spark",
    }
    template = """
        @transform.using(out=Output("/{0}"), rows=Input("raw.a"))
        def mistake_{0}(ctx, out, rows):
            {1}
    """
    code(project, "".join(template.format(*numbered) for numbered in enumerate(mistakes)))
    steps = {step["name"]: step for step in project.json("run", "--keep-going", code=1)["steps"]}
    for number, message in enumerate(mistakes.values()):
        assert message in steps[f"/{number}"]["error"]["message"]


def test_a_restored_output_goes_on_from_what_it_had_read(project):
    code(project, copying("raw.a", "/out", "@incremental()"))
    for number in (1, 2):
        add(project, "a", str(number), number)
        project.run()
    project.call("restore", "/out@HEAD~1")
    assert numbers(project, "/out") == [1]
    add(project, "a", "3", 3)
    assert project.run()["/out"] == "incremental"
    assert numbers(project, "/out") == [1, 2, 3]
