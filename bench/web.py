"""The web page in Chromium: the first view of a long table and of a short one, and a graph of 1,000 steps.

`WEB_ROWS` sets the length of the long table.
"""

import contextlib
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import HERE, Bench, Comparison, command, require_equal, started, tablemill

ROWS = int(os.environ.get("WEB_ROWS", "100000000"))
QUERY = """
    select range as id, range % 1000 as shop, (range % 9973) / 7 as amount, 'name ' || (range % 5000) as name,
        date '2020-01-01' + (range % 2000)::int as day
    from range({rows})
"""
COLLECTION = 50


@contextlib.contextmanager
def serving(root: Path) -> Iterator[str]:
    """Builds the project, and gives the page's link."""
    tablemill(root, "run")
    with started(root, "serve", "--port", "0", "--json") as (_, output):
        yield json.loads(output.readline())["link"]


def browse(bench: Bench, root: Path, *task: str) -> Any:
    python = bench.peer("browser", "playwright") / "python"
    with serving(root) as link:
        return json.loads(command([python, HERE / "peers/browser.py", link, *task]))


def steps(count: int) -> dict[str, str]:
    """Each reads up to three others, of its own collection or of the six before."""
    chance, files = random.Random(1), {}
    names = [f"c{number // COLLECTION:02}.step_{number}" for number in range(count)]
    for number, name in enumerate(names):
        start = number // COLLECTION * COLLECTION
        own, earlier = names[start:number], names[max(0, start - 6 * COLLECTION) : start]
        pools = [own if own and chance.random() < 0.7 else earlier for _ in range(chance.randint(1, 3))]
        inputs = [f"from {chance.choice(pool)}" for pool in pools if pool]
        files[f"tables/{name.replace('.', '/')}.sql"] = (
            f"select max(n) as n from ({' union all '.join(['select 1 as n', *inputs])})"
        )
    return files


def measure(bench: Bench) -> Iterator[Comparison]:
    files = {"tables/t/long.sql": QUERY.format(rows=ROWS), "tables/t/short.sql": QUERY.format(rows=1000)}
    long, short = browse(bench, bench.project("tables", files), "tables", "t.long", "t.short")
    require_equal(long["cells"], short["cells"])
    work = f"The page's first view of {ROWS:,} rows"
    yield Comparison(work, long["seconds"], "of 1,000", short["seconds"], at_most=1.1)

    large, small = (browse(bench, bench.project(f"graph{n}", steps(n)), "graph", str(n)) for n in (1000, 100))
    yield Comparison("Opening a graph of 1,000 steps", large["open"], "of 100", small["open"], at_most=10)
    for view in ("whole", "close"):
        work = f"A frame while panning 1,000 steps, seen {view}"
        yield Comparison(work, large[view], "at 60 a second", 1 / 60, at_most=2)
