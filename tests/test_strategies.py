"""Each write strategy against a simple model of it, on seeded random histories."""

import datetime as dt
import random
from collections import Counter

import pyarrow as pa
import pytest

import tablemill as tm

SCHEMA = pa.schema([("a", pa.int64()), ("b", pa.string()), ("v", pa.float64()), ("at", pa.timestamp("us"))])
START = dt.datetime(2026, 1, 1)


def key(row):
    return row[:2]


def append(table, batch):
    return table + batch


def upsert(table, batch):
    return list({key(row): row for row in table + batch}.values())


def upsert_latest(table, batch):
    latest = {}
    for row in table + batch:
        if key(row) not in latest or row[3] >= latest[key(row)][3]:
            latest[key(row)] = row
    return list(latest.values())


def delete_insert(table, batch):
    return [row for row in table if key(row) not in set(map(key, batch))] + batch


def replace_partitions(table, batch):
    return [row for row in table if row[1] not in {new[1] for new in batch}] + batch


KEYED = 'key = ["a", "b"]'
# The options, the model, and whether a key may repeat in a batch.
STRATEGIES = {
    "replace": ([], lambda _, batch: batch, True),
    "append": (['write = "append"'], append, True),
    "upsert": (['write = "upsert"', KEYED], upsert, False),
    "upsert by timestamp": (['write = "upsert"', KEYED, 'timestamp = "at"'], upsert_latest, True),
    "delete_insert": (['write = "delete_insert"', KEYED], delete_insert, True),
    "replace_partitions": (['write = "replace_partitions"', 'partition = "b"'], replace_partitions, True),
}


def bag(rows):
    return Counter(map(repr, rows))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_matches_its_model(project, strategy, seed):
    options, model, repeats = STRATEGIES[strategy]
    pick, table, handle, replica = random.Random(seed), [], tm.open(project.root), []
    header = "".join(f"--| {option}\n" for option in options)
    project.write("tables/s/t.sql", f"{header}select {{{{ columns }}}} from read_parquet('batch.parquet')")
    follow = (
        "import pyarrow as pa\n@tm.transform(inputs={'new': 's.t@NEW'})\n"
        "def follower(new: pa.Table): return new"
    )
    project.python("tables/s/follower.py", follow)

    def read(name):
        return [tuple(row.values()) for row in handle.read(name, as_="arrow").to_pylist()]

    for round_ in range(24):
        times = pick.sample(range(round_ * 5, round_ * 5 + 40), pick.choice([0, 1, 1, 3, 8]))
        batch = [
            (
                pick.choice([None, 1, 2, pick.randrange(1000)]),
                pick.choice([None, "", "é/?"]),
                pick.choice([None, 0.0, -0.0, float("nan")]),
                START + dt.timedelta(hours),
            )
            for hours in times
        ]
        batch = batch if repeats else upsert([], batch)
        project.parquet(
            "batch.parquet",
            pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in batch], SCHEMA),
        )
        order = SCHEMA.names if round_ == 0 or strategy == "replace" else pick.sample(SCHEMA.names, 4)
        variables = {"columns": ", ".join(f'"{name}"' for name in order)}
        table, earlier = model(table, batch), table
        step = handle.run("s.t", vars=variables).steps[0]
        assert bag(read("s.t")) == bag(table)
        assert step["changed"] == (round_ == 0 or bag(table) != bag(earlier))

        # A reader of new rows, which looks only now and then, can keep a copy of the table.
        if (
            round_ % 6 == 5
            and (follower := handle.run("s.follower", only=True).steps[0])["status"] != "unchanged"
        ):
            replica = read("s.follower") + (replica if follower["status"] == "incremental" else [])
            assert bag(replica) == bag(table)
            assert follower["status"] == "incremental" or round_ == 5 or strategy != "append"


def test_an_upsert_rewrites_only_the_files_that_hold_its_keys(project):
    project.write(
        "tables/s/t.sql",
        (
            '--| write = "upsert"\n--| key = "id"\n'
            "select range as id, {{ first }} as v from range({{ first }}, 2000000)"
        ),
    )
    project.run("--var=first=0")
    before = set(project.json("show", "s.t")["files"])
    project.run("--var=first=1999000")
    after = set(project.json("show", "s.t")["files"])
    assert len(before) >= 4 and len(before - after) == 1
    assert project.rows("select count(*), count(distinct id), count_if(v > 0) from s.t") == [
        (2_000_000, 2_000_000, 1000)
    ]


