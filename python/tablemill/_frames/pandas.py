"""pandas frames.

A column has its usual NumPy type wherever that holds its values, and a nullable or Arrow type elsewhere.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tablemill._errors import refusal
from tablemill._frames import Handed, arrow, categories_of, cells

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


def read(handed: Handed) -> pd.DataFrame:
    fields = (
        field.with_type(pa.large_string()) if field.type == pa.string() else field
        for field in arrow.schema_of(handed)
    )
    table = arrow.read(handed, pa.schema(fields))
    frame = from_arrow(table)
    for field in table.schema:
        if pa.types.is_dictionary(field.type) and table.num_rows == 0:
            levels = categories_of(handed)[field.name]["levels"]
            frame[field.name] = pd.Categorical([], categories=levels, ordered=field.type.ordered)
    return frame


def from_arrow(table: pa.Table) -> pd.DataFrame:
    dtypes = {name: dtype for name in table.column_names if (dtype := _exact_dtype(table[name])) is not None}
    frame: pd.DataFrame = table.drop_columns(list(dtypes)).to_pandas(ignore_metadata=True)
    for name, dtype in dtypes.items():
        frame.insert(table.schema.get_field_index(name), name, dtype.__from_arrow__(table[name]).copy())
    return frame


def _exact_dtype(column: pa.ChunkedArray) -> Any:
    """The type to use where the usual one would change a value."""
    kind = column.type
    if pa.types.is_integer(kind) and column.null_count:
        return pd.api.types.pandas_dtype(f"{'U' * pa.types.is_unsigned_integer(kind)}Int{kind.bit_width}")
    if pa.types.is_boolean(kind) and column.null_count:
        return pd.BooleanDtype()
    # In a NumPy column NaN stands for null, so a real NaN needs a type that has both.
    has_nan = pa.types.is_floating(kind) and pc.any(pc.is_nan(column)).as_py()
    if has_nan or pa.types.is_nested(kind) or kind == pa.time64("ns") or _has_far_date(column):
        return pd.ArrowDtype(kind)
    return None


def _has_far_date(column: pa.ChunkedArray) -> bool:
    if column.type != pa.date32() or column.null_count == len(column):
        return False
    bounds = pc.min_max(column.cast(pa.int32())).as_py()
    return bool(bounds["min"] < _FIRST_DAY or bounds["max"] > _LAST_DAY)


def to_arrow(frame: pd.DataFrame, known: Mapping[str, pa.DataType]) -> pa.Table:
    """`known` has the types of the step's input columns, for objects that no longer tell their own."""
    if frame.columns.nlevels > 1:
        raise refusal(
            "the frame's columns have more than one level",
            'flatten them: `frame.columns = frame.columns.map("_".join)`',
        )
    named = [*_index_columns(frame), *((str(name), values) for name, values in frame.items())]
    if len(frame) > 0 and not named:
        raise refusal("the frame has rows, and no columns", "give it at least one column")
    # `pd.DataFrame({"id": []})` has floats only because a column must have some type.
    if len(frame) == 0 and all(values.dtype == "float64" for _, values in named):
        named = [(name, values.astype(object)) for name, values in named]
    return pa.Table.from_arrays(
        [_column(name, values, known.get(name)) for name, values in named], [name for name, _ in named]
    )


def untyped_columns(frame: pd.DataFrame) -> list[str]:
    """The columns of an empty frame whose type says nothing of the values that they would hold."""
    if len(frame) > 0:
        return []
    all_floats = all(dtype == "float64" for dtype in frame.dtypes)
    return [str(name) for name, values in frame.items() if all_floats or values.dtype == "object"]


def lost_label(frame: pd.DataFrame, rows: int) -> Any:
    """A label of an index that is dropped as row numbers, although it is no position among so many rows."""
    for position, name in enumerate(frame.index.names):
        labels = frame.index.get_level_values(position)
        if name is not None or len(labels) == 0 or not pd.api.types.is_integer_dtype(labels):
            continue
        strays = [end for end in (labels.min(), labels.max()) if pd.notna(end) and not 0 <= end < rows]
        if strays and not any(_has_labels(values, labels) for _, values in frame.items()):
            return strays[0]
    return None


def _has_labels(values: "pd.Series[Any]", labels: "pd.Index[Any]") -> bool:
    return pd.api.types.is_integer_dtype(values) and pd.Index(values).equals(labels)


def _index_columns(frame: pd.DataFrame) -> list[tuple[str, Any]]:
    """The index levels that hold data. Row numbers, which are whole and have no name, are dropped."""
    columns = []
    for position, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(position)
        if name is None and (
            pd.api.types.is_integer_dtype(values) or (len(values) == 0 and values.dtype == object)
        ):
            continue
        if name is None:
            name = "index" if frame.index.nlevels == 1 else f"level_{position}"
        is_copy = (frame.columns == name).sum() == 1 and pd.Index(frame[name]).equals(values)
        if not is_copy:
            columns.append((str(name), values.to_series()))
    return columns


def _column(name: str, values: "pd.Series[Any]", known: pa.DataType | None) -> Any:
    try:
        if values.dtype == object:
            return cells.to_array(name, values.to_numpy(), known)
        if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.dtype == object:
            levels = cells.to_array(name, values.cat.categories.to_numpy(), None)
            codes = values.cat.codes.to_numpy()
            indices = pa.array(codes, mask=codes < 0)
            if not arrow.is_text(levels.type):
                return levels.take(indices)
            return pa.DictionaryArray.from_arrays(indices, levels, ordered=bool(values.cat.ordered))
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, RecursionError, TypeError, ValueError) as error:
        message = f"column `{name}` cannot be stored: {error}"
        raise refusal(message, "give it one type, for example with `.astype(str)`") from None
