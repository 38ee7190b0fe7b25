"""Saves a frame as a table."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from ._internal.engine import timeout_of
from ._internal.missing import Partial, refuse_options

if TYPE_CHECKING:
    from .dataframe import DataFrame

_CLASHES = {
    "errorifexists": "fail",
    "ignore": "keep",
    "overwrite": "replace",
    "truncate": "replace",
    "append": "append",
}


class DataFrameWriter(Partial):
    def __init__(self, frame: "DataFrame") -> None:
        self._frame = frame
        self._mode = "errorifexists"

    def mode(self, save_mode: str) -> Self:
        if save_mode.lower() not in _CLASHES:
            raise ValueError(f"`save_mode` must be one of {', '.join(map(repr, _CLASHES))}")
        self._mode = save_mode.lower()
        return self

    def save_as_table(
        self,
        table_name: str | Iterable[str],
        *,
        mode: str | None = None,
        column_order: str = "index",
        create_temp_table: bool = False,
        table_type: str = "",
        statement_params: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """A table that is not temporary is published in a commit of its own, and steps can read it."""
        refuse_options("save_as_table", options | {"statement timeout": timeout_of(statement_params)})
        if table_type.lower() not in ("", "transient", "temp", "temporary"):
            raise ValueError(
                "Unsupported table type. Expected table types: ['temp', 'temporary', 'transient']"
            )
        if column_order.lower() not in ("index", "name"):
            raise ValueError("'column_order' must be either 'name' or 'index'")
        self._frame.session._tables.save(
            table_name,
            self._frame._compile(),
            _CLASHES[self.mode(mode or self._mode)._mode],
            lasting=not (create_temp_table or table_type.lower().startswith("temp")),
            by_name=column_order.lower() == "name",
        )

    saveAsTable = save_as_table
