"""A worker's share of one call. The function's adapter has `load(entry, store)`, which gives its class."""

import inspect
import json
from importlib import import_module
from pathlib import Path
from typing import Any

from tablemill import _core
from tablemill._errors import Error
from tablemill._worker import journal, modules
from tablemill._worker.failure import describe


class Handler:
    """What the loop in Rust needs of Python."""

    def __init__(self, job: dict[str, Any], new: type) -> None:
        self.new = new
        takes_values = (
            job["function"]["feeding"] == "rows" and None in job["places"] and hasattr(new, "process")
        )
        self.defaults = (
            [parameter.default for parameter in parameters(new, "process")] if takes_values else []
        )


def parameters(handler: type, method: str) -> list[inspect.Parameter]:
    """A method's parameters, without `self`."""
    function = getattr(handler, method)
    is_bound = inspect.ismethod(function) or isinstance(inspect.getattr_static(handler, method), staticmethod)
    found = list(inspect.signature(function).parameters.values())
    return found if is_bound or (found and found[0].kind is found[0].VAR_POSITIONAL) else found[1:]


def work(job: dict[str, Any], store: str) -> int:
    """Gives the number of rows that came out."""
    function = job["function"]
    entry = function["entry"]
    try:
        new = import_module(entry["adapter"]).load(entry, Path(store))
    except Exception as error:
        raise _explained(error, function, "", None) from None
    if function["feeding"] == "rows":
        handler = Handler(job, new)
    else:
        from tablemill._udtf.frames import FrameHandler

        handler = FrameHandler(job, new)
    rows, failure = _core.run_handler(json.dumps(job), handler)
    if failure:
        exception, method, row = failure
        raise _explained(exception, function, method, json.loads(row))
    # Reading the code does not reveal the modules that it imports by a computed name.
    for file in modules.current().files():
        journal.note("read", modules.ROOT / file)
    return rows


def _explained(error: BaseException, function: dict[str, Any], method: str, row: Any) -> Error:
    entry = function["entry"]
    described = describe(error)
    described["message"] = f"`{function['name']}{'.' * bool(method)}{method}` failed: {described['message']}"
    if entry.get("secure"):
        described.pop("location", None)
        described.pop("detail", None)
    elif "line" in entry:
        described.setdefault("location", {"file": entry["file"], "line": entry["line"]})
    if isinstance(error, ModuleNotFoundError) and "import_hint" in entry:
        described["hint"] = entry["import_hint"]
    if row:
        is_exact = method == "process" and function["feeding"] == "rows"
        caption = "the input row was:" if is_exact else "the last input row that it had was:"
        caption = "the partition's first row was:" if method == "__init__" else caption
        described["detail"] = "\n".join(filter(None, [described.get("detail"), caption]))
        described["sample"] = row
    return Error(described["message"], described)
