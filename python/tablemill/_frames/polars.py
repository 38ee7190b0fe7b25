"""Polars frames, eager and lazy."""

from pathlib import Path
from typing import Any

import polars as pl

from tablemill._errors import refusal
from tablemill._frames import Handed, categories_of, category


def scan(handed: Handed) -> pl.LazyFrame:
    wanted = dict(pl.read_ipc_stream(bytes.fromhex(handed["arrow_schema"])).schema)
    for name, known in categories_of(handed).items():
        wanted[name] = pl.Enum(known["levels"]) if known["ordered"] else pl.Categorical()
    frames = [_scan_file(path, wanted) for path in handed["files"]]
    return frames[0] if len(frames) == 1 else pl.concat(frames)


def _scan_file(path: str, wanted: dict[str, pl.DataType]) -> pl.LazyFrame:
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    # By position, since Polars takes a name such as `*` or `^a$` for a pattern.
    found = enumerate(frame.collect_schema().items())
    casts = [pl.nth(position).cast(wanted[name]) for position, (name, kind) in found if kind != wanted[name]]
    return frame.with_columns(casts) if casts else frame


def write(frame: pl.DataFrame | pl.LazyFrame, folder: Path) -> dict[str, Any]:
    path = folder / "0.parquet"
    lazy = storable(frame.lazy())
    if not lazy.collect_schema():
        return {"files": [], "types": {}}
    lazy.sink_parquet(path, compression="snappy")
    enums = {name: kind for name, kind in lazy.collect_schema().items() if isinstance(kind, pl.Enum)}
    types = {name: category(kind.categories.to_list(), ordered=True) for name, kind in enums.items()}
    return {"files": [str(path)], "types": types}


def storable(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The frame without the types that only Polars has."""
    casts = []
    for position, (name, kind) in enumerate(frame.collect_schema().items()):
        if kind == pl.Object:
            raise refusal(f"column `{name}` holds Python objects", "convert them, for example to text")
        if (narrowed := _narrowed(kind)) != kind:
            casts.append(pl.nth(position).cast(narrowed))
    return frame.with_columns(casts) if casts else frame


def _narrowed(kind: Any) -> Any:
    if isinstance(kind, pl.List | pl.Array):
        return pl.List(_narrowed(kind.inner))
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: _narrowed(field.dtype) for field in kind.fields})
    return pl.Decimal(38, 0) if str(kind) in ("Int128", "UInt128") else kind
