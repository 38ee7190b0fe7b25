"""A project, from a notebook or a script."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tablemill import _core
from tablemill._errors import RunError, from_engine
from tablemill._frames import form_of, load
from tablemill._host import host


class Report(dict[str, Any]):
    """What `tablemill run --json` prints."""

    @property
    def commit(self) -> str | None:
        """The new commit, if anything was published."""
        commit: str | None = self["commit"]
        return commit

    @property
    def steps(self) -> list[dict[str, Any]]:
        """Each step's `name`, `status`, `rows`, `seconds`, and more."""
        return list(self["steps"])


class Project:
    """Every call sees the project's files and its store as they are then."""

    def __init__(self, path: str | PathLike[str] = ".", *, env: str | None = None) -> None:
        self._engine = _core.Project(path, env, host())

    @property
    def root(self) -> Path:
        return self._engine.root

    def __repr__(self) -> str:
        return f"tablemill.open({str(self.root)!r})"

    def run(
        self,
        *tables: str,
        vars: Mapping[str, Any] | None = None,
        only: bool = False,
        exclude: Iterable[str] = (),
        full_refresh: bool = False,
        on_rewrite: Literal["replace", "append", "skip"] | None = None,
        keep_going: bool = False,
        deliver: bool = True,
    ) -> Report:
        """Builds what is stale and publishes it, as `tablemill run` does.

        Raises:
            RunError: A step, a check or a delivery failed.
            ProjectError: The project is invalid.
        """
        call = _call(
            tables,
            vars,
            exclude,
            only=only,
            full_refresh=full_refresh,
            on_rewrite=on_rewrite,
            keep_going=keep_going,
            no_deliver=not deliver,
        )
        answer, errors = self._engine.run(call)
        report = Report(json.loads(answer))
        if report["status"] == "succeeded":
            return report
        if report["status"] == "invalid":
            raise from_engine(json.dumps(report["errors"][0]), errors)
        first = next((step["error"] for step in report.steps if step["error"]), None)
        error = RunError(errors, first or next(iter(report["errors"]), None))
        error.report = report
        raise error

    def plan(
        self,
        *tables: str,
        vars: Mapping[str, Any] | None = None,
        only: bool = False,
        exclude: Iterable[str] = (),
    ) -> dict[str, Any]:
        """What `run` would do and why, as `tablemill plan --json` prints it."""
        return dict(json.loads(self._engine.plan(_call(tables, vars, exclude, only=only))))

    def sql(self, query: str, as_: type | str = "pandas", *, at: str | None = None) -> Any:
        """The result of a query on the published tables, as a pandas frame or the type given."""
        return self._read({"query": query}, as_, at)

    def read(self, table: str, as_: type | str = "pandas", *, at: str | None = None) -> Any:
        """A published table, in any type that a step could take it in."""
        return self._read({"table": table}, as_, at)

    def _read(self, what: dict[str, str], as_: type | str, at: str | None) -> Any:
        call = json.dumps({**what, "form": form_of(as_), "at": at})
        return self._engine.read(call, lambda handed: load(json.loads(handed), outlive=True))


def open(path: str | PathLike[str] = ".", *, env: str | None = None) -> Project:
    """The project that holds the folder `path`, in the environment `env`."""
    return Project(path, env=env)


def _call(tables: Iterable[str], vars: Mapping[str, Any] | None, exclude: Iterable[str], **flags: Any) -> str:
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    return json.dumps(
        {"tables": list(tables), "vars": dict(vars or {}), "exclude": exclude, **flags}, default=str
    )
