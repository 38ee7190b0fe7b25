"""`transforms.expectations`. Each only describes itself, for the engine to judge."""

import datetime
import decimal
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tablemill.dialects.foundry.column_types import engine_type


@dataclass
class Expectation:
    tree: dict[str, Any]


def _literal(value: Any) -> Any:
    if value is None:
        return None
    kind: Any
    if isinstance(value, str):
        kind = "text"
    elif isinstance(value, bool):
        kind = "boolean"
    elif isinstance(value, numbers.Integral):
        kind = {"int": {"bits": 64, "signed": True}}
    elif isinstance(value, decimal.Decimal):
        return [f"{value:f}", {"decimal": {"precision": 38, "scale": len(f"{value:f}".partition(".")[2])}}]
    elif isinstance(value, numbers.Real):
        kind = "float64"
    elif isinstance(value, datetime.datetime):
        kind = {"timestamp": {"nanos": False, "zone": "UTC" if value.tzinfo else None}}
    elif isinstance(value, datetime.date):
        kind = "date"
    else:
        raise TypeError(f"an expectation cannot compare with a `{type(value).__name__}`")
    return [str(value), kind]


def _comparing(comparison: str, *, columns: bool = False) -> Callable[["Quantity", Any], Expectation]:
    def compare(self: "Quantity", other: Any) -> Expectation:
        if isinstance(other, Quantity):
            right = other.operand
        else:
            right = {"column": other} if columns else {"value": _literal(other)}
        return Expectation(
            {"compare": {"left": self.operand, "comparison": comparison, "right": right, "by": self.by}}
        )

    return compare


@dataclass
class Quantity:
    """Something to compare: a column's values, or a measure of the table or of each group of `by`."""

    operand: dict[str, Any]
    by: tuple[str, ...] = ()

    equals = _comparing("equal")
    not_equals = _comparing("not_equal")
    gt = _comparing("greater")
    gte = _comparing("at_least")
    lt = _comparing("less")
    lte = _comparing("at_most")


def _measuring(measure: str) -> Callable[["Column"], Quantity]:
    return lambda self: Quantity({"measure": [measure, self.name]}, self.by)


class Column(Quantity):
    def __init__(self, name: str, by: tuple[str, ...] = ()) -> None:
        super().__init__({"column": name}, by)
        self.name = name

    equals_col = _comparing("equal", columns=True)
    not_equals_col = _comparing("not_equal", columns=True)
    gt_col = _comparing("greater", columns=True)
    gte_col = _comparing("at_least", columns=True)
    lt_col = _comparing("less", columns=True)
    lte_col = _comparing("at_most", columns=True)
    null_count = _measuring("nulls")
    null_percentage = _measuring("null_share")
    distinct_count = approx_distinct_count = _measuring("distinct")
    sum = _measuring("sum")
    min_value = _measuring("min")
    max_value = _measuring("max")

    def is_null(self) -> Expectation:
        return Expectation({"is_null": self.name})

    def non_null(self) -> Expectation:
        return Expectation({"not_null": self.name})

    def exists(self) -> Expectation:
        return self.has_type(None)

    def has_type(self, kind: Any) -> Expectation:
        return Schema().contains({self.name: kind})

    def rlike(self, pattern: str) -> Expectation:
        return Expectation({"matches": {"column": self.name, "pattern": pattern}})

    def is_in(self, *values: Any) -> Expectation:
        return Expectation({"is_in": {"column": self.name, "values": [_literal(value) for value in values]}})

    def array_contains(self, value: Any) -> Expectation:
        return Expectation({"contains": {"column": self.name, "value": _literal(value)}})

    def size(self) -> Quantity:
        return Quantity({"size": self.name})

    def is_in_foreign_col(self, other: "ForeignColumn") -> Expectation:
        return Expectation(
            {"references": {"column": self.name, "table": other.parameter, "target": other.name}}
        )


@dataclass
class ForeignColumn:
    parameter: str
    name: str


@dataclass
class Dataset:
    parameter: str

    def count(self) -> Quantity:
        return Quantity({"count": self.parameter})

    def col(self, name: str) -> ForeignColumn:
        return ForeignColumn(self.parameter, name)


class Groups:
    def __init__(self, *columns: str) -> None:
        self.by = columns

    def count(self) -> Quantity:
        return Quantity({"count": None}, self.by)

    def col(self, name: str) -> Column:
        return Column(name, self.by)

    def is_unique(self) -> Expectation:
        return self.count().lte(1)


class Schema:
    def contains(self, columns: Mapping[str, Any]) -> Expectation:
        return _columns(columns, allows_missing=False, allows_others=True)

    def equals(self, columns: Mapping[str, Any]) -> Expectation:
        return _columns(columns, allows_missing=False, allows_others=False)

    def is_subset_of(self, columns: Mapping[str, Any]) -> Expectation:
        return _columns(columns, allows_missing=True, allows_others=False)


def _columns(columns: Mapping[str, Any], **leeway: bool) -> Expectation:
    listed = [[name, None if kind is None else engine_type(name, kind)] for name, kind in columns.items()]
    in_spark = any(hasattr(kind, "typeName") for kind in columns.values())
    return Expectation({"columns": {"listed": listed, "form": "spark" if in_spark else "polars", **leeway}})


@dataclass
class When:
    condition: Expectation
    then: Expectation

    def otherwise(self, alternative: Expectation) -> Expectation:
        return any_of(all_of(self.condition, self.then), all_of(negate(self.condition), alternative))


def all_of(*parts: Expectation) -> Expectation:
    return Expectation({"all": [part.tree for part in parts]})


def any_of(*parts: Expectation) -> Expectation:
    return Expectation({"any": [part.tree for part in parts]})


def negate(expectation: Expectation) -> Expectation:
    return Expectation({"not": expectation.tree})


def true() -> Expectation:
    return Expectation({"constant": True})


def false() -> Expectation:
    return Expectation({"constant": False})


def primary_key(*columns: str) -> Expectation:
    return all_of(*(Column(name).non_null() for name in columns), Groups(*columns).is_unique())
