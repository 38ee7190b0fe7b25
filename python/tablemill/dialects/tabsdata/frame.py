"""`TableFrame`: a Polars `LazyFrame`, with Tabsdata's methods."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tablemill.dialects.tabsdata import grok
from tablemill.dialects.tabsdata.errors import ApiException, out_of_scope

SYSTEM_PREFIX = "$td."
CONNECTOR_PREFIX = "@td."
CONNECTOR_COLUMNS = pl.selectors.starts_with(CONNECTOR_PREFIX)


@dataclass(frozen=True)
class ColumnDefinition:
    """What a capture of `grok` becomes."""

    name: str | None = None
    dtype: Any = pl.String


def _passed_on(name: str) -> Callable[..., Any]:
    """The method that the wrapped Polars object has under this name."""

    def method(self: "TableFrame | GroupBy", *arguments: Any, **options: Any) -> Any:
        arguments = tuple(map(_unwrapped, arguments))
        options = {key: _unwrapped(value) for key, value in options.items()}
        result = getattr(self._polars, name)(*arguments, **options)
        return _wrapped(result) if isinstance(result, pl.LazyFrame) else result

    method.__name__ = name
    return method


def _unwrapped(value: Any) -> Any:
    return value._polars if isinstance(value, TableFrame) else value


def _wrapped(lazy: pl.LazyFrame) -> "TableFrame":
    frame = object.__new__(TableFrame)
    frame._polars = lazy
    return frame


class GroupBy:
    def __init__(self, groups: Any) -> None:
        self._polars = groups

    agg, len, max, mean, median = map(_passed_on, ("agg", "len", "max", "mean", "median"))
    min, n_unique, sum = map(_passed_on, ("min", "n_unique", "sum"))

    def count(self) -> "TableFrame":
        return _wrapped(self._polars.agg(pl.all().count()))


class TableFrame:
    """Made by `from_polars`, `from_pandas`, `from_dict` or `empty`."""

    _polars: pl.LazyFrame

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise ApiException(
            "a `TableFrame` is made by a factory", "use `TableFrame.from_dict` or `from_polars`"
        )

    @staticmethod
    def from_polars(data: pl.DataFrame | pl.LazyFrame | None = None, schema: Any = None) -> "TableFrame":
        if data is None:
            return TableFrame.empty(schema)
        if not isinstance(data, pl.DataFrame | pl.LazyFrame):
            raise ApiException(f"`from_polars` takes a Polars frame, not a `{type(data).__name__}`")
        return _wrapped(data.lazy() if schema is None else data.lazy().cast(dict(schema)))

    @staticmethod
    def from_pandas(data: Any = None, schema: Any = None) -> "TableFrame":
        return TableFrame.from_polars(None if data is None else pl.from_pandas(data), schema)

    @staticmethod
    def from_dict(data: Mapping[str, Any] | None = None, schema: Any = None) -> "TableFrame":
        return _wrapped(pl.LazyFrame(data, schema=schema))

    @staticmethod
    def empty(schema: Any = None) -> "TableFrame":
        return _wrapped(pl.LazyFrame(schema=schema))

    def to_polars(self) -> pl.LazyFrame:
        """Tablemill's addition, for what only Polars has."""
        return self._polars

    @property
    def schema(self) -> pl.Schema:
        return self._polars.collect_schema()

    @property
    def columns(self) -> list[str]:
        return self.schema.names()

    @property
    def dtypes(self) -> list[pl.DataType]:
        return self.schema.dtypes()

    @property
    def width(self) -> int:
        return len(self.schema)

    select, with_columns, filter, drop = map(_passed_on, ("select", "with_columns", "filter", "drop"))
    rename, cast, sort, join, unnest = map(_passed_on, ("rename", "cast", "sort", "join", "unnest"))
    slice, limit, head, tail = map(_passed_on, ("slice", "limit", "head", "tail"))
    first, last, clear = map(_passed_on, ("first", "last", "clear"))
    fill_null, fill_nan = map(_passed_on, ("fill_null", "fill_nan"))
    drop_nulls, drop_nans = map(_passed_on, ("drop_nulls", "drop_nans"))
    explain, show_graph, inspect = map(_passed_on, ("explain", "show_graph", "inspect"))

    def unique(self, subset: Any = None, **options: Any) -> "TableFrame":
        """Unless `subset` names them, the columns that a source added do not count."""
        return _wrapped(self._polars.unique(~CONNECTOR_COLUMNS if subset is None else subset, **options))

    def group_by(self, *by: Any, **options: Any) -> GroupBy:
        return GroupBy(self._polars.group_by(*by, **options))

    def __getitem__(self, item: Any) -> "TableFrame":
        return _wrapped(
            self._polars.select(item) if isinstance(item, str | list | tuple) else self._polars[item]
        )

    def __contains__(self, name: str) -> bool:
        return name in self.schema

    def __repr__(self) -> str:
        return f"TableFrame({dict(self.schema)})"

    def extract_one(
        self, with_connector_columns: bool = False, fail_if_empty: bool = False
    ) -> dict[str, Any] | None:
        """The only row; `None` if there is none."""
        lazy = self._polars if with_connector_columns else self._polars.drop(CONNECTOR_COLUMNS)
        rows = lazy.head(2).collect().to_dicts()
        if len(rows) > 1 or (fail_if_empty and not rows):
            raise ApiException(
                f"the frame has {'several rows' if rows else 'no row'}, where one was expected"
            )
        return rows[0] if rows else None

    def _extreme(self, *columns: Any, descending: bool, fail_if_empty: bool = False) -> dict[str, Any] | None:
        if not columns:
            raise ApiException("name at least one column")
        ordered = self._polars.select(*columns).sort(pl.all(), descending=descending, nulls_last=True)
        return _wrapped(ordered.head(1)).extract_one(with_connector_columns=True, fail_if_empty=fail_if_empty)

    max_for = functools.partialmethod(_extreme, descending=True)
    min_for = functools.partialmethod(_extreme, descending=False)

    def grok(self, expr: str | pl.Expr, pattern: str, schema: Mapping[str, ColumnDefinition]) -> "TableFrame":
        """Adds a column for each capture in `schema`. It is null where the pattern does not match."""
        text = pl.col(expr) if isinstance(expr, str) else expr
        expression, groups = grok.compiled(pattern)
        if missing := [name for name in schema if name not in groups]:
            raise ApiException(f"the pattern has no capture `{missing[0]}`")
        captures = text.str.extract_groups(expression).struct
        columns = {
            column.name or name: captures.field(groups[name]).cast(column.dtype)
            for name, column in schema.items()
        }
        return _wrapped(self._polars.with_columns(**columns))

    def udf(self, *arguments: Any, **options: Any) -> "TableFrame":
        raise ApiException(
            "`udf` is not supported", "use Polars' own functions on `to_polars()`, then `from_polars`"
        )

    @property
    def dq(self) -> Any:
        out_of_scope("`dataquality`", "put `checks` on a SQL or Python step that reads the table")


def concat(items: Iterable[TableFrame | None] | None, how: Any = "vertical") -> TableFrame | None:
    """Passes over `None`, and gives it if no frame is left."""
    frames = [item._polars for item in items or () if item is not None]
    return _wrapped(pl.concat(frames, how=how)) if frames else None
