"""Random edits to a project, between runs, failed runs, `gc` and branches.

After each run, a table that can be built again must equal what an empty store builds, and a table that
accumulates must equal a simple model's. `MODEL_SEEDS=100 MODEL_ROUNDS=40` makes this a long run.
"""

import json
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support import Project

import tablemill as tm

SEEDS, ROUNDS = int(os.environ.get("MODEL_SEEDS", 2)), int(os.environ.get("MODEL_ROUNDS", 12))
# The first two have the same hash in DuckDB.
PLACES = ["Room 102, desk 0", "Room 105, desk 5", "hall"]
QUERIES = {
    "ranked": [
        "select shop, place from raw.shops order by shop",
        "select shop, place from raw.shops order by shop desc",
        "select shop, place from raw.shops order by place, shop",
    ],
    "totals": [
        "select shop, sum(amount) as total, avg(amount) as mean from raw.events group by shop",
        "select shop, max(amount) as total from raw.events where amount > {{ least }} group by all",
    ],
    "joined": [
        "select id, place from raw.events join raw.shops using (shop)",
        "select raw.events.id, place from raw.events left join raw.shops on raw.shops.shop = raw.events.shop",
    ],
    "report": ["from m.totals join m.ranked using (shop)", "select count(*) as n from m.joined"],
}
FUNCTION = """
import os
from pathlib import Path

import polars as pl
import helper

ON_IMPORT = os.environ.get("SHOP_MODE", "unset")

@tm.transform(inputs={"ranked": "m.ranked"})
def first(ranked: pl.DataFrame, ctx: tm.Context):
    rates = pl.read_csv("config/rates.csv")["rate"][0]
    notes = sorted(path.name for path in Path("config").glob("*.txt"))
    text = f"{helper.FACTOR} {rates} {notes} {ON_IMPORT} {os.getenv('SHOP_REGION')} {ctx.vars['least']}"
    return ranked.head(1).with_columns(text=pl.lit(text))
"""
ACCUMULATING = {
    "log": '--| write = "append"\n--| inputs = { events = "raw.events@NEW" }\nselect id, amount from events',
    "sizes": '--| write = "append"\nselect count(*) as shops from raw.shops',
    "latest": '--| write = "upsert"\n--| key = "shop"\n--| timestamp = "changed"\nfrom raw.shops',
    "history": '--| write = "scd2"\n--| key = "shop"\n--| timestamp = "changed"\nfrom raw.shops',
}
ORDERED = ["raw.shops", "m.ranked", "m.first"]
UNORDERED = ["raw.events", "m.totals", "m.joined", "m.report"]


def read(project, table, at=None):
    rows = tm.open(project.root).read(table, as_="arrow", at=at).to_pylist()
    # The order of a folder's columns follows the order in which its files came.
    return [tuple(sorted(row.items())) for row in rows]


