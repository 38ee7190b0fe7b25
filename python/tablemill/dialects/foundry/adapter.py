"""Imports a file of Foundry transforms, to describe them or to run one."""

import importlib
import inspect
import sys
from types import ModuleType
from typing import Any

from tablemill._errors import refusal
from tablemill._frames.results import Written
from tablemill._spark import session
from tablemill._worker import journal, modules
from tablemill._worker.scan import Scan
from tablemill._worker.task import Task
from tablemill.dialects.foundry.context import TransformContext
from tablemill.dialects.foundry.decorators import MADE, Builder, Transform
from tablemill.dialects.foundry.describe import describe, takes_context
from tablemill.dialects.foundry.inputs import LightweightInput, TransformInput
from tablemill.dialects.foundry.outputs import LightweightOutput, TransformOutput


def discover(file: str) -> dict[str, Any]:
    return describe(Scan(file, _load))


def _load(file: str) -> ModuleType:
    """A repository's module has its name below `src`, where `setup.py` is."""
    path = modules.ROOT / file
    roots = (
        folder for folder in path.parents if folder.name == "src" and journal.exists(folder / "setup.py")
    )
    if file.startswith("tables/") or (root := next(roots, None)) is None:
        return modules.load(file)
    parts = path.relative_to(root).with_suffix("").parts
    sys.path.insert(0, str(root))
    session.import_from(root)
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    session.send_by_value(sys.modules[parts[0]])
    return module


def run(task: Task) -> list[Written]:
    transform = _find(task)
    as_input, as_output = (
        (TransformInput, TransformOutput) if transform.on_spark else (LightweightInput, LightweightOutput)
    )
    inputs = {name: as_input(task, name, given) for name, given in transform.inputs.items()}
    places = zip(transform.outputs.items(), task.outputs, strict=True)
    outputs = {name: as_output(task, place, given, transform) for (name, given), place in places}
    arguments: dict[str, Any] = transform.parameters | inputs | outputs
    context = TransformContext(task, transform, inputs, outputs)
    if takes_context(transform):
        arguments["ctx"] = context
    # Code that builds a column before it reads anything expects a session to be there.
    if transform.on_spark and "pyspark" in sys.modules and transform.frames != "pandas":
        session.current()
    if transform.frames:
        del arguments[Builder.RETURNED]
        arguments |= {name: given.read(transform.frames, "added") for name, given in inputs.items()}
    result = transform.compute(**arguments)
    if transform.frames:
        outputs[Builder.RETURNED].write(result)
    elif inspect.isgenerator(result) or inspect.iscoroutine(result):
        raise refusal("a transform cannot be a generator or a coroutine", "write to its outputs, and return")
    return [output.finish() for output in outputs.values()]


def _find(task: Task) -> Transform:
    entry = task.entry
    made: list[Transform] = vars(session.retrying(lambda: _load(entry["file"]))).get(MADE, [])
    fitting = [
        own for own in made if [str(output.alias) for output in own.outputs.values()] == entry["outputs"]
    ]
    if not fitting:
        raise refusal(
            f"its file no longer makes a transform for `{entry['outputs'][0]}`",
            "an alias must be the same each time that the file is imported",
        )
    # A set of names gives its transforms in another order in each process.
    return next((own for own in fitting if own.position == entry["position"]), fitting[-1])
