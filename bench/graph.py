"""Many small steps: what the tool itself costs. Every time is that of a whole command."""

import random
import shutil
from collections.abc import Callable, Iterator
from functools import partial

from harness import Bench, Comparison, first_row, require_equal, tablemill, timed

WIDTH = 20
ANSWER = "select count(*), sum(v)::bigint from {}"


def queries(count: int, name: Callable[[str], str]) -> dict[str, str]:
    """Layers of steps over 1,000 rows, each joining two of the layer before."""
    pick = random.Random(count)
    steps = {
        f"s{n}": f"select i as id, i * {n + 3} % 101 as v from range(1000) as t(i)" for n in range(WIDTH)
    }
    for n in range(WIDTH, count):
        a, b = (name(f"s{n // WIDTH * WIDTH - 1 - back}") for back in pick.sample(range(WIDTH), 2))
        steps[f"s{n}"] = (
            f"select a.id, (a.v + b.v + {n}) % 1009 as v from {a} as a join {b} as b on a.id = b.id"
        )
    return steps


def ours(bench: Bench, count: int) -> tuple[float, float]:
    root = bench.project(
        f"ours{count}", {f"tables/g/{step}.sql": sql for step, sql in queries(count, "g.{}".format).items()}
    )
    run = partial(tablemill, root, "run")
    return timed(run, times=3, before=lambda: shutil.rmtree(root / ".tablemill", ignore_errors=True)), timed(
        run, times=9
    )


def measure(bench: Bench) -> Iterator[Comparison]:
    cold, idle = ours(bench, 300)
    answer = first_row(bench.folder / "ours300", ANSWER.format("g.s299"))

    dbt = bench.dbt("dbt", queries(300, "{{{{ ref('{}') }}}}".format))
    dbt_cold = timed(lambda: dbt("run"))
    shutil.copytree(bench.folder / "dbt/target", bench.folder / "dbt/state")
    dbt_idle = timed(lambda: dbt("run", "--select", "state:modified+", "--state", "state"), times=3)
    require_equal(answer, bench.ask_duckdb("dbt", bench.folder / "dbt/db.duckdb", ANSWER.format("s299")))

    plan = bench.sqlmesh("sqlmesh", "g", queries(300, "g.{}".format))
    mesh_cold, mesh_idle = timed(plan), timed(plan, times=3)
    require_equal(
        answer, bench.ask_duckdb("sqlmesh", bench.folder / "sqlmesh/db.duckdb", ANSWER.format("g.s299"))
    )

    for peer, theirs in (("dbt-duckdb", dbt_cold), ("SQLMesh", mesh_cold)):
        yield Comparison("300 SQL steps, from nothing", cold, peer, theirs, at_least=10)
    for peer, theirs in (("dbt-duckdb", dbt_idle), ("SQLMesh", mesh_idle)):
        yield Comparison("300 SQL steps, nothing to do", idle, peer, theirs, at_least=50)
    large_cold, large_idle = ours(bench, 3000)
    yield Comparison("3,000 SQL steps, from nothing", large_cold, "300 steps", cold, at_most=12)
    yield Comparison("3,000 SQL steps, nothing to do", large_idle, "300 steps", idle, at_most=12)
