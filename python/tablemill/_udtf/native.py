"""The adapter for classes marked with `tm.udtf`."""

import ast
import collections.abc
import dataclasses
import datetime
import decimal
import inspect
import re
import typing
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tablemill._errors import Error, refusal
from tablemill._frames import class_name
from tablemill._transform import REGISTRY as STEPS
from tablemill._udtf import REGISTRY, Marked
from tablemill._udtf.handler import parameters
from tablemill._udtf.traits import BATCH_ROWS, keeps_no_state, quoted, without_none
from tablemill._worker import modules
from tablemill._worker.annotations import annotated_class
from tablemill._worker.scan import Scan

_FRAMES = ("pandas.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch")
_TYPES = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    bytes: "BLOB",
    decimal.Decimal: "DECIMAL(38,18)",
    datetime.date: "DATE",
    datetime.time: "TIME",
    datetime.datetime: "TIMESTAMP",
    datetime.timedelta: "INTERVAL",
    uuid.UUID: "UUID",
}
_ANYTHING = (Any, object, list, dict, inspect.Parameter.empty)


def discover(file: str) -> dict[str, Any]:
    scan = Scan(file)
    classes: list[tuple[Marked, Any]] = [
        (marked, _definition(scan, marked.line)) for marked in vars(scan.module).get(REGISTRY, ())
    ]
    # An edit of another class, or of a step in the same file, is then none of this one.
    steps = [scan.definition(marked.line) for marked in vars(scan.module).get(STEPS, ())]
    scan.divide([*steps, *(node for _, node in classes)])
    found = []
    for position, (marked, node) in enumerate(classes):
        line = node.lineno if node else marked.line
        entry = {
            "adapter": __name__,
            "file": file,
            "line": line,
            "position": position,
            "class": marked.handler.__name__,
        }
        try:
            function = _described(marked, scan, entry)
        except (TypeError, NameError) as error:
            message = f"`{marked.handler.__name__}` cannot be a table function: {error}"
            raise Error(
                message, {"kind": "step", "message": message, "location": {"file": file, "line": line}}
            ) from None
        functions = [{**function, "name": name} for name in _names(marked)]
        found.append(scan.found(marked.handler.__name__, line, node) | {"functions": functions})
    return scan.discovery(found)


def load(entry: dict[str, Any], store: Path) -> type:
    classes: list[Marked] = vars(modules.load(entry["file"])).get(REGISTRY, [])
    for marked in classes[entry["position"] :][:1]:
        if marked.handler.__name__ == entry["class"]:
            return marked.handler
    raise refusal(f"`{entry['class']}` is no longer in its file", "run again")


def _definition(scan: Scan, line: int) -> ast.ClassDef | None:
    classes = (node for node in scan.tree.body if isinstance(node, ast.ClassDef) and node.decorator_list)
    return next((node for node in classes if node.decorator_list[0].lineno <= line <= node.lineno), None)


def _names(marked: Marked) -> list[str]:
    if marked.name is not None:
        return [marked.name]
    own = marked.handler.__name__
    parted = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", own)
    return list(dict.fromkeys([parted.lower(), own.lower()]))


def _described(marked: Marked, scan: Scan, entry: dict[str, Any]) -> dict[str, Any]:
    handler = marked.handler
    methods = [name for name in ("process", "end_partition") if hasattr(handler, name)]
    if not methods:
        raise TypeError("it has neither `process` nor `end_partition`")
    taken = parameters(handler, methods[0])
    frames = annotated_class(taken[0].annotation, vars(scan.module), scan.tree) if len(taken) == 1 else None
    feeding: Any = "rows"
    if frames in _FRAMES:
        feeding = {"batches": _batch_rows(marked)} if methods[0] == "process" else "partitions"
        declared = [{"name": name, "type": _input_type(kind)} for name, kind in (marked.inputs or {}).items()]
        variadic = marked.inputs is None
    else:
        declared = _parameters(marked, taken if methods[0] == "process" else [])
        variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in taken)
    if marked.batch_rows is not None and not isinstance(feeding, dict):
        raise TypeError("`batch_rows` is for a `process` that takes a frame")
    if feeding != "partitions" and "end_partition" in methods and parameters(handler, "end_partition"):
        raise TypeError(
            "`end_partition` takes a frame only in a class without `process`, "
            "with its parameter annotated `pandas.DataFrame` or `pyarrow.Table`"
        )
    return {
        "parameters": declared,
        "variadic": variadic,
        "columns": _columns(marked, methods),
        "feeding": feeding,
        "ends": "end_partition" in methods,
        "independent": keeps_no_state(handler) if marked.independent is None else bool(marked.independent),
        "strict": bool(marked.strict),
        "entry": entry | {"frames": frames},
    }


