"""Frames for vectorized handlers, and their results as columns."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from tablemill._errors import refusal
from tablemill._frames.arrow import is_text
from tablemill._udtf.handler import Handler
from tablemill._udtf.values import from_json

_LEADING = 2
"""The columns of an input row that come before its arguments."""
_WINDOW_ROWS = 65_536
"""How many rows go to pandas together. Slicing a frame costs a small partition less than making one."""
_FEW_ROWS = 512
"""Fewer values than this are quicker to read one by one than to send as Arrow."""


def in_true_types(table: pa.Table, columns: list[dict[str, Any]]) -> pa.Table:
    """Names the columns, and makes intervals, which travel as numbers, durations."""
    arrays = [
        array.cast(pa.duration("us")) if column["type"] == "interval" else array
        for array, column in zip(table.columns, columns, strict=True)
    ]
    return pa.Table.from_arrays(arrays, [column["name"] for column in columns])


def to_pandas(table: pa.Table) -> Any:
    """In the types that a step gets. Names may repeat."""
    from tablemill._frames.pandas import from_arrow

    frame = from_arrow(table.rename_columns([str(position) for position in range(table.num_columns)]))
    frame.columns = table.column_names
    return frame


def _refuse_infinity(name: str, column: Any) -> None:
    """SQL's infinity is the largest number of its type, which pandas would take for an ordinary time."""
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_struct(kind):
        for field in column.flatten():
            _refuse_infinity(name, field)
    elif pa.types.is_map(kind):
        _refuse_infinity(name, column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    elif pa.types.is_nested(kind):
        _refuse_infinity(name, pc.list_flatten(column))
    elif pa.types.is_timestamp(kind) or pa.types.is_date32(kind):
        for end in pc.min_max(column.cast(f"int{kind.bit_width}")).as_py().values():
            if end is not None and abs(end) == 2 ** (kind.bit_width - 1) - 1:
                sign = "-" if end < 0 else ""
                raise refusal(
                    f"the argument `{name}` holds {sign}infinity, which pandas cannot hold",
                    "replace it in the call, for example with `if(isfinite(x), x, null)`",
                )


class FrameHandler(Handler):
    def __init__(self, job: dict[str, Any], new: type) -> None:
        super().__init__(job, new)
        entry = job["function"]["entry"]
        self._frame_type: str = entry["frames"]
        self._by_position: bool = entry.get("by_position", False)
        self._places = [place for place in job["places"] if place is not None]
        self._arguments = [job["arguments"][place] for place in self._places]
        self._columns = job["columns"]
        self._json = [at for at, column in enumerate(self._columns) if column["type"] == "json"]
        self._names = [column["name"] for column in self._columns]

    def open(self, chunk: Any, takes_arrays: list[bool]) -> None:
        """Starts on a chunk. Its file is mapped, so only the rows in use take memory."""
        table = pa.ipc.open_stream(pa.memory_map(str(chunk))).read_all()
        self._table = in_true_types(
            table.select([_LEADING + place for place in self._places]), self._arguments
        )
        self._window: tuple[int, int, Any] = (0, -1, None)
        self._array_types = [
            _array_type(column["type"]) if takes else None
            for column, takes in zip(self._columns, takes_arrays, strict=True)
        ]

    def frame(self, start: int, length: int, kept: list[int] | None) -> Any:
        if self._frame_type != "pandas.DataFrame":
            table = self._table.slice(start, length)
            table = table if kept is None else table.take(kept)
            if self._frame_type == "pyarrow.Table":
                return table
            return pa.RecordBatch.from_arrays(
                [column.combine_chunks() for column in table.columns], table.column_names
            )
        first, end, frame = self._window
        if start < first or start + length > end:
            first, end = start, start + max(length, _WINDOW_ROWS)
            frame = self._pandas(self._table.slice(first, end - first))
            self._window = (first, end, frame)
        rows = frame.iloc[start - first : start - first + length]
        return (rows if kept is None else rows.iloc[kept]).reset_index(drop=True)

    def _pandas(self, table: pa.Table) -> Any:
        import pandas as pd

        for name, column in zip(table.column_names, table.columns, strict=True):
            _refuse_infinity(name, column)
        frame = to_pandas(table)
        for position, argument in enumerate(self._arguments):
            if argument["type"] == "json":
                frame.isetitem(position, pd.Series(_decoded(table.column(position)), dtype=object))
        return frame

    def columns(self, result: Any) -> Iterator[tuple[list[Any], int]]:
        """For each frame that a method returned or yielded: its columns, and how many rows they have."""
        for piece in result if isinstance(result, Iterator) or _holds_frames(result) else [result]:
            if piece is None:
                return
            columns = self._in_order(piece)
            if len(lengths := {len(column) for column in columns}) > 1:
                shown = ", ".join(
                    f"`{name}` has {len(column)}" for name, column in zip(self._names, columns, strict=True)
                )
                raise refusal(
                    f"the columns that it gave differ in length: {shown}", "give each a value for every row"
                )
            for at in self._json if columns else ():
                columns[at] = _decoded(columns[at]) if _is_arrow_text(columns[at]) else columns[at]
            if lengths - {0}:
                yield [_values(*pair) for pair in zip(columns, self._array_types, strict=True)], lengths.pop()

    def _in_order(self, piece: Any) -> list[Any]:
        labelled = _labelled(piece)
        is_columns = isinstance(piece, list | tuple) and all(map(_is_column, piece))
        # Tuples are more likely rows, and a square of them would be turned on its side unnoticed.
        may_be_rows = is_columns and not self._by_position and any(type(each) is tuple for each in piece)
        if labelled is None and (may_be_rows or not is_columns):
            raise refusal(
                f"it gave {piece!r:.120} in place of a frame", "give a frame, or a list for each column"
            )
        columns = list(piece) if labelled is None else [column for _, column in labelled]
        hint = f"give {', '.join(f'`{name}`' for name in self._names)}"
        if not columns:
            return []
        if labelled is None or self._by_position:
            if len(columns) != len(self._names):
                raise refusal(f"it gave {len(columns)} columns in place of {len(self._names)}", hint)
            return columns
        by_name = {str(label).lower(): column for label, column in labelled}
        if len(by_name) < len(labelled) or by_name.keys() != {name.lower() for name in self._names}:
            raise refusal(f"it gave the columns {', '.join(f'`{label}`' for label, _ in labelled)}", hint)
        return [by_name[name.lower()] for name in self._names]


def _is_pandas(value: Any, *classes: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, name) for name in classes))


