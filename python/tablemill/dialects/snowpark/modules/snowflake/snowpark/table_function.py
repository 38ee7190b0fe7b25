"""A call of a table function."""

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tablemill._udtf.traits import quoted

from ._internal import names, typing_rules
from ._internal.relation import Field, Relation
from .column import Column, ColumnOrName, listed, named, ordering

if TYPE_CHECKING:
    from ._internal.engine import Engine


class TableFunctionCall:
    def __init__(
        self,
        func_name: str | Iterable[str],
        *func_arguments: ColumnOrName,
        **func_named_arguments: ColumnOrName,
    ) -> None:
        if func_arguments and func_named_arguments:
            raise ValueError("A table function shouldn't have both args and named args.")
        self.name = func_name if isinstance(func_name, str) else ".".join(func_name)
        self._name = ".".join(names.parts(self.name))
        self._arguments = [("", named(value)) for value in listed(func_arguments)]
        self._arguments += [
            (f"{quoted(names.exact(name))} => ", named(value)) for name, value in func_named_arguments.items()
        ]
        self._partition: list[Column] = []
        self._order: list[Column] = []
        self._aliases: list[str] | None = None

    def over(self, *, partition_by: Any = None, order_by: Any = None) -> "TableFunctionCall":
        """Each is a name, a column or a list of them."""
        call = copy.copy(self)
        call._partition, call._order = (
            [] if keys is None else list(map(named, listed([keys]))) for keys in (partition_by, order_by)
        )
        call._aliases = None
        return call

    def alias(self, *aliases: str) -> "TableFunctionCall":
        """Renames all the function's columns."""
        self._aliases = list(map(names.exact, aliases))
        if len(set(self._aliases)) < len(aliases):
            raise ValueError("All output column names after aliasing must be unique.")
        return self

    as_ = alias

    def _joined(self, engine: "Engine", left: Relation) -> tuple[str, list[tuple[str, Field]]]:
        """What follows `left` in `from`, and the function's columns."""
        arguments = ", ".join(name + value._sql(left) for name, value in self._arguments)
        keys = ", ".join(key._sql(left) for key in self._partition)
        window = f"partition by {keys}" if keys else ""
        window += f" order by {ordering(self._order, left)}" if self._order else ""
        comma = "," if left.fields else ""
        call = f"{comma} table({quoted(self._name)}({arguments}) over ({window})) as called"
        known = [function["entry"] for function in engine.callable(self._name)]
        described = [
            column["name"] for column in engine.describe(f"select called.* from {left.source()} {call}")
        ]
        if self._aliases is not None and len(self._aliases) != len(described):
            raise ValueError(
                "The number of aliases should be same as the number of cols added by table function. "
                f"Columns added by table function are {described} and aliases given are {self._aliases}"
            )
        declared = dict(known[0]["returns"]) if len(known) == 1 else {}
        titles = self._aliases or (described if known else map(names.folded, described))
        fields = [
            Field(title, typing_rules.of_name(declared[name]) if name in declared else None)
            for name, title in zip(described, titles, strict=True)
        ]
        return call, [
            (f"called.{quoted(name)}", field) for name, field in zip(described, fields, strict=True)
        ]


def call_of(function: Any, *arguments: ColumnOrName, **named_arguments: ColumnOrName) -> TableFunctionCall:
    """From a call, or from a name and arguments."""
    if not isinstance(function, TableFunctionCall):
        return TableFunctionCall(function, *arguments, **named_arguments)
    if arguments or named_arguments:
        raise ValueError("'args' and 'named_args' shouldn't be used if a TableFunction instance is used.")
    return copy.copy(function)
