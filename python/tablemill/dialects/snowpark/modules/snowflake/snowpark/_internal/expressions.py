"""Snowflake's operations in DuckDB's SQL, where the two differ. Frames and `Session.sql` share them.

Arrays, objects, variants and shapes are all JSON.
"""

import datetime
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from tablemill._udtf.values import to_json

from ..types import DataType, GeographyType, GeometryType, StringType
from .missing import unsupported
from .names import literal
from .typing_rules import of_value

_SHAPES = ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"]
_TIME_PARTS = {
    "YYYY": "%Y",
    "YY": "%y",
    "MMMM": "%B",
    "MON": "%b",
    "MM": "%m",
    "DD": "%d",
    "DY": "%a",
    "HH24": "%H",
    "HH12": "%I",
    "AM": "%p",
    "PM": "%p",
    "MI": "%M",
    "SS": "%S",
    "FF3": "%g",
    "FF6": "%f",
}


def text_of(value: Any, datatype: DataType) -> str | None:
    """A text that DuckDB casts to the value."""
    if value is None:
        return None
    if isinstance(datatype, GeographyType | GeometryType) and isinstance(value, str):
        return geojson(value)
    if datatype._engine == "JSON" or isinstance(value, list | tuple | dict):
        return to_json(value)
    if isinstance(value, bytes | bytearray):
        return "".join(f"\\x{byte:02x}" for byte in value)
    if isinstance(value, datetime.timedelta):
        return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
    if getattr(value, "nanosecond", 0) or (
        getattr(value, "tzinfo", None) and datatype._engine != "TIMESTAMPTZ"
    ):
        raise ValueError(f"{datatype!r} cannot hold {value!r} exactly")
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def constant(value: Any, datatype: DataType | None = None) -> str:
    if value is None and datatype is None:
        return "null"
    datatype = datatype or of_value(value)
    text = text_of(value, datatype)
    return f"cast({'null' if text is None else literal(text)} as {datatype._engine})"


def cast(value: str, datatype: DataType, *, or_null: bool = False) -> str:
    if isinstance(datatype, StringType):
        # A variant that holds a text gives it without quotes.
        unquoted = f"to_json({value}) ->> '$'"
        return f"(case when typeof({value}) = 'JSON' then {unquoted} else cast({value} as varchar) end)"
    if datatype._engine == "JSON" and not isinstance(datatype, GeographyType | GeometryType):
        return f"to_json({value})"
    converted = f"{'try_' * or_null}cast({{}} as {datatype._engine})".format
    if datatype._engine != "BIGINT":
        return converted(value)
    # DuckDB rounds half a float to the even number, and Snowflake away from zero.
    rounded = converted(f"round(try_cast({value} as double))")
    return f"(case when typeof({value}) = 'DOUBLE' then {rounded} else {converted(value)} end)"


def divide(dividend: str, divisor: str, operator: str = "/") -> str:
    quotient = f"({dividend}) {operator} ({divisor})"
    return f"(case when ({divisor}) = 0 then error('Division by zero') else {quotient} end)"


def array(items: Sequence[str]) -> str:
    return f"json_array({', '.join(items)})"


def json_object(items: Sequence[str]) -> str:
    """From keys and values in turn. A pair with a null is left out."""
    if len(items) % 2:
        raise ValueError("object_construct takes a value for each key")
    pairs = (
        f"{{'k': {key}, 'v': to_json({value})}}" for key, value in zip(items[::2], items[1::2], strict=True)
    )
    kept = f"list_filter([{', '.join(pairs)}], lambda pair: pair.k is not null and pair.v is not null)"
    return f"to_json(map_from_entries({kept}))" if items else "json_object()"


def geojson(text: str) -> str:
    """From GeoJSON or well-known text."""
    if text.lstrip().startswith("{"):
        return text
    name, _, rest = text.partition("(")
    shape = next((shape for shape in _SHAPES if shape.upper() == name.strip().upper()), None)
    if shape is None:
        raise unsupported(f"the shape `{text[:40]}`")
    points = re.sub(r"[^(),\s]+(\s+[^(),\s]+)+", lambda point: f"[{','.join(point[0].split())}]", f"({rest}")
    coordinates = json.loads(points.replace("(", "[").replace(")", "]"))
    if shape == "MultiPoint":
        coordinates = [point[0] if isinstance(point[0], list) else point for point in coordinates]
    return json.dumps({"coordinates": coordinates[0] if shape == "Point" else coordinates, "type": shape})


def time_pattern(written: str) -> str:
    """A format of Snowflake's for dates and times, as a literal for `strftime`."""

    def translated(part: re.Match[str]) -> str:
        if part[0].upper() not in _TIME_PARTS:
            raise unsupported(f"`{part[0]}` in the format `{written}`")
        return _TIME_PARTS[part[0].upper()]

    return literal(re.sub(f"{'|'.join(_TIME_PARTS)}|[^-/:., T]", translated, written, flags=re.IGNORECASE))
