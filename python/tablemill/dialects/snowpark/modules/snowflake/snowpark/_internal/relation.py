"""A frame, compiled."""

from collections.abc import Sequence
from typing import NamedTuple

from ..exceptions import SnowparkSQLAmbiguousJoinException, SnowparkSQLInvalidIdException
from ..types import DataType
from .names import shown


class Field(NamedTuple):
    name: str
    declared: DataType | None = None
    """Its type, where the engine's does not tell it: an array and an object are both JSON there."""


class Relation(NamedTuple):
    """A query, and the names of its columns. SQL refers to them by position, since DuckDB ignores case."""

    query: str
    fields: Sequence[Field]

    def source(self) -> str:
        """What stands after `from`."""
        columns = ", ".join(f"c{at}" for at in range(len(self.fields)))
        return columns and f"({self.query}\n) as frame({columns})"

    def position(self, name: str) -> int:
        found = [at for at, field in enumerate(self.fields) if field.name == name]
        if not found:
            known = ", ".join(shown(field.name) for field in self.fields) or "none"
            raise SnowparkSQLInvalidIdException(
                f"invalid identifier '{shown(name)}'; the columns are {known}"
            )
        if len(found) > 1:
            raise SnowparkSQLAmbiguousJoinException(
                f"ambiguous column name '{shown(name)}'; rename one with `alias`"
            )
        return found[0]

    def column(self, name: str) -> str:
        return f"frame.c{self.position(name)}"

    def everything(self) -> list[tuple[str, Field]]:
        return [(f"frame.c{at}", field) for at, field in enumerate(self.fields)]

    def select(self, items: Sequence[tuple[str, Field]], rest: str = "") -> "Relation":
        values = ", ".join(f"{value} as v{at}" for at, (value, _) in enumerate(items))
        return Relation(f"select {values} from {self.source()} {rest}", [field for _, field in items])


NOTHING = Relation("", [])
"""What a call that stands alone is joined to."""
