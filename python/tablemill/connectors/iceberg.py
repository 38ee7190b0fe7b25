"""Iceberg tables, through PyIceberg."""

import itertools
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, _dataframe_to_data_files, schema_to_pyarrow
from pyiceberg.manifest import DataFile
from pyiceberg.table import FileScanTask, Table, Transaction

from tablemill._errors import refusal
from tablemill.connectors import MARK, Place, Wanted, gathered, read_files, save_each, schema_of, side_by_side

# By a location's scheme: properties of which one is needed, lest the library sign in as the machine.
_CREDENTIALS = {
    "s3": ["s3.access-key-id", "client.access-key-id", "s3.signer", "s3.anonymous"],
    "gs": ["gcs.oauth2.token"],
    "abfs": [
        "adls.account-key",
        "adls.sas-token",
        "adls.client-secret",
        "adls.connection-string",
        "adls.token",
    ],
}
# A data file's rows are in memory while it is written.
_FILE_BYTES = 128 << 20
_FILES_AT_ONCE = 2
_PROPERTY = f"{MARK}.mark"


def _catalog(place: Place) -> Catalog:
    # Not `load_catalog`, which adds whatever the machine's own configuration says.
    properties = dict(place["properties"])
    if place["identity"] == "anonymous":
        properties["s3.anonymous"] = "true"
    if place["is_rest"]:
        from pyiceberg.catalog.rest import RestCatalog

        return RestCatalog(place["catalog"], **properties)
    from pyiceberg.catalog.sql import SqlCatalog

    _require_credentials(place, place.get("location") or properties.get("warehouse", ""), properties)
    return SqlCatalog(place["catalog"], **properties)


def _require_credentials(place: Place, location: str, properties: dict[str, str]) -> None:
    for scheme, names in _CREDENTIALS.items():
        is_given = any(key.startswith(tuple(names)) for key in properties)
        if location.startswith(scheme) and not is_given and place["identity"] != "machine":
            hint = f'give the connection `{names[0]}`; or `identity = "machine"` to sign in as this machine'
            raise refusal(f"there are no credentials for `{location}`", hint)


def _open(place: Place, catalog: Catalog | None = None) -> Table:
    table = (catalog or _catalog(place)).load_table(tuple(place["table"]))
    _require_credentials(place, table.location(), table.io.properties)
    return table


def _find(place: Place, catalog: Catalog) -> Table | None:
    try:
        return _open(place, catalog)
    except (NoSuchTableError, NoSuchNamespaceError):
        return None


def _tasks(table: Table, snapshot: int | None) -> dict[str, FileScanTask]:
    tasks = table.scan(snapshot_id=snapshot).plan_files() if snapshot is not None else []
    return {task.file.file_path: task for task in tasks}


def reach(place: Place) -> None:
    _catalog(place).list_namespaces()


def list_files(place: Place) -> dict[str, Any]:
    table = _open(place)
    snapshot = current.snapshot_id if (current := table.current_snapshot()) else None
    deletes = {
        path: sorted(file.file_path for file in task.delete_files)
        for path, task in _tasks(table, snapshot).items()
    }
    return {
        "version": [snapshot, table.schema().schema_id],
        "shape": f"{table.metadata.table_uuid} {table.schema().model_dump_json()}",
        "files": {path: " ".join(files) for path, files in deletes.items()},
    }


def fetch(place: Place, version: tuple[int | None, int], files: Wanted) -> None:
    table = _open(place)
    tasks, columns = _tasks(table, version[0]), table.schemas()[version[1]]
    scan = ArrowScan(table.metadata, table.io, columns, AlwaysTrue())

    def read(path: str) -> Iterator[pa.RecordBatch]:
        return scan.to_record_batches([tasks[path]])

    save_each(files, schema_to_pyarrow(columns, include_field_ids=False), read)


def inspect(place: Place) -> dict[str, Any] | None:
    if (table := _find(place, _catalog(place))) is None:
        return None
    if _PROPERTY not in table.properties:
        return {"mark": None}
    snapshot = table.current_snapshot()
    # Compaction leaves the rows as they are.
    while snapshot and snapshot.summary and snapshot.summary.operation.value == "replace":
        snapshot = table.snapshot_by_id(snapshot.parent_snapshot_id or 0)
    if mark := snapshot and snapshot.summary and snapshot.summary[_PROPERTY]:
        return {"mark": mark}
    # Store format 2 set the property to "true", and had its marks in the snapshots alone.
    return {"mark": table.properties[_PROPERTY].removeprefix("true"), "is_altered": True}


def write(place: Place, files: list[str], schema: str, append: bool, mark: str) -> None:
    catalog, name, columns = _catalog(place), tuple(place["table"]), schema_of(schema)
    if (table := _find(place, catalog)) is None:
        if not catalog.namespace_exists(name[:-1]):
            catalog.create_namespace_if_not_exists(name[:-1])
        transaction: Transaction = catalog.create_table_transaction(
            name, columns, place["location"], properties={_PROPERTY: mark}
        )
        _require_credentials(place, transaction.table_metadata.location, transaction._table.io.properties)
    else:
        transaction = table.transaction().set_properties({_PROPERTY: mark})
        if not append:
            _empty(transaction, columns)

    # `Transaction.append` reads ahead of its writers without limit, and does not stream into partitions.
    def save(rows: pa.Table) -> list[DataFile]:
        return list(
            _dataframe_to_data_files(transaction.table_metadata, rows, transaction._table.io, uuid.uuid4())
        )

    with transaction.update_snapshot({_PROPERTY: mark}).fast_append() as snapshot:
        pieces = gathered(read_files(files, columns), _FILE_BYTES)
        for file in itertools.chain.from_iterable(side_by_side(save, pieces, _FILES_AT_ONCE)):
            snapshot.append_data_file(file)
    transaction.commit_transaction()


def _empty(transaction: Transaction, schema: pa.Schema) -> None:
    """Removes the rows, and gives the table the columns of `schema`."""
    with warnings.catch_warnings(action="ignore"):
        transaction.delete(AlwaysTrue())
    wanted = Catalog._convert_schema_if_needed(schema)
    kinds = {
        field.name: schema_to_pyarrow(field.field_type, include_field_ids=False) for field in wanted.fields
    }
    with transaction.update_schema(allow_incompatible_changes=True) as update:
        for field in transaction.table_metadata.schema().fields:
            if kinds.get(field.name) != schema_to_pyarrow(field.field_type, include_field_ids=False):
                update.delete_column((field.name,))
            elif field.required:
                update.make_column_optional((field.name,))
    with transaction.update_schema() as update:
        update.union_by_name(schema)


def remove(place: Place) -> None:
    _catalog(place).purge_table(tuple(place["table"]))