def test_small_files_are_merged_and_new_rows_are_still_known(project):
    project.write("tables/s/log.sql", '--| write = "append"\nselect {{ n }} as n')
    project.write("tables/s/new.sql", '--| inputs = { new = "s.log@NEW" }\nfrom new')
    handle = tm.open(project.root)
    for n in range(70):
        handle.run(*([] if n in (2, 69) else ["s.log"]), vars={"n": n})
        if n == 40:
            project.call("gc", "--keep=0s")
    assert len(project.json("show", "s.log", "--var=n=69")["files"]) < 16
    assert project.rows("from s.new") == [(n,) for n in range(3, 70)]


def write_batch(project, options, query):
    """Runs `s.t` with this query, as new data."""
    header = "".join(f"--| {option}\n" for option in options)
    project.write("tables/s/t.sql", f"{header}{{{{ query }}}}")
    return tm.open(project.root).run("s.t", vars={"query": query}).steps[0]


def refusal(project, options, query):
    with pytest.raises(tm.Error):
        write_batch(project, options, query)
    [step] = project.json("run", f"--var=query={query}", code=1)["steps"]
    return step["error"]


APPEND = ['write = "append"']
UPSERT = ['write = "upsert"', 'key = "id"']
BY_TIME = [*UPSERT, 'timestamp = "t"']
ACCUMULATING = {
    "append": APPEND,
    "upsert": UPSERT,
    "delete_insert": ['write = "delete_insert"', 'key = "id"'],
    "replace_partitions": ['write = "replace_partitions"', 'partition = "id"'],
    "scd2": ['write = "scd2"', 'key = "id"'],
}
# A first value, a second one, the type that they come to, and both as text.
GROWTH = [
    ("1::int", "5000000000", "int64", "1", "5000000000"),
    ("1::int", "2.0::double", "int32", "1", "2"),
    ("1::int", "2::bigint", "int32", "1", "2"),
    ("1::int", "2.5::double", "float64", "1.0", "2.5"),
    ("1::int", "2.25", "decimal(38,2)", "1.00", "2.25"),
    ("1::utinyint", "-1::tinyint", "int64", "1", "-1"),
    ("1.5", "1234.125", "decimal(38,3)", "1.500", "1234.125"),
    ("0.5::float", "0.1::double", "float64", "0.5", "0.1"),
    (
        "date '2026-01-01'",
        "timestamp '2026-01-02 03:00'",
        "timestamp",
        "2026-01-01 00:00:00",
        "2026-01-02 03:00:00",
    ),
    (
        "timestamp '2026-01-01'",
        "'2026-01-01 00:00:00.000000001'::timestamp_ns",
        "timestamp_ns",
        "2026-01-01 00:00:00",
        "2026-01-01 00:00:00.000000001",
    ),
    ("null", "'x'", "text", None, "x"),
    ("null::double", "'x'", "text", None, "x"),
    ("'x'", "null::double", "text", "x", None),
    ("[1]", "[2.5::double]", "list<float64>", "[1.0]", "[2.5]"),
    ("map {'k': 1}", "map {'k': 2.5::double}", "map<text, float64>", "{k=1.0}", "{k=2.5}"),
    (
        "{a: 1, b: 1}",
        "{b: 2.5::double, a: 2.0::double, c: [true]}",
        "struct<a int32, b float64, c list<boolean>>",
        "{'a': 1, 'b': 1.0, 'c': NULL}",
        "{'a': 2, 'b': 2.5, 'c': [true]}",
    ),
]


@pytest.mark.parametrize("strategy", ACCUMULATING)
def test_a_table_widens_as_far_as_its_values_need(project, strategy):
    for side, key_value in enumerate(["1", "1.5::double"]):
        values = ", ".join(f"{case[side]} as c{at}" for at, case in enumerate(GROWTH))
        write_batch(project, ACCUMULATING[strategy], f"select {key_value} as id, {values}")
    types = project.types("s.t")
    assert [types[f"c{at}"] for at in range(len(GROWTH))] == [case[2] for case in GROWTH]
    assert project.rows("select id, columns('^c')::text from s.t order by id") == [
        (1.0, *(case[3] for case in GROWTH)),
        (1.5, *(case[4] for case in GROWTH)),
    ]
    assert "append" in project.call("log", "s.t").stdout


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ("9007199254740993", "0.5::double", "9007199254740993"),
        ("0.5::double", "9007199254740993", "9007199254740993"),
        ("date '9999-12-31'", "'2026-01-01 00:00:00.000000001'::timestamp_ns", "9999-12-31"),
        ("date '2026-01-01'", "timestamptz '2026-01-01 10:00'", "timestamp(UTC)"),
        ("1", "'1'", "text"),
    ],
)
def test_a_table_does_not_widen_at_the_cost_of_a_value(project, first, second, named):
    write_batch(project, APPEND, f"select {first} as v")
    error = refusal(project, APPEND, f"select {second} as v")
    assert named in error["message"] and "--full-refresh" not in error["hint"]
    assert project.rows(f"select v = {first} from s.t") == [(True,)]


