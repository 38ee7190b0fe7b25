"""`tablemill serve`: from a changed file to its export, a long stream of commits, and idleness.

`SERVE_COMMITS` sets the length of the stream.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import PROGRAM, Bench, Comparison, command, first_row, require_equal, timed

COMMITS = int(os.environ.get("SERVE_COMMITS", "10000"))
SUBSCRIBERS = 20
TIMES = 25
IDLE_SECONDS = 30
SETTINGS = 'connections.out.url = "../out"\ncollections.exports.connection = "out"\n'
HEADER = "from tabsdatak.api import subscriber\nfrom tabsdatak.conn.localfile import LocalFileDest\n"
SUBSCRIBER = '@subscriber(LocalFileDest(paths=["{path}"]), ["raw/a"])\ndef {name}(a): return a\n'
SCRIPT = "import polars as pl; pl.read_csv('tables/raw/a.csv').write_parquet('../out/script.parquet')"


def source(number: int) -> str:
    return "id,n,name\n" + "".join(f"{row},{number},name {row}\n" for row in range(100))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError("the server did not deliver")
        time.sleep(0.001)


@contextlib.contextmanager
def serving(bench: Bench, name: str, paths: list[str]) -> Iterator[tuple[Path, int]]:
    code = HEADER + "".join(SUBSCRIBER.format(path=path, name=f"s{n}") for n, path in enumerate(paths))
    files = {"tablemill.toml": SETTINGS, "tables/raw/a.csv": source(0), "tables/exports/all.py": code}
    root = bench.project(f"{name}/project", files)
    arguments = [str(PROGRAM), "serve", "--port", "0"]
    with subprocess.Popen(
        arguments, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield root, server.pid
        finally:
            server.terminate()


def usage(server: int) -> tuple[float, float]:
    """The seconds of processor time and the megabytes of memory of a process and its children."""
    seconds = megabytes = 0.0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if str(server) in (path.parent.name, fields[1]):
                seconds += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
                megabytes += int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6
    return seconds, megabytes


def latency(bench: Bench) -> Iterator[Comparison]:
    with serving(bench, "one", ["a.parquet"]) as (root, server):
        export, numbers = root.parent / "out/a.parquet", itertools.count(1)
        wait_until(export.exists)

        def change() -> None:
            before = export.stat().st_mtime_ns
            (root / "tables/raw/a.csv").write_text(source(next(numbers)))
            wait_until(lambda: export.stat().st_mtime_ns != before)

        ours = timed(change, times=TIMES, before=lambda: time.sleep(0.3))
        theirs = timed(lambda: command([sys.executable, "-c", SCRIPT], root), times=TIMES)
        sums = (
            first_row(root, f"select sum(n) from '{path}'") for path in (export, export.with_stem("script"))
        )
        require_equal(*sums)
        yield Comparison(
            "A changed source to its subscriber's file", ours, "a Polars script", theirs, at_least=2
        )
        before, _ = usage(server)
        time.sleep(IDLE_SECONDS)
        spent = usage(server)[0] - before
        yield Comparison(
            f"Processor time in {IDLE_SECONDS} idle seconds",
            spent,
            "1% of a core",
            IDLE_SECONDS / 100,
            at_most=1,
        )


def stream(bench: Bench) -> Iterator[Comparison]:
    """Each commit is awaited, since a burst would be merged. Its exports are counted, and then removed."""
    with serving(bench, "many", [f"{n}_${{TRX_ID}}.csv" for n in range(SUBSCRIBERS)]) as (root, server):
        memory = []
        for number in range(COMMITS):
            wait_until(lambda: len(list(root.parent.glob("out/[0-9]*.csv"))) >= SUBSCRIBERS)
            exports = list(root.parent.glob("out/[0-9]*.csv"))
            require_equal([export.read_text() for export in exports], [source(number)] * SUBSCRIBERS)
            for export in exports:
                export.unlink()
            if number in (COMMITS // 10, COMMITS - 1):
                memory.append(usage(server)[1])
            (root / "tables/raw/a.csv").write_text(source(number + 1))
    work = f"Memory after {COMMITS:,} commits to {SUBSCRIBERS} subscribers, with none lost"
    yield Comparison(work, memory[1], f"after {COMMITS // 10:,}", memory[0], at_most=1.2, unit="MB")


def measure(bench: Bench) -> Iterator[Comparison]:
    yield from latency(bench)
    yield from stream(bench)
