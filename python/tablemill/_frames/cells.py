"""Python objects in a pandas column, as one Arrow array.

pyarrow takes the type of the first object that it meets, and cuts the others down to it: a `datetime`
beside a `date` loses its time. So lists and dicts are taken apart here, and each innermost field gets a type
that holds all of its values, or is refused.
"""

import datetime
import decimal
import itertools
import numbers
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tablemill._errors import Error, refusal
from tablemill._frames import class_name

Objects = Any
"""A NumPy array of Python objects."""

_ONE_TYPE = "give it one type, for example with `.astype(str)`"
_MISSING = {type(None), type(pd.NA), type(pd.NaT)}
_MAX_DIGITS = 38
# Objects of one family convert to one type without loss. The first that fits counts.
_FAMILIES: dict[str, Any] = {
    "boolean": bool | np.bool_,
    "duration": datetime.timedelta,
    "number": numbers.Real,
    "decimal": decimal.Decimal,
    "text": str,
    "binary": bytes | bytearray | memoryview,
    "timestamp": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
    "interval": pa.MonthDayNano,
    "list": list | tuple | set | np.ndarray,
    "struct": dict,
}


def to_array(name: str, values: Objects, known: pa.DataType | None) -> Any:
    """`name` is the column's, with the path to a field. `known` is the type of an input of that name."""
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        return pa.array(values, pa.string(), from_pandas=True)
    kinds = _kinds(values)
    if kinds & {np.datetime64, np.timedelta64}:
        values = _objects(map(_from_numpy_time, values))
        kinds = _kinds(values)
    if len(kinds) > 1:
        values = np.where(pd.isna(values), None, values)
        kinds = _kinds(values)
    match _common_family(name, values, kinds):
        case "list":
            return _lists(name, values, known)
        case "struct":
            return _structs(name, values, known)
        case "timestamp":
            return _timestamps(name, values)
        case "duration":
            return _durations(values)
        case "decimal":
            return _decimals(name, values, known)
        case "number" if len(kinds) > 1 and any(issubclass(kind, np.number) for kind in kinds):
            values = _objects(value.item() if isinstance(value, np.number) else value for value in values)
        case "time" if any(getattr(value, "tzinfo", None) for value in values):
            zoned = next(value for value in values if getattr(value, "tzinfo", None))
            raise refusal(
                f"column `{name}` holds times of day with a zone, such as {zoned}",
                "make them timestamps, or text",
            )
    try:
        array = pa.array(values, from_pandas=True)
    except OverflowError:
        if not all(issubclass(kind, numbers.Integral) for kind in kinds):
            largest = max((int(value) for value in values if isinstance(value, numbers.Integral)), key=abs)
            raise refusal(
                f"column `{name}` mixes floats with {largest}, which is no float", _ONE_TYPE
            ) from None
        return _decimals(name, values, None)
    return pa.nulls(len(array), known) if array.type == pa.null() and known is not None else array


def _objects(items: Any) -> Objects:
    return np.fromiter(items, dtype=object)


def _kinds(values: Objects) -> set[type]:
    return set(map(type, values)) - _MISSING


def _family(kind: type) -> str:
    return next((name for name, members in _FAMILIES.items() if issubclass(kind, members)), class_name(kind))


def _common_family(name: str, values: Objects, kinds: set[type]) -> str | None:
    families = {_family(kind) for kind in kinds}
    if families == {"number", "decimal"} and all(
        issubclass(kind, numbers.Integral | decimal.Decimal) for kind in kinds
    ):
        return "decimal"
    if len(families) > 1:
        family_of = {kind: _family(kind) for kind in kinds}
        examples = {family_of[type(value)]: value for value in values if type(value) in kinds}.values()
        shown = " and ".join(f"{value!r:.200} ({class_name(type(value))})" for value in examples)
        raise refusal(f"column `{name}` mixes types: {shown}", _ONE_TYPE)
    return next(iter(families), None)


def _from_numpy_time(value: Any) -> Any:
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    if not isinstance(value, np.datetime64):
        return value
    if np.datetime_data(value.dtype)[0] == "D" and isinstance(day := value.item(), datetime.date):
        return day
    return pd.Timestamp(value)


def _lists(name: str, values: Objects, known: pa.DataType | None) -> Any:
    missing = pd.isna(values)
    present = values[~missing]
    lengths = np.zeros(len(values) + 1, np.int64)
    lengths[1:][~missing] = np.fromiter(map(len, present), np.int64)
    if (typed := _joined_arrays(present)) is not None:
        items = pa.array(typed, from_pandas=True)
    else:
        known_item = known.value_type if known is not None and pa.types.is_list(known) else None
        items = to_array(f"{name}[]", _objects(itertools.chain.from_iterable(present)), known_item)
    return pa.LargeListArray.from_arrays(lengths.cumsum(), _whole(items), mask=pa.array(missing))


