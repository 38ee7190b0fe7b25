"""A store with a long history, against a young one. Each commit appends a row."""

import contextlib
import io
import itertools
from collections.abc import Iterator

from harness import Bench, Comparison, first_row, require_equal, tablemill, timed

import tablemill as tm

TIMES = 15


def after(bench: Bench, commits: int) -> tuple[float, float]:
    root = bench.project(f"after{commits}", {"tables/h/log.sql": '--| write = "append"\nselect {{ n }} as n'})
    project, numbers = tm.open(root), itertools.count()
    with contextlib.redirect_stderr(io.StringIO()):
        for _ in range(commits):
            project.run(vars={"n": next(numbers)})
    query = timed(
        lambda: require_equal(first_row(root, "select count(n) from h.log"), [commits]), times=TIMES
    )
    return timed(lambda: tablemill(root, "run", f"--var=n={next(numbers)}"), times=TIMES), query


def measure(bench: Bench) -> Iterator[Comparison]:
    old, young = after(bench, 10_000), after(bench, 10)
    for work, ours, theirs in zip(("A run", "A query"), old, young, strict=True):
        yield Comparison(f"{work} after 10,000 commits", ours, "after 10", theirs, at_most=1.5)
