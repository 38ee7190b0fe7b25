"""Table functions: against a plain model, over every type, and at their limits. See also `cases/udtf.txt`."""

import random
import shutil
import signal
import sys
import textwrap

import pytest
from support import CHECKOUT, is_running, wait_until

from tablemill._udtf.traits import keeps_no_state

TRAILS = """
import pandas as pd
import pyarrow as pa

@tm.udtf(columns="trail bigint[]")
class ByRow:
    def __init__(self):
        self.seen = []

    def process(self, id):
        self.seen.append(id)
        return [(self.seen[-2:],)] * (id % 3)

    def end_partition(self):
        yield (self.seen,)

@tm.udtf(columns="trail bigint[]")
class ByFrame:
    def end_partition(self, frame: pd.DataFrame):
        return {"trail": [frame.id.tolist()]}

@tm.udtf(columns="twice bigint", batch_rows=700)
class ByBatch:
    def process(self, batch: pa.RecordBatch):
        return (pa.array([2 * id for id in batch["id"].to_pylist()]),)
"""


@pytest.mark.parametrize("seed", range(3))
def test_partitions_give_what_a_plain_loop_does(project, seed):
    chance = random.Random(seed)
    keys = [None, *range([1, 40, 2000][seed])]
    rows = [(id, chance.choice(keys), chance.randrange(20)) for id in range(5000)]
    project.write(
        "tables/raw/t.csv", "id,k,d\n" + "".join(f"{id},{'' if k is None else k},{d}\n" for id, k, d in rows)
    )
    project.python("trails.py", TRAILS)
    for name in ("by_row", "by_frame", "by_batch"):
        project.write(
            f"tables/out/{name}.sql", f"from raw.t, table({name}(id) over (partition by k order by d desc))"
        )
    project.run()
    partitions = {}
    for row in sorted(rows, key=lambda row: -row[2]):
        partitions.setdefault(row[1], []).append(row)
    ends = [(None, key, None, [row[0] for row in rows]) for key, rows in partitions.items()]
    steps = [
        (*row, [each[0] for each in rows[max(at - 1, 0) : at + 1]])
        for rows in partitions.values()
        for at, row in enumerate(rows)
        for _ in range(row[0] % 3)
    ]
    assert sorted(project.rows("from out.by_row"), key=repr) == sorted(steps + ends, key=repr)
    assert sorted(project.rows("from out.by_frame"), key=repr) == sorted(ends, key=repr)
    assert sorted(project.rows("from out.by_batch")) == [(*row, 2 * row[0]) for row in rows]


@pytest.mark.parametrize(
    "query",
    [
        "with s as ({made}), w as (from s, table(by_batch(s.id))) select count(*) from w join s using (tag)",
        "with s as ({made}), a(id, t) as (from s), b as (from S)\n"
        "select count(*) from (from a, table(by_batch(id))) join b on t = tag",
        'with "s s" as ({made}) select count(*) from "s s" a, table(by_batch(id)) where tag in '
        '(with s as (select tag from "s s") from s)',
    ],
)
def test_a_call_and_its_query_see_the_same_rows_of_a_with_table(project, query):
    project.python("trails.py", TRAILS)
    made = "select range as id, uuid() as tag -- Random.\nfrom range(5)"
    project.write("tables/out/n.sql", query.format(made=made))
    project.run()
    assert project.rows("from out.n") == [(5,)]


VALUES = {
    "boolean": ["true"],
    "tinyint": ["-128"],
    "uinteger": ["4294967295"],
    "bigint": ["9223372036854775807", "-9223372036854775808"],
    "ubigint": ["18446744073709551615"],
    "float": ["0.1", "'nan'"],
    "double": ["0.1", "'-0.0'", "'nan'", "'-inf'", "5e-324"],
    "decimal(38,10)": ["'-1234567890123456789012345678.0123456789'", "0"],
    "decimal(4,1)": ["-0.5"],
    "varchar": ["''", "'é😀' || chr(0)"],
    "blob": [r"'\x00\xFF'"],
    "uuid": ["'00000000-0000-4000-8000-0000000000ff'"],
    "json": ["""'{"b":[1,null,0.12345678901234567890123],"a":"é"}'""", "'false'"],
    "date": ["'0001-01-01'", "'9999-12-31'"],
    "time": ["'23:59:59.999999'"],
    "timestamp": ["'1969-12-31 23:59:59.999999'", "'9999-12-31'"],
    "timestamptz": ["'2020-01-01 00:00:00+05:30'"],
    "timestamp_ns": ["'2020-01-01 00:00:00.000001'"],
    "interval": ["to_microseconds(-1)"],
    "enum('low', 'high')": ["'high'"],
    "bigint[][]": ["[[9223372036854775807, null], [], null]"],
    "struct(a int, b date[])": ["{'a': null, 'b': ['2020-01-02']}"],
    "map(varchar, decimal(5,2))": ["map {'k': 1.25, 'n': null}", "map {}"],
}