def _joined_arrays(lists: Objects) -> Any:
    """All items at once, if the lists are NumPy vectors of one plain type."""
    if _kinds(lists) != {np.ndarray}:
        return None
    (dtype, dimensions), *others = {(vector.dtype, vector.ndim) for vector in lists}
    if others or dimensions != 1 or dtype.kind not in "biufMm":
        return None
    return np.concatenate(list(lists))


def _whole(array: Any) -> Any:
    """pyarrow cuts more than 2 GB of text into chunks, which cannot be put inside another array."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.cast(pa.large_string() if array.type == pa.string() else pa.large_binary()).combine_chunks()


def _structs(name: str, values: Objects, known: pa.DataType | None) -> Any:
    missing = pd.isna(values)
    records: list[dict[Any, Any]] = [
        {} if is_missing else value for value, is_missing in zip(values, missing, strict=True)
    ]
    keys = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    for key in keys:
        if not isinstance(key, str):
            raise refusal(
                f"column `{name}` holds a dict with the key {key!r}, which is not text",
                "make its keys text, or make it a list of dicts",
            )
    if not keys:
        raise refusal(f"column `{name}` holds only empty dicts", "make them `None`, or JSON text")
    known_fields = {field.name: field.type for field in known} if isinstance(known, pa.StructType) else {}
    fields = [
        to_array(f"{name}.{key}", _objects(record.get(key) for record in records), known_fields.get(key))
        for key in keys
    ]
    return pa.StructArray.from_arrays(list(map(_whole, fields)), keys, mask=pa.array(missing))


def _timestamps(name: str, values: Objects) -> Any:
    present = values[~pd.isna(values)]
    if len(examples := {value.tzinfo is None: value for value in present}) > 1:
        shown = " and ".join(map(str, examples.values()))
        raise refusal(
            f"column `{name}` mixes times with and without a zone: {shown}", "give all of them a zone"
        )
    # A column has one zone, so the instants of several are shown in UTC.
    tzinfos = {str(value.tzinfo): value.tzinfo for value in present}.values()
    zones = {pa.scalar(datetime.datetime(2000, 1, 1, tzinfo=tzinfo)).type.tz for tzinfo in tzinfos}
    zone = zones.pop() if len(zones) == 1 else "UTC"
    has_nanos = any(getattr(value, "nanosecond", 0) for value in present)
    if all(datetime.MINYEAR <= value.year <= datetime.MAXYEAR for value in present):
        return pa.array(values, pa.timestamp("ns" if has_nanos else "us", zone), from_pandas=True)
    # pyarrow reads a `pd.Timestamp` as a `datetime`, which has another year where the true one does not fit.
    return _counted(values, pd.Timestamp, pa.timestamp("ns" if has_nanos else "us", zone))


def _durations(values: Objects) -> Any:
    has_nanos = any(getattr(value, "nanoseconds", 0) for value in values if value is not pd.NaT)
    if has_nanos:
        return _counted(values, pd.Timedelta, pa.duration("ns"))
    return pa.array(values, pa.duration("us"), from_pandas=True)


def _counted(values: Objects, make: Any, kind: pa.DataType) -> Any:
    """Through pandas' own class for them, which refuses a value that the unit does not hold."""
    counts = [
        None if pd.isna(value) else int(make(value).as_unit(kind.unit, round_ok=False).asm8.view(np.int64))
        for value in values
    ]
    return pa.array(counts, pa.int64()).cast(kind)


def _decimals(name: str, values: Objects, known: pa.DataType | None) -> Any:
    """In the input's type if they fit it. Otherwise with all 38 digits, so that the next batch fits too."""
    if any(issubclass(kind, np.integer) for kind in _kinds(values)):
        values = _objects(int(value) if isinstance(value, np.integer) else value for value in values)
    if known is not None and pa.types.is_decimal(known):
        try:
            return pa.array(values, known, from_pandas=True)
        except (pa.ArrowInvalid, TypeError):
            pass
    exponents = (
        value.as_tuple().exponent
        for value in values
        if isinstance(value, decimal.Decimal) and value.is_finite()
    )
    scale = min(max((-int(exponent) for exponent in exponents), default=0), _MAX_DIGITS)
    kind = pa.decimal128(_MAX_DIGITS, max(scale, 0))
    try:
        return pa.array(values, kind, from_pandas=True)
    except (pa.ArrowInvalid, TypeError) as error:
        raise _unfit_decimal(name, values, kind) or error from None


def _unfit_decimal(name: str, values: Objects, kind: pa.DataType) -> Error | None:
    for value in values:
        try:
            pa.scalar(value, kind, from_pandas=True)
        except (pa.ArrowInvalid, TypeError):
            return refusal(
                f"column `{name}` holds {value}, which does not fit decimal({kind.precision},{kind.scale})",
                f"round its values to {_MAX_DIGITS} digits in all, or make them text",
            )
    return None
