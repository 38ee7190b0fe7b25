"""What a step returned, as files."""

import inspect
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

from tablemill._errors import Error, refusal
from tablemill._files import Files, Object
from tablemill._frames import Handed, class_name
from tablemill._transform import UNCHANGED

Written = dict[str, Any]
"""One output, as the engine wants it described."""

_FRAMES = (
    "pandas.DataFrame",
    "polars.DataFrame",
    "polars.LazyFrame",
    "pyarrow.Table",
    "pyarrow.RecordBatch",
    "pyarrow.RecordBatchReader",
    "pyspark.sql.DataFrame",
)


def save(result: Any, outputs: Sequence[dict[str, str]], inputs: Iterable[Handed]) -> list[Written]:
    """Writes a function's result: one value for each output, or a generator of batches for them."""
    sinks = [Sink(output, inputs) for output in outputs]
    if inspect.isgenerator(result) and len(sinks) > 1:

        def add(batches: Any) -> None:
            for sink, batch in _paired(sinks, batches):
                sink.add(batch)

        ending = _drain(result, add)
        return [sink.finish(ending) for sink in sinks]
    return [sink.write(value) for sink, value in _paired(sinks, result)]


def _paired(sinks: list["Sink"], result: Any) -> Iterable[tuple["Sink", Any]]:
    if len(sinks) == 1 and not (isinstance(result, tuple) and len(result) == 1):
        return [(sinks[0], result)]
    if result is UNCHANGED or result is None:
        return [(sink, result) for sink in sinks]
    if not isinstance(result, tuple | list) or len(result) != len(sinks):
        given = (
            f"{len(result)} values"
            if isinstance(result, tuple | list)
            else f"one `{class_name(type(result))}`"
        )
        names = ", ".join(f"`{sink.table}`" for sink in sinks)
        raise refusal(
            f"the step has {len(sinks)} outputs and returned {given}", f"return a tuple for {names}"
        )
    return zip(sinks, result, strict=True)


def _drain(generator: Generator[Any, Any, Any], take: Any) -> Any:
    """Passes on each batch, and gives what the generator returns."""
    while True:
        try:
            batch = next(generator)
        except StopIteration as stop:
            if stop.value is not None and stop.value is not UNCHANGED:
                take(stop.value)
            return stop.value
        take(batch)


def frame_class(value: Any) -> str | None:
    """Which kind of frame `value` is, found without importing any library."""
    return next((name for kind in type(value).__mro__ if (name := class_name(kind)) in _FRAMES), None)


class Sink:
    """The files of one output."""

    def __init__(self, output: dict[str, str], inputs: Iterable[Handed]) -> None:
        self.table = output["table"]
        self.folder = Path(output["folder"])
        self._inputs = inputs
        self._writer: Any = None
        self._from_spark: list[Written] = []
        self._was_unchanged = False
        self._pandas_rows = 0
        self._untyped: set[str] = set()
        self._warnings: list[dict[str, str]] = []

    def write(self, value: Any) -> Written:
        """Writes the whole output."""
        if value is None:
            return {"shape": "nothing"}
        if inspect.isgenerator(value):
            return self.finish(_drain(value, self.add))
        if isinstance(value, Files):
            value.write(self.folder)
            return {"shape": "files"}
        if isinstance(value, Object):
            from tablemill._frames import objects

            objects.save(value.value, self.folder)
            return {"shape": "object"}
        if frame_class(value) in ("polars.DataFrame", "polars.LazyFrame"):
            from tablemill._frames import polars

            return {"shape": "table", **polars.write(value, self.folder)}
        self.add(value)
        return self.finish(None)

    def add(self, batch: Any) -> None:
        if batch is UNCHANGED or batch is None:
            self._was_unchanged |= batch is UNCHANGED
            return
        kind = frame_class(batch)
        if kind is None:
            raise self._unsupported(batch)
        if kind == "pyspark.sql.DataFrame":
            from tablemill._spark import frames

            self._from_spark.append(frames.write(batch, self.folder / f"spark-{len(self._from_spark)}"))
            return
        from tablemill._frames import arrow

        self._writer = self._writer or arrow.Writer(self.folder)
        for table in self._tables(batch, kind):
            self._writer.add(table)

    def finish(self, ending: Any) -> Written:
        pieces = list(self._from_spark)
        if self._writer is not None:
            self._writer.close()
            pieces.append({"files": self._writer.files, "types": self._writer.categories()})
        if not pieces and (ending is UNCHANGED or self._was_unchanged):
            return {"shape": None}
        files = [file for piece in pieces for file in piece["files"]]
        # The type `null` tells the engine to keep the table's own, if no batch has rows.
        types = dict.fromkeys(self._untyped, "null") | (pieces[0]["types"] if pieces else {})
        return {"shape": "table", "files": files, "types": types, "warnings": self._warnings}

    def _tables(self, batch: Any, kind: str) -> Iterable[Any]:
        import pyarrow as pa

        from tablemill._frames import arrow

        if kind == "pandas.DataFrame":
            from tablemill._frames import pandas

            known = {
                field.name: field.type
                for handed in self._inputs
                if handed["columns"]
                for field in arrow.schema_of(handed)
            }
            yield pandas.to_arrow(batch, known)
            self._untyped.update(pandas.untyped_columns(batch))
            self._check_index(batch)
        elif kind.startswith("polars"):
            from tablemill._frames import polars

            yield polars.storable(batch.lazy()).collect().to_arrow()
        elif kind == "pyarrow.RecordBatchReader":
            yield batch.schema.empty_table()
            yield from (pa.Table.from_batches([piece]) for piece in batch)
        else:
            yield batch if kind == "pyarrow.Table" else pa.Table.from_batches([batch])

    def _check_index(self, frame: Any) -> None:
        """Warns once if an index that is dropped as row numbers holds something else, such as years."""
        from tablemill._frames import pandas

        self._pandas_rows += len(frame)
        rows = max([self._pandas_rows, *(handed["rows"] for handed in self._inputs)])
        if not self._warnings and (label := pandas.lost_label(frame, rows)) is not None:
            self._warnings.append(
                {
                    "kind": "step",
                    "message": f"the unnamed index of `{self.table}` is dropped, and its label {label} "
                    "is no row number",
                    "hint": 'keep it with `.rename_axis("name")`, or drop it with `.reset_index(drop=True)`',
                }
            )

    def _unsupported(self, value: Any) -> Error:
        permitted = ", ".join(f"`{name}`" for name in _FRAMES)
        hint = (
            f"return or yield one of {permitted}; or return `tm.Files`, `tm.Object`, `tm.UNCHANGED` or `None`"
        )
        if isinstance(value, tuple):
            hint = "to return several tables, name them in `outputs`"
        return refusal(f"unsupported type `{class_name(type(value))}` returned for `{self.table}`", hint)
