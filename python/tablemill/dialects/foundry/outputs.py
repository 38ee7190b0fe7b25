"""The objects through which a transform writes its outputs, and reads them back."""

import functools
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tablemill._errors import refusal
from tablemill._files import Files
from tablemill._frames import Handed, class_name, load
from tablemill._frames.results import Sink, Written, frame_class
from tablemill.dialects.filesystem import FileSystem
from tablemill.dialects.foundry import frames
from tablemill.dialects.foundry.decorators import Transform
from tablemill.dialects.foundry.inputs import ASKING, Dataset, require_mode
from tablemill.dialects.foundry.parameters import Output

if TYPE_CHECKING:
    from tablemill._worker.task import Task

_READ_MODES = ("current", "added", "previous")
_ROWS = ".tablemill-rows"
"""The folder for the frames that are written, beside the files that are."""


class _Output(Dataset):
    def __init__(self, task: "Task", place: dict[str, str], given: Output, transform: Transform) -> None:
        super().__init__(given)
        self._task, self._table, self._folder = task, place["table"], Path(place["folder"])
        self._continues = task.continues
        self._incremental = transform.incremental or {}
        self._mode = "modify" if task.continues else "replace"
        self._written: list[Written] = []
        self._earlier_files: Files | None = None
        self._used_files = self._is_aborted = False

    def __getstate__(self) -> dict[str, Any]:
        """An executor cannot ask the engine, so it is given the files."""
        self._earlier()
        return vars(self) | {"_task": None}

    def set_mode(self, mode: str) -> None:
        if require_mode(mode, ("replace", "modify", "append")) != "replace" and not self._incremental:
            raise ValueError(f"the write mode {mode!r} needs `@incremental()`")
        if self._written or self._names():
            raise ValueError("the write mode cannot be set once the output has been written")
        self._mode = mode

    def abort(self) -> None:
        self._is_aborted = True

    def filesystem(self, mode: str = "current") -> FileSystem:
        self._used_files = True
        if require_mode(mode, _READ_MODES) == "previous":
            return FileSystem(self._earlier())
        return FileSystem(self._folder, self._earlier() if mode == "current" and self._adds() else None)

    def _adds(self) -> bool:
        """A full run has nothing to add to, whatever its mode."""
        return self._continues and self._mode != "replace"

    def _earlier_shape(self) -> str | None:
        return self._published("on_demand")["shape"] if self._continues else None

    def _published(self, form: str) -> Handed:
        with ASKING:
            return self._task.need(self._table, form)

    def _earlier(self) -> Files:
        if self._earlier_files is None:
            exists = self._earlier_shape() is not None
            self._earlier_files = load(self._published("files")) if exists else Files({})
        return self._earlier_files

    def _names(self) -> list[str]:
        return [name for name in Files(self._folder) if not name.startswith(_ROWS)]

    def write(self, frame: Any) -> None:
        if self._is_aborted:
            return
        if frame_class(frame) is None:
            raise refusal(
                f"a `{class_name(type(frame))}` cannot be written to `{self.alias}`", "give it a frame"
            )
        folder = self._folder / _ROWS / str(len(self._written))
        folder.mkdir(parents=True)
        sink = Sink({"table": self._table, "folder": str(folder)}, self._task.handed)
        self._written.append(sink.write(frame))

    def _read(self, form: str, mode: str, schema: Any) -> Any:
        pieces = []
        wants_earlier = require_mode(mode, _READ_MODES) == "previous" or (mode == "current" and self._adds())
        if wants_earlier and self._earlier_shape() == "table":
            pieces.append(load(self._published(form)))
            frames.require_schema(pieces[0], schema)
        if mode != "previous":
            pieces += [frames.from_files(written["files"], form) for written in self._written]
        if not pieces and schema is None and self._earlier_shape() == "table":
            return frames.without_rows(load(self._published(form)))
        if not pieces and schema is None:
            raise ValueError(f"`{self.alias}` has no {mode} rows, so reading them needs a `schema`")
        return frames.stacked(pieces) if pieces else frames.empty(schema, form)

    def pandas(self, mode: str = "current", schema: Any = None) -> Any:
        return self._read("pandas", mode, schema)

    def finish(self) -> Written:
        """What the engine is to make of all that was written."""
        if self._is_aborted:
            print(f"aborted, so `{self.alias}` stays as it is")
            return {"shape": None}
        names = self._names()
        if names and self._written:
            raise refusal(f"`{self.alias}` was given both a frame and files", "write them to two outputs")
        if names and self._adds() and (self._mode == "append" or self._incremental["strict_append"]):
            for name in set(names) & set(self._earlier()):
                raise refusal(f"`{name}` is in `{self.alias}` already", "an append cannot overwrite a file")
        write = {"write": {"strategy": "append", "add_columns": True}} if self._adds() else {}
        if self._written:
            files = [file for written in self._written for file in written["files"]]
            return {"shape": "table", "files": files, "types": self._written[0]["types"], **write}
        if names or (self._used_files and not self._adds()):
            shutil.rmtree(self._folder / _ROWS, ignore_errors=True)
            return {"shape": "files", **write}
        # With no files, a table keeps its columns and loses its rows.
        return {"shape": "nothing" if self._adds() else "table", **write}


class TransformOutput(_Output):
    @property
    def path(self) -> str | None:
        return self.alias

    def dataframe(self, mode: str = "current", schema: Any = None) -> Any:
        return self._read("spark", mode, schema)

    def write_dataframe(
        self,
        df: Any,
        partition_cols: Any = None,
        bucket_cols: Any = None,
        bucket_count: int | None = None,
        sort_by: Any = None,
        output_format: str | None = None,
        options: dict[str, Any] | None = None,
        column_descriptions: Any = None,
        column_typeclasses: Any = None,
    ) -> None:
        """The other arguments lay out files or annotate columns, and the store keeps the rows its own way."""
        if output_format not in (None, "parquet"):
            print(f"`{self.alias}` is stored as a table, not as {output_format} files")
        self.write(df)

    def write_pandas(self, pandas_df: Any) -> None:
        self.write(pandas_df)


class LightweightOutput(_Output):
    dataframe = _Output.pandas

    def polars(self, lazy: bool = False, mode: str = "current", schema: Any = None) -> Any:
        frame = self._read("polars_lazy", mode, schema)
        return frame if lazy else frame.collect()

    def arrow(self, mode: str = "current", schema: Any = None) -> Any:
        return self._read("arrow", mode, schema)

    @functools.cached_property
    def path_for_write_table(self) -> str:
        (self._folder / _ROWS).mkdir(exist_ok=True)
        return str(self._folder / _ROWS / "given.parquet")

    def write_table(self, df: Any, column_description: Any = None, column_descriptions: Any = None) -> None:
        if df is None:
            self.put_metadata()
        elif isinstance(df, str | os.PathLike):
            self.write(frames.parquet_stream(Path(df)))
        elif type(df).__name__ == "DuckDBPyRelation":
            self.write(df.to_arrow_reader())
        else:
            self.write(df)

    write_dataframe = write_pandas = write_table

    def put_metadata(self, column_descriptions: Any = None) -> None:
        """Takes the Parquet files that were written as the output's rows."""
        paths = [self._folder / name for name in self._names()]
        if other := next((path for path in paths if path.suffix != ".parquet"), None):
            raise refusal(f"`{other.name}` is not a Parquet file, so it gives no schema", "write a frame")
        for path in [*paths, *self._folder.glob(f"{_ROWS}/given.parquet")]:
            self.write(frames.parquet_stream(path))
            path.unlink()
