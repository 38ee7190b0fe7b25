"""Plain SQL over tables that grow: what is incremental, and that it gives a full build's rows."""

import os
from collections import Counter

import duckdb
import pyarrow as pa
import pytest

FIRST = "k,g,v,day\n1,a,10,2026-01-01\n2,A,-4,2026-01-01\n,b,7,2026-01-02\n2,,,2026-01-02\n"
ADDED = "k,g,v,day\n2,a,5,2026-01-01\n,B,1,2026-01-03\n3,c,2,2026-01-03\n1,a,10,2026-01-01\n"
STILL = "k,name\n1,one\n2,two\n2,deux\n"

INCREMENTAL = [
    "select k, v * 2 as twice from raw.t where v > 0",
    "select raw.t.k, name from raw.t join raw.still using (k)",
    "select a.k, b.g, c.v from raw.t a join raw.t b on a.k = b.k join raw.t c on b.v < c.v",
    "select t.*, name from raw.t, raw.still where t.k < still.k",
    "from raw.t left join raw.still using (k)",
    "from raw.t where k not in (select k from raw.still)",
    "from raw.t join (select k, max(name) as name from raw.still group by k) using (k)",
    "select k from raw.t union all select 0.5 from raw.still",
    "select 1 as first union all by name select g from raw.t",
    "select k, n, u from raw.t, unnest([v, k]) with ordinality as each(u, n)",
    "select k, unnest([v, 1]) from raw.t",
    "with t(a, b) as (select k, g from raw.t), u as (from t where a > 1)"
    " select c, x.b from u as x(c) join t on c = a",
    "with still as (from raw.t) from (with still as (from raw.still) from still) join still using (k)",
    "select count(*), count(v), sum(v), min(g), max(day), avg(v) from raw.t",
    "select sum(v) from raw.t where k = 3",
    "select g from raw.t group by g",
    "select sum(v) from raw.t group by k",
    "select upper(g) as g, count(*) as n from raw.t group by g",
    "select upper(g) as g, count(*) as n from raw.t group by 1 order by g",
    "select upper(g) as loud, sum(v) as v from raw.t group by loud having v > 1",
    "select k, sum(v) as v, v * 2 as twice from raw.t group by all",
    "select k, sum(v) as total, total * 2 as twice from raw.t group by all",
    "select k, v * 2 as w, sum(w) from raw.t where w > 0 group by all",
    "select k, k + sum(v) as mixed, 2 as two, round(avg(v), 2) as mean from raw.t group by k",
    "select (v * 0)::double * sign(v) as zero, count(*) from raw.t group by all having count(*) > 9",
    "select s, day(i), n"
    " from (select {'k': [k]} as s, to_days(v::int) as i, count(*) as n from raw.t group by all)",
    "select min(e)::varchar as low from (select if(k = 3, 'a', 'z')::enum('z', 'a') as e from raw.t)",
    "select sum(v::hugeint * 4000000000000000000 // 10)::varchar as huge from raw.t where v > 0",
    "select day, sum(sum(v)) over (order by day) as running from raw.t group by day",
    "select day, sum(v) as total from raw.t group by day order by total desc, day limit 2",
    "with d as (select day, sum(v) as s from raw.t group by 1) select median(s), max(s) from d",
    "with d as (select day, sum(v) as s from raw.t group by 1) from d where s = (select max(s) from d)",
    "from (select k, sum(v) as s from raw.t group by k) full join raw.still using (k)",
    "select name, count(*) from raw.t"
    " join (select k, min(name) as name from raw.still group by 1) using (k) group by 1",
    "select RAW.T.k, upper(raw.t.g) as g from raw.t where raw.t.k in (select k from raw.still)",
    "select raw.t.k, sum(raw.t.v) as v from raw.t group by raw.t.k having k > 1",
    "select t.k, count(*) as t from raw.t group by all order by t, k",
    "select t as whole, t.k from raw.t",
    "select s.k, count(*) as n from raw.t left join raw.still s using (k) "
    "group by s.k, k order by k, n limit 3",
    "select 'eu' as region, count(*) from raw.t where k = 3 group by all",
    "select 'eu' as region from raw.t group by 1",
    "select 'eu' as region, count(*) from raw.t where k = 9 group by region",
    "select upper(g) as loud from raw.t group by all",
    "select k, sum(v) as v from raw.t group by k order by all",
    "select if(v > 4, 'nan', '1')::double as f, max(if(k = 3, 'nan', '-inf')::double) from raw.t group by 1",
]

