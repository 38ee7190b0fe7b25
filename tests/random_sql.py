"""Seeded random queries. Each gives the columns of `COLUMNS`, so that any can be read by any other."""

from dataclasses import dataclass

COLUMNS = "k, g, v, d, f, day"

CONDITIONS = [
    "v > 0",
    "g is not null",
    "k % 3 != 1 or k is null",
    "day >= date '2026-01-10'",
    "d between -20 and 60",
    "g in ('a', 'B', '')",
    "f < 3.3",
]
# Floats stay multiples of a quarter, so their sums are the same in any order.
VALUES = {
    "k": ["k", "k", "(k + 1) % 7", "coalesce(k, 0)"],
    "g": ["g", "g", "upper(g)", "nullif(g, 'a')", "case when v > 0 then g else 'low' end"],
    "v": ["v", "v", "v % 50 * 2", "abs(v) - k", "if(v > 0, v, fdiv(v, 2)::bigint)"],
    "d": ["d", "d", "-d", "round(d, 1)"],
    "f": ["f", "f", "f * 2", "coalesce(f, 0.25)"],
    "day": ["day", "day", "day + 1", "date_trunc('week', day)::date"],
}
# DuckDB's average of decimals differs in its last digit from one plan to another, so that is never kept.
TOTALS = {
    "k": ["count(*) % 7", "max(k)", "count(g) % 5", "count_if(v > 0) % 7"],
    "g": ["min(g)", "max(g)", "bool_or(v > 0)::varchar", "bool_and(v > -90)::varchar"],
    "v": ["sum(v)", "count(*)", "sum(v) filter (where f > 0)", "max(v) - min(v)", "floor(avg(v))::bigint"],
    "d": ["sum(d)", "min(d)", "coalesce(sum(d), 0) + count(*)", "(avg(d) + 1e-9)::decimal(12, 2)"],
    "f": ["sum(f)", "max(f)", "floor(avg(f) * 4) / 4"],
    "day": ["min(day)", "max(day)"],
}
OTHER_TOTALS = [
    "count(distinct v)",
    "quantile_disc(v, 0.5)",
    "len(list(v))",
    # These are macros that hide an aggregate.
    "floor(wavg(v, 1))::bigint",
    "floor(main.weighted_avg(v, 2))::bigint",
    "round(geomean(abs(v) + 1) + 0.123)::bigint",
    "json_array_length(json_group_array(v))::bigint",
]
# They may be built in full, but must be right either way.
DOUBTFUL_REPORTS = [
    "select 'eu' as region from {} group by all",
    "select 1 as one, one + 1 as two from {} group by all",
    "select 'eu' as region from {} group by all having count(*) > 1",
    "select 'eu' as region from {} having 1 = 1",
    "select g as t, count(*) as n from {} as t group by t, g",
    "select -k as k, rank() over (order by k) as place from {} as t group by t.k",
    "select (select max(t.v)) as top from {} as t",
    "select max(columns('^[kv]$')) from {}",
]


@dataclass
class Sql:
    text: str
    joins: int = 0
    is_plain: bool = True
    """Whether it has only filters, projections, `union all` and inner joins."""
    is_maintained: bool = True
    """Whether it must be incremental when its tables only grow."""


def both(text, left, right, *, joins=0, plain=True):
    is_plain = plain and left.is_plain and right.is_plain
    joins = left.joins + right.joins + joins if joins else max(left.joins, right.joins)
    return Sql(text, joins, is_plain, is_plain)


