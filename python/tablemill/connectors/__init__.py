"""Clients for the systems whose only good library is in Python. The engine decides what they do.

Each function takes a `place`: a table, and how to reach it. Rows come and go as Parquet files.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Place = dict[str, Any]
# A data file of a lake, or None for a table that has none, and the local file to write.
Wanted = Sequence[tuple[str | None, str]]

BATCH_ROWS = 122_880
MARK = "tablemill"
_AT_ONCE = 4


def read_files(files: list[str], schema: str) -> pa.RecordBatchReader:
    """Streams Parquet files. `schema` is an Arrow stream without rows, in hexadecimal."""
    target = pa.ipc.open_stream(bytes.fromhex(schema)).schema
    batches = (
        batch.cast(target) for file in files for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS)
    )
    return pa.RecordBatchReader.from_batches(target, batches)


def save(path: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        held: list[pa.RecordBatch] = []
        rows = 0
        # Each write is a row group, and a server's batches can be very small.
        for batch in batches:
            held.append(batch.cast(schema))
            if (rows := rows + len(batch)) >= BATCH_ROWS:
                writer.write_table(pa.Table.from_batches(held))
                held, rows = [], 0
        writer.write_table(pa.Table.from_batches(held, schema))


def save_each(files: Wanted, schema: pa.Schema, read: Callable[[str], Iterable[pa.RecordBatch]]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda file: save(file[1], schema, read(file[0]) if file[0] else []), files))


@contextlib.contextmanager
def without_cloud_variables() -> Iterator[None]:
    """Libraries mix these into the credentials that they are given."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if _is_cloud_variable(name)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _is_cloud_variable(name: str) -> bool:
    return name.startswith(("AWS_", "AZURE_", "GOOGLE_")) and name != "AWS_EC2_METADATA_DISABLED"
