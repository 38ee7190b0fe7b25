"""pandas frames.

A column has its usual NumPy type wherever that holds its values, and a nullable or Arrow type elsewhere.
"""

import datetime
import decimal
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tablemill._errors import refusal
from tablemill._frames import Handed, arrow, categories_of, class_name

_MISSING = {type(None), type(pd.NA), type(pd.NaT)}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
# Objects of one family convert to one type without loss; the first that fits counts.
_FAMILIES = (bool | np.bool_, numbers.Real, str, datetime.datetime, list | tuple | np.ndarray, dict)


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
    return pa.Table.from_arrays(
        [_column(name, values, known.get(name)) for name, values in named], [name for name, _ in named]
    )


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
        return (
            _objects(name, values.to_numpy(), known)
            if values.dtype == object
            else pa.array(values, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        message = f"column `{name}` cannot be stored: {error}"
        raise refusal(message, "give it one type, for example with `.astype(str)`") from None


def _objects(name: str, values: Any, known: pa.DataType | None) -> Any:
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        return pa.array(values, pa.string(), from_pandas=True)
    kinds = set(map(type, values)) - _MISSING
    if len(kinds) > 1:
        values = np.where(pd.isna(values), None, values)
        kinds = set(map(type, values)) - _MISSING
    families = {_family(kind) for kind in kinds}
    if families == {numbers.Real, decimal.Decimal} and all(
        issubclass(kind, int | decimal.Decimal) for kind in kinds
    ):
        families = {decimal.Decimal}
    if len(families) > 1:
        examples = {_family(type(value)): value for value in values if type(value) in kinds}.values()
        shown = " and ".join(f"{value!r} ({class_name(type(value))})" for value in examples)
        raise refusal(
            f"column `{name}` mixes types: {shown}", "give it one type, for example with `.astype(str)`"
        )
    if families == {datetime.datetime}:
        return _timestamps(name, values)
    if families == {decimal.Decimal}:
        return _decimals(values, known)
    if kinds == {datetime.time} and any(getattr(value, "tzinfo", None) for value in values):
        raise refusal(f"column `{name}` holds times of day with a zone", "make them timestamps, or text")
    try:
        array = pa.array(values, from_pandas=True)
    except OverflowError:
        if kinds != {int}:
            raise
        return _decimals(values, None)
    return pa.nulls(len(array), known) if array.type == pa.null() and known is not None else array


def _family(kind: type) -> Any:
    return next((family for family in _FAMILIES if issubclass(kind, family)), kind)


def _timestamps(name: str, values: Any) -> Any:
    present = values[~pd.isna(values)]
    if len(examples := {value.tzinfo is None: value for value in present}) > 1:
        shown = " and ".join(str(value) for value in examples.values())
        raise refusal(
            f"column `{name}` mixes times with and without a zone: {shown}", "give all of them a zone"
        )
    has_nanos = any(getattr(value, "nanosecond", 0) for value in present)
    zone = pa.scalar(present[0]).type.tz
    return pa.array(values, pa.timestamp("ns" if has_nanos else "us", zone), from_pandas=True)


def _decimals(values: Any, known: pa.DataType | None) -> Any:
    """In the input's type if they fit it. Otherwise with all 38 digits, so that the next batch fits too."""
    if known is not None and pa.types.is_decimal(known):
        try:
            return pa.array(values, known, from_pandas=True)
        except pa.ArrowInvalid:
            pass
    exponents = (
        value.as_tuple().exponent
        for value in values
        if isinstance(value, decimal.Decimal) and value.is_finite()
    )
    scale = max((-int(exponent) for exponent in exponents), default=0)
    return pa.array(values, pa.decimal128(38, max(scale, 0)), from_pandas=True)