class Queries:
    def __init__(self, pick, tables):
        """`tables` gives, for each that may be read, the number of joins that made it."""
        self.pick, self.tables, self.ctes = pick, tables, []

    def query(self):
        self.ctes = []
        sql = self.pick.choice([self.rows, self.rows, self.groups, self.report])(self.pick.randint(1, 3))
        if self.ctes:
            sql.text = f"with {', '.join(f'{name} as ({cte.text})' for name, cte in self.ctes)}\n{sql.text}"
        # Such a `with` makes a full build even inside a table that nothing reads.
        sql.is_maintained &= "(with own as" not in sql.text
        return sql

    def source(self, depth):
        """Something to put after `from`."""
        if depth <= 0:
            known = [(name, Sql(name, joins)) for name, joins in self.tables.items()]
            name, sql = self.pick.choice(known + self.ctes * 2)
        else:
            sql = (self.groups if self.pick.random() < 0.08 else self.rows)(depth - 1)
            name = f"({sql.text})"
            if self.pick.random() < 0.5:
                name = f"w{len(self.ctes)}"
                self.ctes.append((name, sql))
        return Sql(name, sql.joins, sql.is_plain, sql.is_maintained)

    def rows(self, depth):
        pick, source = self.pick, self.source(depth)
        kinds = {
            self.filtered: 8,
            self.union: 4,
            self.join: 8,
            self.other: 1,
            self.qualified: 2,
            self.shadowed: 2,
        }
        kind = pick.choices(list(kinds), list(kinds.values()))[0]
        return kind(source, self.source(pick.randint(0, depth)))

    def filtered(self, source, _):
        items = ", ".join(f"{self.pick.choice(ways)} as {name}" for name, ways in VALUES.items())
        text = f"select {items} from {source.text} where {self.pick.choice(CONDITIONS)}"
        return Sql(text, source.joins, source.is_plain, source.is_maintained)

    def union(self, left, right):
        second = self.pick.choice([f"select {COLUMNS}", "by name select day, k, v::double as f, g"])
        return both(f"select {COLUMNS} from {left.text} union all {second} from {right.text}", left, right)

    def join(self, left, right):
        if left.joins + right.joins >= 2:
            return self.filtered(left, right)
        kind = self.pick.choices(["inner", "left", "right", "full", "semi", "anti"], [20, 2, 1, 1, 1, 1])[0]
        on = self.pick.choice(
            ["using (k)", "on x.k = y.k and x.v < y.v", "on x.k = y.k and x.g is not distinct from y.g"]
        )
        y = "x" if kind in ("semi", "anti") else "y"
        items = f"x.k, {y}.g, x.v % 100 + {y}.v % 100 as v, {y}.d, x.f, {y}.day"
        text = f"select {items} from {left.text} as x {kind} join {right.text} as y {on}"
        return both(text, left, right, joins=1, plain=kind == "inner")

    def table(self):
        """A table's name, and the same without its collection."""
        name = self.pick.choice([name for name, joins in self.tables.items() if joins == 0])
        return name, name.split(".")[1]

    def qualified(self, *_):
        """Names each column in one of the ways that SQL allows."""
        name, short = self.table()
        qualifiers = ["", f"{short}.", f"{name}.", f"{name.upper()}."]
        items = ", ".join(self.pick.choice(qualifiers) + column for column in VALUES)
        return Sql(f"select {items} from {name} where {self.pick.choice(qualifiers)}v > -50")

    def shadowed(self, other, _):
        """Gives the name of a table, or of a column, a second meaning."""
        (name, short), pick = self.table(), self.pick
        rows, exists = f"select {COLUMNS} from {name}", pick.choice(["exists", "not exists"])
        text = pick.choice(
            [
                f"{rows} where {exists} (from {other.text} as {short} where {short}.k = {name}.k and v > 50)",
                f"{rows} where {exists} (from range(3) as {short}(k) where {short}.k = {name}.k)",
                f"{rows} where {exists} (from (select {{'k': 1}} as {short}) where {name}.k = 1)",
                f"{rows} where [{name}.k for {short} in [{{'k': 2}}]][1] > 2",
                f"with {short} as (select 1 as k) {rows} where {name}.k not in (from {short})",
                f"select k, g, z as v, d, f, day from {name},"
                " (with own as (select v as z) select z from range(2) as r(v), own)",
                "select n as k, 'a' as g, 1::bigint as v, 0.5 as d, 0::double as f, "
                "date '2026-01-01' as day from"
                f" range(2) as {short}(k), (select {short}.k + count(*) % 3 as n from {name} group by k)",
            ]
        )
        return Sql(f"select * from ({text})", other.joins, False, False)

    def other(self, left, right):
        a, b = f"select {COLUMNS} from {left.text}", f"select {COLUMNS} from {right.text}"
        text = self.pick.choice(
            [
                f"select distinct k, g, 1::bigint as v, 0.5 as d, 0::double as f, day from {left.text}",
                f"{a} where k in (select k from {right.text} where v > 60)",
                f"{a} as o where not exists (from {right.text} as i where i.k = o.k and i.v > o.v + 120)",
                f"{a} where v > (select avg(v) from {right.text})",
                f"select k, g, sum(v) over (partition by k) as v, d, f, day from {left.text}",
                f"select k, g, unnest([v, 1]) as v, d, f, day from {left.text}",
                f"select k, g, u as v, d, f, day from {left.text}, unnest([v, k]) as each(u)",
                f"({a} order by all limit 20)",
                f"{a} union {b}",
                f"{a} except all {b}",
            ]
        )
        return both(text, left, right, plain=False)

    def groups(self, depth):
        pick, source = self.pick, self.source(depth)
        keys = pick.sample(["k", "g", "day"], pick.choice([0, 1, 1, 2, 3]))
        values = {name: pick.choice(VALUES[name] if name in keys else TOTALS[name]) for name in VALUES}
        is_known = pick.random() < 0.9
        if not is_known:
            values["v"] = pick.choice(OTHER_TOTALS)
        positions = [str(list(VALUES).index(key) + 1) for key in keys]
        group_by = pick.choice(["all", ", ".join(positions), ", ".join(values[key] for key in keys)])
        text = (
            f"select {', '.join(f'{value} as {name}' for name, value in values.items())} from {source.text}"
        )
        text += pick.choice(["", f" where {pick.choice(CONDITIONS)}"]) + (
            f" group by {group_by}" if keys else ""
        )
        text += pick.choice(["", "", " having count(*) > 1", " having sum(d) > 0 or min(f) < 0"])
        return Sql(text, source.joins, False, source.is_plain and is_known)

    def report(self, depth):
        """A `group by` as people end a query with. No other query can read it."""
        source = self.source(depth)
        if self.pick.random() < 0.25:
            return Sql(self.pick.choice(DOUBTFUL_REPORTS).format(source.text), 9, False, False)
        text = self.pick.choice(
            [
                "select 'eu' as region, count(*) as n from {} where v > 90 group by all",
                "select 'eu' as region, max(v) as v from {} where v > 90 group by 1",
                "select t.k, count(*) as t from {} as t group by all order by t desc, k",
                "select g, k, sum(v) as v, count(*), min(day), max(f) from {} group by g, k",
                "select day, sum(d) as total, count(*) as n from {} group by day order by day desc",
                "select g, avg(v), avg(d)::float as d, avg(f), mean(k) from {} group by all",
                "select count(*) as n, sum(d) as total, total / n as each, 'all' as label from {}",
                "select month(day) as m, sum(v) as v from {} group by m having v > 0 order by v, m",
                "select sum(v) as total from {} group by k, g order by total limit 5",
                "select k, k * 2 as twice, rank() over (order by sum(v)) as place from {} group by k",
                "select t.day, count(*) from {} as t group by day order by sum(t.v), day",
            ]
        )
        return Sql(text.format(source.text), 9, False, source.is_plain)
