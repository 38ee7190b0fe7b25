"""Describes a file's Tabsdata functions to the engine, and calls them."""

import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from tablemill._errors import refusal
from tablemill._frames import class_name, load, polars
from tablemill._frames.results import Written
from tablemill._worker import modules
from tablemill._worker.scan import Scan
from tablemill._worker.task import Task
from tablemill.dialects.tabsdata.connectors import Dest, Src
from tablemill.dialects.tabsdata.frame import CONNECTOR_COLUMNS, SYSTEM_PREFIX, TableFrame
from tablemill.dialects.tabsdata.functions import REGISTRY, Declared, TrxCtx


def discover(file: str) -> dict[str, Any]:
    scan = Scan(file)
    functions = [(declared, line, scan.definition(line)) for declared, line in _declared(scan.module)]
    scan.divide(node for _, _, node in functions)
    found = []
    for declared, line, node in functions:
        connector = declared.connector
        details = {
            "kind": declared.kind,
            "inputs": declared.inputs,
            "outputs": declared.outputs,
            "trigger": declared.trigger,
            "connector": connector
            and {"class": type(connector).__name__, "system": connector.system, "slots": connector.slots()},
            "parameters": [
                _kind(parameter) for parameter in inspect.signature(declared.func).parameters.values()
            ],
        }
        found.append(scan.found(declared.func.__name__, node.lineno if node else line, node) | details)
    return scan.discovery(found)


def _declared(module: ModuleType) -> list[tuple[Declared, int]]:
    return list(vars(module).get(REGISTRY, ()))


def _kind(parameter: inspect.Parameter) -> str:
    """By the annotation's text, which is all that there is under `from __future__ import annotations`."""
    annotation = str(parameter.annotation)
    if parameter.kind is parameter.VAR_POSITIONAL:
        return "rest"
    if re.search(r"\b(Trx|Transaction|Flow|Function)Ctx\b", annotation):
        return "context"
    if parameter.annotation is parameter.empty:
        return "plain" if parameter.default is parameter.empty else "optional"
    return "frames" if re.search(r"TableFramesSpec|[lL]ist\b|Sequence", annotation) else "frame"


def run(task: Task) -> list[Written]:
    entry = task.entry
    functions = _declared(modules.load(entry["file"]))
    declared = next((declared for declared, _ in functions if declared.func.__name__ == entry["name"]), None)
    if declared is None:
        raise refusal(f"`{entry['name']}` is no longer in its file", "run again")
    if isinstance(declared.connector, Src):
        slots: list[list[Any]] = declared.connector.read(task, entry["connection"])
    else:
        slots = [_versions(task, slot) for slot in entry["slots"]]
    arguments = [_argument(frames, slot) for frames, slot in zip(slots, entry["slots"], strict=True)]
    result = declared.func(*arguments, *([TrxCtx(task)] if entry["context"] else []))
    pairs = zip(_returned(result, declared, len(task.outputs)), task.outputs, strict=True)
    return [_write(frame, declared, Path(output["folder"])) for frame, output in pairs]


def _versions(task: Task, slot: dict[str, Any]) -> list[TableFrame | None]:
    span = slot["span"]
    handed = (
        task.ask({"versions": {"input": slot["name"], "span": span}}) if span else [task.inputs[slot["name"]]]
    )
    return [None if lazy is None else TableFrame.from_polars(lazy) for lazy in map(load, handed)]


def _argument(frames: list[Any], slot: dict[str, Any]) -> Any:
    if slot["is_list"]:
        return frames
    if len(frames) > 1:
        raise refusal(
            f"`{slot['name']}` gives {len(frames)} frames, and its parameter takes one",
            "annotate it `TableFramesSpec`",
        )
    return frames[0] if frames else None


def _returned(result: Any, declared: Declared, count: int) -> list[TableFrame | None]:
    values = list(result) if isinstance(result, tuple) else [result]
    what = "output table" if declared.outputs else "path or table of its destination"
    if len(values) != count:
        message = (
            f"`{declared.func.__name__}` must return {count}, one for each {what}, and returned {len(values)}"
        )
        raise refusal(
            message, "return a tuple of frames in that order, with `None` where there is nothing to write"
        )
    # A slot of one file may be returned as it came.
    values = [
        next(iter(value), None) if isinstance(value, list) and len(value) < 2 else value for value in values
    ]
    for value in values:
        if value is not None and not isinstance(value, TableFrame):
            hint = "join several with `concat`, or convert with `TableFrame.from_polars` or `from_pandas`"
            raise refusal(f"a `{class_name(type(value))}` was returned in place of a `TableFrame`", hint)
    return values


def _write(frame: TableFrame | None, declared: Declared, folder: Path) -> Written:
    if frame is None:
        return {"shape": None}
    if reserved := [name for name in frame.columns if name.startswith(SYSTEM_PREFIX)]:
        raise refusal(f"the column `{reserved[0]}` has a name that Tabsdata keeps for itself", "rename it")
    lazy = frame.to_polars()
    if isinstance(declared.connector, Dest):
        rows = declared.connector.prepared(lazy.drop(CONNECTOR_COLUMNS), folder)
        if rows is None:
            return {"shape": "files"}
        lazy = rows
    return {"shape": "table", **polars.write(lazy, folder)}
