"""Registering and calling table functions, and the few expressions that go with that."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from ._internal import expressions
from ._internal.missing import unsupported
from .column import Column, ColumnOrName, applied, constant, named
from .session import Session, only_session
from .table_function import TableFunctionCall
from .types import DataType, GeographyType, StringType, VariantType
from .udtf import UserDefinedTableFunction


def udtf(
    handler: type | None = None, *, output_schema: Any, session: Session | None = None, **options: Any
) -> Any:
    """Registers a class as a table function; without one, gives a decorator that does.

    `options` are those of `Session.udtf.register`. `session` is needed only where several are open.
    """
    registration = (session or only_session()).udtf

    def register(handler: type) -> UserDefinedTableFunction:
        return registration.register(handler, output_schema, **options)

    return register if handler is None else register(handler)


pandas_udtf = udtf


def call_table_function(
    function_name: str | Iterable[str], *args: ColumnOrName, **kwargs: ColumnOrName
) -> TableFunctionCall:
    return TableFunctionCall(function_name, *args, **kwargs)


def call_udtf(udtf_name: str | Iterable[str], *args: Any, **kwargs: Any) -> TableFunctionCall:
    """Like `call_table_function`, but an argument that is no `Column` is a constant."""
    return TableFunctionCall(
        udtf_name, *map(constant, args), **{name: constant(value) for name, value in kwargs.items()}
    )


def table_function(function_name: str | Iterable[str]) -> Callable[..., TableFunctionCall]:
    return functools.partial(TableFunctionCall, function_name)


def col(col_name: str) -> Column:
    return Column(col_name)


column = col


def lit(literal: Any, datatype: DataType | None = None) -> Column:
    return constant(literal, datatype)


def _call(name: str, sql: Callable[..., str], columns: Iterable[ColumnOrName]) -> Column:
    operands = list(map(named, columns))
    return applied(f"{name.upper()}({', '.join('{}' for _ in operands)})", sql, *operands)


def _same(name: str) -> Callable[[ColumnOrName], Column]:
    """A function of one value that DuckDB has under the same name."""
    return lambda e: _call(name, f"{name}({{}})".format, [e])


ceil, floor, abs, upper, lower, length = map(_same, ["ceil", "floor", "abs", "upper", "lower", "length"])
sum, avg, min, max = map(_same, ["sum", "avg", "min", "max"])
mean = avg


def count(e: ColumnOrName) -> Column:
    return _same("count")(lit(1) if named(e)._source == "*" else e)


def array_construct(*cols: ColumnOrName) -> Column:
    return _call("array_construct", lambda *items: expressions.array(items), cols)


def object_construct(*key_values: ColumnOrName) -> Column:
    return _call("object_construct", lambda *items: expressions.json_object(items), key_values)


def to_variant(e: ColumnOrName) -> Column:
    return _call("to_variant", lambda value: expressions.cast(value, VariantType()), [e])


def parse_json(e: ColumnOrName) -> Column:
    return _call("parse_json", "cast({} as json)".format, [e])


def to_geography(e: ColumnOrName) -> Column:
    """From GeoJSON. For well-known text, there is `lit(text, GeographyType())`."""
    return _call("to_geography", lambda value: expressions.cast(value, GeographyType()), [e])


def to_char(c: ColumnOrName, format: str | None = None) -> Column:
    if format is None:
        return _call("to_char", lambda value: expressions.cast(value, StringType()), [c])
    pattern = expressions.time_pattern(format)
    return _call("to_char", lambda value: f"strftime({value}, {pattern})", [c])


to_varchar = to_char


def __getattr__(name: str) -> Any:
    raise unsupported(f"`functions.{name}`")