FULL = {
    "from raw.still left join raw.t using (k)": "it reads `raw.t` on the right of `left join`",
    "from raw.t full join raw.still using (k)": "it reads `raw.t` on the left of `full join`",
    "from raw.still semi join raw.t using (k)": "it reads `raw.t` on the right of `semi join`",
    "select g, name from raw.t positional join raw.still": "it uses `positional join`",
    "from raw.t where v > (select avg(v) from raw.t)": "it reads `raw.t` in a subquery",
    "select (select sum(t.v)) as total from raw.t": "it has a subquery or a lambda among its aggregates",
    "select distinct k from raw.t": "it uses `distinct` on rows",
    "select k from raw.t union select k from raw.still": "it uses `union` without `all`",
    "select k from raw.still except select k from raw.t": "it uses `except`",
    "from raw.t order by all": "it uses `order by` on rows",
    "from raw.t limit 5": "it uses `limit`",
    "select k, count(*) over () from raw.t": "it uses a window function",
    "select count(distinct k) from raw.t": "it uses `count(distinct …)`",
    "select median(v) from raw.t": "it uses `median()`",
    "select geomean(abs(v))::decimal(9, 3) as mean from raw.t": "it uses `geomean()`",
    "select t.v.sum() as total from raw.t": "it calls `sum()` in other than its plain form",
    "select max(v, 2)::varchar as top from raw.t": "it calls `max()` in other than its plain form",
    "select k, sum(v) from raw.t group by rollup (k)": "it uses `rollup`, `cube` or `grouping sets`",
    "select count(*) from raw.t group by g collate nocase": "it groups with `collate`",
    "select k, unnest([1, 2]), count(*) from raw.t group by k": "it groups with `*`, `#` or `unnest`",
    "select sum(v) as k from raw.t group by k having k > 1": "`k` names both a column that it reads and one",
    "select k, count(*) from raw.t group by all having v > 1": "it uses `v` after grouping",
    "from raw.t join (select k, max(v) as v from raw.t group by k) using (k, v)": "against totals",
    "from query_table('raw.t')": "it calls `query_table()`",
    "--| always = false\nfrom raw.t where day < current_date + 9999": "`current_date` reads the clock",
    "with recursive r as (select k from raw.t union select k + 1 from r where k < 4) from r": "recursive",
    "from (pivot raw.t on g in ('a') using sum(v) group by k)": "it uses `pivot` or `unpivot`",
    "select 'eu' as region from raw.t group by all": "may have no column to group by",
    "select 'eu' as region from raw.t having 1 = 1": "it makes one group, and has no aggregate",
    "select 1 as a, a + 1 as b, [k for k in [1]] as c from raw.t group by all": (
        "may have no column to group by"
    ),
    "select k from raw.t where exists (from raw.still t where t.k = raw.t.k)": "only an alias",
    "select k from raw.t where exists (from (select {'k': 1} as t) where raw.t.k = 1)": "only an alias",
    "select [raw.t.k for t in [{'k': 7}]] as l from raw.t": "only an alias",
    "select memory.raw.t.k from raw.t": "only an alias",
    "select * exclude (raw.t.k) from raw.t": "only an alias",
    "select n from raw.still t, (select t.k + count(*) as n from raw.t group by k)": "`t.k` after grouping",
    "select z from raw.t, (with c as (select k as z) select z from raw.still, c)": "a `with` in a subquery",
    "select g as t, count(*) from raw.t group by t, g": "`t` names both a table that it reads",
    "select -k as k, rank() over (order by k) as r from raw.t group by t.k": "`k` names both a column",
    'select k as "total@1", sum(v) from raw.t group by k order by sum(v) limit 1': "a name with `total@`",
    "select k from raw.t group by k, g order by columns('k|g') limit 2": "it groups with `*`",
    "select main.geomean(abs(v))::decimal(9, 3) as mean from raw.t": "it uses `geomean()`",
    "select geometric_mean(abs(v))::decimal(9, 3) as mean from raw.t": "it uses `geometric_mean()`",
    "select wavg(value := v, weight := 2) as mean from raw.t": "it uses `wavg()`",
    "select t.v.weighted_avg(2) as mean from raw.t": "it uses `weighted_avg()`",
    "select len(json_group_array(k)) as n from raw.t": "it uses `json_group_array()`",
    "select len(json_group_object(day, k)) as n from raw.t": "it uses `json_group_object()`",
    "select json_group_structure(k)::varchar as n from raw.t": "it uses `json_group_structure()`",
    "select len(variant_group_array(k)::varchar) as n from raw.t": "it uses `variant_group_array()`",
    "select count from histogram(raw.t, k)": "it calls `histogram()`",
    "with c0 as (select k from raw.t where k = 3), "
    + ", ".join(f"c{n + 1} as (from c{n} a join c{n} b using (k))" for n in range(5))
    + " from c5": "would be too large",
}


