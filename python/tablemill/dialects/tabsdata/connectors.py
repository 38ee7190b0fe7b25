"""Sources and destinations. They only describe; the engine's connectors do the reading and writing."""

import datetime
import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from tablemill.dialects.tabsdata import reading
from tablemill.dialects.tabsdata.errors import ApiException, texts
from tablemill.dialects.tabsdata.frame import TableFrame

if TYPE_CHECKING:
    from tablemill._worker.task import Task


class SrcFileFormat(enum.Enum):
    AUTO, CSV, JSON, AVRO, PARQUET, LOG = "auto", "csv", "json", "avro", "parquet", "log"


class DestFileFormat(enum.Enum):
    AUTO, CSV, JSON, AVRO, PARQUET = "auto", "csv", "json", "avro", "parquet"


_ENDINGS = {"jsonl": "json", "ndjson": "json", "pq": "parquet"}
_BOTH_WAYS = ("separator", "quote_char", "eol_char")
_CSV_READING = (
    *_BOTH_WAYS,
    *(
        "encoding",
        "null_values",
        "missing_is_null",
        "truncate_ragged_lines",
        "comment_prefix",
        "try_parse_dates",
    ),
    *(
        "decimal_comma",
        "has_header",
        "skip_rows",
        "skip_rows_after_header",
        "raise_if_empty",
        "ignore_errors",
    ),
)
_CSV_WRITING = (
    *_BOTH_WAYS,
    *(
        "include_header",
        "datetime_format",
        "date_format",
        "time_format",
        "float_scientific",
        "float_precision",
    ),
    *("null_value", "quote_style", "maintain_order"),
)
_DROP_METADATA = "tabsdata.src_metadata.drop"
# These tune Tabsdata's own engines, and change no result.
_TUNING = ("chunk_size", "read_engine", "write_engine", "logging_level")
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def _require_known(name: str, options: Mapping[str, Any] | None, *, known: tuple[str, ...] = ()) -> None:
    for key in options or ():
        if key not in known and (name == "format_cfg" or not key.endswith(_TUNING)):
            raise ApiException(
                f"unknown key `{key}` in `{name}`", f"use one of {', '.join(known)}" if known else None
            )


