"""Large data files into a table, against DuckDB and pandas. Every time is that of a whole command."""

import functools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
from harness import Bench, Comparison, command, first_row, require_equal, tablemill, timed

ROWS = 4_000_000
SHEET_ROWS = 200_000
ROUNDS = 3
TABLE = """select range as id, 'customer ' || (hash(range) % 50000) as customer,
    (hash(range, 1) % 100000)::double / 100 as amount, (hash(range, 2) % 20)::int as quantity,
    date '2026-01-01' + (range % 365)::int as due, timestamp '2026-01-01' + to_seconds(range) as placed_at,
    range % 3 = 0 as paid
    from range({})"""
ANSWER = """select count(*), count(distinct customer), sum(round(amount * 100) * quantity)::bigint,
    max(due::date)::varchar, max(placed_at::timestamp)::varchar, count_if(paid)::bigint from {}"""
DUCKDB = """import duckdb, sys
duckdb.execute(f"copy (from '{sys.argv[1]}') to 'peer.parquet'")
"""
PANDAS = """import pandas, sys
pandas.read_excel(sys.argv[1], engine="calamine").to_parquet("peer.parquet")
"""
WORKBOOK = """import pandas, sys
pandas.read_parquet("rows.parquet").to_excel(sys.argv[1], index=False, engine="xlsxwriter")
"""


def compare(root: Path, python: str | Path, code: str) -> tuple[float, float]:
    [file] = (root / "tables/raw").iterdir()
    forget = functools.partial(shutil.rmtree, root / ".tablemill", ignore_errors=True)
    ours = timed(lambda: tablemill(root, "run"), times=ROUNDS, before=forget)
    theirs = timed(lambda: command([python, "-c", code, file], root), times=ROUNDS)
    [answer] = duckdb.execute(ANSWER.format(f"'{root}/peer.parquet'")).fetchall()
    require_equal(first_row(root, ANSWER.format("raw.t")), list(answer))
    return ours, theirs


def measure(bench: Bench) -> Iterator[Comparison]:
    for name, ending in [("CSV", "csv"), ("JSON Lines", "jsonl")]:
        root = bench.project(ending, {f"tables/raw/t.{ending}": ""})
        duckdb.execute(f"copy ({TABLE.format(ROWS)}) to '{root}/tables/raw/t.{ending}'")
        ours, theirs = compare(root, sys.executable, DUCKDB)
        yield Comparison(f"Read {ROWS:,} rows of {name}", ours, "DuckDB to Parquet", theirs, at_most=1)

    root = bench.project("xlsx", {"tables/raw/t.xlsx": ""})
    python = bench.peer("pandas", "pandas", "pyarrow", "python-calamine", "xlsxwriter") / "python"
    duckdb.execute(f"copy ({TABLE.format(SHEET_ROWS)}) to '{root}/rows.parquet'")
    command([python, "-c", WORKBOOK, "tables/raw/t.xlsx"], root)
    ours, theirs = compare(root, python, PANDAS)
    yield Comparison(
        f"Read {SHEET_ROWS:,} rows of a workbook", ours, "pandas with calamine", theirs, at_least=2
    )
