"""Delta tables, through `deltalake`."""

import contextlib
import json
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema, Transaction, write_deltalake
from deltalake.exceptions import TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from deltalake.transaction import AddAction, create_table_with_add_actions
from pyarrow.fs import FileSelector, PyFileSystem

from tablemill._errors import refusal
from tablemill.connectors import (
    MARK,
    Place,
    Wanted,
    batches_of,
    read_files,
    save_each,
    schema_of,
    side_by_side,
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
# Those that ask nothing of a writer's files.
_UNDEMANDING = {"appendOnly", "invariants", "timestampNtz"}


def _folder(place: Place) -> Path | None:
    """Where the table is, if that is on this machine."""
    return Path(unquote(urlsplit(place["url"]).path)) if place["url"].startswith("file:") else None


def _storage(place: Place) -> PyFileSystem:
    return PyFileSystem(DeltaStorageHandler(place["url"], place["options"]))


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
    storage = _storage(place)
    masks = _masks(table, [path for path, _ in files if path and actions[path].get("deletion_vector")])

    def read(path: str) -> Iterator[pa.RecordBatch]:
        file = pq.ParquetFile(
            storage.open_input_file(path), coerce_int96_timestamp_unit="us", pre_buffer=True
        )
        partition, start = actions[path].get("partition") or {}, 0
        for batch in batches_of(file):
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
    marks = (commit.get(MARK) for commit in table.history(50) if commit.get("operation") not in _UPKEEP)
    if mark := next(marks, None):
        return {"mark": mark}
    earlier = (commit[MARK] for commit in table.history() if MARK in commit)
    return {"mark": next(earlier, ""), "is_altered": True}


@without_cloud_variables()
def write(place: Place, files: list[str], schema: str, append: bool, mark: str) -> None:
    table = _find(place)
    # Two commits of one application conflict, so of two writers that saw the same table, one fails.
    turn = Transaction(MARK, table.version() + 1 if table else 0)
    properties = CommitProperties(custom_metadata={MARK: mark}, app_transactions=[turn])
    columns = schema_of(schema)
    if not _takes_as_they_are(table, files, columns):
        rows = pa.RecordBatchReader.from_batches(columns, read_files(files, columns))
        how: dict[str, Any] = (
            {"mode": "append"} if append else {"mode": "overwrite", "schema_mode": "overwrite"}
        )
        how = how if table else {"storage_options": place["options"]}
        write_deltalake(table or place["url"], rows, commit_properties=properties, **how)
    elif table:
        mode = "append" if append else "overwrite"
        table.create_write_transaction(
            [*_upload(place, files)], mode, table.schema(), commit_properties=properties
        )
    else:
        added, how = (
            _upload(place, files),
            {"storage_options": place["options"], "commit_properties": properties},
        )
        create_table_with_add_actions(place["url"], Schema.from_arrow(columns), added, **how)


def _takes_as_they_are(table: DeltaTable | None, files: list[str], columns: pa.Schema) -> bool:
    """Whether the files can join the table byte for byte. If not, the library writes their rows again."""
    leaves = (str(leaf.logical_type) for file in files for leaf in pq.read_metadata(file).schema)
    if any(leaf.startswith("Timestamp") and "microseconds" not in leaf for leaf in leaves):
        return False
    if table is None:
        return True
    protocol = table.protocol()
    features = set(protocol.writer_features or [])
    is_plain = protocol.min_writer_version <= 2 or (
        protocol.min_writer_version == 7 and features <= _UNDEMANDING
    )
    has_columns = json.loads(table.schema().to_json()) == json.loads(Schema.from_arrow(columns).to_json())
    return is_plain and has_columns and not table.metadata().partition_columns


def _upload(place: Place, files: list[str]) -> list[AddAction]:
    if folder := _folder(place):
        folder.mkdir(parents=True, exist_ok=True)
    # Its own stream takes only `bytes`, which PyArrow's wrapper does not give it.
    storage = DeltaStorageHandler(place["url"], place["options"])._handler

    def upload(file: str) -> AddAction:
        name = f"part-{uuid.uuid4()}.parquet"
        with open(file, "rb") as source, contextlib.closing(storage.open_output_stream(name)) as sink:
            shutil.copyfileobj(source, sink, 8 << 20)
            return AddAction(name, source.tell(), {}, time.time_ns() // 1_000_000, True, _statistics(file))

    return list(side_by_side(upload, [file for file in files if pq.read_metadata(file).num_rows]))


def _statistics(file: str) -> str:
    """Bounds only of integers and dates: those of other types are rounded, cut short or blind to NaN."""
    footer = pq.read_metadata(file)
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for position, leaf in enumerate(footer.schema):
        groups = [
            footer.row_group(group).column(position).statistics for group in range(footer.num_row_groups)
        ]
        if leaf.path != leaf.name or not all(group and group.has_null_count for group in groups):
            continue
        found["nullCount"][leaf.name] = sum(group.null_count for group in groups)
        is_whole = leaf.physical_type in ("INT32", "INT64") and leaf.logical_type.type in (
            "NONE",
            "INT",
            "DATE",
        )
        if is_whole and all(group.has_min_max for group in groups):
            # A date that Python lacks leaves its column without bounds.
            with contextlib.suppress(OverflowError, ValueError):
                bounds = min(group.min for group in groups), max(group.max for group in groups)
                found["minValues"][leaf.name], found["maxValues"][leaf.name] = bounds
    return json.dumps(found, default=str)


@without_cloud_variables()
def remove(place: Place) -> None:
    if folder := _folder(place):
        return shutil.rmtree(folder)
    storage = _storage(place)
    for file in storage.get_file_info(FileSelector("", recursive=True)):
        if file.is_file:
            storage.delete_file(file.path)
