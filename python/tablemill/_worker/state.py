"""A step's saved state as JSON, with tags for the values that a cursor is likely to be."""

import datetime
import decimal
import json
import uuid
from collections.abc import Callable
from typing import Any

from tablemill._errors import refusal
from tablemill._frames import class_name

_TAG = "$tablemill"


def _timestamp(text: str) -> Any:
    import pandas as pd

    return pd.Timestamp(text)


_READERS: dict[str, Callable[[Any], Any]] = {
    "pandas.Timestamp": _timestamp,
    "datetime.datetime": datetime.datetime.fromisoformat,
    "datetime.date": datetime.date.fromisoformat,
    "decimal.Decimal": decimal.Decimal,
    "uuid.UUID": uuid.UUID,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "set": set,
    "dict": dict,
}


def decode(text: str | None) -> dict[str, Any]:
    def untagged(entry: dict[str, Any]) -> Any:
        return _READERS[entry[_TAG]](entry["value"]) if _TAG in entry else entry

    try:
        return dict(json.loads(text, object_hook=untagged)) if text else {}
    except (ArithmeticError, KeyError, TypeError, ValueError):
        hint = (
            "use the Tablemill that saved it, or start the table afresh: `tablemill run TABLE --full-refresh`"
        )
        raise refusal("the step's saved state cannot be read", hint) from None


def encode(state: dict[str, Any]) -> str | None:
    if not isinstance(state, dict):
        raise refusal(
            f"the saved state is a `{class_name(type(state))}`", "keep it a dict: `ctx.state[name] = value`"
        )
    return json.dumps(_tagged(state)) if state else None


def _tagged(value: Any) -> Any:
    name = class_name(type(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if name.startswith("numpy.") and value.dtype.kind in "biuf" and value.ndim == 0:
        return value.item()
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != _TAG for key in value):
            return {key: _tagged(item) for key, item in value.items()}
        return {_TAG: "dict", "value": [_tagged(list(pair)) for pair in value.items()]}
    if isinstance(value, tuple):
        return {_TAG: "tuple", "value": _tagged(list(value))}
    if isinstance(value, set):
        return {_TAG: "set", "value": _tagged(sorted(value, key=repr))}
    if name in _READERS:
        return {_TAG: name, "value": value.hex() if isinstance(value, bytes) else str(value)}
    hint = "save numbers, text, dates, timestamps or decimals, or lists, sets and dicts of those"
    raise refusal(f"the saved state holds a `{name}`, which cannot be saved", hint)
