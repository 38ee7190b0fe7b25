"""The adapter for functions marked with `tm.transform`."""

import ast
import datetime
import inspect
import json
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tablemill._context import Context
from tablemill._errors import refusal
from tablemill._frames import load
from tablemill._frames.results import Written
from tablemill._spark import session
from tablemill._transform import REGISTRY, Marked
from tablemill._worker import modules
from tablemill._worker.annotations import annotated_class
from tablemill._worker.scan import Scan
from tablemill._worker.task import Task


def discover(file: str) -> dict[str, Any]:
    scan = Scan(file)
    steps = [(marked, scan.definition(marked.line)) for marked in _marked(scan.module)]
    # The engine compares options itself, so that new checks need not run the function again.
    option_lines = [_take_decorator(node) if node else {} for _, node in steps]
    scan.divide(node for _, node in steps)
    found: list[dict[str, Any]] = []
    occurrences: dict[str, int] = {}
    for (marked, node), lines in zip(steps, option_lines, strict=True):
        name = _name(marked.function)
        occurrence = occurrences[name] = occurrences.get(name, -1) + 1
        details = {"options": _plain(marked.options), "option_lines": lines, "occurrence": occurrence}
        found.append(
            scan.found(name, node.lineno if node else marked.line, node) | details | _signature(marked, scan)
        )
    return scan.discovery(found)


def run(task: Task) -> list[Written]:
    entry = task.entry
    module = session.retrying(lambda: modules.load(entry["file"]))
    named = [marked for marked in _marked(module) if _name(marked.function) == entry["name"]]
    if len(named) <= entry["occurrence"]:
        raise refusal(f"`{entry['name']}` is no longer in its file", "run again")
    arguments = {alias: load(handed) for alias, handed in task.inputs.items()}
    arguments.update(dict.fromkeys(entry["contexts"], Context(task)))
    return task.save(named[entry["occurrence"]].function(**arguments))


def _marked(module: ModuleType) -> list[Marked]:
    return list(vars(module).get(REGISTRY, ()))


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def _take_decorator(node: ast.FunctionDef) -> dict[str, int]:
    """Removes `@tm.transform(…)` from the tree, and gives the line of each of its options."""
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func) in (
            "tm.transform",
            "tablemill.transform",
        ):
            node.decorator_list.remove(decorator)
            return {keyword.arg: keyword.lineno for keyword in decorator.keywords if keyword.arg}
    return {}


def _signature(marked: Marked, scan: Scan) -> dict[str, Any]:
    namespace = getattr(inspect.unwrap(marked.function), "__globals__", vars(scan.module))
    parameters = inspect.signature(marked.function).parameters.values()
    inputs = marked.options.get("inputs")

    def describe(parameter: inspect.Parameter) -> dict[str, Any]:
        required = parameter.default is parameter.empty
        matters = (
            required or parameter.default is None or (isinstance(inputs, dict) and parameter.name in inputs)
        )
        annotation = annotated_class(parameter.annotation, namespace, scan.tree) if matters else None
        return {"name": parameter.name, "annotation": annotation, "required": required}

    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {
        "parameters": [describe(parameter) for parameter in parameters if parameter.kind not in variadic],
        "takes_any": any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters),
    }


def _plain(options: dict[str, Any]) -> Any:
    """As JSON. A value that has no such form becomes text, for the engine to refuse by its key."""

    def fallback(value: Any) -> Any:
        return value.total_seconds() if isinstance(value, datetime.timedelta) else str(value)

    return json.loads(json.dumps(options, default=fallback), parse_constant=str)
