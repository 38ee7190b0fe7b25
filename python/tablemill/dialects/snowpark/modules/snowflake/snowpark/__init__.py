"""Snowpark, as far as table functions need it, on Tablemill's engine. `docs/snowpark.md` has its extent."""

from typing import Any

from ._internal.missing import unsupported
from .column import Column
from .dataframe import DataFrame
from .dataframe_writer import DataFrameWriter
from .file_operation import FileOperation, PutResult
from .relational_grouped_dataframe import RelationalGroupedDataFrame
from .row import Row
from .session import Session
from .table import Table

__all__ = [
    "Column",
    "DataFrame",
    "DataFrameWriter",
    "FileOperation",
    "PutResult",
    "RelationalGroupedDataFrame",
    "Row",
    "Session",
    "Table",
]


def __getattr__(name: str) -> Any:
    raise unsupported(f"`snowflake.snowpark.{name}`")