class World:
    """The project's files, and what its accumulating tables must hold."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.project = Project(folder / "project", "[vars]\nleast = 0\n")
        self.clock, self.story = 0, []
        self.files, self.shops = {}, {}
        # The rows of each file when `kept.log` read it; and whether it may be unable to tell new rows.
        self.read, self.may_stop = {}, False
        # The files that `raw.events` has had on `main` since then.
        self.published = set()
        self.log, self.sizes, self.shops_read, self.history = [], [], None, {}
        self.project.python("tables/m/first.py", FUNCTION)
        for name, versions in QUERIES.items():
            self.project.write(f"tables/m/{name}.sql", versions[0])
        for name, query in ACCUMULATING.items():
            self.project.write(f"tables/kept/{name}.sql", query)
        for edit in (self.add_file, self.edit_shop, self.edit_shop, self.edit_helper, self.edit_rates):
            edit()

    def tick(self):
        self.clock += 1
        return self.clock

    def event_path(self, key):
        return self.project.root / f"tables/raw/events/{self.files[key]['name']}.csv"

    def save_file(self, key):
        file = self.files[key]
        header, more = ("id,shop,amount,remark", ",x") if file["has_remark"] else ("id,shop,amount", "")
        lines = [header, *(f"{id},s{id % 3},{amount}{more}" for id, amount in file["rows"])]
        self.project.write(self.event_path(key), "\n".join(lines) + "\n")

    def save_shops(self):
        lines = [f'{shop},"{place}",{changed}' for shop, (place, changed) in self.shops.items()]
        self.project.write("tables/raw/shops.csv", "\n".join(["shop,place,changed", *lines]) + "\n")

    def add_file(self):
        amounts = self.random.choices([1, 2, 5, 2.5], [5, 5, 5, 1], k=self.random.randint(1, 3))
        rows, key = [(self.tick(), amount) for amount in amounts], self.tick()
        name = f"{self.random.randrange(100)}-{key}"
        self.files[key] = {"name": name, "rows": rows, "has_remark": self.random.random() < 0.15}
        self.save_file(key)

    def remove_file(self):
        if len(self.files) > 1:
            key = self.random.choice(list(self.files))
            self.event_path(key).unlink()
            del self.files[key]

    def rename_file(self):
        key = self.random.choice(list(self.files))
        old, self.files[key]["name"] = self.event_path(key), f"moved-{self.tick()}"
        old.rename(self.event_path(key))

    def edit_file(self):
        key = self.random.choice(list(self.files))
        (id, _), *others = self.files[key]["rows"]
        self.files[key]["rows"], self.may_stop = [(id, 100 + self.tick()), *others], True
        self.save_file(key)

    def edit_shop(self):
        self.shops[f"s{self.random.randrange(4)}"] = (self.random.choice(PLACES), self.tick())
        self.save_shops()

    def remove_shop(self):
        if len(self.shops) > 1:
            del self.shops[self.random.choice(list(self.shops))]
            self.save_shops()

    def shuffle_shops(self):
        self.shops = dict(self.random.sample(list(self.shops.items()), len(self.shops)))
        self.save_shops()

    def edit_query(self):
        name = self.random.choice(list(QUERIES))
        self.project.write(f"tables/m/{name}.sql", self.random.choice(QUERIES[name]))

    def edit_accumulating_query(self):
        name = self.random.choice(list(ACCUMULATING))
        query = self.random.choice([ACCUMULATING[name], ACCUMULATING[name].replace("--|", "-- |")])
        self.project.write(f"tables/kept/{name}.sql", f"{query} where {self.tick()} > 0 -- Edited.")

    def edit_helper(self):
        self.project.write("helper.py", f"FACTOR = {self.random.randrange(3)}\n")

    def edit_rates(self):
        self.project.write("config/rates.csv", f"rate\n{self.random.randrange(3)}\n")

    def toggle_note(self):
        path = self.project.root / f"config/{self.random.choice('ab')}.txt"
        path.unlink() if path.exists() else path.touch()

    def edit_environment(self):
        name, value = self.random.choice(["SHOP_MODE", "SHOP_REGION"]), self.random.choice(["a", "b", None])
        self.project.env.pop(name, None)
        self.project.env.update({name: value} if value else {})

    def edit_variable(self):
        self.project.write("tablemill.toml", f"[vars]\nleast = {self.random.randrange(3)}\n")

    def delete_cache(self):
        (self.project.root / ".tablemill/cache.json").unlink(missing_ok=True)

    def collect(self):
        self.project.call("gc", "--keep", "0s")

    def move_project(self):
        self.project.root = self.project.root.rename(self.folder / f"project-{self.tick()}")

    def damage_a_table(self):
        def files(table):
            return {
                Path(self.project.root, path) for path in self.project.json("show", table, "-n0")["files"]
            }

        table = self.random.choice(ORDERED + UNORDERED)
        path = min(files(table))
        if path.exists() and not any(path in files(f"kept.{name}") for name in ACCUMULATING):
            path.unlink()
            # An input's old rows are gone, so nothing can show that its new ones are the same.
            self.may_stop = True

    def run_a_selection(self):
        self.project.run("raw.events")
        self.published |= self.files.keys()

    def refresh(self):
        self.project.run("m", "--full-refresh")
        self.published |= self.files.keys()

    def fail_a_run(self):
        query = "select count(*) as n from m.report"
        broken = self.random.choice(
            [f"select error(n::text) from ({query})", f'--| checks = "false"\n{query}']
        )
        path = self.project.write("tables/m/broken.sql", broken)
        assert self.project.json("run", code=1)["commit"] is None
        path.unlink()

    def run_on_a_branch(self):
        branch = f"try-{self.tick()}"
        self.project.run("m", "kept.sizes", "kept.latest", "--branch", branch)
        self.compare_with_an_empty_store(branch)
        if self.random.random() < 0.5:
            self.project.call("branch", "--delete", branch)

    def edit(self):
        weights = {self.add_file: 6, self.edit_shop: 4, self.edit_query: 4, self.remove_file: 3}
        edits = [
            *weights,
            *(self.rename_file, self.edit_file, self.remove_shop, self.shuffle_shops),
            *(self.edit_accumulating_query, self.edit_helper, self.edit_rates, self.toggle_note),
            *(self.edit_environment, self.edit_variable, self.delete_cache, self.move_project),
            *(self.collect, self.damage_a_table, self.run_a_selection, self.refresh),
            *(self.fail_a_run, self.run_on_a_branch),
        ]
        [edit] = self.random.choices(edits, [weights.get(edit, 1.5) for edit in edits])
        self.story.append(edit.__name__)
        edit()

    def run(self):
        """Runs on `main`, and does to the model what the run must have done."""
        process = self.project.start("run", "--json")
        stdout, stderr = process.communicate()
        everything = [row for file in self.files.values() for row in file["rows"]]
        unread = [row for key, file in self.files.items() if key not in self.read for row in file["rows"]]
        has_missed_a_file = bool(self.published - self.read.keys() - self.files.keys())
        is_rewritten = any(
            file["rows"] != self.read.get(key, file["rows"]) for key, file in self.files.items()
        )
        if process.returncode == 0:
            assert not is_rewritten and not has_missed_a_file
            self.log += unread
        else:
            [error] = [step["error"] for step in json.loads(stdout)["steps"] if step["error"]]
            assert (self.may_stop or has_missed_a_file) and "--on-rewrite" in error["hint"], stderr
            choice = self.random.choice(["replace", "append", "skip"])
            self.story.append(f"--on-rewrite {choice}")
            self.project.run("kept.log", "--on-rewrite", choice)
            self.project.run()
            if choice == "replace":
                self.log = everything
            elif "has lost rows" in error["message"]:
                self.log += unread
            elif choice == "append":
                self.log += everything
        self.read, self.may_stop = {key: file["rows"] for key, file in self.files.items()}, False
        self.published = set()
        if self.shops != self.shops_read:
            self.sizes.append(len(self.shops))
        self.shops_read = dict(self.shops)
        for shop, (place, changed) in self.shops.items():
            self.history.setdefault(shop, {})[changed] = place
        self.story.append("run")

    def compare_with_an_empty_store(self, at=None):
        root = self.folder / "empty"
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(self.project.root, root, ignore=shutil.ignore_patterns(".tablemill", "kept"))
        empty = Project(root, (root / "tablemill.toml").read_text())
        empty.env = self.project.env
        empty.run()
        for table in ORDERED:
            assert read(self.project, table, at) == read(empty, table), table
        for table in UNORDERED:
            assert Counter(read(self.project, table, at)) == Counter(read(empty, table)), table

    def compare_with_the_model(self):
        def rows(query):
            return [tuple(row.values()) for row in tm.open(self.project.root).sql(query, "arrow").to_pylist()]

        assert rows("from kept.log order by all") == sorted(self.log)
        assert rows("from kept.sizes") == [(size,) for size in self.sizes]
        latest, versions = [], []
        for shop, places in sorted(self.history.items()):
            latest.append((shop, places[max(places)], max(places)))
            for changed in sorted(places):
                if versions[-1:] != [(shop, places[changed])]:
                    versions.append((shop, places[changed]))
        assert rows("from kept.latest order by shop") == latest
        assert rows("select shop, place from kept.history order by shop, valid_from") == versions
        current = rows("select shop, place from kept.history where valid_to is null order by shop")
        assert current == [row[:2] for row in latest]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_table_is_right_after_every_run(tmp_path, seed):
    world = World(tmp_path, seed)
    try:
        for _ in range(ROUNDS):
            world.run()
            world.compare_with_an_empty_store()
            world.compare_with_the_model()
            for _ in range(world.random.randint(1, 5)):
                world.edit()
    finally:
        print(*world.story, sep="\n")
