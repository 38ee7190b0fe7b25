"""The few operations that reading an output back needs, for each kind of frame."""

import functools
from pathlib import Path
from typing import Any

from tablemill._frames.results import frame_class
from tablemill._spark import session
from tablemill._spark.frames import exact_path


class SchemaMismatchError(ValueError):
    pass


def _is_spark(schema: Any) -> bool:
    return hasattr(schema, "simpleString")


def require_schema(frame: Any, schema: Any) -> None:
    """Every stored column is nullable, so a field that is not never fits."""
    if _is_spark(schema) and frame_class(frame) == "pyspark.sql.DataFrame":
        stored, given = frame.schema.simpleString(), schema.simpleString()
        if stored != given:
            raise SchemaMismatchError(f"the output has the schema {stored}, not {given}")
        if strict := [field.name for field in schema.fields if not field.nullable]:
            raise SchemaMismatchError(f"the output's columns are nullable, and the schema's {strict} are not")


def _from_arrow(table: Any, form: str) -> Any:
    if form == "pandas":
        from tablemill._frames import pandas

        return pandas.from_arrow(table)
    if form == "polars_lazy":
        import polars as pl

        return pl.DataFrame(table).lazy()
    return table


def from_files(files: list[str], form: str) -> Any:
    if form == "spark":
        return session.current().read.parquet(*map(exact_path, files))
    import pyarrow as pa
    import pyarrow.parquet as pq

    return _from_arrow(pa.concat_tables(pq.ParquetFile(file).read() for file in files), form)


def parquet_stream(path: Path) -> Any:
    import pyarrow.dataset

    return pyarrow.dataset.dataset(path, format="parquet").scanner().to_reader()


def empty(schema: Any, form: str) -> Any:
    """From a schema of Spark, Arrow or Polars."""
    if form == "spark":
        return session.current().createDataFrame([], schema)
    if _is_spark(schema):
        from pyspark.sql.pandas.types import to_arrow_schema

        schema = to_arrow_schema(schema)
    if hasattr(schema, "empty_table"):
        return _from_arrow(schema.empty_table(), form)
    import polars as pl

    return _from_arrow(pl.DataFrame(schema=schema).to_arrow(), form)


def without_rows(frame: Any) -> Any:
    return frame.limit(0) if hasattr(frame, "limit") else frame[:0]


def stacked(frames: list[Any]) -> Any:
    """By name, with nulls where a frame lacks a column."""
    kind = frame_class(frames[0])
    if len(frames) == 1:
        return frames[0]
    if kind == "pyspark.sql.DataFrame":
        return functools.reduce(
            lambda upper, lower: upper.unionByName(lower, allowMissingColumns=True), frames
        )
    if kind == "pandas.DataFrame":
        import pandas as pd

        return pd.concat(frames, ignore_index=True)
    if kind == "pyarrow.Table":
        import pyarrow as pa

        return pa.concat_tables(frames, promote_options="permissive")
    import polars as pl

    return pl.concat(frames, how="diagonal_relaxed")


def union_many(*frames: Any, how: str = "strict") -> Any:
    """By name. `wide` keeps every column, `narrow` the common ones, and `strict` allows no others."""
    listed = list(frames[0] if len(frames) == 1 and isinstance(frames[0], list | tuple) else frames)
    if how not in ("strict", "narrow", "wide"):
        raise ValueError(f"`how` is 'strict', 'narrow' or 'wide', not {how!r}")
    if not listed:
        raise ValueError("`union_many` needs at least one frame")
    names = [{name.lower() for name in frame.columns} for frame in listed]
    if uneven := set.union(*names) - set.intersection(*names):
        if how == "strict":
            raise ValueError(f"not every frame has {sorted(uneven)}; pass how='wide' or how='narrow'")
        if how == "narrow":
            listed = [frame.drop(*uneven) for frame in listed]
    return stacked(listed)
