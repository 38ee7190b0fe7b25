"""Delivering 1 GB of Parquet and reading it back as a source, against each kind's own client in a script.

The servers are those of the tests. `DELIVERIES_MB` sets another size, and `DELIVERIES_KINDS` picks kinds.
"""

import contextlib
import importlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness import (
    CHECKOUT,
    HERE,
    PROGRAM,
    Bench,
    Comparison,
    command,
    cost,
    first_row,
    require_equal,
    tablemill,
)

ROW_BYTES = 520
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
            seconds, memory = cost([PROGRAM, "deliveries", "retry"], root)
            require_equal(*(command([*theirs, "size", name]) for name in ("ours", "theirs")))
            size = f"{file.stat().st_size / 1e9:.1f} GB"
            yield Comparison(f"Deliver {size} to {title}", seconds, peer, their_seconds, at_most=1.2)
            yield Comparison(f"Deliver {size} to {title}: memory", memory, peer, their_memory, unit="GB")

            source = f'[sources]\n"raw.notes" = {{ connection = "{kind}", {locator} }}'
            reader = bench.project("reader", {"tablemill.toml": "\n".join([*lines, source])})
            (seconds, _), (their_seconds, _) = (
                cost([PROGRAM, "run"], reader),
                cost([*theirs, "fetch", "fetched.parquet"], reader),
            )
            answer = "select count(*), sum(length(note))::bigint from {}".format
            require_equal(
                first_row(reader, answer("raw.notes")), first_row(reader, answer("'fetched.parquet'"))
            )
            shutil.rmtree(reader)
            yield Comparison(f"Read {size} from {title}", seconds, peer, their_seconds, at_most=1.2)
