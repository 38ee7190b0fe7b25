"""Refuses the casts from pandas to Spark that change a value, and that Arrow's own check lets through.

Arrow checks a NumPy column of numbers, but makes 1 of the Python object 1.5, and a date of any time.
Executors get this module by value, so it imports nothing of Tablemill.
"""

import datetime
import decimal
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_INTEGERS = ("byte", "short", "integer", "long")
_TIMESTAMPS = ("timestamp", "timestamp_ntz")
_FLOATS = ("float", "double")
_CHECKED = (*_INTEGERS, *_TIMESTAMPS, *_FLOATS, "date")


def holds(kind: Any, names: tuple[str, ...]) -> bool:
    """Whether a Spark type is, or has inside it, one with any of these names."""
    match kind.typeName():
        case "array":
            return holds(kind.elementType, names)
        case "map":
            return holds(kind.keyType, names) or holds(kind.valueType, names)
        case "struct":
            return any(holds(field.dataType, names) for field in kind.fields)
        case name:
            return name in names


def leaves(value: Any, kind: Any) -> Iterator[tuple[Any, str]]:
    """Each innermost value, with the name of its Spark type."""
    name = kind.typeName()
    if name not in ("array", "map", "struct"):
        yield value, name
    elif not hasattr(value, "__len__") or isinstance(value, str):
        return
    elif name == "array":
        for item in value:
            yield from leaves(item, kind.elementType)
    elif name == "map":
        for key, item in value.items() if isinstance(value, Mapping) else value:
            yield from leaves(key, kind.keyType)
            yield from leaves(item, kind.valueType)
    else:
        items = map(value.get, kind.names) if isinstance(value, Mapping) else value
        for item, field in zip(items, kind.fields, strict=False):
            yield from leaves(item, field.dataType)


def _would_change(value: Any, name: str) -> bool:
    # NaN and NaT stand for null, and are the only values that differ from themselves.
    if name in _INTEGERS and isinstance(value, numbers.Real | decimal.Decimal):
        return bool(value == value and value % 1 != 0)
    if name in _FLOATS and isinstance(value, numbers.Integral):
        return float(value) != int(value)
    if isinstance(value, datetime.datetime) and value == value:
        has_nanos = getattr(value, "nanosecond", 0) != 0
        return has_nanos or (name == "date" and value.time() != datetime.time())
    return False


def _doubtful(values: Any, kind: Any) -> Any:
    """The values of a Series that need a look one by one."""
    name = kind.typeName()
    if values.dtype == object and holds(kind, _CHECKED):
        return [] if set(map(type, values)) <= _exact_classes(name) else values
    if values.dtype.kind == "M" and name == "date":
        return values[values != values.dt.normalize()].dropna().head(1)
    if values.dtype.kind == "M" and name in _TIMESTAMPS:
        return values[values.dt.nanosecond > 0].head(1)
    if values.dtype.kind in "iu" and name in _FLOATS:
        return values[values.abs() > 2**53].dropna()
    return []


def _exact_classes(name: str) -> set[type]:
    exact = {"date": datetime.date} | dict.fromkeys(_INTEGERS, int) | dict.fromkeys(_FLOATS, float)
    return {type(None), exact.get(name, type(None))}


def check(columns: Any, schema: Any, *, by_name: bool = False) -> None:
    """`columns` is a pandas frame, or a list with a Series or a frame for each field of `schema`."""
    if hasattr(columns, "iloc"):
        if by_name and any(isinstance(name, str) for name in columns.columns):
            columns = columns[schema.names]
        columns = [values for _, values in columns.items()]
    for values, field in zip(columns, schema.fields, strict=False):
        if values.ndim == 2:
            check(values, field.dataType, by_name=by_name)
            continue
        for cell in _doubtful(values, field.dataType):
            for value, name in leaves(cell, field.dataType):
                if _would_change(value, name):
                    raise ValueError(
                        f"column `{field.name}` holds {value}, which Spark's type {name} cannot hold; "
                        "round it, or declare a type that holds it"
                    )


class Checked:
    """Stands for a user's function on its way to an executor, where it arrives as the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.function,)


def _arrive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Every result of a pandas function passes through one method, which gets the check."""
    from pyspark.sql.conversion import PandasToArrowConversion

    convert = PandasToArrowConversion.convert

    def convert_checked(data: Any, schema: Any, **options: Any) -> Any:
        batch = convert(data, schema, **options)
        if options.get("safecheck", True):
            check(data, schema, by_name=options.get("assign_cols_by_name", False))
        return batch

    if convert.__name__ != convert_checked.__name__:
        PandasToArrowConversion.convert = staticmethod(convert_checked)
    return function
