"""Writes the project and store that `tests/connect/test_released_store.py` opens.

Run it with the Python of the release whose store is wanted. The archive is named after that release:

    python tests/released/write_store.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "connect")]

import servers  # noqa: E402
import systems  # noqa: E402
from support import Project  # noqa: E402

# A cursor belongs to its database's address, so the test needs the same one.
PORT = 25871
PASSWORD = {"TABLEMILL_SECRET_PASSWORD": servers.POSTGRES_PASSWORD}
SETTINGS = f"""
[connections.out]
url = "out"

[connections.app]
type = "postgres"
host = "127.0.0.1"
port = {PORT}
database = "postgres"
user = "tester"
password = {{ secret = "password" }}

[sources."raw.live"]
connection = "app"
table = "live"
cursor = "seen"
key = ["id"]
"""
NEW_EVENTS = '--| inputs = { events = "raw.events@NEW" }\n'
QUERIES = {
    "appended": '--| write = "append"\n'
    '--| deliver = [{ connection = "out", path = "appended", format = "csv" }]\n'
    f"{NEW_EVENTS}select id, amount from events",
    "snapshots": '--| write = "append"\nselect count(*) as accounts from raw.accounts',
    "upserted": '--| write = "upsert"\n--| key = ["id"]\n--| timestamp = "changed"\nfrom raw.accounts',
    "reinserted": f'--| write = "delete_insert"\n--| key = ["shop"]\n{NEW_EVENTS}select shop, id from events',
    "partitioned": f'--| write = "replace_partitions"\n--| partition = ["day"]\n{NEW_EVENTS}'
    "select day, id from events",
    "history": '--| write = "scd2"\n--| key = ["id"]\n--| timestamp = "changed"\nfrom raw.accounts',
    "own": f"{NEW_EVENTS}select id from events union all select id from m.own",
    "totals": '--| checks = ["unique(shop)"]\n--| deliver = [{ connection = "out", path = "totals.csv" }]\n'
    "select shop, avg(amount) as basket from raw.events group by shop",
}
COUNTER = """
import pyarrow as pa

@tm.transform(inputs={"events": "raw.events"}, write="append")
def counter(events: pa.Table, ctx: tm.Context):
    ctx.state["runs"] = ctx.state.get("runs", 0) + 1
    return pa.table({"run": [ctx.state["runs"]]})
"""


def add_events(project, day, *rows):
    lines = "".join(f"{id},{shop},{amount},2026-01-0{day}\n" for id, shop, amount in rows)
    project.write(f"tables/raw/events/{day}.csv", "id,shop,amount,day\n" + lines)


def write(project, database):
    for name, query in QUERIES.items():
        project.write(f"tables/m/{name}.sql", query)
    project.python("tables/m/counter.py", COUNTER)

    database.execute("create table live (id int, plan text, seen int)")
    database.execute("insert into live values (1, 'free', 1), (2, 'pro', 2)")
    add_events(project, 1, (1, "a", 10), (2, "b", 20))
    project.write("tables/raw/accounts.csv", "id,plan,changed\n1,free,2026-01-01\n2,pro,2026-01-01\n")
    project.write("tables/raw/places.csv", "zip\n00501\n10001\n")
    project.run()

    database.execute("delete from live where id = 1; insert into live values (3, 'team', 3)")
    add_events(project, 2, (3, "a", 30))
    project.write("tables/raw/accounts.csv", "id,plan,changed\n1,pro,2026-01-02\n")
    project.write("tables/raw/places.csv", "zip\n10001\n")
    project.run("--no-deliver")

    draft = project.write("tables/m/draft.sql", "select sum(amount) as amount from raw.events")
    project.run("m.draft", "--branch", "dev")
    draft.unlink()


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.postgresql(PORT) as port,
    ):
        project = Project(Path(folder, "project"), SETTINGS)
        project.env = PASSWORD
        write(project, systems.Postgres(port))
        release = project.call("--version").stdout.split()[-1]
        # It holds paths of this machine, and is safe to lose.
        (project.root / ".tablemill/cache.json").unlink()
        # The marks of delivered files are extended attributes.
        subprocess.run(
            ["tar", "--xattrs", "-czf", HERE / f"{release}.tar.gz", "-C", folder, "project"], check=True
        )


if __name__ == "__main__":
    main()
