"""An expression over a frame's columns."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from tablemill._udtf.traits import quoted

from ._internal import expressions, names, typing_rules
from ._internal.missing import Partial
from ._internal.relation import Relation
from .types import DataType


class Column(Partial):
    def __init__(self, name: str) -> None:
        self._source: str | None = "*" if name == "*" else names.exact(name)
        """The name that it refers to, if it does no more than that."""
        self._name = self._source
        self._label = quoted(self._source)
        self._direction = "asc nulls first"
        self._sql: Callable[[Relation], str] = lambda relation: relation.column(names.exact(name))

    @classmethod
    def _computed(cls, label: str, sql: Callable[[Relation], str]) -> "Column":
        column = cls("*")
        column._source, column._name, column._label, column._sql = None, label, label, sql
        return column

    def _with(self, **changes: Any) -> "Column":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def alias(self, alias: str) -> "Column":
        return self._with(_name=names.exact(alias))

    as_ = name = alias

    def get_name(self) -> str:
        return quoted(self._name)

    getName = get_name

    def cast(self, to: str | DataType) -> "Column":
        datatype = typing_rules.of_name(to) if isinstance(to, str) else to
        return applied(
            f"CAST ({{}} AS {datatype._snowflake})", lambda value: expressions.cast(value, datatype), self
        )

    astype = cast

    def asc(self) -> "Column":
        return self._with(_direction="asc nulls first")

    def desc(self) -> "Column":
        return self._with(_direction="desc nulls last")

    def asc_nulls_last(self) -> "Column":
        return self._with(_direction="asc nulls last")

    def desc_nulls_first(self) -> "Column":
        return self._with(_direction="desc nulls first")

    asc_nulls_first, desc_nulls_last = asc, desc

    def is_null(self) -> "Column":
        return _plain("{} IS NULL", self)

    def is_not_null(self) -> "Column":
        return _plain("{} IS NOT NULL", self)

    isNull, isNotNull = is_null, is_not_null

    def __eq__(self, other: Any) -> "Column":  # type: ignore[override]
        return _plain("({} = {})", self, other)

    def __ne__(self, other: Any) -> "Column":  # type: ignore[override]
        return _plain("({} != {})", self, other)

    def __lt__(self, other: Any) -> "Column":
        return _plain("({} < {})", self, other)

    def __le__(self, other: Any) -> "Column":
        return _plain("({} <= {})", self, other)

    def __gt__(self, other: Any) -> "Column":
        return _plain("({} > {})", self, other)

    def __ge__(self, other: Any) -> "Column":
        return _plain("({} >= {})", self, other)

    def __add__(self, other: Any) -> "Column":
        return _plain("({} + {})", self, other)

    def __radd__(self, other: Any) -> "Column":
        return _plain("({} + {})", other, self)

    def __sub__(self, other: Any) -> "Column":
        return _plain("({} - {})", self, other)

    def __rsub__(self, other: Any) -> "Column":
        return _plain("({} - {})", other, self)

    def __mul__(self, other: Any) -> "Column":
        return _plain("({} * {})", self, other)

    def __rmul__(self, other: Any) -> "Column":
        return _plain("({} * {})", other, self)

    def __truediv__(self, other: Any) -> "Column":
        return applied("({} / {})", expressions.divide, self, other)

    def __rtruediv__(self, other: Any) -> "Column":
        return applied("({} / {})", expressions.divide, other, self)

    def __mod__(self, other: Any) -> "Column":
        return applied(
            "({} % {})", lambda *values: expressions.divide(values[0], values[1], "%"), self, other
        )

    def __neg__(self) -> "Column":
        return _plain("- {}", self)

    def __and__(self, other: Any) -> "Column":
        return _plain("({} AND {})", self, other)

    def __or__(self, other: Any) -> "Column":
        return _plain("({} OR {})", self, other)

    def __invert__(self) -> "Column":
        return _plain("NOT {}", self)

    def __bool__(self) -> bool:
        raise TypeError(
            "Cannot convert a Column object into bool: use '&' for 'and', '|' for 'or', '~' for 'not'."
        )

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Column[{self._label}]"


ColumnOrName = Column | str


def constant(value: Any, datatype: DataType | None = None) -> Column:
    if isinstance(value, Column):
        return value
    sql = expressions.constant(value, datatype)
    label = names.literal(value) if isinstance(value, str) else "NULL" if value is None else str(value)
    return Column._computed(label.upper(), lambda _: sql)


def named(column: ColumnOrName) -> Column:
    """Where a text is the name of a column."""
    if not isinstance(column, Column | str):
        raise TypeError(f"expected Column or str, got: {type(column)}; a constant needs `lit`")
    return Column(column) if isinstance(column, str) else column


def listed(items: Iterable[Any]) -> list[Any]:
    """Arguments that may be given one by one, or as one list."""
    return [each for item in items for each in (item if isinstance(item, list | tuple) else [item])]


def applied(label: str, sql: Callable[..., str], *operands: Any) -> Column:
    """`label` has `{}` for each operand. Those that are no columns are constants."""
    columns = [constant(operand) for operand in operands]
    return Column._computed(
        label.format(*(column._label for column in columns)),
        lambda relation: f"({sql(*(column._sql(relation) for column in columns))})",
    )


def _plain(template: str, *operands: Any) -> Column:
    return applied(template, template.format, *operands)


def ordering(columns: Iterable[Column], relation: Relation) -> str:
    return ", ".join(f"{column._sql(relation)} {column._direction}" for column in columns)
