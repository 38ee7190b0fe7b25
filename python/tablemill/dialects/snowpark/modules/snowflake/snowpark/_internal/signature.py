"""A handler's parameters and columns, from the types that are given or else from its hints."""

import collections.abc
import inspect
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tablemill._udtf.handler import parameters
from tablemill._udtf.traits import BATCH_ROWS, keeps_no_state, quoted, without_none

from .. import types
from ..types import DataType, PandasDataFrameType, PandasSeriesType, StructType
from . import names
from .typing_rules import of_hint

_COLLECTIONS = (collections.abc.Iterable, collections.abc.Iterator, collections.abc.Generator, list, tuple)


@dataclass
class Declared:
    """What a registration says of a function's shape."""

    output_schema: Any
    input_types: Sequence[DataType] | None = None
    input_names: Sequence[str] | None = None
    max_batch_size: int | None = None
    preserve_parameter_names: bool = False
    defaults: Mapping[str, str] = field(default_factory=dict)
    """SQL for the parameters that a call may leave out, by their exact names."""


def described(handler: type, declared: Declared) -> dict[str, Any]:
    """The function, for the engine."""
    methods = [name for name in ("process", "end_partition") if hasattr(handler, name)]
    if not methods:
        raise AttributeError("Neither `process` nor `end_partition` is defined in the class")
    method, taken = getattr(handler, methods[0]), parameters(handler, methods[0])
    hinted = next(filter(None, (_return_hint(handler, name) for name in reversed(methods))), None)
    columns = _columns(declared.output_schema, hinted)
    is_vectorized = (
        isinstance(declared.output_schema, PandasDataFrameType)
        or hasattr(method, "_sf_vectorized_input")
        or _frame_in(hinted) is not None
        or any(isinstance(kind, PandasDataFrameType) for kind in declared.input_types or ())
    )
    if "end_partition" in methods[1:] and parameters(handler, "end_partition"):
        raise ValueError("`end_partition` can take a frame only in a class that has no `process`")
    kinds = _input_types(handler, methods[0], declared.input_types, is_vectorized)
    own_names = [] if is_vectorized else [each.name for each in taken]
    titles = declared.input_names or (own_names if declared.preserve_parameter_names else None)
    titles = [names.exact(title) for title in titles or (f"ARG{at + 1}" for at in range(len(kinds)))]
    if len(titles) != len(kinds):
        raise ValueError(f"'input_names' has {len(titles)} names while there are {len(kinds)} input types.")
    optional = (
        set() if is_vectorized else {at for at, each in enumerate(taken) if each.default is not each.empty}
    )
    batch = declared.max_batch_size or getattr(method, "_sf_max_batch_size", None) or BATCH_ROWS
    return {
        "parameters": [
            {
                "name": title,
                "type": kind._engine,
                "optional": at in optional,
                "default": declared.defaults.get(title),
            }
            for at, (title, kind) in enumerate(zip(titles, kinds, strict=True))
        ],
        "columns": ", ".join(f"{quoted(name)} {kind._engine}" for name, kind in columns),
        "feeding": "rows"
        if not is_vectorized
        else {"batches": batch}
        if "process" in methods
        else "partitions",
        "ends": "end_partition" in methods,
        "independent": keeps_no_state(handler),
        "coerces": True,
        "entry": {
            "frames": "pandas.DataFrame",
            "by_position": True,
            "takes": [kind._snowflake for kind in kinds],
            "returns": [(name, _spelled(kind)) for name, kind in columns],
        },
    }


def _spelled(kind: DataType) -> str:
    is_exact = isinstance(kind, types.DecimalType) and kind.scale
    return kind._engine.replace("DECIMAL", "NUMBER") if is_exact else kind._snowflake


def _hint(handler: type, method: str, annotation: Any) -> Any:
    """Texts are resolved, also where the script has not imported the name."""
    scope = {
        **vars(typing),
        **vars(types),
        **getattr(inspect.unwrap(getattr(handler, method)), "__globals__", {}),
    }
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    return typing.get_type_hints(holder, {}, scope)["hint"]


