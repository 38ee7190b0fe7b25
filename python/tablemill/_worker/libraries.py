"""Notes the paths that are given to libraries which open files in native code.

On Linux the engine also hears from the kernel what was opened, but not by whom, nor what was not found.
"""

import functools
import glob
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from tablemill._after_import import after_import
from tablemill._worker import journal, modules

_PATH_PARAMETERS = {
    *("source", "path", "paths", "file", "where", "input_file", "path_or_paths", "path_or_buffer"),
    *("file_glob", "file_globs", "file_name", "dest", "base_dir", "root_path", "output_file", "database"),
    "query",
}
_FILE_IN_SQL = re.compile(r"""(\bto\s+)?(['"])([^'"\n]{1,1000}(?:\.\w{1,10}|\*))\2""", re.IGNORECASE)
_DATA_FILE = re.compile(r"\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx|gz|zst)$|/\*+$", re.IGNORECASE)
_CALL = compile("__tablemill_call()", "<string>", "eval")


def _reads(source: Any) -> None:
    """A file, a pattern, or a folder with all that is below it."""
    if isinstance(source, list | tuple):
        for each in source:
            _reads(each)
        return
    if isinstance(source, str):
        source = source.removeprefix("file://")
        if "://" in source or "\n" in source:
            return
    if not (path := journal.relevant(source)):
        return
    # The hooks on `os` note each folder that is listed here, and each file that is looked at.
    is_pattern = glob.has_magic(os.fsdecode(source)) and not journal.exists(path)
    for match in glob.glob(os.fsdecode(source), recursive=True) if is_pattern else [path]:
        if os.path.isdir(match):
            for folder, _, files in os.walk(match):
                for file in files:
                    journal.note("read", os.path.join(folder, file))


def _writes(target: Any) -> None:
    journal.note("write", target)


def _opens_database(database: Any) -> None:
    if not str(database).startswith(":"):
        journal.note("update", database)


def _runs_sql(sql: Any) -> None:
    """Takes each text in a query that looks like a file's name for one."""
    for is_target, _, path in _FILE_IN_SQL.findall(sql) if isinstance(sql, str) else ():
        if is_target:
            _writes(path)
        elif path.endswith((".db", ".duckdb", ".ddb")):
            _opens_database(path)
        elif _DATA_FILE.search(path) or journal.exists(path):
            _reads(path)


class _Hook(NamedTuple):
    note: Callable[[Any], None]
    position: int
    """Of the argument to note."""
    owner: str
    """The class, or `""` for a function of the module."""
    name: str


def _hooks(note: Callable[[Any], None], position: int, owner: str, names: str) -> list[_Hook]:
    return [_Hook(note, position, owner, name) for name in names.split()]


_POLARS_FORMATS = ("csv", "parquet", "ipc", "ipc_stream", "ndjson", "json", "avro", "excel", "ods", "lines")
_DUCKDB_READERS = "read_csv from_csv_auto read_json read_parquet from_parquet"
_DUCKDB_QUERIES = "sql query from_query execute"
_HOOKS: dict[str, list[_Hook]] = {
    "polars": [
        *_hooks(_reads, 0, "", " ".join(f"read_{name} scan_{name}" for name in _POLARS_FORMATS)),
        *_hooks(_reads, 0, "", "read_csv_batched read_delta scan_delta read_parquet_schema read_ipc_schema"),
        *_hooks(_writes, 1, "DataFrame", " ".join(f"write_{name}" for name in _POLARS_FORMATS)),
        *_hooks(_writes, 1, "LazyFrame", " ".join(f"sink_{name}" for name in _POLARS_FORMATS)),
    ],
    "pyarrow": [*_hooks(_reads, 0, "", "input_stream"), *_hooks(_opens_database, 0, "", "memory_map")],
    "pyarrow.csv": [*_hooks(_reads, 0, "", "read_csv open_csv"), *_hooks(_writes, 1, "", "write_csv")],
    "pyarrow.json": _hooks(_reads, 0, "", "read_json open_json"),
    "pyarrow.ipc": _hooks(_reads, 0, "", "open_file open_stream"),
    "pyarrow.orc": [*_hooks(_reads, 1, "ORCFile", "__init__"), *_hooks(_writes, 1, "", "write_table")],
    "pyarrow.feather": [
        *_hooks(_reads, 0, "", "read_table read_feather"),
        *_hooks(_writes, 1, "", "write_feather"),
    ],
    "pyarrow.dataset": [*_hooks(_reads, 0, "", "dataset"), *_hooks(_writes, 1, "", "write_dataset")],
    "pyarrow.parquet": [
        *_hooks(_reads, 0, "", "read_table"),
        *_hooks(_reads, 1, "ParquetFile", "__init__"),
        *_hooks(_reads, 1, "ParquetDataset", "__init__"),
        *_hooks(_writes, 1, "ParquetWriter", "__init__"),
    ],
    "duckdb": [
        *_hooks(_reads, 0, "", _DUCKDB_READERS),
        *_hooks(_reads, 1, "DuckDBPyConnection", _DUCKDB_READERS),
        *_hooks(_opens_database, 0, "", "connect"),
        *_hooks(_runs_sql, 0, "", _DUCKDB_QUERIES),
        *_hooks(_runs_sql, 1, "DuckDBPyConnection", _DUCKDB_QUERIES),
    ],
    "pyspark.sql.readwriter": [
        *_hooks(_reads, 1, "DataFrameReader", "load csv json parquet orc text xml"),
        *_hooks(_writes, 1, "DataFrameWriter", "save csv json parquet orc text xml"),
    ],
}


def install() -> None:
    after_import(_HOOKS, _hook)


def _hook(module: ModuleType) -> None:
    # A project's own module may have a library's name.
    if module.__file__ and not modules.is_local(module.__file__):
        for hook in _HOOKS.get(module.__name__, []):
            _apply(hook, module)


def _apply(hook: _Hook, module: ModuleType) -> None:
    owner = getattr(module, hook.owner, None) if hook.owner else module
    # Each release of a library has other functions.
    if (plain := getattr(owner, hook.name, None)) is None:
        return

    @functools.wraps(plain)
    def watching(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > hook.position:
            hook.note(arguments[hook.position])
        for parameter in _PATH_PARAMETERS & options.keys():
            hook.note(options[parameter])
        if hook.note is not _runs_sql:
            return plain(*arguments, **options)
        # DuckDB finds data frames among its caller's variables, so the call is made with those in scope.
        caller, call = sys._getframe(1), functools.partial(plain, *arguments, **options)
        return eval(_CALL, caller.f_globals, {**caller.f_locals, "__tablemill_call": call})

    if not hook.owner:
        # Pickle finds a function by its module and name.
        watching.__module__, watching.__qualname__ = module.__name__, hook.name
    setattr(owner, hook.name, watching)
