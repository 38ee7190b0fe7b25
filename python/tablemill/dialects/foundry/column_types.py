"""The Spark and Polars types that checks name, as the engine's."""

import re
from typing import Any

from tablemill._spark import frames

_PLAIN = {
    "Boolean": "boolean",
    "Float32": "float32",
    "Float64": "float64",
    "String": "text",
    "Categorical": "text",
    "Enum": "text",
    "Binary": "binary",
    "Date": "date",
    "Null": "null",
}


def engine_type(column: str, kind: Any) -> Any:
    kind = kind() if isinstance(kind, type) else kind
    if hasattr(kind, "typeName"):
        return frames.type_of(column, kind)
    name = type(kind).__name__
    if integer := re.fullmatch(r"(U?)Int(8|16|32|64)", name):
        return {"int": {"bits": int(integer[2]), "signed": not integer[1]}}
    if name == "Datetime":
        return {"timestamp": {"nanos": kind.time_unit == "ns", "zone": kind.time_zone}}
    if name == "Decimal":
        return {"decimal": {"precision": kind.precision or 38, "scale": kind.scale}}
    if name == "List":
        return {"list": engine_type(column, kind.inner)}
    if name == "Struct":
        return {"struct": [{"name": own.name, "type": engine_type(column, own.dtype)} for own in kind.fields]}
    if name not in _PLAIN:
        raise TypeError(f"a check cannot test `{column}` for the type {kind!r}")
    return _PLAIN[name]
