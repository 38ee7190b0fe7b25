"""Arrow tables and streams."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tablemill._errors import refusal
from tablemill._frames import Handed, categories_of, category

_BATCH_ROWS = 65_536
_GROUP_ROWS = 4 * 122_880
_GROUP_BYTES = 64 << 20
_PIECE_ROWS = 2 * _GROUP_ROWS


def schema_of(handed: Handed) -> pa.Schema:
    """The types that the input's columns have here."""
    schema = pa.ipc.open_stream(bytes.fromhex(handed["arrow_schema"])).schema
    for name, known in categories_of(handed).items():
        kind = pa.dictionary(pa.int32(), pa.string(), known["ordered"])
        schema = schema.set(schema.get_field_index(name), pa.field(name, kind))
    return schema


def read(handed: Handed, schema: pa.Schema | None = None) -> pa.Table:
    schema = schema_of(handed) if schema is None else schema
    batches = _batches(handed, schema, lambda file: file.read().to_batches(max_chunksize=16 * _BATCH_ROWS))
    return pa.Table.from_batches(list(batches), schema)


def stream(handed: Handed) -> pa.RecordBatchReader:
    schema = schema_of(handed)

    def by_group(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
        # Asked for a whole file, the reader keeps every row group that it has passed.
        for group in range(file.num_row_groups):
            yield from file.iter_batches(_BATCH_ROWS, row_groups=[group])

    return pa.RecordBatchReader.from_batches(schema, _batches(handed, schema, by_group))


def _batches(
    handed: Handed, schema: pa.Schema, split: Callable[[pq.ParquetFile], Any]
) -> Iterator[pa.RecordBatch]:
    categories = categories_of(handed)
    for path in handed["files"]:
        with pq.ParquetFile(path, read_dictionary=list(categories) or None) as file:
            for batch in split(file):
                columns = [
                    _with_levels(column, field.type, categories[field.name]["levels"])
                    if field.name in categories
                    else column
                    if column.type.equals(field.type, check_metadata=True)
                    else column.cast(field.type)
                    for column, field in zip(batch.columns, schema, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _with_levels(column: pa.Array, kind: pa.DataType, levels: list[str]) -> pa.Array:
    import pyarrow.compute as pc

    column = column.dictionary_encode()
    found = column.dictionary.cast(pa.string())
    wanted = pa.array(levels, pa.string()) if levels else found
    indices = pc.index_in(found, wanted).take(column.indices)
    return pa.DictionaryArray.from_arrays(indices, wanted, ordered=kind.ordered, safe=False)


class Writer:
    """Writes batches as they come. A change of types starts a new file, and the engine reconciles them."""

    def __init__(self, folder: Path) -> None:
        self.files: list[str] = []
        self._folder = folder
        self._levels: dict[str, dict[str, None]] = {}
        self._ordered: set[str] = set()
        self._open_ended: set[str] = set()
        self._file: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._waiting_rows = self._waiting_bytes = 0

    def add(self, table: pa.Table) -> None:
        if table.num_columns == 0:
            return
        table = self._prepared(table)
        if self._file is None or not self._file.schema.equals(table.schema):
            self.close()
            self._file = self._next_file(table.schema)
        self._waiting.append(table)
        self._waiting_rows += table.num_rows
        self._waiting_bytes += table.get_total_buffer_size()
        if (
            self._waiting_rows >= _GROUP_ROWS // 4
            or self._waiting_bytes >= _GROUP_BYTES
            or len(self._waiting) > 2000
        ):
            self._flush()

    def close(self) -> None:
        if self._file is not None:
            self._flush()
            self._file.close()
            self._file = None

    def categories(self) -> dict[str, dict[str, Any]]:
        levels = self._levels.items()
        known = ((name, found) for name, found in levels if name not in self._open_ended)
        return {name: category(list(found), ordered=name in self._ordered) for name, found in known}

    def _next_file(self, schema: pa.Schema) -> pq.ParquetWriter:
        self.files.append(str(self._folder / f"{len(self.files)}.parquet"))
        return _open(self.files[-1], schema)

    def _flush(self) -> None:
        if self._file is not None and self._waiting:
            table = pa.concat_tables(self._waiting)
            if (pieces := min(pa.cpu_count(), table.num_rows // _PIECE_ROWS)) > 1:
                self._write_in_pieces(table, pieces)
            else:
                self._file.write_table(table, _GROUP_ROWS)
        self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0

    def _write_in_pieces(self, table: pa.Table, pieces: int) -> None:
        """A file is encoded on one thread, so a long table goes into several at once."""
        files = [self._file, *(self._next_file(table.schema) for _ in range(pieces - 1))]
        rows = -(-table.num_rows // pieces)
        slices = (table.slice(piece * rows, rows) for piece in range(pieces))
        with ThreadPoolExecutor(pieces) as threads:
            list(threads.map(pq.ParquetWriter.write_table, files, slices, [_GROUP_ROWS] * pieces))
        *full, self._file = files
        for file in full:
            pq.ParquetWriter.close(file)

    def _prepared(self, table: pa.Table) -> pa.Table:
        table = table.replace_schema_metadata(None)
        for position, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
            if pa.types.is_dictionary(field.type) and is_text(field.type.value_type):
                levels = self._levels.setdefault(field.name, {})
                for chunk in column.chunks:
                    levels.update(dict.fromkeys(chunk.dictionary.drop_null().to_pylist()))
                self._ordered.update([field.name] if field.type.ordered else [])
                continue
            self._open_ended.update([field.name] if column.null_count < len(column) else [])
            if (plain := _plain_type(field.type)) != field.type:
                table = table.set_column(position, field.name, _cast(field.name, column, plain))
        return table


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Without `date64`, whose time of day the writer would drop without a word, and without dictionaries."""
    if pa.types.is_date64(kind):
        return pa.date32()
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if "date64" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    return pa.large_list(_plain_type(kind.value_type)) if pa.types.is_nested(kind) else kind


def _cast(name: str, column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    try:
        return column.cast(kind)
    except pa.ArrowInvalid as error:
        raise refusal(
            f"column `{name}` cannot be stored as {kind}: {error}", "cast it to a timestamp"
        ) from None


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _open(path: str, schema: pa.Schema) -> pq.ParquetWriter:
    try:
        return pq.ParquetWriter(path, schema, compression="snappy")
    except pa.ArrowNotImplementedError:
        for field in schema:
            try:
                pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
            except pa.ArrowNotImplementedError:
                message = f"column `{field.name}` has the type {field.type}, which cannot be stored"
                raise refusal(message, "convert it, for example to text") from None
        raise
