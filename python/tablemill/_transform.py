"""Marking functions as steps."""

import enum
import sys
from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


class Unchanged(enum.Enum):
    UNCHANGED = "unchanged"

    def __repr__(self) -> str:
        return "tablemill.UNCHANGED"


UNCHANGED: Final = Unchanged.UNCHANGED
"""Returned in place of a table, leaves that table as it is."""


class Marked(NamedTuple):
    function: Callable[..., Any]
    options: dict[str, Any]
    line: int


REGISTRY = "__tablemill_steps__"


@overload
def transform(function: Function, /) -> Function: ...
@overload
def transform(**options: Any) -> Callable[[Function], Function]: ...
def transform(function: Any = None, /, **options: Any) -> Any:
    """Makes a function a step, whose result is the table `<collection>.<function name>`.

    The function is returned as it is, so tests can call it with frames.

    Args:
        inputs: Parameter names to tables. A parameter's annotation chooses the type that it gets.
        outputs: Names for several tables, which the function returns as a tuple.
        checks: Conditions that the result must meet to be published, such as `"unique(id)"`.
        warn: The same, but only reported.
        write: How the result meets the table: `"replace"`, `"append"`, `"upsert"`, `"delete_insert"`,
            `"replace_partitions"` or `"scd2"`; with `key`, `timestamp` and `partition`.
        always: Whether to run every time.
        depends: Globs of other files that the function reads.
        deliver: Targets for each published version, as in `[{"connection": "lake", "path": "a.csv"}]`.
        timeout: Seconds, or a text such as `"5m"`.
        retries: How often to try again after a failure.
    """

    def mark(function: Function) -> Function:
        if not callable(function):
            raise TypeError('tm.transform takes options by keyword, as in inputs={"orders": "raw.orders"}')
        register(REGISTRY, lambda line: Marked(function, options, line))
        return function

    return mark if function is None else mark(function)


def register(registry: str, entry: Callable[[int], object]) -> None:
    """Adds an entry to a list in the module that is being imported, given the line that it has reached.

    That module, and not the function's own, so that a helper may make steps for its caller.
    """
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    frame.f_globals.setdefault(registry, []).append(entry(frame.f_lineno))
