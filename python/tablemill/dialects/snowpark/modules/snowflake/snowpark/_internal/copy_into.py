"""`COPY INTO` a table, from CSV files on a stage."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .missing import unsupported
from .names import literal
from .relation import Relation
from .stages import exact_path
from .words import Words, unquoted

if TYPE_CHECKING:
    from ..session import Session

_FORMAT = {
    "TYPE": "CSV",
    "COMPRESSION": "AUTO",
    "SKIP_HEADER": "0",
    "FIELD_DELIMITER": ",",
    "FIELD_OPTIONALLY_ENCLOSED_BY": "NONE",
}


def load(session: "Session", words: Words) -> tuple[list[str], list[Any]]:
    """All files are loaded in one commit. One that the table has had before is skipped, unless forced."""
    table = words.take()
    if table.lstrip("'").startswith("@") or not words.skip("FROM") or words.peek() == "(":
        raise unsupported("any `COPY INTO` but that of whole files into all columns of a table")
    files = session._stages.files(unquoted(words.take()))
    form, settings = dict(_FORMAT), {"PATTERN": ".*", "FORCE": "FALSE"}
    while words:
        name, value = words.setting()
        if name == "FILE_FORMAT" and isinstance(value, list):
            for item in value:
                while item:
                    _set(form, *item.setting())
        else:
            _set(settings, name, value)
    if form["TYPE"].upper() != "CSV" or form["COMPRESSION"].upper() not in ("AUTO", "GZIP", "NONE"):
        raise unsupported(f"`COPY INTO` from {form['TYPE']} with compression {form['COMPRESSION']}")
    fields, history = session._tables.read(table).fields, session._tables.load_history(table)
    loaded = (
        history.read_text().splitlines() if history.exists() and settings["FORCE"].upper() != "TRUE" else []
    )
    marks = {
        name: _mark(name, path) for name, path in files.items() if re.fullmatch(settings["PATTERN"], name)
    }
    reads = {
        name: _read(files[name], form, len(fields)) for name, mark in marks.items() if mark not in loaded
    }
    if not reads:
        return ["status"], [["Copy executed with 0 files processed."]]
    counts = {
        name: session._engine.query(f"select count(*) {read}").rows()[0][0] for name, read in reads.items()
    }
    session._tables.save(table, Relation(" union all ".join(reads.values()), fields), "append", lasting=True)
    history.parent.mkdir(exist_ok=True)
    with history.open("a") as file:
        file.writelines(f"{marks[name]}\n" for name in reads)
    return ["file", "status", "#rows_parsed", "#rows_loaded"], [
        [name, "LOADED", count, count] for name, count in counts.items()
    ]


def _set(settings: dict[str, str], name: str, value: Any) -> None:
    if name not in settings or not isinstance(value, str):
        raise unsupported(f"`{name}` in `COPY INTO`")
    settings[name] = value


def _mark(name: str, path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(name.encode())).hexdigest()


def _read(path: Path, form: dict[str, str], width: int) -> str:
    columns = ", ".join(f"'c{at}': 'VARCHAR'" for at in range(width))
    enclosed = form["FIELD_OPTIONALLY_ENCLOSED_BY"]
    quote = literal("" if enclosed.upper() == "NONE" else enclosed)
    return (
        f"from read_csv({exact_path(path)}, auto_detect = false, header = false, hive_partitioning = false, "
        f"skip = {int(form['SKIP_HEADER'])}, delim = {literal(form['FIELD_DELIMITER'])}, quote = {quote}, "
        f"escape = {quote}, nullstr = ['', '\\N'], allow_quoted_nulls = false, columns = {{{columns}}})"
    )
