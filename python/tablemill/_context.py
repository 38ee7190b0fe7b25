"""What a step can ask for besides its inputs."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tablemill._files import Files
from tablemill._frames import form_of, load

if TYPE_CHECKING:
    from tablemill._worker.task import Task


class Context:
    """Given to a parameter that is annotated `tm.Context`."""

    def __init__(self, task: "Task") -> None:
        self._task = task

    @property
    def vars(self) -> Mapping[str, Any]:
        """The project's variables. The step runs again when one that it has read changes."""
        return self._task.vars

    @property
    def secrets(self) -> Mapping[str, str]:
        """From `tablemill secret set`, or `TABLEMILL_SECRET_<NAME>`. They are masked in prints and errors."""
        return self._task.secrets

    @property
    def state(self) -> dict[str, Any]:
        """What the step saved when it last ran. Changes are published with its tables, or not at all."""
        return self._task.state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._task.state = state

    @property
    def log(self) -> logging.Logger:
        """Writes to the terminal and to the run's log."""
        return logging.getLogger("tablemill.step")

    logger = log

    @property
    def root(self) -> Path:
        """The project's folder."""
        return self._task.root

    @property
    def spark(self) -> Any:
        """This step's Spark session. Spark starts when it is first asked for."""
        from tablemill._spark import session

        return session.current()

    def is_whole(self, parameter: str) -> bool:
        """Whether an input holds its whole table. For `@NEW` it does the first time, and after a rewrite."""
        self._task.asked_whole.add(parameter)
        return bool(self._task.inputs[parameter]["whole"])

    def versions(self, parameter: str, span: str) -> list[Any]:
        """Versions of an input, in its own type: `"HEAD~2..HEAD"`, `"INITIAL,HEAD"` or `"NEW"`."""
        return [load(handed) for handed in self._task.ask({"versions": {"input": parameter, "span": span}})]

    def fetch(self, connection: str, path: str) -> Files:
        """Files below a connection; `path` may end in a pattern. They are no input, so set `always`."""
        fetched = self._task.ask({"fetch": {"connection": connection, "path": path}})
        return Files({name: Path(copy) for name, _, copy in fetched["files"]})

    def read(self, table: str, as_: type | str = "pandas") -> Any:
        """A table that is not among `inputs`. It is brought up to date first, and then counts as an input."""
        return self._task.read(table, form_of(as_))
