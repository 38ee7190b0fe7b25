"""The objects through which a transform reads its inputs. Nothing is read until it is asked for."""

import threading
from typing import TYPE_CHECKING, Any, NoReturn

from tablemill._errors import refusal
from tablemill._files import Files
from tablemill._frames import load
from tablemill.dialects.filesystem import FileSystem
from tablemill.dialects.foundry.parameters import Input, Output

if TYPE_CHECKING:
    from tablemill._worker.task import Task

_PORTIONS = {"added": "unread", "current": "all", "previous": "read"}
ASKING = threading.RLock()
"""The engine answers one question at a time, and a transform may have threads."""


def require_mode(mode: str, known: Any) -> str:
    if mode not in known:
        raise ValueError(f"the mode is one of {', '.join(map(repr, known))}, not {mode!r}")
    return mode


class Dataset:
    """What inputs and outputs have in common."""

    branch = "master"
    start_transaction_rid = end_transaction_rid = None

    def __init__(self, given: Input | Output) -> None:
        self.alias = self.rid = given.alias
        self.column_descriptions: dict[str, str] = {}
        self.column_typeclasses: dict[str, Any] = {}

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal(
            "a table's changelog and its native Iceberg or Snowpark client are not supported",
            "read and write it as a frame",
        )

    changelog = apply_changelog = iceberg = snowpark = _unsupported


class _Input(Dataset):
    def __init__(self, task: "Task", name: str, given: Input) -> None:
        super().__init__(given)
        self._task, self._name = task, name
        # A folder of links lasts as long as its `Files`, and Spark reads it later.
        self._files: dict[str, Files] = {}

    def __getstate__(self) -> dict[str, Any]:
        """An executor cannot ask the engine, so it is given the files."""
        for mode in _PORTIONS:
            self._listed(mode)
        return vars(self) | {"_task": None}

    @property
    def has_rows(self) -> bool:
        return bool(self._task.inputs[self._name]["shape"] == "table")

    def read(self, form: str, mode: str) -> Any:
        with ASKING:
            return load(self._task.portion(self._name, _PORTIONS[require_mode(mode, _PORTIONS)], form))

    def _listed(self, mode: str) -> Files:
        with ASKING:
            if mode not in self._files:
                self._files[mode] = self.read("files", mode)
        return self._files[mode]

    def filesystem(self, mode: str = "added") -> FileSystem:
        return FileSystem(self._listed(mode))

    def pandas(self, mode: str = "added") -> Any:
        return self.read("pandas", mode)


class TransformInput(_Input):
    @property
    def path(self) -> str | None:
        return self.alias

    @property
    def identifier(self) -> NoReturn:
        raise ValueError("the table is in no Spark catalog here; read it with `dataframe()`")

    catalog = identifier

    def dataframe(self, mode: str = "added", options: dict[str, Any] | None = None) -> Any:
        if options:
            raise refusal("a table is read from the store, so it takes no `options`", "leave them out")
        return self.read("spark", mode)


class LightweightInput(_Input):
    dataframe = _Input.pandas

    def polars(self, lazy: bool = False, mode: str = "added") -> Any:
        return self.read("polars_lazy" if lazy else "polars", mode)

    def arrow(self, mode: str = "added") -> Any:
        return self.read("arrow", mode)

    def path(self, mode: str = "added") -> str:
        return str(self._listed(mode).folder)
