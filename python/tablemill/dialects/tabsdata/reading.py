"""A fetched file as a frame. Text goes through the engine's reader, so that no value changes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    from tablemill._worker.task import Task

# The engine's options, and Tabsdata's names for them.
_NAMES = {"delimiter": "separator", "quote": "quote_char", "skip": "skip_rows"}
# With any other value, these ask for a leniency that only Polars has.
_STRICT = {
    "comment_prefix": None,
    "eol_char": "\n",
    "ignore_errors": False,
    "missing_is_null": True,
    "skip_rows_after_header": 0,
    "truncate_ragged_lines": False,
}


def scan(task: "Task", kind: str, csv: Mapping[str, Any], url: str, path: str) -> pl.LazyFrame:
    options = _csv_options(csv) if kind == "csv" else {"only_plain": True} if kind == "json" else None
    read = options and task.ask({"read": {"path": path, "shown": url, "options": options | {"format": kind}}})
    if not read:
        return _scan_with_polars(kind, csv, path)
    frame = pl.scan_parquet(read["path"], glob=False)
    nulls = pl.lit(None, pl.String if kind == "csv" else pl.Null)
    frame = frame.with_columns(
        nulls.alias(column["name"]) for column in read["schema"] if column["type"] == "null"
    )
    if not csv.get("has_header", True):
        frame = frame.rename({column["name"]: f"column_{at}" for at, column in enumerate(read["schema"])})
    return frame


def _csv_options(csv: Mapping[str, Any]) -> dict[str, Any] | None:
    nulls = csv.get("null_values") or []
    is_lenient = any(csv.get(key, value) != value for key, value in _STRICT.items())
    if is_lenient or isinstance(nulls, Mapping) or csv.get("encoding") == "utf8-lossy":
        return None
    return {
        "delimiter": csv.get("separator"),
        "quote": (csv["quote_char"] or "") if csv.get("quote_char", '"') != '"' else None,
        "skip": csv.get("skip_rows"),
        "header": csv.get("has_header", True),
        "encoding": csv.get("encoding"),
        "nulls": [nulls] if isinstance(nulls, str) else list(nulls),
        # Code that names its separator was written for what Tabsdata makes of `2,5`.
        "decimal": "," if csv.get("decimal_comma") else "." if "separator" in csv else None,
        "only_plain": not csv.get("try_parse_dates"),
        "units": False,
        "footer": False,
        "home": {"code": ["format_cfg", _NAMES]},
    }


def _scan_with_polars(kind: str, csv: Mapping[str, Any], path: str) -> pl.LazyFrame:
    if kind == "csv":
        options = dict(csv)
        options["empty_string_is_null"] = options.pop("missing_is_null", True)
        return pl.scan_csv(path, glob=False, infer_schema_length=None, **options)
    if kind == "json":
        return pl.scan_ndjson(path, infer_schema_length=None)
    if kind == "log":
        return pl.scan_lines(path, name="message", glob=False)
    return pl.read_avro(path).lazy() if kind == "avro" else pl.scan_parquet(path, glob=False)
