"""`COPY INTO` a table, from CSV files on a stage."""

import hashlib
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..exceptions import SnowparkSQLException
from .missing import unsupported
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
    "ENCODING": "UTF8",
}
_NAMES = {"quote": "FIELD_OPTIONALLY_ENCLOSED_BY", "encoding": "ENCODING"}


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
        name: _read(session, table, name, files[name], form)
        for name, mark in marks.items()
        if mark not in loaded
    }
    if not reads:
        return ["status"], [["Copy executed with 0 files processed."]]
    queries = []
    for name, read in reads.items():
        if read and len(read["schema"]) != len(fields):
            raise SnowparkSQLException(
                f"Number of columns in file '{name}' ({len(read['schema'])}) does not match that of the "
                f"corresponding table ({len(fields)})."
            )
        queries += (
            [f"from read_parquet({exact_path(Path(read['path']))}, hive_partitioning = false)"]
            if read
            else []
        )
    if queries:
        session._tables.save(table, Relation(" union all ".join(queries), fields), "append", lasting=True)
    counts = {name: read["rows"] if read else 0 for name, read in reads.items()}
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


def _read(session: "Session", table: str, name: str, path: Path, form: dict[str, str]) -> Any:
    """The file as Parquet, all text; `None` if it has no rows."""
    delimiter, quote = form["FIELD_DELIMITER"].replace("\\t", "\t"), form["FIELD_OPTIONALLY_ENCLOSED_BY"]
    quote = "" if quote.upper() == "NONE" else quote
    if len(delimiter.encode()) != 1 or len(quote.encode()) > 1:
        raise unsupported("a delimiter or a quote of more than one byte in `COPY INTO`")
    options = {
        "format": "csv",
        "header": False,
        "skip": int(form["SKIP_HEADER"]),
        "delimiter": delimiter,
        "quote": None if quote == '"' else quote,
        "encoding": re.sub(r"^(WINDOWS|UTF)(?=\d)", r"\1-", form["ENCODING"].upper()),
        "nulls": ["\\N"],
        "all_text": True,
        "home": {"code": ["FILE_FORMAT", _NAMES]},
    }
    with session._engine.script() as script:
        return json.loads(
            script.read_file(table, json.dumps({"path": str(path), "shown": name, "options": options}))
        )
