"""What a file declares, for the engine. Its other half is `dialects/foundry/declared.rs`."""

import ast
import functools
import inspect
import re
from types import ModuleType
from typing import Any

from tablemill._worker import modules
from tablemill._worker.scan import Scan
from tablemill.dialects.foundry.decorators import MADE, Builder, Transform, chosen
from tablemill.dialects.foundry.parameters import Check, Input, Output, TableOutput
from tablemill.dialects.foundry.pipeline import Pipeline, transforms_in

_READS_ROWS = {"dataframe", "pandas", "polars", "arrow"}
_READS_FILES = {"filesystem", "path"}


def describe(scan: Scan) -> dict[str, Any]:
    """The module itself, and then each transform that it made."""
    made: list[Transform] = vars(scan.module).get(MADE, [])
    nodes = [scan.definition(transform.line) for transform in made]
    scan.divide(nodes)
    names_files = functools.cache(_names_files)
    found = [scan.found(scan.file, 1, None) | _module(scan.module)]
    for transform, node in zip(made, nodes, strict=True):
        name = getattr(transform.compute, "__name__", "transform")
        code = scan.found(name, transform.line, node)
        possible = _READS_ROWS | _READS_FILES if names_files(scan.file, *code["modules"]) else _READS_ROWS
        uses = {own: _uses(transform, own, node) or possible for own in transform.inputs}
        found.append(code | _transform(transform, name, uses))
    return scan.discovery(found)


def _module(module: ModuleType) -> dict[str, Any]:
    def places(transforms: list[Transform]) -> list[tuple[str, int]]:
        return [(modules.shown(transform.file), transform.position) for transform in transforms]

    def paths(searched: ModuleType) -> list[str]:
        return [modules.shown(str(path)) for path in getattr(searched, "__path__", [searched.__file__])]

    pipelines = {
        name: {
            "added": places(value.added),
            "searched": [path for own in value.searched for path in paths(own)],
        }
        for name, value in vars(module).items()
        if isinstance(value, Pipeline)
    }
    return {"transforms": places(transforms_in(module)), "pipelines": pipelines}


def _transform(transform: Transform, name: str, uses: dict[str, set[str]]) -> dict[str, Any]:
    return {
        "on_spark": transform.on_spark,
        "only_pandas": transform.frames == "pandas" and not takes_context(transform),
        "inputs": [_input(own, given, uses[own]) for own, given in transform.inputs.items()],
        "outputs": [_output(own, given) for own, given in transform.outputs.items()],
        "incremental": transform.incremental,
        "profiles": [str(profile) for profile in transform.profiles],
        "seconds_allowed": transform.seconds_allowed,
        "unheeded": sorted(_unheeded(transform)),
        "refusal": transform.refusal or _misfit(transform, name),
    }


def _unheeded(transform: Transform) -> set[str]:
    options = set(transform.unheeded)
    for given in transform.inputs.values():
        options |= chosen(
            stop_propagating=given.stop_propagating,
            stop_requiring=given.stop_requiring,
            failure_strategy=given.failure_strategy == "continue",
            transaction_limit=given.transaction_limit,
        )
    return options | chosen(
        sever_permissions=any(own.sever_permissions for own in transform.outputs.values())
    )


def takes_context(transform: Transform) -> bool:
    return "ctx" in inspect.signature(transform.compute).parameters


def _misfit(transform: Transform, name: str) -> tuple[str, str] | None:
    names = [
        *transform.parameters.keys() - {Builder.RETURNED},
        *(["ctx"] if takes_context(transform) else []),
    ]
    try:
        inspect.signature(transform.compute).bind(**dict.fromkeys(sorted(names)))
    except TypeError as error:
        return (
            f"`{name}` does not fit its decorator: {error}",
            "give each input and output a parameter of its name",
        )
    return None


def _names_files(*files: str) -> bool:
    return any(re.search(rb"filesystem|\.path\(", (modules.ROOT / file).read_bytes()) for file in files)


def _uses(transform: Transform, parameter: str, node: ast.FunctionDef | None) -> set[str] | None:
    """The attributes of an input that the function uses, if it is plain that it does nothing else with it."""
    if transform.frames:
        return _READS_ROWS
    # Another decorator may stand between, and do anything with the input.
    if node is None or getattr(getattr(transform.compute, "__code__", None), "co_name", None) != node.name:
        return None
    inner = [child for statement in node.body for child in ast.walk(statement)]
    mentions = [child for child in inner if isinstance(child, ast.Name) and child.id == parameter]
    attributes = [
        child.attr for child in inner if isinstance(child, ast.Attribute) and child.value in mentions
    ]
    # `ctx.duckdb()` reads every input.
    has_duckdb = any(isinstance(child, ast.Attribute) and child.attr == "duckdb" for child in inner)
    return set(attributes) if mentions and len(attributes) == len(mentions) and not has_duckdb else None


def _input(name: str, given: Input, uses: set[str]) -> dict[str, Any]:
    return {
        "name": name,
        "alias": _text(given.alias),
        "branch": _text(given.branch),
        "checks": [_check(check) for check in given.checks],
        "may_read_rows": bool(uses & _READS_ROWS or given.checks),
        "may_read_files": bool(uses & _READS_FILES),
    }


def _output(name: str, given: Output) -> dict[str, Any]:
    described = {
        "name": name,
        "alias": _text(given.alias),
        "checks": [_check(check) for check in given.checks],
    }
    if not isinstance(given, TableOutput):
        return described | {"is_table": False}
    table = given.table and {key: _text(value) for key, value in vars(given.table).items()}
    table = table and table | {"class": type(given.table).__name__}
    return described | {"is_table": True, "source": _text(given.source), "table": table}


def _check(check: Check) -> dict[str, Any]:
    return {"name": str(check.name), "warns": check.on_error == "WARN", "expectation": check.expectation.tree}


def _text(value: object) -> str | None:
    return None if value is None else str(value)
