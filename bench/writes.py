"""Appends and upserts into a large table. Every time is that of a whole command."""

import sys
from collections.abc import Iterator

import duckdb
from harness import Bench, Comparison, command, first_row, require_equal, tablemill, timed

ROWS = 10_000_000
ROUNDS = 3
ANSWER = "select count(*), sum(version)::bigint from {}"
DELTA = """import sys, deltalake, pyarrow.parquet as pq
rows = pq.read_table(f"../{sys.argv[1]}.parquet")
if sys.argv[1] == "0":
    deltalake.write_deltalake("table", rows)
else:
    table = deltalake.DeltaTable("table")
    merge = table.merge(rows, "old.id = new.id", source_alias="new", target_alias="old")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
"""
DELTA_ANSWER = (
    "import deltalake, pyarrow.compute as pc; "
    "t = deltalake.DeltaTable('table').to_pyarrow_table(columns=['version']); print(len(t), "
    "pc.sum(t['version']), flush=True); import os; os._exit(0)"
)


def write_batches(bench: Bench) -> None:
    """Batch 0 is the table. Each later one is 1% of it: changes to its latest keys, and a tenth new ones."""
    for batch in range(ROUNDS + 1):
        end = ROWS + batch * ROWS // 1000
        rows = f"""select range as id, {batch} as version,
            (hash(range, {batch}) % 100000)::double / 100 as amount,
            'customer ' || (hash(range) % 50000) as customer,
            timestamp '2026-01-01' + to_seconds(range) as placed_at
            from range({end - ROWS // 100 if batch else 0}, {end})"""
        duckdb.execute(f"copy ({rows}) to '{bench.folder}/{batch}.parquet'")


def ours(bench: Bench, name: str, options: str, first: int = 0) -> float:
    sql = f"{options}\n--| always = false\nfrom read_parquet('{bench.folder}/{{{{ batch }}}}.parquet')"
    root = bench.project(name, {"tables/w/t.sql": sql})
    tablemill(root, "run", f"--var=batch={first}")
    batches = iter(range(ROUNDS, 0, -1) if first else range(1, ROUNDS + 1))
    if first:
        next(batches)
    return timed(lambda: tablemill(root, "run", f"--var=batch={next(batches)}"), times=ROUNDS - bool(first))


def measure(bench: Bench) -> Iterator[Comparison]:
    write_batches(bench)
    append = '--| write = "append"'
    large, small = ours(bench, "large", append), ours(bench, "small", append, first=ROUNDS)
    yield Comparison("Append 100,000 rows to 10 million", large, "to 100,000", small, at_most=1.2)

    seconds = ours(bench, "upsert", '--| write = "upsert"\n--| key = "id"')
    answer = first_row(bench.folder / "upsert", ANSWER.format("w.t"))
    work = "Upsert 1% recent keys into 10 million rows"

    delta, batches = bench.write("delta", {"merge.py": DELTA}), iter(range(ROUNDS + 1))
    command([sys.executable, "merge.py", str(next(batches))], delta)
    theirs = timed(lambda: command([sys.executable, "merge.py", str(next(batches))], delta), times=ROUNDS)
    require_equal(answer, list(map(int, command([sys.executable, "-c", DELTA_ANSWER], delta).split())))
    yield Comparison(work, seconds, "`deltalake` merge", theirs, at_least=2)

    model = (
        "{{ config(materialized='incremental', "
        "unique_key='id') }} select * from '../{{ var(\"batch\") }}.parquet'"
    )
    dbt, batches = bench.dbt("dbt", {"t": model}), iter(range(ROUNDS + 1))
    dbt("run", "--vars", f"batch: {next(batches)}")
    theirs = timed(lambda: dbt("run", "--vars", f"batch: {next(batches)}"), times=ROUNDS)
    require_equal(answer, bench.ask_duckdb("dbt", bench.folder / "dbt/db.duckdb", ANSWER.format("t")))
    yield Comparison(work, seconds, "dbt-duckdb", theirs, at_least=2)
