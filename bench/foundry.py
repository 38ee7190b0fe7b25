"""Foundry transforms: the cost of an increment, of staying off Spark, and of planning a large repository."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

import duckdb
from harness import Bench, Comparison, first_row, require_equal, tablemill, timed

ROWS, ADDED, TRANSFORMS = 20_000_000, 10_000, 500
PACKAGE = "transforms-python/src/myproject"
SETUP = "setup(entry_points={'transforms.pipelines': ['root = myproject.pipeline:own']})"
REPOSITORY = {
    "transforms-python/src/setup.py": SETUP,
    f"{PACKAGE}/__init__.py": "",
    f"{PACKAGE}/datasets/__init__.py": "",
    f"{PACKAGE}/pipeline.py": "from transforms.api import Pipeline\nfrom myproject import datasets\n"
    "own = Pipeline()\nown.discover_transforms(datasets)\n",
}
FOUNDRY = """import polars as pl
from transforms.api import Input, Output, incremental, transform

@incremental()
@transform.using(out=Output("p.s{after}"), rows=Input("p.s{before}"))
def compute(out, rows):
    out.write_table(rows.polars(lazy=True).with_columns(pl.col("n") + 1))
"""
NATIVE = """import polars as pl
import tablemill as tm

@tm.transform(inputs={{"rows": "p.s{before}"}})
def s{after}(rows: pl.LazyFrame):
    return rows.with_columns(pl.col("n") + 1)
"""


def chains(bench: Bench, name: str, length: int) -> tuple[Path, Path]:
    """The same chain of steps, one to a file, as a repository and as a native project."""
    first = {"tables/p/s0.sql": "select range as n from range(1000)"}

    def files(folder: str, code: str) -> dict[str, str]:
        return first | {f"{folder}/s{n + 1}.py": code.format(before=n, after=n + 1) for n in range(length)}

    return (
        bench.project(f"{name}-foundry", REPOSITORY | files(f"{PACKAGE}/datasets", FOUNDRY)),
        bench.project(f"{name}-native", files("tables/p", NATIVE)),
    )


def increment(bench: Bench, rows: int) -> float:
    """The time of a run that finds `ADDED` rows beside `rows` that it has seen."""
    root = bench.project(
        f"rows{rows}", REPOSITORY | {f"{PACKAGE}/datasets/s.py": FOUNDRY.format(before=0, after=1)}
    )
    (root / "tables/p/s0").mkdir(parents=True)
    names = itertools.count()

    def arrive(count: int = ADDED) -> None:
        query = "copy (select range as n, hash(range) as other from range($count)) to $file"
        duckdb.execute(query, {"count": count, "file": str(root / f"tables/p/s0/{next(names)}.parquet")})

    arrive(rows)
    tablemill(root, "run")
    seconds = timed(lambda: tablemill(root, "run"), times=3, before=arrive)
    require_equal(first_row(root, "select count(*), min(n) from p.s1"), [rows + 3 * ADDED, 1])
    return seconds


def first_run(root: Path) -> float:
    return timed(
        lambda: tablemill(root, "run"),
        times=3,
        before=lambda: shutil.rmtree(root / ".tablemill", ignore_errors=True),
    )


def planning(root: Path) -> float:
    tablemill(root, "run")
    require_equal(first_row(root, f"select min(n) from p.s{TRANSFORMS}"), [TRANSFORMS])
    return timed(lambda: tablemill(root, "plan"), times=7)


def measure(bench: Bench) -> Iterator[Comparison]:
    work = f"An incremental transform adds {ADDED:,} rows to {ROWS:,}"
    yield Comparison(work, increment(bench, ROWS), f"to {ADDED:,}", increment(bench, ADDED), at_most=1.5)
    ours, native = map(first_run, chains(bench, "small", 3))
    yield Comparison("Three single-node transforms, from nothing", ours, "native steps", native, at_most=1.5)
    ours, native = map(planning, chains(bench, "large", TRANSFORMS))
    yield Comparison(
        f"`plan` on {TRANSFORMS} unchanged transforms", ours, "native steps", native, at_most=1.5
    )