def test_each_form_of_query(project):
    queries = {f"q.s{number}": query for number, query in enumerate([*INCREMENTAL, *FULL])}
    for name, query in queries.items():
        project.write(f"tables/{name.replace('.', '/')}.sql", query)
    project.write("tables/raw/t/1.csv", FIRST)
    project.write("tables/raw/still.csv", STILL)
    project.run()
    project.write("tables/raw/t/2.csv", ADDED)
    planned = {step["name"]: step for step in project.json("plan")["steps"]}
    statuses = project.run()

    full = duckdb.connect()
    full.execute("create schema raw")
    for table in ("raw.t", "raw.still"):
        full.from_arrow(project.arrow(table)).create(table)
    for name, query in queries.items():
        expected = ("full", "built") if query in FULL else ("incremental", "incremental")
        assert (planned[name]["build"], statuses[name]) == expected, (query, planned[name]["reason"])
        assert FULL.get(query, "incremental, since its inputs only gain rows") in planned[name]["reason"], (
            query
        )
        rows = [full.from_arrow(project.arrow(name)), full.sql(query)]
        got, wanted = (Counter(map(repr, each.select("columns(*)::varchar").fetchall())) for each in rows)
        assert got == wanted, query


def test_the_log_says_why_a_build_was_full(project):
    project.write("tables/raw/t/1.csv", FIRST)
    project.write("tables/q/keys.sql", "select count(distinct k) as n from raw.t")
    project.run()
    project.write("tables/raw/t/2.csv", ADDED)
    run = project.json("run")["run"]
    assert "a full build, since it uses `count(distinct …)`" in project.call("log", run).stdout


def test_new_groups_take_their_place_in_the_order(project):
    project.write("tables/q/down.sql", "select k, count(*) as n from raw.t group by k order by k desc")
    project.write("tables/q/means.sql", "select k, avg(k) as mean from raw.t group by k order by mean desc")
    for batch, keys in enumerate(["1\n5", "3\n9"]):
        project.write(f"tables/raw/t/{batch}.csv", f"k\n{keys}\n")
        statuses = project.run()
    for table in ("q.down", "q.means"):
        assert statuses[table] == "incremental"
        assert project.arrow(table)["k"].to_pylist() == [9, 5, 3, 1]


