"""What one more small Python step adds to a run, from chains of two lengths."""

import shutil
from collections.abc import Iterator

from harness import Bench, Comparison, first_row, require_equal, tablemill, timed

ALLOWED = 0.020
LIBRARIES = {
    "pandas": ("import pandas as lib", "DataFrame", "t.assign(n=t.n + 1)"),
    "Polars": ("import polars as lib", "LazyFrame", "t.with_columns(n=lib.col('n') + 1)"),
    "Arrow": ("import pyarrow as lib, pyarrow.compute as pc", "Table", "lib.table({'n': pc.add(t['n'], 1)})"),
}


def chain(bench: Bench, library: str, length: int) -> float:
    imports, kind, result = LIBRARIES[library]
    steps = (
        f"@tm.transform(inputs={{'t': 'p.s{n}'}})\ndef s{n + 1}(t: lib.{kind}): return {result}\n"
        for n in range(length)
    )
    files = {
        "tables/p/s0.sql": "select range as n from range(1000)",
        "tables/p/steps.py": f"{imports}\nimport tablemill as tm\n{''.join(steps)}",
    }
    root = bench.project(f"{library}{length}", files)
    seconds = timed(
        lambda: tablemill(root, "run"),
        times=3,
        before=lambda: shutil.rmtree(root / ".tablemill", ignore_errors=True),
    )
    require_equal(first_row(root, f"select min(n) from p.s{length}"), [length])
    return seconds


def measure(bench: Bench) -> Iterator[Comparison]:
    for library in LIBRARIES:
        each = (chain(bench, library, 110) - chain(bench, library, 10)) / 100
        yield Comparison(f"One more small {library} step", each, "the allowance", ALLOWED, at_most=1)
