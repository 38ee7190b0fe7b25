"""Snowflake's identifiers. A name is kept *exact*: in the case that it resolves to, and without quotes."""

import re
from collections.abc import Iterable

from tablemill._udtf.traits import quoted

from ..exceptions import SnowparkInvalidObjectNameException

PLAIN = r"[A-Za-z_][A-Za-z0-9_$]*"
QUOTED = r'"(?:[^"]|"")+"'
_PART = f"(?:{PLAIN}|{QUOTED})"


def unquote_if_quoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch(QUOTED, name) else name


def folded(name: str) -> str:
    """A name of the project's, as if it had been written without quotes."""
    return name.upper() if re.fullmatch(PLAIN, name) else name


def exact(written: str) -> str:
    return unquote_if_quoted(folded(written))


def shown(name: str) -> str:
    """As `DataFrame.columns` has it: in quotes unless it resolves to itself."""
    return name if re.fullmatch(PLAIN, name) and name == name.upper() else quoted(name)


def parts(name: str | Iterable[str]) -> list[str]:
    """The exact parts of an object's name, which may have a database and a schema."""
    written = name if isinstance(name, str) else ".".join(name)
    if not re.fullmatch(rf"{_PART}(\.{_PART}){{0,2}}|{_PART}\.\.{_PART}", written):
        raise SnowparkInvalidObjectNameException(f"The object name '{written}' is invalid.")
    found = [exact(part) for part in re.findall(_PART, written)]
    return [found[0], "PUBLIC", found[1]] if ".." in re.sub(QUOTED, "_", written) else found


def literal(text: str) -> str:
    """A text, for DuckDB."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