def _labelled(piece: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(piece, pa.Table | pa.RecordBatch):
        return list(zip(piece.column_names, piece.columns, strict=True))
    if _is_pandas(piece, "DataFrame") or (
        isinstance(piece, Mapping) and all(map(_is_column, piece.values()))
    ):
        return list(piece.items())
    return None


def _is_arrow_text(column: Any) -> bool:
    return isinstance(column, pa.Array | pa.ChunkedArray) and is_text(column.type)


def _decoded(texts: Any) -> list[Any]:
    return [None if text is None else from_json(text) for text in texts.to_pylist()]


def _holds_frames(result: Any) -> bool:
    return isinstance(result, list) and any(_labelled(item) is not None for item in result[:1])


def _is_column(value: Any) -> bool:
    return (
        isinstance(value, Iterable)
        and hasattr(value, "__len__")
        and not isinstance(value, str | bytes | dict)
    )


def _array_type(kind: Any) -> pa.DataType:
    if isinstance(kind, dict):
        return pa.int64() if "int" in kind else pa.string()
    return {"boolean": pa.bool_(), "float32": pa.float64(), "float64": pa.float64(), "null": pa.int64()}.get(
        kind, pa.string()
    )


def _values(column: Any, array_type: pa.DataType | None) -> list[Any] | bytes:
    """An Arrow stream where the column already has the right type; otherwise values, for Rust to check."""
    is_arrow = isinstance(column, pa.Array | pa.ChunkedArray)
    from_pandas = _is_pandas(column, "Series", "Index")
    has_one_type = is_arrow or getattr(column, "dtype", object) != object  # noqa: E721
    if (
        array_type is not None
        and has_one_type
        and len(column) >= _FEW_ROWS
        and getattr(column, "ndim", 1) == 1
    ):
        array = column if is_arrow else pa.array(column, from_pandas=from_pandas)
        if array.type == array_type or (array.type, array_type) == (pa.large_string(), pa.string()):
            whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            batch, sink = pa.record_batch([whole.cast(array_type)], ["values"]), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write(batch)
            return bytes(sink.getvalue().to_pybytes())
    if is_arrow:
        return list(column.to_pylist())
    if not from_pandas and getattr(getattr(column, "dtype", None), "kind", "") in ("M", "m"):
        # NumPy would list nanoseconds as bare integers.
        return list(pa.array(column).to_pylist())
    values: list[Any] = column.tolist() if hasattr(column, "tolist") else list(column)
    if from_pandas and (missing := column.array.isna()).any():
        return [
            None if is_missing else value for value, is_missing in zip(values, missing.tolist(), strict=True)
        ]
    return values
