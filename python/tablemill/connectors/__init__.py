"""Clients for the systems whose only good library is in Python. The engine decides what they do.

Each function takes a `place`: a table, and how to reach it. Rows come and go as Parquet files.
"""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

Place = dict[str, Any]
# A data file of a lake, or None for a table that has none, and the local file to write.
Wanted = Sequence[tuple[str | None, str]]

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MARK = "tablemill"
_BATCH_ROWS = 16_384
_GROUP_ROWS = 245_760
_GROUP_BYTES = 32 << 20


def schema_of(text: str) -> pa.Schema:
    """From an Arrow stream without rows, in hexadecimal."""
    return pa.ipc.open_stream(bytes.fromhex(text)).schema


def read_files(files: list[str], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for file in files:
        yield from (batch.cast(schema) for batch in batches_of(pq.ParquetFile(file, pre_buffer=False)))


def batches_of(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    # Asked for all row groups at once, the reader keeps the bytes of those that it has passed.
    for group in range(file.num_row_groups):
        yield from file.iter_batches(_BATCH_ROWS, [group])


def gathered(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """The batches, as tables of about `size` bytes."""
    held: list[pa.RecordBatch] = []
    total = 0
    for batch in batches:
        held.append(batch)
        if (total := total + batch.nbytes) >= size:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if total:
        yield pa.Table.from_batches(held)


def side_by_side(
    work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = 4
) -> Iterator[Outcome]:
    """Like `map`, on threads. It takes at most one item more than it has threads for."""
    with ThreadPoolExecutor(at_once) as pool:
        begun: deque[Future[Outcome]] = deque()
        for item in items:
            if len(begun) == at_once:
                yield begun.popleft().result()
            begun.append(pool.submit(work, item))
        yield from (future.result() for future in begun)


def save(path: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        # Each write begins a row group, and a server's batches can be very small.
        for table in gathered((batch.cast(schema) for batch in batches), _GROUP_BYTES):
            writer.write_table(table, _GROUP_ROWS)


def save_each(files: Wanted, schema: pa.Schema, read: Callable[[str], Iterable[pa.RecordBatch]]) -> None:
    list(side_by_side(lambda file: save(file[1], schema, read(file[0]) if file[0] else []), files))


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
