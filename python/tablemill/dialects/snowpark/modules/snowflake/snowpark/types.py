"""Snowpark's data types, and the classes that stand for them in type hints."""

import datetime
import enum
from collections.abc import Iterable, Iterator
from types import GenericAlias
from typing import Any

from ._internal import names


class DataType:
    _engine = "JSON"
    """The type that holds its values in DuckDB."""
    _snowflake = "VARIANT"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        given = (repr(value) for value in vars(self).values() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


class NullType(DataType):
    _engine, _snowflake = "VARCHAR", "VARCHAR"


class _IntegralType(DataType):
    _engine, _snowflake = "BIGINT", "NUMBER"


class ByteType(_IntegralType):
    pass


class ShortType(_IntegralType):
    pass


class IntegerType(_IntegralType):
    pass


class LongType(_IntegralType):
    pass


class FloatType(DataType):
    _engine, _snowflake = "DOUBLE", "FLOAT"


class DoubleType(DataType):
    _engine, _snowflake = "DOUBLE", "FLOAT"


class DecimalType(DataType):
    _snowflake = "NUMBER"

    def __init__(self, precision: int = 38, scale: int = 0) -> None:
        self.precision, self.scale = int(precision), int(scale)

    @property
    def _engine(self) -> str:  # type: ignore[override]
        return f"DECIMAL({self.precision},{self.scale})"


class StringType(DataType):
    _engine, _snowflake = "VARCHAR", "VARCHAR"

    def __init__(self, length: int | None = None) -> None:
        self.length = length


class BooleanType(DataType):
    _engine, _snowflake = "BOOLEAN", "BOOLEAN"


class BinaryType(DataType):
    _engine, _snowflake = "BLOB", "BINARY"


class DateType(DataType):
    _engine, _snowflake = "DATE", "DATE"


class TimeType(DataType):
    _engine, _snowflake = "TIME", "TIME"


class TimestampTimeZone(enum.Enum):
    DEFAULT = "default"
    NTZ = "ntz"
    LTZ = "ltz"
    TZ = "tz"


class TimestampType(DataType):
    def __init__(self, timezone: TimestampTimeZone = TimestampTimeZone.DEFAULT) -> None:
        self.tz = timezone

    @property
    def _engine(self) -> str:  # type: ignore[override]
        return "TIMESTAMP" if self._snowflake == "TIMESTAMP_NTZ" else "TIMESTAMPTZ"

    @property
    def _snowflake(self) -> str:  # type: ignore[override]
        return f"TIMESTAMP_{'NTZ' if self.tz is TimestampTimeZone.DEFAULT else self.tz.name}"


class DayTimeIntervalType(DataType):
    _engine, _snowflake = "INTERVAL", "INTERVAL"


class VariantType(DataType):
    pass


class ArrayType(DataType):
    _snowflake = "ARRAY"

    def __init__(self, element_type: DataType | None = None) -> None:
        self.element_type = element_type or StringType()


class MapType(DataType):
    _snowflake = "OBJECT"

    def __init__(self, key_type: DataType | None = None, value_type: DataType | None = None) -> None:
        self.key_type, self.value_type = key_type or StringType(), value_type or StringType()


class GeographyType(DataType):
    _snowflake = "GEOGRAPHY"


class GeometryType(DataType):
    _snowflake = "GEOMETRY"


class StructField:
    def __init__(self, column_identifier: str, datatype: DataType, nullable: bool = True) -> None:
        self.name = names.shown(names.exact(column_identifier))
        self.datatype, self.nullable = datatype, nullable
        self._written = column_identifier

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StructField) and repr(other) == repr(self)

    def __repr__(self) -> str:
        return f"StructField({self.name!r}, {self.datatype!r}, nullable={self.nullable})"


class StructType(DataType):
    _snowflake = "OBJECT"

    def __init__(self, fields: Iterable[StructField] = ()) -> None:
        self.fields = list(fields)

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def add(
        self, field: str | StructField, datatype: DataType | None = None, nullable: bool = True
    ) -> "StructType":
        if isinstance(field, str):
            if datatype is None:
                raise ValueError("When field argument is str, datatype must not be None.")
            field = StructField(field, datatype, nullable)
        self.fields.append(field)
        return self

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __getitem__(self, item: int | str) -> StructField:
        return (
            {field.name: field for field in self.fields}[item] if isinstance(item, str) else self.fields[item]
        )


class PandasSeriesType(DataType):
    def __init__(self, element_type: DataType | None) -> None:
        self.element_type = element_type


class PandasDataFrameType(DataType):
    def __init__(self, col_types: Iterable[DataType], col_names: Iterable[str] = ()) -> None:
        self.col_types, self.col_names = list(col_types), list(col_names)


class _Hint:
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]


class Variant(_Hint):
    """Any JSON value."""


class Geography(_Hint):
    """GeoJSON, as a dict."""


class Geometry(_Hint):
    """GeoJSON, as a dict."""


class PandasDataFrame(_Hint):
    """`PandasDataFrame[int, str]` is a frame with columns of those types."""


class PandasSeries(_Hint):
    pass


class Timestamp(datetime.datetime, _Hint):
    """`Timestamp[NTZ]`, `Timestamp[LTZ]` or `Timestamp[TZ]`."""


NTZ: Any = TimestampTimeZone.NTZ
LTZ: Any = TimestampTimeZone.LTZ
TZ: Any = TimestampTimeZone.TZ
