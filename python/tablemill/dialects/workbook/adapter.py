"""Runs one Python node: the workbook's global code, its cell, and then its function."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from tablemill._errors import refusal
from tablemill._files import Files, Object
from tablemill._frames import Handed, class_name, load
from tablemill._frames.results import Written, frame_class
from tablemill._spark import session
from tablemill._worker import modules, plots
from tablemill._worker.task import Task
from tablemill.dialects.filesystem import FileSystem


class _Spark:
    """The predefined `spark`. It starts when a node first uses it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(session.current(), name)


class TransformInput:
    def __init__(self, task: Task, handed: Handed) -> None:
        self._files: Files = load(handed)
        self._read = functools.partial(task.read, handed["table"])

    def __getstate__(self) -> dict[str, Any]:
        """An executor needs only the files."""
        return {"_files": self._files}

    def filesystem(self) -> FileSystem:
        return FileSystem(self._files)

    def dataframe(self) -> Any:
        return self._read("spark")

    def pandas(self) -> Any:
        return self._read("pandas")


class TransformOutput:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.frame: Any = None

    def filesystem(self) -> FileSystem:
        return FileSystem(self._folder)

    def write_dataframe(
        self, df: Any, *layout: Any, output_format: str | None = None, **more_layout: Any
    ) -> None:
        """Partitions, buckets and sorting only lay out files, which the store does itself."""
        if output_format not in (None, "parquet"):
            raise refusal(
                f"a node's table cannot be stored as `{output_format}`",
                "write that file through `filesystem()`",
            )
        self.frame = df

    write_pandas = write_dataframe


class _Transforms:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.output: TransformOutput | None = None

    def get_output(self) -> TransformOutput:
        if not self._task.entry["saved"]:
            raise refusal(
                "`Transforms.get_output()` needs a node that is saved as a dataset",
                "save it in the workbook, and export again",
            )
        self.output = self.output or TransformOutput(Path(self._task.outputs[0]["folder"]))
        return self.output


def _set_image_type(kind: str) -> None:
    plots.galleries[-1].format = kind


def _image_type(kind: str) -> Callable[[Any], Any]:
    _set_image_type(kind)
    return lambda function: function


def run(task: Task) -> list[Written]:
    entry, transforms = task.entry, _Transforms(task)
    namespace = session.retrying(lambda: _define(task, transforms))
    function = namespace[entry["name"]]
    parameters = inspect.signature(function).parameters
    # An export may keep a parameter whose input was removed.
    arguments: dict[str, Any] = {
        name: None
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    }
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments |= {
        alias: _input(task, handed)
        for alias, handed in task.inputs.items()
        if takes_any or alias in parameters
    }
    result = session.retrying(lambda: function(**arguments))
    if transforms.output is not None:
        result = transforms.output.frame
        if result is None:
            return [{"shape": "files"}]
    return [_save(task, result)]


def _define(task: Task, transforms: _Transforms) -> dict[str, Any]:
    entry = task.entry
    # Not in `sys.modules`, so that its functions and classes are pickled by value.
    namespace = vars(ModuleType("workbook"))
    namespace.update(
        spark=_Spark(),
        Transforms=transforms,
        set_output_image_type=_set_image_type,
        output_image_type=_image_type,
    )
    path = task.root / entry["file"]
    sys.path.append(str(path.parent))
    for code, line in ((entry["global"], 1), (entry["code"], entry["line"])):
        placed = "\n" * (line - 1) + code
        exec(compile(placed, str(path), "exec"), namespace)
        modules.current().note_imports(code)
    return namespace


def _input(task: Task, handed: Handed) -> Any:
    if handed["form"] == "files":
        return TransformInput(task, handed)
    return load(handed).value if handed["form"] == "object" else load(handed)


def _save(task: Task, result: Any) -> Written:
    if class_name(type(result)) == "foundry_ml.Model":
        return task.save(Object(result))[0]
    kind = frame_class(result)
    if result is not None and kind not in ("pandas.DataFrame", "pyspark.sql.DataFrame"):
        hint = "a Python node returns a Spark frame, a pandas frame, a `foundry_ml.Model` or `None`"
        raise refusal(
            f"unsupported type `{class_name(type(result))}` returned for `{task.outputs[0]['table']}`", hint
        )
    return task.save(result)[0] | {"made_as": "pandas" if kind == "pandas.DataFrame" else None}
