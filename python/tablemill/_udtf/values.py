"""What the loop in Rust looks up by name, to convert single values."""

import json
import numbers
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

__all__ = ["Decimal", "date", "datetime", "time", "timedelta"]

NAIVE_EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
parse_uuid = UUID


def uuid_text(value: Any) -> str:
    return str(value if isinstance(value, UUID) else UUID(value))


def is_missing(value: Any) -> bool:
    """Whether it is one of pandas' own nulls."""
    return type(value).__name__ in ("NAType", "NaTType")


def number_text(value: Any) -> str:
    """Plain digits, with no zeros at the end of a fraction. A float is the decimal that it prints as."""
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if not isinstance(value, Decimal | numbers.Real):
        raise TypeError("not a number")
    if not isinstance(value, Decimal | numbers.Rational) and float(value).is_integer():
        return str(int(float(value)))
    text = format(value if isinstance(value, Decimal) else Decimal(str(value)), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _fraction(text: str) -> float | Decimal:
    """A float wherever that loses no digit."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


from_json = json.JSONDecoder(parse_float=_fraction).decode


def to_json(value: Any, indent: str = "", *, _margin: str = "") -> str:
    """Decimals keep all their digits, which `json.dumps` cannot do. With `indent`, keys are sorted too."""
    if isinstance(value, dict):
        pairs = sorted(value.items()) if indent else value.items()
        colon, keys = ": " if indent else ":", [_key(key) for key, _ in pairs]
        if len(set(keys)) < len(keys):
            raise ValueError("two keys are the same as text")
        labelled = [(key + colon, item) for key, (_, item) in zip(keys, pairs, strict=True)]
    elif isinstance(value, list | tuple):
        labelled = [("", item) for item in value]
    elif isinstance(value, Decimal) and value.is_finite():
        return str(value)
    elif isinstance(value, date | time):
        return json.dumps(value.isoformat())
    elif hasattr(value, "tolist"):
        return to_json(value.tolist(), indent, _margin=_margin)
    else:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    before, after = (f"\n{_margin}{indent}", f"\n{_margin}") if indent and labelled else ("", "")
    items = ",".join(
        before + label + to_json(item, indent, _margin=_margin + indent) for label, item in labelled
    )
    return f"{{{items}{after}}}" if isinstance(value, dict) else f"[{items}{after}]"


def _key(key: Any) -> str:
    text = to_json(key)
    return text if text.startswith('"') else json.dumps(text)