def test_earlier_rows_are_read_again_when_their_type_widens(project):
    project.write("tables/q/shown.sql", "select v::varchar as v from raw.t")
    for batch, value in enumerate([1, 2.5]):
        project.parquet(f"tables/raw/t/{batch}.parquet", pa.table({"v": [value]}))
        project.run()
    assert project.rows("from q.shown order by v") == project.rows("select v::varchar from raw.t order by v")


@pytest.fixture
def shop(project):
    project.write("tables/raw/t/1.csv", FIRST)
    project.write("tables/q/kept.sql", "from raw.t where v > 0")
    project.write("tables/q/daily.sql", "select day, avg(v) as mean from q.kept group by day")
    project.write("tables/q/high.sql", "from q.daily where mean > 1")
    project.run()
    return project


def changes(project, table):
    return [version["change"] for version in project.json("log", table)]


def test_only_added_rows_are_read(shop):
    """The stored earlier rows are falsified, which would show in a result that read them."""
    earlier = list((shop.root / ".tablemill").rglob("*.parquet"))
    for part in earlier:
        if "g" in duckdb.sql(f"from '{part}'").columns:
            table = duckdb.sql(f"select * replace (v * 1000 as v) from '{part}'").to_arrow_table()
            # With its size and time kept, the file is not hashed, and so not found damaged.
            before = part.stat()
            shop.parquet(part, table, store_schema=False, write_statistics=False, use_dictionary=False)
            data = part.read_bytes()
            footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
            part.write_bytes(data[:footer] + bytes(before.st_size - len(data)) + data[footer:])
            os.utime(part, ns=(before.st_atime_ns, before.st_mtime_ns))
    shop.write("tables/raw/t/2.csv", ADDED)
    assert set(shop.run().values()) == {"incremental", "built"}
    assert shop.rows("select mean from q.daily order by day") == [(25 / 3,), (7.0,), (1.5,)]


def test_new_groups_are_appended_and_flow_on(shop):
    shop.write("tables/raw/t/2.csv", "k,g,v,day\n1,a,4,2026-01-03\n1,a,6,2026-01-03\n")
    assert set(shop.run().values()) == {"incremental"}
    assert [changes(shop, table)[0] for table in ("q.kept", "q.daily", "q.high")] == ["append"] * 3

    shop.write("tables/raw/t/3.csv", "k,g,v,day\n1,a,20,2026-01-03\n")
    assert shop.run() == {
        "raw.t": "incremental",
        "q.kept": "incremental",
        "q.daily": "incremental",
        "q.high": "built",
    }
    assert shop.rows("select mean from q.high order by day") == [(10.0,), (7.0,), (10.0,)]


def test_rows_that_are_filtered_out_stop_there(shop):
    shop.write("tables/raw/t/2.csv", "k,g,v,day\n1,a,-1,2026-01-03\n")
    assert shop.ran() == {"raw.t", "q.kept"}
    assert changes(shop, "q.kept") == ["create"]


def test_totals_outlive_gc_branches_and_failed_runs(shop):
    shop.write("tables/raw/t/2.csv", ADDED)
    shop.run("--branch", "dev")
    shop.write("tables/raw/t/3.csv", "k,g,v,day\n1,a,3,2026-01-02\n")
    broken = shop.write("tables/q/broken.sql", "select error('no') from q.daily")
    shop.run(code=1)
    shop.call("gc", "--keep", "0s")
    broken.unlink()
    shop.run()
    shop.call("gc", "--keep", "0s")
    shop.write("tables/raw/t/4.csv", "k,g,v,day\n1,a,2,2026-01-02\n")
    for branch in ("dev", "main"):
        assert shop.run("--branch", branch)["q.daily"] == "incremental"
        assert shop.rows("select mean from q.daily order by day", "--branch", branch) == [
            (25 / 3,),
            (4.0,),
            (1.5,),
        ]