@dataclass(kw_only=True)
class Src:
    system: ClassVar[str]
    src_cfg: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        _require_known("src_cfg", self.src_cfg, known=(_DROP_METADATA,))

    def slots(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def read(self, task: "Task", connection: str) -> list[list[TableFrame]]:
        """The frames of each slot."""
        raise NotImplementedError

    def _labelled(self, lazy: pl.LazyFrame, labels: dict[str, str]) -> TableFrame:
        is_dropped = str((self.src_cfg or {}).get(_DROP_METADATA)).lower() == "true"
        columns = [] if is_dropped else [pl.lit(text).alias(name) for name, text in labels.items()]
        return TableFrame.from_polars(lazy.with_columns(columns))


@dataclass(kw_only=True)
class Dest:
    system: ClassVar[str]
    dest_cfg: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        _require_known("dest_cfg", self.dest_cfg)

    def slots(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def prepared(self, lazy: pl.LazyFrame, folder: Path) -> pl.LazyFrame | None:
        """The rows to deliver; or `None`, having written the very file into `folder`."""
        return lazy


@dataclass(kw_only=True)
class _Files:
    paths: list[str]
    format_cfg: Mapping[Any, Mapping[str, Any]] | None = None

    def _settle(self, chosen: Any, formats: type[enum.Enum], csv_keys: tuple[str, ...]) -> None:
        """Finds the format, and the options for it."""
        if not isinstance(chosen, formats):
            raise ApiException(f"`format` must be a `{formats.__name__}`")
        endings = {PurePosixPath(path).suffix[1:].lower() for path in texts("paths", self.paths)}
        found = (
            {_ENDINGS.get(ending, ending) for ending in endings} if chosen.value == "auto" else {chosen.value}
        )
        if len(found) > 1 or not found <= {member.value for member in formats} - {"auto"}:
            raise ApiException(
                "the paths do not tell one format", "give them the same ending, or set `format`"
            )
        self.kind: str = found.pop()
        self.csv: dict[str, Any] = {}
        for member, options in (self.format_cfg or {}).items():
            if not isinstance(member, formats):
                raise ApiException(f"the keys of `format_cfg` must be of `{formats.__name__}`")
            _require_known("format_cfg", options, known=csv_keys if member.value == "csv" else ())
            self.csv.update(options if member.value == self.kind else {})


@dataclass(kw_only=True)
class FileSrc(Src, _Files):
    format: SrcFileFormat = SrcFileFormat.AUTO
    initial_last_modified: datetime.datetime | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(self.format, SrcFileFormat, _CSV_READING)
        if any("*" in path.rpartition("/")[0] or "${" in path for path in self.paths):
            raise ApiException("a source's path has no placeholders, and a `*` only in its last part")
        if (since := self.initial_last_modified) is not None and getattr(since, "tzinfo", None) is None:
            raise ApiException("`initial_last_modified` must be a `datetime` with a time zone")

    def slots(self) -> list[dict[str, Any]]:
        return [{"path": path} for path in self.paths]

    def read(self, task: "Task", connection: str) -> list[list[TableFrame]]:
        return [self._read_slot(task, connection, position, path) for position, path in enumerate(self.paths)]

    def _read_slot(self, task: "Task", connection: str, position: int, path: str) -> list[TableFrame]:
        key, after = f"file-lastmod.{position}.{path}", None
        if since := self.initial_last_modified:
            after = task.state.get(key, {"modified": (since - _EPOCH) // datetime.timedelta(microseconds=1)})
        fetched = task.ask({"fetch": {"connection": connection, "path": path, "after": after}})
        if after:
            task.state[key] = fetched["after"]
        frames = (
            (reading.scan(task, self.kind, self.csv, url, copy), url) for _, url, copy in fetched["files"]
        )
        return [self._labelled(frame, {"@td.file.path": url}) for frame, url in frames]


@dataclass(kw_only=True)
class FileDest(Dest, _Files):
    format: DestFileFormat = DestFileFormat.AUTO

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(self.format, DestFileFormat, _CSV_WRITING)

    def slots(self) -> list[dict[str, Any]]:
        return [{"path": path, "format": self.kind} for path in self.paths]

    def prepared(self, lazy: pl.LazyFrame, folder: Path) -> pl.LazyFrame | None:
        if not self.csv:
            return lazy
        options = dict(self.csv)
        options["line_terminator"] = options.pop("eol_char", "\n")
        in_utc = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
        lazy.with_columns(in_utc).sink_csv(folder / "rows.csv", **options)
        return None


@dataclass(kw_only=True)
class QuerySrc(Src):
    queries: list[str]
    transactional: bool = True
    schema_overrides: list[Mapping[Any, Any] | None] | None = None
    initial_values: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.schema_overrides or texts("queries", self.queries)) != len(self.queries):
            raise ApiException("`schema_overrides` needs one entry for each query")

    def slots(self) -> list[dict[str, Any]]:
        return [{"query": query} for query in self.queries]

    def read(self, task: "Task", connection: str) -> list[list[TableFrame]]:
        values = {key: task.state.get(key, seed) for key, seed in (self.initial_values or {}).items()}
        text = json.dumps(values, default=str)
        frames = []
        for query, types in zip(
            self.queries, self.schema_overrides or [None] * len(self.queries), strict=True
        ):
            fetched = task.ask(
                {"fetch": {"connection": connection, "query": query, "parameters": json.loads(text)}}
            )
            lazy = pl.scan_parquet([copy for _, _, copy in fetched["files"]], glob=False).cast(types or {})
            frames.append([self._labelled(lazy, {"@td.sql.query": query, "@td.sql.initial_values": text})])
        return frames


@dataclass(kw_only=True)
class TableDest(Dest):
    tables: list[str]
    if_table_exists: str = "append"
    transactional: bool = True
    schema_evolution: str = "strict"

    def __post_init__(self) -> None:
        super().__post_init__()
        texts("tables", self.tables)
        if self.if_table_exists not in ("append", "replace"):
            raise ApiException(
                f"`if_table_exists` cannot be `{self.if_table_exists}`",
                'use "append" or "replace"; to merge, give a native step `write="upsert"` and `deliver`',
            )
        if self.schema_evolution not in ("strict", "update"):
            raise ApiException('`schema_evolution` must be "strict" or "update"')

    def slots(self) -> list[dict[str, Any]]:
        write = {"append": self.if_table_exists == "append", "add_columns": self.schema_evolution == "update"}
        return [{"table": table, **write} for table in self.tables]


@dataclass(kw_only=True)
class EvolvingTableDest(TableDest):
    schema_evolution: str = "update"
