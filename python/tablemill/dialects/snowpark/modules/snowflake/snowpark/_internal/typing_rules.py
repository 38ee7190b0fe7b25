"""The data type for a hint, a value, a name in SQL, or a column of the engine's."""

import collections.abc
import datetime
import decimal
import numbers
import re
import typing
from typing import Any

from tablemill._udtf.traits import without_none

from .. import types
from ..types import DataType, TimestampTimeZone, TimestampType
from .missing import unsupported

_OF_CLASS: dict[Any, DataType] = {
    type(None): types.NullType(),
    bool: types.BooleanType(),
    int: types.LongType(),
    float: types.FloatType(),
    decimal.Decimal: types.DecimalType(38, 18),
    str: types.StringType(),
    bytes: types.BinaryType(),
    bytearray: types.BinaryType(),
    datetime.datetime: TimestampType(),
    datetime.date: types.DateType(),
    datetime.time: types.TimeType(),
    datetime.timedelta: types.DayTimeIntervalType(),
    list: types.ArrayType(),
    tuple: types.ArrayType(),
    dict: types.MapType(),
    types.Timestamp: TimestampType(),
    types.Variant: types.VariantType(),
    types.Geography: types.GeographyType(),
    types.Geometry: types.GeometryType(),
}

_SPELLINGS: dict[str, DataType] = {
    "int|integer|bigint|smallint|tinyint|byteint|long|short|byte|number|numeric|decimal": types.LongType(),
    "float|float4|float8|double|double precision|real": types.DoubleType(),
    "varchar|string|text|char|character|nvarchar": types.StringType(),
    "boolean": types.BooleanType(),
    "binary|varbinary": types.BinaryType(),
    "date": types.DateType(),
    "time": types.TimeType(),
    "timestamp|datetime|timestamp_?ntz": TimestampType(TimestampTimeZone.NTZ),
    "timestamp_?ltz": TimestampType(TimestampTimeZone.LTZ),
    "timestamp_?tz": TimestampType(TimestampTimeZone.TZ),
    "interval": types.DayTimeIntervalType(),
    "variant|json": types.VariantType(),
    "array|list": types.ArrayType(),
    "object|map|struct": types.MapType(),
    "geography": types.GeographyType(),
    "geometry": types.GeometryType(),
}


def of_hint(hint: Any) -> DataType:
    hint = without_none(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.Timestamp:
        return TimestampType(*arguments)
    if origin in (list, tuple, collections.abc.Sequence):
        return types.ArrayType(*map(_of_item, arguments[:1]))
    if origin in (dict, collections.abc.Mapping):
        return types.MapType(*map(_of_item, arguments))
    if hint not in _OF_CLASS:
        raise TypeError(f"invalid type {hint}")
    return _OF_CLASS[hint]


def _of_item(hint: Any) -> DataType:
    return types.VariantType() if hint is Any else of_hint(hint)


def of_value(value: Any) -> DataType:
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return TimestampType(TimestampTimeZone.TZ)
    if isinstance(value, decimal.Decimal):
        return types.DecimalType(38, max(0, -int(value.as_tuple().exponent)))
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return types.LongType() if -(2**63) <= int(value) < 2**63 else types.DecimalType()
    for kind, datatype in _OF_CLASS.items():
        if isinstance(value, kind):
            return datatype
    raise TypeError(f"not supported type: {type(value)}")


def of_values(values: list[Any]) -> DataType:
    """The one type that holds them all."""
    found = {of_value(value) for value in values if value is not None} or {types.NullType()}
    if any(isinstance(datatype, types.FloatType | types.DecimalType) for datatype in found):
        found.discard(types.LongType())
    decimals = [datatype for datatype in found if isinstance(datatype, types.DecimalType)]
    if len(decimals) == len(found):
        return max(decimals, key=lambda datatype: datatype.scale)
    if len(found) > 1:
        raise TypeError(f"Cannot merge the types {' and '.join(sorted(map(repr, found)))} in one column")
    return found.pop()


def of_name(written: str) -> DataType:
    """From Snowflake's SQL, as in `number(10, 2)`."""
    match = re.fullmatch(r"\s*([a-z_0-9 ]+?)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?\s*", written.lower())
    if match and match[2] and match[1] in ("number", "numeric", "decimal"):
        return types.DecimalType(int(match[2]), int(match[3] or 0))
    for spellings, datatype in _SPELLINGS.items():
        if match and re.fullmatch(spellings, match[1]):
            return datatype
    raise unsupported(f"the type `{written}`")


def of_engine(kind: Any) -> DataType:
    [(name, details)] = (kind if isinstance(kind, dict) else {kind: {}}).items()
    if name == "decimal":
        return types.DecimalType(**details) if details["scale"] else types.LongType()
    if name == "timestamp":
        return TimestampType(TimestampTimeZone.TZ if details["zone"] else TimestampTimeZone.NTZ)
    is_text = name in ("null", "uuid", "category")
    return types.StringType() if is_text else of_name("float" if name.startswith("float") else name)