def test_many_small_batches_are_merged_and_counted_once(shop):
    for day in range(3, 23):
        shop.write(f"tables/raw/t/day{day}.csv", f"k,g,v,day\n1,a,{day},2026-01-{day:02}\n")
        # Half of the time its input has grown twice.
        assert "built" not in shop.run(*(["q.kept"] if day % 2 else [])).values()
    assert shop.rows("select count(*), sum(mean) from q.high") == [(22, 17.0 + sum(range(3, 23)))]


def test_an_average_of_decimals_is_rounded_once(project):
    project.write("tables/q/mean.sql", "select avg(v::decimal(9, 2)) as mean, count(*) as n from raw.t")
    for batch, values in enumerate(["43.41\n43.43\n43.42", "43.40\n43.44\n43.42\n43.42"]):
        project.write(f"tables/raw/t/{batch}.csv", f"v\n{values}\n")
        project.run()
        assert project.rows("select mean from q.mean") == [(43.42,)]


def test_a_sum_that_outgrows_64_bits(project):
    project.write("tables/q/total.sql", "select k, sum(v) as v from raw.t group by k")
    for batch, (k, times) in enumerate([(1, 1), (2, 3), (3, 1), (1, 3)]):
        project.parquet(f"tables/raw/t/{batch}.parquet", pa.table({"k": [k] * times, "v": [2**62] * times}))
        assert project.run()["q.total"] == ("incremental" if batch else "built")
    assert project.rows("from q.total order by k") == [(1, 2**64), (2, 3 * 2**62), (3, 2**62)]


def test_an_error_in_added_rows_is_told_of_the_users_query(shop):
    shop.write(
        "tables/q/number.sql", "select k,\n  sum(if(g = 'c', g, '1')::int) + 1 as n\nfrom raw.t group by k"
    )
    shop.run()
    shop.write("tables/raw/t/2.csv", ADDED)
    [error] = [step["error"] for step in shop.json("run", code=1)["steps"] if step["error"]]
    assert "'c'" in error["message"]
    assert error["location"] == {"file": "tables/q/number.sql", "line": 2}


@pytest.mark.parametrize(
    ("check", "row", "failure"),
    [
        ("unique(k)", "1,z,1", "2 rows of 3"),
        ("unique(k)", "5,y,1\n5,z,1", "2 rows of 4"),
        ("unique(g, v)", "5,,2", "2 rows of 3"),
        ("not_null(v)", "5,z,", "1 row of 3"),
        ("v > 0", "5,z,0", "1 row of 3"),
        ("references(k, raw.still.k)", "9,z,1", "1 row of 3"),
    ],
)
def test_checks_find_what_added_rows_break(project, check, row, failure):
    project.write("tables/raw/still.csv", "k\n1\n2\n5\n")
    project.write("tables/raw/t/1.csv", "k,g,v\n1,a,1\n2,,2\n")
    project.write("tables/q/all.sql", f'--| checks = ["{check}"]\nfrom raw.t')
    project.run()
    project.write("tables/raw/t/2.csv", f"k,g,v\n{row}\n")
    assert project.error().endswith(failure)


def test_earlier_rows_are_checked_again_where_their_verdict_may_have_changed(project):
    project.write("tables/raw/still.csv", "k\n1\n5\n")
    project.write("tables/raw/t/1.csv", "k\n1\n")
    project.write("tables/q/all.sql", '--| checks = ["references(k, raw.still.k)"]\nfrom raw.t')
    project.write("tables/q/warned.sql", '--| warn = ["k > 1"]\nfrom raw.t')
    project.run()
    project.write("tables/raw/still.csv", "k\n5\n")
    project.write("tables/raw/t/2.csv", "k\n5\n")
    steps = {step["name"]: step for step in project.json("run", code=1)["steps"]}
    assert steps["q.all"]["error"]["message"].endswith("1 row of 2")
    assert steps["q.warned"]["warnings"][0]["message"].endswith("1 row of 2")