def test_a_duration_keeps_its_length_when_its_unit_gets_finer(project):
    project.python(
        "tables/s/t.py",
        """
        import pyarrow as pa
        @tm.transform(write="append")
        def t(ctx: tm.Context):
            return pa.table({"d": pa.array([1], pa.duration(ctx.vars["unit"]))})
        """,
    )
    project.run("--var=unit=s")
    project.run("--var=unit=ms")
    assert project.rows("select epoch_ms(d) from s.t") == [(1000,), (1,)]


@pytest.mark.parametrize("strategy", ACCUMULATING)
def test_a_batch_without_rows_decides_no_type(project, strategy):
    options = ACCUMULATING[strategy]
    write_batch(project, options, "select 'x' as v, 1 as other where false")
    write_batch(project, options, "select 1 as id, 2 as v")
    assert not write_batch(project, options, "select 'x' as v, 0.5 as other where false")["changed"]
    assert project.rows("select id, v from s.t") == [(1, 2)]
    assert project.types("s.t")["v"] == "int32" and "other" not in project.types("s.t")


def test_an_upsert_replaces_a_row_unless_its_timestamp_is_earlier(project):
    times = [(5, 4), (5, 5), (5, 6), (5, "null"), ("null", 5), ("null", "null")]
    for side, value in enumerate(["old", "new"]):
        rows = ", ".join(f"({at}, '{value}', {pair[side]})" for at, pair in enumerate(times))
        write_batch(project, BY_TIME, f"from (values {rows}) v(id, v, t)")
    assert project.rows("select v from s.t order by id") == [("old",)] + [("new",)] * 5


def test_rows_that_tie_and_differ_only_in_the_sign_of_zero_have_no_winner(project):
    query = "select 1 as id, 1 as t, unnest(['0', '-0'])::double as v"
    assert "is repeated" in refusal(project, BY_TIME, query)["message"]


def test_a_timestamp_of_text_is_refused_with_a_way_out_that_keeps_the_rows(project):
    text = "select 1 as id, '9/20/2026' as t"
    assert "is text" in refusal(project, BY_TIME, text)["message"]
    write_batch(project, UPSERT, f"{text} union all select 2, '9/21/2026'")
    assert "add_columns" in refusal(project, BY_TIME, text)["hint"]
    mended = [*UPSERT, 'timestamp = "time"', "add_columns = true"]
    for day in ("10/20/2026", "9/30/2026"):
        write_batch(project, mended, f"select 1 as id, '{day}' as t, strptime(t, '%m/%d/%Y') as time")
    assert project.rows("select t from s.t order by id") == [("10/20/2026",), ("9/21/2026",)]


@pytest.mark.parametrize("strategy", ["delete_insert", "replace_partitions"])
def test_rows_whose_hashes_collide_are_still_replaced(project, strategy):
    for place in ("Room 102, desk 0", "Room 105, desk 5"):
        write_batch(project, ACCUMULATING[strategy], f"select 1 as id, '{place}' as place")
    assert project.rows("select place from s.t") == [("Room 105, desk 5",)]


@pytest.mark.parametrize("strategy", ["upsert", "delete_insert"])
@pytest.mark.parametrize(
    "keys",
    [
        "['nan', 'inf', '-inf', '0', null]::double[]",
        "['infinity', '-infinity', '0100-01-01 (BC)', '12000-01-01']::date[]",
        "['a', 'A', 'a ', '', 'é', 'a' || chr(0)]",
        "[[1], [], [null], null]",
    ],
)
def test_odd_keys_each_find_their_own_row(project, strategy, keys):
    write_batch(project, ACCUMULATING[strategy], f"select unnest({keys}) as id, 0 as v")
    [(count,)] = project.rows("select count(*) from s.t")
    for done in range(1, count + 1):
        write_batch(project, ACCUMULATING[strategy], f"select ({keys})[{done}] as id, {done} as v")
    assert project.rows("select v from s.t order by v") == [(done + 1,) for done in range(count)]


def test_a_source_that_grows_is_appended_with_no_row_lost_or_doubled(project):
    step = '--| write = "append"\n--| inputs = { new = "raw.t@NEW" }\nfrom new'
    project.write("tables/s/t.sql", step)
    records = ['"o": {"a": 1}', '"o": {"a": 1.5, "b": "x"}', '"o": null, "more": true']
    for number, record in enumerate(records):
        project.write(f"tables/raw/t/{number}.jsonl", f'{{"id": {number}, {record}}}\n')
        if "more" in record:
            assert "the table lacks `more`" in project.error()
            project.write("tables/s/t.sql", f"--| add_columns = true\n{step}")
        project.run()
    assert project.rows("select id, o.a, o.b, more from s.t") == [
        (0, 1, None, None),
        (1, 1.5, "x", None),
        (2, None, None, True),
    ]
