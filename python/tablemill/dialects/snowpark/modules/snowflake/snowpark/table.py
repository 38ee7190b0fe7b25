"""A frame that is a whole table."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .dataframe import DataFrame

if TYPE_CHECKING:
    from .session import Session


class Table(DataFrame):
    def __init__(self, session: "Session", name: str | Iterable[str]) -> None:
        self.table_name = name if isinstance(name, str) else ".".join(name)
        super().__init__(session, lambda: session._tables.read(self.table_name))

    def drop_table(self) -> None:
        self.session._tables.drop(self.table_name)
