"""The decorators, and the types for a function's annotations."""

from typing import TypeAlias

from tablemill.dialects.tabsdata.connectors import Dest, Src
from tablemill.dialects.tabsdata.frame import TableFrame
from tablemill.dialects.tabsdata.functions import (
    AllTablesTrigger,
    CronTrigger,
    Secret,
    TablesTrigger,
    Trigger,
    TrxCtx,
    publisher,
    stream_publisher,
    subscriber,
    transformer,
)

TableFrameSpec: TypeAlias = TableFrame | None
TableFramesSpec: TypeAlias = list[TableFrame | None] | None
StrOrSecretSpec: TypeAlias = str | Secret
TransactionCtx = FlowCtx = FunctionCtx = TrxCtx


class StreamSrc:
    def __init__(self, *arguments: object, **options: object) -> None:
        stream_publisher()


class OnTablesAction:
    """Importable for annotations. `on_tables` refuses any action."""


__all__ = [
    "AllTablesTrigger",
    "CronTrigger",
    "Dest",
    "FlowCtx",
    "FunctionCtx",
    "OnTablesAction",
    "Secret",
    "Src",
    "StrOrSecretSpec",
    "StreamSrc",
    "TableFrame",
    "TableFrameSpec",
    "TableFramesSpec",
    "TablesTrigger",
    "TransactionCtx",
    "Trigger",
    "TrxCtx",
    "publisher",
    "stream_publisher",
    "subscriber",
    "transformer",
]
