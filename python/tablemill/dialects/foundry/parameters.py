"""What a transform's decorator is given: inputs, outputs, checks and plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tablemill._errors import refusal
from tablemill.dialects.foundry.expectations import Expectation


@dataclass
class Check:
    expectation: Expectation
    name: str
    on_error: str = "FAIL"
    description: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.expectation, Expectation):
            raise TypeError(f"the check `{self.name}` needs an expectation, such as `E.count().gt(0)`")
        if self.on_error not in ("FAIL", "WARN"):
            raise ValueError(f"`on_error` is 'FAIL' or 'WARN', not {self.on_error!r}")


def _listed(checks: Check | Sequence[Check] | None) -> list[Check]:
    return [checks] if isinstance(checks, Check) else list(checks or ())


@dataclass
class Input:
    alias: str | None = None
    branch: str | None = None
    description: str | None = None
    stop_propagating: Any = None
    stop_requiring: Any = None
    checks: Any = None
    failure_strategy: str | None = None
    transaction_limit: int | None = None

    def __post_init__(self) -> None:
        self.checks = _listed(self.checks)
        if self.failure_strategy not in (None, "fail", "continue"):
            raise ValueError(f"`failure_strategy` is 'fail' or 'continue', not {self.failure_strategy!r}")


@dataclass
class Output:
    alias: str | None = None
    sever_permissions: bool = False
    description: str | None = None
    checks: Any = None

    def __post_init__(self) -> None:
        self.checks = _listed(self.checks)


@dataclass
class Markings:
    """The store has no access control, so these change nothing, and the engine says so."""

    marking_ids: Any
    on_branches: Any = field(default_factory=list)


class OrgMarkings(Markings):
    pass


@dataclass
class ValueParam:
    """The function gets this object, and finds the default in `value`."""

    default: Any
    description: str | None = None
    allowed_values: Sequence[Any] | None = None

    @property
    def value(self) -> Any:
        return self.default


def dataset_set(*_: Any, **__: Any) -> None:
    raise refusal("`InputSet` and `OutputSet` are not supported", "give each dataset a parameter of its own")


class Table:
    """Where a virtual table is, within its source."""


@dataclass
class BigQueryTable(Table):
    project: str
    dataset: str
    table: str


@dataclass
class DatabricksTable(Table):
    catalog: str
    schema: str
    table: str
    format: str | None = None
    location: str | None = None

    def __post_init__(self) -> None:
        self.format = self.format or "delta"


@dataclass
class DeltaTable(Table):
    path: str


@dataclass
class FilesTable(Table):
    path: str
    format: str


@dataclass
class IcebergTable(Table):
    table: str
    warehouse_path: str | None = None


@dataclass
class SnowflakeTable(Table):
    database: str
    schema: str
    table: str


class TableInput(Input):
    pass


class TableOutput(Output):
    def __init__(
        self,
        alias: str | None = None,
        source: str | None = None,
        table: Table | str | None = None,
        **more: Any,
    ) -> None:
        super().__init__(alias, **more)
        if isinstance(table, str) and table.count(".") == 2:
            table = DatabricksTable(*table.split("."))
        if not isinstance(table, Table | None):
            raise TypeError(f"`table` must be a locator, such as `DeltaTable(path)`, not {table!r}")
        self.source, self.table = source, table