@pytest.mark.parametrize("frame", [None, "pd.DataFrame", "pa.Table"])
@pytest.mark.parametrize("copies", [1, 200])
def test_values_of_every_type_come_back_unchanged(project, frame, copies):
    columns = ", ".join(f"c{at} {kind}" for at, kind in enumerate(VALUES))
    method = (
        f"def process(self, frame: {frame}): return frame" if frame else "def process(self, *row): yield row"
    )
    project.python(
        "same.py",
        f"import pandas as pd, pyarrow as pa\n@tm.udtf(columns={columns!r})\nclass Same:\n  {method}",
    )
    rows = (
        ", ".join(
            f"({[*values, *['null'] * 6][row]})::{kind} as c{at}"
            for at, (kind, values) in enumerate(VALUES.items())
        )
        for row in range(6)
    )
    given = f"select v.* from ({' union all '.join(f'select {row}' for row in rows)}) v, range({copies})"
    pairs = project.rows(f"select a::varchar x, b::varchar y from ({given}) a, table(same(a.*)) b")
    assert len(pairs) == 6 * copies
    assert [after for _, after in pairs] == [before for before, _ in pairs]


MISFITS = [
    ("bigint", "2**63"),
    ("bigint", "2.0**63"),
    ("bigint", "'1'"),
    ("utinyint", "-1"),
    ("double", "2**53 + 1"),
    ("double", "Decimal('0.12345678901234567890123')"),
    ("decimal(5,2)", "1.005"),
    ("decimal(5,2)", "1000"),
    ("decimal(5,2)", "float('nan')"),
    ("boolean", "1"),
    ("varchar", "b'a'"),
    ("varchar", "chr(0xD800)"),
    ("date", "datetime(2020, 1, 1, 12)"),
    ("timestamp", "datetime(2020, 1, 1, tzinfo=UTC)"),
    ("timestamptz", "datetime(2020, 1, 1)"),
    ("timestamp", "__import__('pandas').Timestamp(1)"),
    ("int[]", "'12'"),
    ("int[]", "{1: 2}"),
    ("struct(a int)", "{'a': 1, 'b': 2}"),
    ("json", "float('nan')"),
    ("json", "{1: 1, '1': 2}"),
]


def test_a_value_that_would_change_is_refused(project):
    code = "from datetime import *\nfrom decimal import Decimal\n"
    for at, (kind, value) in enumerate(MISFITS):
        code += f"@tm.udtf(columns='c {kind}')\nclass F{at}:\n  def process(self): yield ({value},)\n"
        project.write(f"tables/out/f{at}.sql", f"from table(f{at}())")
    project.python("misfits.py", code)
    steps = project.json("run", "--keep-going", code=1)["steps"]
    assert len(steps) == len(MISFITS)
    for step in steps:
        assert step["error"] and "column `c` is" in step["error"]["message"], MISFITS[int(step["name"][5:])]


@pytest.mark.parametrize(
    "value", ["'infinity'::date", "'2020-01-01 00:00:00.000000001'::timestamp_ns", "interval 1 month"]
)
def test_an_argument_that_python_cannot_hold_is_refused(project, value):
    project.python("f.py", "@tm.udtf(columns='n int')\nclass F:\n  def process(self, given): yield (1,)")
    project.write("tables/a/b.sql", f"from table(f({value}))")
    assert "`given` holds" in project.error()


