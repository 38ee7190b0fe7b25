"""A SQL step over more data than it has memory."""

from collections.abc import Iterator

from harness import Bench, Comparison, first_row, require_equal, step_seconds

ROWS = 30_000_000
FILES = {
    "tables/big/events.sql": (
        f"select range as id, md5(range::varchar) || md5((range + 1)::varchar) as key from range({ROWS})"
    ),
    "tables/big/sorted.sql": "select key, count(*) as n from big.events group by key order by key",
}


def measure(bench: Bench) -> Iterator[Comparison]:
    seconds = {}
    for name, settings in (("tight", '[run]\nmemory = "500MB"'), ("roomy", "")):
        root = bench.project(name, {**FILES, "tablemill.toml": settings})
        seconds[name] = step_seconds(root)["big.sorted"]
        require_equal(first_row(root, "select count(*), sum(n) from big.sorted"), [ROWS, ROWS])
    yield Comparison(
        "Group and sort 2 GB of text in 500 MB of memory",
        seconds["tight"],
        "with all memory",
        seconds["roomy"],
        at_most=5,
    )
