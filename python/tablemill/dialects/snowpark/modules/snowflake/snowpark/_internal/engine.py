"""A session's end of Tablemill's engine, which raises Snowpark's exceptions."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from tablemill import _core
from tablemill._errors import Error
from tablemill._host import host

from ..exceptions import SnowparkSessionException, SnowparkSQLException
from .missing import unsupported

_CHANGES_RESULTS = r"TIMEZONE|WEEK_.*|.*PUT_FORMAT|.*_TYPE_MAPPING|.*_IGNORE_CASE|ROWS_PER_RESULTSET"
_BUILT_IN = ("FLATTEN", "GENERATOR", "RESULT_SCAN", "SPLIT_TO_TABLE", "STRTOK_SPLIT_TO_TABLE")
_WORDINGS = {
    "unknown column `(.*?)`": "invalid identifier '{}'",
    'Column "(.*?)" referenced that exists in the SELECT clause.*': "invalid identifier '{}'",
    "unknown table function `(.*?)`": "Unknown table function {}",
    "unknown table `(.*?)`": "Object '{}' does not exist or not authorized.",
}


class Engine:
    def __init__(self, timeout: timedelta | None) -> None:
        self._timeout = timeout
        folder = os.environ.get("TABLEMILL_PROJECT", os.getcwd())
        is_in_step = "tablemill._worker.main" in sys.modules
        with _translated():
            self._script: _core.Script | None = _core.Script(
                folder, os.environ.get("TABLEMILL_ENV"), host(), is_in_step
            )
        self.store = self._script.store

    def close(self) -> None:
        """Ends its workers, and forgets what was temporary."""
        self._script = None

    @contextlib.contextmanager
    def script(self) -> Iterator[_core.Script]:
        if self._script is None:
            raise SnowparkSessionException(
                "Cannot perform this operation because the session has been closed."
            )
        with _translated():
            yield self._script

    def describe(self, query: str) -> list[dict[str, Any]]:
        with self.script() as script:
            return list(json.loads(script.describe(query)))

    def query(self, query: str, parameters: Mapping[str, Any] | None = None) -> _core.Answer:
        with self.script() as script:
            return script.query(query, timeout_of(parameters) or self._timeout)

    def functions(self, name: str) -> list[dict[str, Any]]:
        """The registered functions that answer to a name."""
        with self.script() as script:
            return list(json.loads(script.functions(name)))

    def callable(self, name: str) -> list[dict[str, Any]]:
        """The same, for a name that is being called."""
        if not (known := self.functions(name)) and name in _BUILT_IN:
            raise unsupported(f"Snowflake's own table function `{name}`")
        return known


def timeout_of(parameters: Mapping[str, Any] | None) -> timedelta | None:
    """Of a statement's parameters. One that would change a result is refused; the rest are for an account."""
    given = {name.upper(): value for name, value in (parameters or {}).items()}
    for name, value in given.items():
        if re.fullmatch(_CHANGES_RESULTS, name) and (name, value) != ("TIMEZONE", "UTC"):
            raise unsupported(f"the parameter `{name}`")
    return timedelta(seconds=float(given.get("STATEMENT_TIMEOUT_IN_SECONDS", 0))) or None


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Error as error:
        text = str(error)
        for ours, theirs in _WORDINGS.items():
            if found := re.match(ours, text):
                text = theirs.format(found[1].upper()) + text[found.end() :]
        raise SnowparkSQLException(text) from None
