"""The types are those of Polars."""

from polars import Array, Binary, Boolean, Categorical, DataType, Date, Datetime, Decimal, Duration, Enum, Field, Float32, Float64, Int8, Int16, Int32, Int64, Int128, List, Null, Schema, String, Struct, Time, UInt8, UInt16, UInt32, UInt64, Utf8

__all__ = ["Array", "Binary", "Boolean", "Categorical", "DataType", "Date", "Datetime", "Decimal", "Duration", "Enum", "Field", "Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "Int128", "List", "Null", "Schema", "String", "Struct", "Time", "UInt8", "UInt16", "UInt32", "UInt64", "Utf8"]
