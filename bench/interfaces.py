"""One table through each way in: the command, Python, HTTP and MCP, against the libraries on their own."""

import contextlib
import http.client
import itertools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from harness import PROGRAM, Bench, Comparison, require_equal, started, tablemill, timed

import tablemill as tm

SIZES = (1_000, 5_000_000)
ROWS = """select range as id, 'shop "' || hash(range) % 900 || '", east' as shop,
    timestamp '2026-01-01' + to_seconds(range * 7) as seen_at, (hash(range, 1) % 99999) / 8 as amount,
    if(range % 9 > 0, (hash(range, 2) % 300)::integer, null) as items, md5(range::varchar)[:12] as code
from range({}, {})"""
TOP = "select shop, sum(amount)::varchar as amount from {} group by shop order by shop limit 50"
SCRIPT = "import duckdb, sys; duckdb.execute(sys.argv[1]).fetchall()"
Ask = Callable[[dict[str, str]], Any]


def quietly(*arguments: str | Path) -> Callable[[], object]:
    return partial(
        subprocess.run, arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )


@contextlib.contextmanager
def over_http(root: Path) -> Iterator[Ask]:
    with started(root, "serve", "--port", "0", "--json") as (_, output):
        address = json.loads(output.readline())
        connection = http.client.HTTPConnection(address["url"].removeprefix("http://").strip("/"))

        def ask(query: dict[str, str]) -> Any:
            connection.request(
                "POST", "/api/query", json.dumps(query), {"Authorization": f"Bearer {address['token']}"}
            )
            return json.load(connection.getresponse())

        yield ask


@contextlib.contextmanager
def over_mcp(root: Path) -> Iterator[Ask]:
    with started(root, "mcp") as (requests, answers):
        ids = itertools.count()

        def send(method: str, **fields: Any) -> Any:
            requests.write(json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n")
            requests.flush()
            return "id" in fields and json.loads(answers.readline())["result"]

        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        send("initialize", id=next(ids), params=hello)
        send("notifications/initialized")
        call = partial(send, "tools/call")
        yield lambda query: json.loads(
            call(id=next(ids), params={"name": "query", "arguments": query})["content"][0]["text"]
        )


def commands(root: Path, file: Path, size: str, times: int) -> Iterator[Comparison]:
    def compared(work: str, arguments: list[str], query: str) -> Comparison:
        ours, theirs = quietly(PROGRAM, "-C", root, *arguments), quietly(sys.executable, "-c", SCRIPT, query)
        return Comparison(
            f"{work}, {size}", timed(ours, times=times), "a DuckDB script", timed(theirs, times=times)
        )

    yield compared("`sql`, a `group by`", ["sql", TOP.format("raw.visits")], TOP.format(f"'{file}'"))
    for form in ("csv", "json"):
        copy = f"copy (from '{file}') to '/dev/stdout' (format {form})"
        yield compared(
            f"`sql --format {form}`, every row", ["sql", "--format", form, "from raw.visits"], copy
        )
    yield compared("`show`", ["show", "raw.visits"], f"from '{file}' limit 10")


def in_python(root: Path, file: Path, size: str, times: int) -> Iterator[Comparison]:
    project = tm.open(root)
    readers: dict[str, Callable[[], Any]] = {
        "pandas": partial(pd.read_parquet, file),
        "polars": partial(pl.read_parquet, file),
        "arrow": partial(pq.read_table, file),
    }
    pairs: list[tuple[str, Callable[[], Any], str, Callable[[], Any]]] = [
        (f'`read(as_="{form}")`', partial(project.read, "raw.visits", form), "its own reader", reader)
        for form, reader in readers.items()
    ]
    for work, query in (("a `group by`", TOP), ("half of the rows", "from {} where id % 2 = 0")):
        theirs = partial(lambda text: duckdb.connect().sql(text).df(), query.format(f"'{file}'"))
        pairs.append((f"`sql()`, {work}", partial(project.sql, query.format("raw.visits")), "DuckDB", theirs))
    for work, ours, peer, other in pairs:
        require_equal(ours().shape, other().shape)
        yield Comparison(
            f"Python's {work}, {size}", timed(ours, times=times), peer, timed(other, times=times)
        )


def served(root: Path, file: Path, size: str, times: int) -> Iterator[Comparison]:
    def bare() -> list[list[str]]:
        return [list(row) for row in duckdb.connect().execute(TOP.format(f"'{file}'")).fetchall()]

    for name, connect in (("HTTP", over_http), ("MCP", over_mcp)):
        with connect(root) as ask:
            query = partial(ask, {"sql": TOP.format("raw.visits")})
            require_equal(query()["rows"], bare())
            yield Comparison(
                f"A `group by` over {name}, {size}",
                timed(query, times=times),
                "DuckDB in the caller",
                timed(bare, times=times),
            )


def difference(root: Path, file: Path, rows: int, times: int) -> Comparison:
    duckdb.execute(f"copy ({ROWS.format(rows, rows * 101 // 100)}) to '{file.with_name('1.parquet')}'")
    tablemill(root, "run")
    require_equal(
        json.loads(tablemill(root, "diff", "raw.visits", "--json"))["tables"][0]["added"], rows // 100
    )
    added = f"select count(*) from (from '{file.with_name('*.parquet')}' except all from '{file}')"
    ours, theirs = (
        quietly(PROGRAM, "-C", root, "diff", "raw.visits"),
        quietly(sys.executable, "-c", SCRIPT, added),
    )
    return Comparison(
        f"`diff` after 1% more, {rows:,} rows",
        timed(ours, times=times),
        "a DuckDB script",
        timed(theirs, times=times),
    )


def measure(bench: Bench) -> Iterator[Comparison]:
    for rows in SIZES:
        root = bench.project(f"rows{rows}", {"tables/raw/visits/.keep": ""})
        file, times = root / "tables/raw/visits/0.parquet", 3 if rows > 100_000 else 11
        duckdb.execute(f"copy ({ROWS.format(0, rows)}) to '{file}' (compression zstd)")
        tablemill(root, "run")
        for way in (commands, in_python, served):
            yield from way(root, file, f"{rows:,} rows", times)
        yield difference(root, file, rows, times)
