"""TPC-H as whole commands: one wide join and seven marts, from nothing and after 1% more orders."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
from harness import (
    HERE,
    PROGRAM,
    Bench,
    Comparison,
    command,
    cost,
    first_row,
    require_equal,
    tablemill,
    timed,
)

ROUNDS = 3
MEMORY_CAP = 8 * 10**9
GROWING = ("orders", "lineitem")
SOURCES = (*GROWING, "customer", "nation")
WIDE = """select l.*, o_custkey, o_orderstatus, o_orderdate, o_orderpriority, c_name, c_mktsegment, n_name,
    l_extendedprice * (1 - l_discount) as revenue
from {lineitem} as l
join {orders} on o_orderkey = l_orderkey
join {customer} on c_custkey = o_custkey
join {nation} on n_nationkey = c_nationkey"""
# For each mart: its keys, its totals, and which rows count.
MARTS = {
    "pricing": (
        "l_returnflag, l_linestatus",
        "sum(l_quantity) as quantity, avg(l_extendedprice) as price, avg(l_discount) as discount",
        "l_shipdate <= date '1998-09-02'",
    ),
    "daily": ("o_orderdate", "max(l_extendedprice) as largest", "true"),
    "nations": ("n_name, date_trunc('month', o_orderdate) as month", "avg(l_quantity) as quantity", "true"),
    "customers": (
        "o_custkey, c_name, c_mktsegment",
        "min(o_orderdate) as first_order, max(o_orderdate) as last_order",
        "true",
    ),
    "parts": ("l_partkey", "sum(l_quantity) as quantity, avg(l_discount) as discount", "true"),
    "suppliers": ("l_suppkey, l_shipmode", "sum(l_tax) as tax", "l_returnflag = 'R'"),
    "shipping": (
        "l_shipmode, o_orderpriority",
        "max(l_receiptdate - l_commitdate) as worst_delay",
        "l_commitdate < l_receiptdate",
    ),
}
# DuckDB's averages differ in their last digit from one plan to another.
ANSWER = """select count(*), sum(hash(t) % 1000003)::bigint from (select
    if(typeof(columns(*)) = 'DOUBLE', (columns(*)::varchar)::float::varchar, columns(*)::varchar)
    from {}) as t"""


def queries(source: Callable[[str], str], model: Callable[[str], str]) -> dict[str, str]:
    return {"wide": WIDE.format(**{name: source(name) for name in SOURCES})} | {
        name: f"select {keys}, sum(revenue) as revenue, count(*) as lines, {totals}\n"
        f"from {model('wide')} where {condition} group by all"
        for name, (keys, totals, condition) in MARTS.items()
    }


def by_hand(source: Callable[[str], str]) -> dict[str, str]:
    """The same as dbt's incremental models. They count on rising order keys, and on no late lines."""
    latest = "(select max({}) from {{{{ this }}}})".format
    wide = WIDE.format(**{name: source(name) for name in SOURCES})
    models = {
        "wide": "{{ config(materialized='incremental', incremental_strategy='append') }}\n"
        f"{wide} {{% if is_incremental() %}} where l_orderkey > {latest('l_orderkey')} {{% endif %}}"
    }
    for name, (keys, totals, condition) in MARTS.items():
        key_names = [key.split(" as ")[-1] for key in keys.replace("', ", "',").split(", ")]
        parts, combined, shown = ["max(l_orderkey) as mark"], ["max(mark) as mark"], []
        for total in f"sum(revenue) as revenue, count(*) as lines, {totals}".split(", "):
            call, column = total.split(" as ")
            function = call.partition("(")[0]
            pieces = (
                {f"{column}_{f}": f + call[3:] for f in ("sum", "count")}
                if function == "avg"
                else {column: call}
            )
            parts += [f"{piece} as {alias}" for alias, piece in pieces.items()]
            combined += [
                f"{function if function in ('min', 'max') else 'sum'}({alias}) as {alias}" for alias in pieces
            ]
            shown.append(f"{column}_sum / {column}_count as {column}" if function == "avg" else column)
        listed = ", ".join(key_names)
        models[f"{name}_totals"] = f"""{{{{ config(materialized='incremental', unique_key={key_names}) }}}}
            with added as (
                select {keys}, {", ".join(parts)} from {{{{ ref('wide') }}}} where {condition}
                {{% if is_incremental() %}} and l_orderkey > {latest("mark")} {{% endif %}} group by all)
            select {listed}, {", ".join(combined)} from (
                from added {{% if is_incremental() %}}
                union all from {{{{ this }}}} semi join added using ({listed}) {{% endif %}}) group by all"""
        models[name] = (
            "{{ config(materialized='view') }}\n"
            f"select {listed}, {', '.join(shown)} from {{{{ ref('{name}_totals') }}}}"
        )
    return models