def _return_hint(handler: type, method: str) -> Any:
    """`None` where there is none that tells the columns, or that can be resolved."""
    annotation = inspect.signature(getattr(handler, method)).return_annotation
    try:
        hint = None if annotation is inspect.Signature.empty else _hint(handler, method, annotation)
    except NameError:
        return None
    return None if hint is type(None) else hint


def _frame_in(hint: Any) -> tuple[Any, ...] | None:
    """The column hints of a frame, or of the frames that are yielded."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is types.PandasDataFrame or getattr(origin, "__name__", "") == "DataFrame":
        return arguments
    return _frame_in(arguments[0]) if origin in _COLLECTIONS and arguments else None


def _columns(schema: Any, hint: Any) -> list[tuple[str, DataType]]:
    if isinstance(schema, StructType):
        titles, kinds = [field._written for field in schema], [field.datatype for field in schema]
    elif isinstance(schema, PandasDataFrameType):
        titles, kinds = schema.col_names, schema.col_types
    elif isinstance(schema, list | tuple) and all(isinstance(title, str) for title in schema):
        titles, kinds = list(schema), _hinted_columns(hint, len(schema))
    else:
        raise ValueError(
            "'output_schema' must be a list of column names or StructType or PandasDataFrameType "
            "instance to create a UDTF."
        )
    if len(titles) != len(kinds):
        raise ValueError(
            f"'output_schema' has {len(titles)} names while type hints Tuple has only {len(kinds)}."
        )
    for title in titles or [""]:
        names.parts(title)
    return [(names.exact(title), kind) for title, kind in zip(titles, kinds, strict=True)]


def _hinted_columns(hint: Any, count: int) -> list[DataType]:
    if hint is None:
        raise ValueError(
            "The return type hint is not set but 'output_schema' has only column names. Give a "
            "StructType, or add the hint."
        )
    hint = without_none(hint)
    if (hints := _frame_in(hint)) is None:
        if typing.get_origin(hint) not in _COLLECTIONS:
            raise ValueError(
                "The return type hint for a UDTF handler must be a collection type or None or a "
                f"PandasDataFrame. {hint} is used."
            )
        row = next(iter(typing.get_args(hint)), None)
        if typing.get_origin(row) is not tuple:
            raise ValueError(
                "The return type hint of a UDTF handler must be a collection of tuples, for "
                "instance, Iterable[Tuple[str, int]]."
            )
        hints = typing.get_args(row)
    return list(map(of_hint, hints[:1] * count if hints[1:] == (...,) else hints))


def _input_types(
    handler: type, method: str, given: Sequence[DataType] | None, is_vectorized: bool
) -> list[DataType]:
    if given:
        inner = (
            [kind.element_type] if isinstance(kind, PandasSeriesType) else getattr(kind, "col_types", [kind])
            for kind in given
        )
        kinds: list[Any] = [kind for each in inner for kind in each]
        if not all(isinstance(kind, DataType) for kind in kinds):
            raise TypeError(f"'input_types' must be a list of DataType, but got {given!r}")
        return kinds
    taken = parameters(handler, method)
    annotations = [each.annotation for each in taken if each.annotation is not each.empty]
    if len(annotations) < len(taken):
        raise TypeError(
            f"the number of arguments ({len(taken)}) is different from the number of argument type hints "
            f"({len(annotations)}); give `input_types`. Type hints are not supported on decorated functions."
        )
    hints = [_hint(handler, method, annotation) for annotation in annotations]
    if is_vectorized and not (hints := list(_frame_in(hints[0]) or ()) if hints else []):
        raise TypeError(
            "a method that takes frames needs `input_types`, or a hint such as `PandasDataFrame[int, str]`"
        )
    return list(map(of_hint, hints))
