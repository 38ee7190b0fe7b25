"""Incremental equals full: random queries over random histories, against DuckDB on its own.

For a long run: INCREMENTAL_SEEDS=500 pytest tests/test_incremental_random.py
"""

import os
import random
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from random_sql import Queries

import tablemill as tm

SOURCES = ["a", "b", "c"]
STEPS = 24
ROUNDS = 9
# The endings of queries whose rows have no ties.
TOTAL_ORDERS = ("order by day desc", "order by v, m", "order by t desc, k")


class History:
    """A project, and the things that happen to it."""

    def __init__(self, project, seed):
        self.project, self.pick = project, random.Random(seed)
        self.files = {source: [] for source in SOURCES}
        self.latest, self.count, self.queries = date(2026, 1, 10), 0, {}
        # A source remembers a wider type after the file that brought it has gone.
        self.widened = set()
        # Files bring columns that others lack.
        settings = (f'[sources."raw.{source}"]\nunion_by_name = true\n' for source in SOURCES)
        project.write("tablemill.toml", "".join(settings))
        for source in SOURCES:
            self.add(source, self.rows(12))
        for step in range(STEPS):
            self.write_step(step)

    def write_step(self, step):
        earlier = {name: sql.joins for name, sql in list(self.queries.items())[:step] if sql.joins < 2}
        tables = {f"raw.{source}": 0 for source in SOURCES}
        tables |= dict(self.pick.sample(sorted(earlier.items()), min(self.pick.randrange(3), len(earlier))))
        name, sql = f"q.s{step}", Queries(self.pick, tables).query()
        if name not in self.queries or sql.joins <= self.queries[name].joins:
            self.queries[name] = sql
            self.project.write(f"tables/q/s{step}.sql", sql.text)

    def rows(self, count, *, late=False):
        pick = self.pick
        self.latest += timedelta(days=3)
        values = {
            "k": (pa.int32(), lambda: pick.randrange(7)),
            "g": (pa.string(), lambda: pick.choice(["a", "A", "B", "", "é"])),
            "v": (pa.int64(), lambda: pick.randint(-99, 99)),
            "d": (pa.decimal128(12, 2), lambda: Decimal(pick.randint(-9999, 9999)) / 100),
            "f": (pa.float64(), lambda: pick.randint(-20, 20) / 4),
            "day": (pa.date32(), lambda: self.latest - timedelta(days=pick.randrange(20 if late else 3))),
        }
        nulls = pick.choice([0, 0, 0.2, 0.6])
        return pa.table(
            {
                name: pa.array([None if pick.random() < nulls else value() for _ in range(count)], kind)
                for name, (kind, value) in values.items()
            }
        )

    def add(self, source, rows):
        self.count += 1
        # In no order, so that a new file may sort before those that were read.
        name = f"tables/raw/{source}/{self.pick.randrange(100)}-{self.count}.parquet"
        self.project.parquet(name, rows)
        self.files[source].append((name, rows))

    def grow(self):
        for source in self.pick.sample(SOURCES, self.pick.randint(1, 3)):
            batches = [self.rows(self.pick.randint(1, 6), late=late) for late in (False, False, True)]
            self.add(source, self.pick.choice([*batches, self.files[source][-1][1], self.rows(0)]))

    def upset(self):
        source = self.pick.choice(SOURCES)
        name, _ = self.pick.choice(self.files[source])
        match self.pick.choice(["rewrite", "delete", "column", "type", "code", "restore"]):
            case "rewrite":
                self.project.parquet(name, self.rows(5))
            case "delete" if len(self.files[source]) > 1:
                (self.project.root / name).unlink()
                self.files[source] = [file for file in self.files[source] if file[0] != name]
            case "column":
                self.add(source, self.rows(2).append_column(f"extra{self.count}", pa.array(["x", None])))
            case "type":
                self.add(source, self.rows(2).set_column(0, "k", pa.array([3, 4], pa.int64())))
                self.widened.add(source)
            case "restore":
                versions = self.project.json("log", table := self.pick.choice(list(self.queries)))
                kept = [version["commit"] for version in versions if version["rows"] is not None]
                self.project.call("restore", f"{table}@{self.pick.choice(kept)}")
            case _:
                self.write_step(self.pick.randrange(STEPS))

    def require_equal_to_full(self):
        full, published = duckdb.connect(), tm.open(self.project.root)
        full.execute("create schema raw; create schema q")
        for source in SOURCES:
            files = [str(self.project.root / name) for name, _ in self.files[source]]
            full.execute(f"create table raw.{source} as from read_parquet({files}, union_by_name = true)")
            if source in self.widened:
                full.execute(f"alter table raw.{source} alter k type bigint")
        for name, sql in self.queries.items():
            # Tablemill stores a sum of integers in 64 bits.
            result = full.sql(sql.text)
            huge = [
                column for column, kind in zip(result.columns, result.types, strict=True) if kind == "HUGEINT"
            ]
            casts = ", ".join(f'"{column}"::bigint as "{column}"' for column in huge)
            full.execute(
                f"create table {name} as select * {casts and f'replace ({casts})'} from ({sql.text})"
            )
            expected, got = full.table(name), full.from_arrow(published.read(name, as_="arrow"))
            assert (got.columns, got.types) == (expected.columns, expected.types), sql.text
            rows, expected_rows = got.fetchall(), expected.fetchall()
            assert Counter(rows) == Counter(expected_rows), sql.text
            if sql.text.endswith(TOTAL_ORDERS):
                assert rows == expected_rows, sql.text


@pytest.mark.parametrize("seed", range(int(os.environ.get("INCREMENTAL_SEEDS", 4))))
def test_incremental_equals_full(project, seed):
    history, incremental = History(project, seed), 0
    project.run()
    history.require_equal_to_full()
    for turn in range(ROUNDS):
        only_grew = turn < 2 or history.pick.random() < 0.6
        if not only_grew:
            history.upset()
        history.grow()
        if history.pick.random() < 0.3:
            project.call("gc", "--keep", "0s")
        planned = {step["name"]: step for step in project.json("plan")["steps"]}
        statuses = project.run()
        history.require_equal_to_full()
        for name, sql in history.queries.items():
            if (
                only_grew
                and sql.is_maintained
                and all(table.startswith("raw.") for table in planned[name]["inputs"])
            ):
                assert statuses[name] != "built", (sql.text, planned[name]["reason"])
            if only_grew and planned[name]["build"] == "incremental":
                assert statuses[name] != "built", sql.text
            incremental += statuses[name] == "incremental"
    assert incremental >= STEPS
