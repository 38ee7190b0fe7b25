"""Frames from Parquet files and back.

The engine has decided each column's type before a file gets here, and checks what is written.
A library is imported only when a step takes or returns one of its frames.
"""

from pathlib import Path
from typing import Any

from tablemill import _core

Handed = dict[str, Any]
"""An input, as the engine describes it."""

_SHORT_NAMES = {
    "pandas": "pandas.DataFrame",
    "polars": "polars.DataFrame",
    "arrow": "pyarrow.Table",
    "spark": "pyspark.sql.DataFrame",
    "files": "tablemill.Files",
    "object": "tablemill.Object",
}


def class_name(kind: type) -> str:
    """A class by its package and its own name, such as `pandas.DataFrame`."""
    package = kind.__module__.partition(".")[0]
    if kind.__module__.startswith("pyspark."):
        package = ".".join(kind.__module__.split(".")[:2])
    return kind.__name__ if package == "builtins" else f"{package}.{kind.__name__}"


def form_of(kind: type | str) -> str:
    """The engine's name for a frame type, given as a class or as text."""
    return _core.form_of(_SHORT_NAMES.get(kind, kind) if isinstance(kind, str) else class_name(kind))


def load(handed: Handed, *, outlive: bool = False) -> Any:
    """The input in the form that it was asked for. With `outlive`, it needs no temporary file later."""
    form = handed["form"]
    eager = outlive and not handed["lasting"]
    if handed["shape"] is None:
        return None
    if form in ("polars", "polars_lazy"):
        from tablemill._frames import polars

        lazy = polars.scan(handed)
        return lazy.collect() if form == "polars" else lazy.collect().lazy() if eager else lazy
    if form in ("files", "object"):
        from tablemill._files import Files

        files = Files({blob["name"]: Path(blob["path"]) for blob in handed["blobs"]})
        if form == "files":
            return files
        from tablemill._frames import objects

        return objects.load(files, handed["table"])
    if form == "spark":
        from tablemill._spark import frames

        return frames.read(handed, eager=eager)
    if form == "pandas":
        from tablemill._frames import pandas

        return pandas.read(handed)
    from tablemill._frames import arrow

    if form == "arrow":
        return arrow.read(handed)
    return arrow.read(handed).to_reader() if eager else arrow.stream(handed)


def categories_of(handed: Handed) -> dict[str, dict[str, Any]]:
    """The `levels` of each category column, and whether they are `ordered`."""
    kinds = ((column["name"], column["type"]) for column in handed["columns"])
    return {name: kind["category"] for name, kind in kinds if isinstance(kind, dict) and "category" in kind}


def category(levels: list[str], *, ordered: bool) -> dict[str, Any]:
    """A category's type, for the engine."""
    return {"category": {"levels": levels, "ordered": ordered}}