class Data:
    """The tables as folders of Parquet, which every tool reads, and the orders that are still to come."""

    def __init__(self, bench: Bench, scale: int) -> None:
        self.folder = bench.folder / f"tpch{scale}"
        self.orders, self.batches = 1_500_000 * scale, 0
        generator = bench.peer("tpchgen", "tpchgen-cli") / "tpchgen-cli"
        options = [f"--scale-factor={scale}", f"--tables={','.join(SOURCES)}", f"--output-dir={self.folder}"]
        command([generator, "parquet", *options])
        for name in SOURCES:
            (self.folder / name).mkdir()
            (self.folder / f"{name}.parquet").rename(self.folder / name / "0.parquet")

    def files(self, name: str) -> str:
        return f"read_parquet('{self.folder}/{name}/*.parquet')"

    def grow(self) -> None:
        """Adds a hundredth of the orders again, under new keys, with their lines."""
        self.batches += 1
        # The generator uses one key in four.
        start, end = (self.orders * 4 * batch // 100 for batch in (self.batches - 1, self.batches))
        for name in GROWING:
            key, folder = f"{name[0]}_orderkey", self.folder / name
            rows = f"select * replace ({key} + {self.orders * 4} as {key}) from '{folder}/0.parquet'"
            duckdb.execute(
                f"copy ({rows} where {key} > {start} and {key} <= {end}) to '{folder}/{self.batches}.parquet'"
            )


def our_project(bench: Bench, data: Data, settings: str = "") -> Path:
    sources = "".join(f'[sources."raw.{name}"]\npath = "{data.folder}/{name}"\n' for name in SOURCES)
    steps = {
        f"tables/mart/{name}.sql": sql for name, sql in queries("raw.{}".format, "mart.{}".format).items()
    }
    return bench.write(f"ours-{data.folder.name}", {"tablemill.toml": settings + sources, **steps})


def from_nothing(work: Callable[[], object], state: Path) -> float:
    def remove() -> None:
        shutil.rmtree(state) if state.is_dir() else state.unlink(missing_ok=True)
        os.sync()

    return timed(work, times=ROUNDS, before=remove)


def our_answers(root: Path) -> list[object]:
    return [first_row(root, ANSWER.format(f"mart.{name}")) for name in ("wide", *MARTS)]


def measure(bench: Bench) -> Iterator[Comparison]:
    data = Data(bench, 1)
    root = our_project(bench, data)
    ours = from_nothing(partial(tablemill, root, "run"), root / ".tablemill")

    def check(peer: str, database: Path, schema: str = "") -> None:
        theirs = [bench.ask_duckdb(peer, database, ANSWER.format(schema + name)) for name in ("wide", *MARTS)]
        require_equal(our_answers(root), theirs)

    work = "TPC-H scale 1, from nothing"
    dbt = bench.dbt("dbt", queries(data.files, "{{{{ ref('{}') }}}}".format))
    theirs = from_nothing(partial(dbt, "run"), bench.folder / "dbt/db.duckdb")
    check("dbt", bench.folder / "dbt/db.duckdb")
    yield Comparison(work, ours, "dbt-duckdb", theirs, at_least=2)

    sqlmesh = bench.sqlmesh("sqlmesh", "mart", queries(data.files, "mart.{}".format))
    theirs = from_nothing(sqlmesh, bench.folder / "sqlmesh/db.duckdb")
    check("sqlmesh", bench.folder / "sqlmesh/db.duckdb", "mart.")
    yield Comparison(work, ours, "SQLMesh", theirs, at_least=2)

    script: list[str | Path] = [
        sys.executable,
        HERE / "peers/duckdb_alone.py",
        json.dumps(queries(data.files, "'{}.parquet'".format)),
    ]
    alone = partial(command, script, bench.write("alone", {"empty": ""}))
    yield Comparison(
        work, ours, "DuckDB alone, writing Parquet", from_nothing(alone, bench.folder / "alone/wide.parquet")
    )

    handwritten = bench.dbt("by_hand", by_hand(data.files))
    handwritten("run")
    rounds = []
    for _ in range(ROUNDS):
        data.grow()
        runs = (partial(tablemill, root, "run"), partial(dbt, "run"), partial(handwritten, "run"))
        rounds.append([timed(run, before=os.sync) for run in runs])
    refresh, tables, incremental = (sorted(seconds)[ROUNDS // 2] for seconds in zip(*rounds, strict=True))
    check("dbt", bench.folder / "dbt/db.duckdb")
    check("dbt", bench.folder / "by_hand/db.duckdb")
    work = "The same, after 1% more orders and lines"
    yield Comparison(work, refresh, "dbt's table models", tables, at_least=10)
    yield Comparison(work, refresh, "dbt's incremental models, written by hand", incremental, at_least=2)
    yield from ten_times_larger(bench, ours)


def ten_times_larger(bench: Bench, scale_one: float) -> Iterator[Comparison]:
    data = Data(bench, 10)
    # What Tablemill chooses by itself on a machine, or in a container, with that much memory.
    root = our_project(bench, data, f'[run]\nmemory = "{MEMORY_CAP // 10 * 7 // 10**6} MB"\n')
    peaks = []
    seconds = from_nothing(lambda: peaks.append(cost([PROGRAM, "run"], root)[1]), root / ".tablemill")
    lines = duckdb.execute(f"select count(*) from {data.files('lineitem')}").fetchall()[0][0]
    require_equal(first_row(root, "select sum(lines)::bigint from mart.customers"), [lines])
    yield Comparison("TPC-H scale 10, from nothing", seconds, "scale 1", scale_one, at_most=12)
    yield Comparison("TPC-H scale 10: memory", max(peaks), "the cap", MEMORY_CAP / 1e9, at_most=1, unit="GB")
    data.grow()
    yield Comparison(
        "Scale 10, after 1% more", timed(partial(tablemill, root, "run")), "from nothing", seconds
    )
