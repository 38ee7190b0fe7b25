"""Frames from Parquet files and back.

The engine has decided each column's type before a file gets here, and checks what is written.
A library is imported only when a step takes or returns one of its frames.
"""

from typing import Any

from tablemill import _core

Handed = dict[str, Any]
"""An input, as the engine describes it."""

_SHORT_NAMES = {"pandas": "pandas.DataFrame", "polars": "polars.DataFrame", "arrow": "pyarrow.Table"}


def class_name(kind: type) -> str:
    """A class by its package and its own name, such as `pandas.DataFrame`."""
    package = kind.__module__.partition(".")[0]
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
