"""What a parameter called `ctx` gets."""

import functools
import sys
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from tablemill._errors import refusal
from tablemill._spark import session
from tablemill.dialects.foundry.decorators import Transform

if TYPE_CHECKING:
    from tablemill._worker.task import Task


class TransformContext:
    def __init__(
        self, task: "Task", transform: Transform, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
    ) -> None:
        self._task, self._on_spark, self._inputs, self._outputs = task, transform.on_spark, inputs, outputs
        self.is_incremental = task.continues
        self.fallback_branches: list[str] = []

    @property
    def spark_session(self) -> Any:
        if not self._on_spark:
            raise refusal("a single-node transform has no Spark", "declare it with `transform.spark.using`")
        return session.current()

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The project's variables."""
        return self._task.vars

    @property
    def auth_header(self) -> NoReturn:
        raise refusal(
            "Foundry's services are not here, so there is no token or environment", "remove the call"
        )

    environment = auth_header

    def abort_job(self) -> None:
        for output in self._outputs.values():
            output.abort()

    def duckdb(self, read_modes: Mapping[Any, str] | None = None) -> SimpleNamespace:
        """Its `conn` has each input under the name of its parameter."""
        for name, given in self._inputs.items():
            if given.has_rows:
                self._connection.register(name, given.read("arrow", (read_modes or {}).get(given, "added")))
        return SimpleNamespace(conn=self._connection)

    @functools.cached_property
    def _connection(self) -> "_Connection":
        return _Connection()


class _Connection:
    """DuckDB's own, with one more method."""

    def __init__(self) -> None:
        import duckdb

        self._own = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._own.execute("set TimeZone = 'UTC'")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def sql_from_file(self, path: str) -> Any:
        from tablemill._worker import modules

        file = Path(sys._getframe(1).f_code.co_filename).parent / path
        modules.current().code_files.add(modules.shown(str(file.resolve())))
        return self._own.sql(file.read_text(encoding="utf-8-sig"))
