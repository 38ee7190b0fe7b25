"""Delivering 1 GB of Parquet, against each kind's own client sending the same file from a script.

The servers are those of the tests. `DELIVERIES_MB` sets another size, and `DELIVERIES_KINDS` picks kinds.
"""

import contextlib
import importlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness import CHECKOUT, HERE, Bench, Comparison, command, require_equal, tablemill

ROW_BYTES = 280
ROWS = int(os.environ.get("DELIVERIES_MB", 1000)) * 1_000_000 // ROW_BYTES
NOISE = " || ".join(f"sha256((range + {turn * ROWS})::varchar)" for turn in range(8))
QUERY = f"select range as id, range * 0.25::double as amount, {NOISE} as note from range({ROWS})"
CLIENTS = ["azure-storage-blob", "boto3", "deltalake", "adbc-driver-postgresql", "pyarrow"]
CLIENTS += ["pyiceberg[pyarrow,pyiceberg-core,sql-sqlite]"]
# Each kind: what it is called, its own client, and what names a table of it.
KINDS = {
    "azure": ("Parquet on Azure", "azure-storage-blob", 'path = "ours.parquet"'),
    "s3": ("Parquet on S3", "boto3", 'path = "ours.parquet"'),
    "delta": ("Delta", "deltalake", 'path = "ours", format = "delta"'),
    "iceberg": ("Iceberg", "PyIceberg", 'table = "bench.ours"'),
    "postgres": ("PostgreSQL", "ADBC", 'table = "ours"'),
}


@contextlib.contextmanager
def connection(kind: str, folder: Path) -> Iterator[dict[str, str]]:
    """The settings of a connection to an empty place of this kind."""
    sys.path += [str(CHECKOUT / "tests"), str(CHECKOUT / "tests/connect")]
    servers: Any = importlib.import_module("servers")
    os.environ.update(servers.NO_CLOUD)
    folder.mkdir()
    if kind == "azure":
        with servers.azurite() as endpoint:
            keys = {"account_name": servers.AZURE_ACCOUNT, "account_key": servers.AZURE_KEY}
            yield {"url": "az://bench", "endpoint": endpoint} | keys
    elif kind == "s3":
        with servers.seaweedfs() as (endpoint, _):
            keys = {"access_key_id": servers.S3_KEY, "secret_access_key": servers.S3_SECRET}
            yield {"url": "s3://bench", "endpoint": endpoint} | keys
    elif kind == "postgres":
        password = quote(servers.POSTGRES_PASSWORD, "")
        with servers.postgresql() as port:
            yield {"url": f"postgresql://tester:{password}@{servers.HOST}:{port}/postgres"}
    elif kind == "iceberg":
        yield {"type": "iceberg", "uri": f"sqlite:///{folder}/catalog.db", "warehouse": folder.as_uri()}
    else:
        yield {"url": folder.as_uri()}
    shutil.rmtree(folder)


def cost(arguments: Sequence[str | Path], folder: Path) -> tuple[float, float]:
    """The seconds that a command takes, and the most gigabytes that any of its processes holds."""
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    require_equal(status, 0)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def measure(bench: Bench) -> Iterator[Comparison]:
    client = [bench.peer("clients", *CLIENTS) / "python", HERE / "peers/deliver.py"]
    root = bench.project("project", {"tables/big/notes.sql": QUERY})
    tablemill(root, "run")
    [file] = root.glob(".tablemill/data/??/*.parquet")
    for kind in os.environ.get("DELIVERIES_KINDS", " ".join(KINDS)).split():
        title, peer, locator = KINDS[kind]
        with connection(kind, bench.folder / kind) as settings:
            lines = [
                f"[connections.{kind}]",
                *(f"{key} = {json.dumps(value)}" for key, value in settings.items()),
            ]
            step = f'--| deliver = {{ connection = "{kind}", {locator} }}\n{QUERY}'
            bench.project("project", {"tablemill.toml": "\n".join(lines), "tables/big/notes.sql": step})
            tablemill(root, "run", "--no-deliver")
            theirs: list[str | Path] = [*client, kind, json.dumps(settings)]
            command([*theirs, "prepare"])
            their_seconds, their_memory = cost([*theirs, "send", file], root)
            seconds, memory = cost([Path(sys.executable).with_name("tablemill"), "deliveries", "retry"], root)
            require_equal(*(command([*theirs, "size", name]) for name in ("ours", "theirs")))
        work = f"Deliver {file.stat().st_size / 1e9:.1f} GB to {title}"
        yield Comparison(work, seconds, peer, their_seconds, at_most=1.2)
        yield Comparison(f"{work}: memory", memory, peer, their_memory, unit="GB")