def test_rows_spread_over_workers_only_if_none_can_affect_another(project):
    project.python(
        "f.py",
        """
        import os, pathlib, time

        @tm.udtf(columns="worker int")
        class Meet:
            def process(self, n):
                pathlib.Path(f"{os.getpid()}.seen").touch()
                while len(list(pathlib.Path().glob("*.seen"))) < 2:
                    time.sleep(0.01)
                yield (os.getpid(),)

        @tm.udtf(columns="number int")
        class InAttribute:
            def process(self, n):
                self.count = getattr(self, "count", 0) + 1
                yield (self.count,)

        SEEN = []

        @tm.udtf(columns="number int")
        class InModule:
            def process(self, n):
                SEEN.append(n)
                yield (len(SEEN),)
        """,
    )
    project.write("tablemill.toml", "[run]\njobs = 2")
    project.write("tables/a/b.sql", "--| timeout = 60\nfrom range(100) t(n), table(meet(n))")
    project.run()
    assert project.rows("select count(distinct worker), count(*) from a.b") == [(2, 100)]
    for name in ("in_attribute", "in_module"):
        assert project.rows(f"select bool_and(number = n + 1) from range(9000) t(n), table({name}(n))") == [
            (True,)
        ]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_partition_and_its_output_stream_through_a_worker(project):
    project.python(
        "f.py",
        """
        @tm.udtf(columns="text text, peak bigint")
        class Copy:
            def process(self, text):
                yield text, None

            def end_partition(self):
                [line] = [line for line in open("/proc/self/status") if line.startswith("VmHWM")]
                yield None, 1024 * int(line.split()[1])
        """,
    )
    query = "select sum(strlen(text)), max(peak) from range(100000) t(n), table(copy(repeat('x', 4000) || n))"
    [(size, peak)] = project.rows(query)
    assert size > 400e6 and peak < size / 2


ENDLESS = """
import os, pathlib, time

@tm.udtf(columns="n int")
class Endless:
    def process(self, n):
        while n == 1 and not os.path.exists("pid"):
            time.sleep(0.01)
        assert n != 1
        pathlib.Path("new").write_text(str(os.getpid()))
        os.rename("new", "pid")
        while True:
            yield (n,)
"""


def test_ctrl_c_stops_an_endless_generator(project):
    project.python("f.py", ENDLESS)
    process = project.start("sql", "from table(endless(0))")
    wait_until((project.root / "pid").exists)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130
    wait_until(lambda: not is_running((project.root / "pid").read_text()))


def test_a_failure_in_one_worker_stops_the_others(project):
    project.python("f.py", ENDLESS)
    project.write("tablemill.toml", "[run]\njobs = 2")
    assert "AssertionError" in project.call("sql", "from range(2) t(i), table(endless(i))", code=1).stderr
    wait_until(lambda: not is_running((project.root / "pid").read_text()))


def test_a_script_that_uses_another_udtf_is_never_imported(project):
    project.write("script.py", "import tablemill as tm\nraise SystemExit\n@session.udtf\nclass One: ...")
    project.python(".venv/lib/one.py", "raise SystemExit\n@tm.udtf\nclass One: ...")
    project.python(
        "lib/deep/one.py", "@tm.udtf(columns='n int')\nclass One:\n  def process(self): yield (1,)"
    )
    assert project.rows("from table(one())") == [(1,)]


def test_the_example_splits_events_into_visits(project):
    shutil.copytree(
        CHECKOUT / "examples/sessions",
        project.root,
        ignore=shutil.ignore_patterns(".tablemill"),
        dirs_exist_ok=True,
    )
    project.run()
    assert project.rows("select visitor, pages from web.visits order by visitor, started_at") == [
        ("v1", ["/", "/pricing", "/docs"]),
        ("v1", ["/docs"]),
        ("v2", ["/pricing", "/signup"]),
        ("v2", ["/"]),
        ("v3", ["/", "/docs"]),
    ]
    project.run("--var", "idle_minutes=10")
    assert project.rows("select count(*) from web.visits") == [(8,)]


@pytest.mark.parametrize(
    ("body", "is_independent"),
    [
        ("yield (double(n) + LIMIT,)", True),
        ("yield from self.process(n - 1) if n else [(sqrt(4),)]", True),
        ("self.last = n", False),
        ("setattr(self, 'last', n)", False),
        ("QUEUE.append(n)", False),
        ("remember(n)", False),
        ("yield (count(),)", False),
    ],
)
def test_state_is_noticed_wherever_a_class_keeps_it(body, is_independent):
    code = f"""
        from collections import deque
        from math import sqrt

        LIMIT, QUEUE = 3, deque()
        double, remember = lambda n: 2 * n, lambda n: QUEUE.append(n)

        def counter():
            calls = 0
            def count():
                nonlocal calls
                calls += 1
                return calls
            return count

        count = counter()

        class Handler:
            def process(self, n):
                {body}
    """
    scope = {}
    exec(textwrap.dedent(code), scope)
    assert keeps_no_state(scope["Handler"]) is is_independent