def _batch_rows(marked: Marked) -> int:
    if marked.batch_rows is not None and not (isinstance(marked.batch_rows, int) and marked.batch_rows > 0):
        raise TypeError("`batch_rows` must be a whole number above 0")
    return marked.batch_rows or BATCH_ROWS


def _parameters(marked: Marked, taken: list[inspect.Parameter]) -> list[dict[str, Any]]:
    if unfillable := [
        each.name for each in taken if each.kind is each.KEYWORD_ONLY and each.default is each.empty
    ]:
        raise TypeError(f"`process` is called by position, so `{unfillable[0]}` cannot be keyword-only")
    positional = [each for each in taken if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    if unknown := sorted((marked.inputs or {}).keys() - {each.name for each in positional}):
        raise TypeError(f"`inputs` names `{unknown[0]}`, which is no parameter of `process`")
    hints = {**(_hints(marked.handler, "process") if taken else {}), **(marked.inputs or {})}
    return [
        {
            "name": each.name,
            "type": _input_type(hints.get(each.name, Any)),
            "optional": each.default is not each.empty,
        }
        for each in positional
    ]


def _hints(handler: type, method: str) -> dict[str, Any]:
    return typing.get_type_hints(getattr(handler, method), localns=dict(vars(handler)))


def _columns(marked: Marked, methods: list[str]) -> str:
    columns = marked.columns
    if isinstance(columns, str):
        return columns
    if isinstance(columns, Mapping):
        return _fields(columns)
    returned = (_hints(marked.handler, method).get("return") for method in reversed(methods))
    rows = [typing.get_args(without_none(hint))[:1] for hint in returned]
    row = next((row for (row,) in filter(None, rows)), None)
    named = typing.get_type_hints(row) if hasattr(row, "_fields") else {}
    kinds = list(named.values() or (typing.get_args(row) if typing.get_origin(row) is tuple else ()))
    names = list(named if columns is None else columns)
    kinds = kinds[:1] * len(names) if kinds[1:] == [...] else kinds
    if not names or not kinds:
        raise TypeError(
            'its columns are unknown; give `columns="word text, n int"`, '
            "or a return hint such as `Iterator[Word]` for a `NamedTuple`"
        )
    if len(names) != len(kinds) or len(set(names)) < len(names):
        raise TypeError(
            f"`columns` must have {len(kinds)} different names, one for each type in the return hint"
        )
    return _fields(dict(zip(names, kinds, strict=True)))


def _fields(hints: Mapping[str, Any]) -> str:
    return ", ".join(f"{quoted(name)} {_sql_type(hint)}" for name, hint in hints.items())


def _input_type(hint: Any) -> str | None:
    """`None` leaves an argument as it is. So it is with a dict, which may be a struct, a map or JSON."""
    hint = without_none(hint)
    if hasattr(hint, "_fields") or dataclasses.is_dataclass(hint):
        raise TypeError(f"a struct arrives as a `dict`, not as `{hint.__name__}`")
    if isinstance(hint, str):
        return hint
    kind = _sql_type(hint)
    return None if kind.startswith(("JSON", "MAP(", "STRUCT(")) else kind


def _sql_type(hint: Any) -> str:
    hint = without_none(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, str):
        return hint
    if hint in _TYPES:
        return _TYPES[hint]
    if hint in _ANYTHING or (origin is dict and arguments[1:] in ((), (Any,))):
        return "JSON"
    if origin in (list, collections.abc.Sequence) and arguments:
        return f"{_sql_type(arguments[0])}[]"
    if origin in (dict, collections.abc.Mapping):
        return f"MAP({_sql_type(arguments[0])}, {_sql_type(arguments[1])})"
    if hasattr(hint, "_fields") or typing.is_typeddict(hint):
        return f"STRUCT({_fields(typing.get_type_hints(hint))})"
    raise TypeError(f"`{class_name(hint) if isinstance(hint, type) else hint}` is not a type that SQL has")
