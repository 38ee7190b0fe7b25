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
        if key(row) not in latest or row[3] > latest[key(row)][3]:
            latest[key(row)] = row
    return list(latest.values())


def delete_insert(table, batch):
    return [row for row in table if key(row) not in set(map(key, batch))] + batch


def replace_partitions(table, batch):
    return [row for row in table if row[1] not in {new[1] for new in batch}] + batch


def scd2(table, batch):
    table = list(table)
    for new in batch:
        current = next((row for row in table if key(row) == key(new) and row[5] is None), None)
        if current is None or (repr(current[2]) != repr(new[2]) and new[3] > current[3]):
            table = [(*row[:5], new[3]) if row is current else row for row in table] + [(*new, new[3], None)]
    return table


KEYED = 'key = ["a", "b"]'
# The options, the model, and whether a key may repeat in a batch.
STRATEGIES = {
    "replace": ([], lambda _, batch: batch, True),
    "append": (['write = "append"'], append, True),
    "upsert": (['write = "upsert"', KEYED], upsert, False),
    "upsert by timestamp": (['write = "upsert"', KEYED, 'timestamp = "at"'], upsert_latest, True),
    "delete_insert": (['write = "delete_insert"', KEYED], delete_insert, True),
    "replace_partitions": (['write = "replace_partitions"', 'partition = "b"'], replace_partitions, True),
    "scd2": (['write = "scd2"', KEYED, 'timestamp = "at"'], scd2, False),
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


def test_scd2_without_a_timestamp_goes_by_the_clock(project):
    project.write("tables/s/t.sql", '--| write = "scd2"\n--| key = "id"\nselect 1 as id, {{ v }}::int as v')
    for value in ("null", "1", "1 + 0", "null"):
        project.run(f"--var=v={value}")
    query = (
        "select v, valid_to = lead(valid_from) over (order by valid_from), "
        "valid_to is null from s.t order by valid_from"
    )
    assert project.rows(query) == [(None, True, False), (1, True, False), (None, None, True)]
