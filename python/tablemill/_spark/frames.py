"""Spark frames. Only paths pass through here; the executors read and write the rows."""

import re
from pathlib import Path
from typing import Any

from tablemill._errors import refusal
from tablemill._frames import Handed
from tablemill._spark import session

_INTEGERS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_PLAIN = {
    "boolean": "boolean",
    "float": "float32",
    "double": "float64",
    "string": "text",
    "binary": "binary",
    "date": "date",
}


def exact_path(path: str | Path) -> str:
    """For reading, since Hadoop takes some characters for a pattern."""
    return _exact(f"file:{path}")


def _exact(url: str) -> str:
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", url)


def read(handed: Handed, *, eager: bool = False) -> Any:
    spark = session.current()
    import pyarrow as pa
    from pyspark.sql.pandas.types import from_arrow_schema

    arrow = pa.ipc.open_stream(bytes.fromhex(handed["arrow_schema"])).schema
    reader = spark.read.schema(from_arrow_schema(arrow, prefer_timestamp_ntz=True))
    frame = reader.parquet(*map(exact_path, handed["files"]), *map(_exact, handed["urls"] or []))
    return frame.localCheckpoint() if eager else frame


def write(frame: Any, folder: Path) -> dict[str, Any]:
    from pyspark.sql import functions, types

    fields = frame.schema.fields
    if not fields:
        if not frame.isEmpty():
            raise refusal("the frame has rows, and no columns", "give it at least one column")
        return {"files": [], "types": {}}
    # Parquet has no type for a column of nothing but nulls that Spark will write.
    voids = [field.name for field in fields if isinstance(field.dataType, types.NullType)]
    frame = (
        frame.withColumns({name: functions.lit(None).cast("string") for name in voids}) if voids else frame
    )
    reported = dict.fromkeys(voids, "null") | {
        field.name: type_of(field.name, field.dataType)
        for field in fields
        if "interval" in field.dataType.simpleString()
    }
    if store := session.SETTINGS.get("store"):
        frame.write.parquet(f"{store}/tmp-tablemill/{folder.parent.name}/{folder.name}")
        # The engine looks there for a folder that is not here.
        return {"files": [str(folder)], "types": reported}
    frame.write.parquet(f"file:{folder}")
    return {"files": sorted(str(path) for path in folder.glob("*.parquet")), "types": reported}


def type_of(column: str, kind: Any) -> Any:
    """The engine's type for one that has an interval in it, which Spark writes as a bare number."""
    name = kind.typeName()
    if name == "daytimeinterval":
        return {"duration": "micro"}
    if name in _INTEGERS:
        return {"int": {"bits": _INTEGERS[name], "signed": True}}
    if name in ("timestamp", "timestamp_ntz"):
        return {"timestamp": {"nanos": False, "zone": "UTC" if name == "timestamp" else None}}
    if name == "decimal":
        return {"decimal": {"precision": kind.precision, "scale": kind.scale}}
    if name == "array":
        return {"list": type_of(column, kind.elementType)}
    if name == "map":
        return {"map": [type_of(column, kind.keyType), type_of(column, kind.valueType)]}
    if name == "struct":
        return {
            "struct": [{"name": field.name, "type": type_of(column, field.dataType)} for field in kind.fields]
        }
    if name not in _PLAIN:
        raise refusal(
            f"column `{column}` has the type {kind.simpleString()}, which cannot be stored",
            "cast it, for example to text",
        )
    return _PLAIN[name]
