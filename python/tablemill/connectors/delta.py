"""Delta tables, through `deltalake`."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
from deltalake.exceptions import TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector, PyFileSystem

from tablemill._errors import refusal
from tablemill.connectors import (
    BATCH_ROWS,
    MARK,
    Place,
    Wanted,
    read_files,
    save_each,
    without_cloud_variables,
)

_READABLE = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
# Commits that leave the rows as they are.
_UPKEEP = {"OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES"}


def _open(place: Place, version: int | None = None) -> DeltaTable:
    return DeltaTable(place["url"], version=version, storage_options=place["options"])


def _find(place: Place) -> DeltaTable | None:
    try:
        return _open(place)
    except TableNotFoundError:
        return None


def _data_files(table: DeltaTable) -> dict[str, dict[str, Any]]:
    actions = pa.table(table.get_add_actions())
    telling = [name for name in ("path", "partition", "deletion_vector") if name in actions.column_names]
    return {unquote(action["path"]): action for action in actions.select(telling).to_pylist()}


@without_cloud_variables()
def list_files(place: Place) -> dict[str, Any]:
    table = _open(place)
    if unknown := set(table.protocol().reader_features or []) - _READABLE:
        features = ", ".join(sorted(unknown))
        raise refusal(
            f"the Delta table uses {features}, which cannot be read", "copy it to a table without that"
        )
    return {
        "version": table.version(),
        "shape": f"{table.metadata().id} {table.schema().to_json()}",
        "files": {path: repr(action) for path, action in _data_files(table).items()},
    }


@without_cloud_variables()
def fetch(place: Place, version: int, files: Wanted) -> None:
    """Reads single data files, which the library's own scan cannot be asked for."""
    table = _open(place, version)
    fields = json.loads(table.schema().to_json())["fields"]
    schema = pa.schema(table.schema().to_arrow())
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    actions = _data_files(table)
    storage = PyFileSystem(DeltaStorageHandler(place["url"], place["options"]))
    masks = _masks(table, [path for path, _ in files if path and actions[path].get("deletion_vector")])

    def read(path: str) -> Iterator[pa.RecordBatch]:
        file = pq.ParquetFile(
            storage.open_input_file(path), coerce_int96_timestamp_unit="us", pre_buffer=True
        )
        partition, start = actions[path].get("partition") or {}, 0
        for batch in file.iter_batches(BATCH_ROWS):
            stored = _columns(batch.to_struct_array(), fields, list(schema), mapping)
            columns = [
                pa.repeat(pa.scalar(partition[field.name], field.type), len(batch))
                if field.name in partition
                else column
                for field, column in zip(schema, stored, strict=True)
            ]
            rows = pa.RecordBatch.from_arrays(columns, schema=schema)
            if path in masks:
                # A mask ends after the last deleted row.
                kept = masks[path][start : start + len(batch)]
                rows = rows.filter(pa.concat_arrays([kept, pa.repeat(True, len(batch) - len(kept))]))
            start += len(batch)
            yield rows

    save_each(files, schema, read)


def _masks(table: DeltaTable, paths: list[str]) -> dict[str, pa.Array]:
    """For each of `paths`, which of its rows have not been deleted."""
    if not paths:
        return {}
    vectors = pa.table(table.deletion_vectors())
    root = unquote(table.table_uri).rstrip("/")
    found = {
        unquote(uri.as_py()).removeprefix(f"{root}/"): mask.values
        for uri, mask in zip(*vectors.columns, strict=True)
    }
    return {path: found[path] for path in paths}


def _columns(
    stored: pa.StructArray, fields: list[Any], wanted: list[pa.Field], mapping: str
) -> list[pa.Array]:
    """The table's columns, or a struct's fields, from a file that may name them otherwise or lack some."""
    positions: dict[Any, int] = {}
    for position, field in enumerate(stored.type):
        identifier = (field.metadata or {}).get(b"PARQUET:field_id", -1)
        positions[int(identifier) if mapping == "id" else field.name.lower()] = position
    columns = []
    for field, target in zip(fields, wanted, strict=True):
        name = field["metadata"]["delta.columnMapping.physicalName"] if mapping == "name" else field["name"]
        at = positions.get(field["metadata"]["delta.columnMapping.id"] if mapping == "id" else name.lower())
        if at is None:
            columns.append(pa.nulls(len(stored), target.type))
        else:
            columns.append(_values(stored.field(at), field["type"], target.type, mapping))
    return columns


def _values(stored: pa.Array, described: Any, kind: pa.DataType, mapping: str) -> pa.Array:
    if isinstance(described, str):
        return stored.cast(kind)
    nulls = stored.is_null()
    if described["type"] == "struct":
        return pa.StructArray.from_arrays(
            _columns(stored, described["fields"], list(kind), mapping), fields=list(kind), mask=nulls
        )
    if described["type"] == "array":
        items = _values(stored.values, described["elementType"], kind.value_type, mapping)
        return pa.ListArray.from_arrays(stored.offsets.cast(pa.int32()), items, type=kind, mask=nulls)
    keys = _values(stored.keys, described["keyType"], kind.key_type, mapping)
    items = _values(stored.items, described["valueType"], kind.item_type, mapping)
    return pa.MapArray.from_arrays(stored.offsets, keys, items, type=kind, mask=nulls)


@without_cloud_variables()
def inspect(place: Place) -> dict[str, Any] | None:
    if (table := _find(place)) is None:
        return None
    if table.transaction_version(MARK) is None:
        return {"mark": None}
    marks = (commit.get(MARK, "") for commit in table.history(50) if commit.get("operation") not in _UPKEEP)
    return {"mark": next(marks, "")}


@without_cloud_variables()
def write(place: Place, files: list[str], schema: str, append: bool, mark: str) -> None:
    table = _find(place)
    # Two commits of one application conflict, so of two writers that saw the same table, one fails.
    turn = Transaction(MARK, table.version() + 1 if table else 0)
    properties = CommitProperties(custom_metadata={MARK: mark}, app_transactions=[turn])
    rows = read_files(files, schema)
    if table is None:
        write_deltalake(place["url"], rows, storage_options=place["options"], commit_properties=properties)
    elif append:
        write_deltalake(table, rows, mode="append", commit_properties=properties)
    else:
        write_deltalake(table, rows, mode="overwrite", schema_mode="overwrite", commit_properties=properties)


@without_cloud_variables()
def remove(place: Place) -> None:
    storage = PyFileSystem(DeltaStorageHandler(place["url"], place["options"]))
    for file in storage.get_file_info(FileSelector("", recursive=True)):
        if file.is_file:
            storage.delete_file(file.path)
