"""The exceptions that Tablemill raises."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tablemill._project import Report


class Error(Exception):
    """Anything that Tablemill refuses or fails to do.

    `diagnostic` has the error's `kind` and `message` and, where known, its `location` and `hint`.
    """

    def __init__(self, text: str, diagnostic: dict[str, Any] | None = None) -> None:
        super().__init__(text)
        self.diagnostic = diagnostic or {"kind": "step", "message": text}


class UsageError(Error):
    """A wrong call: an unknown table, commit or environment, or an invalid query."""


class ProjectError(Error):
    """A project file is invalid."""


class RunError(Error):
    """A step or a check failed. `report` tells of every step."""

    report: "Report"


def refusal(message: str, hint: str) -> Error:
    """An error for a step that gave or asked for something that cannot be."""
    return Error(f"{message}; {hint}", {"kind": "step", "message": message, "hint": hint})


def from_engine(diagnostic: str, text: str) -> Error:
    parsed = json.loads(diagnostic)
    kinds: dict[str, type[Error]] = {"usage": UsageError, "project": ProjectError}
    return kinds.get(parsed["kind"], Error)(text, parsed)
