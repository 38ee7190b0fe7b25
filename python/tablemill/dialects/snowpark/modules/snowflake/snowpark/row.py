"""A result's row."""

from collections.abc import Sequence
from typing import Any, Self


class Row(tuple[Any, ...]):
    """A tuple whose values may also have names, which play no part in comparing it."""

    _fields: tuple[str, ...] | None

    def __new__(cls, *values: Any, **named_values: Any) -> Self:
        if values and named_values:
            raise ValueError("Either values or named_values is required but not both.")
        return cls._make(values or tuple(named_values.values()), tuple(named_values) or None)

    @classmethod
    def _make(cls, values: Sequence[Any], fields: tuple[str, ...] | None) -> Self:
        row = tuple.__new__(cls, values)
        row.__dict__["_fields"] = fields
        return row

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, str):
            if item not in (self._fields or ()):
                raise KeyError(item)
            item = (self._fields or ()).index(item)
        value = super().__getitem__(item)
        return Row(*value) if isinstance(item, slice) else value

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"Row object has no attribute {name}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Can't set attribute to a Row object")

    def __contains__(self, item: object) -> bool:
        return item in (self._fields or tuple(self))

    def __call__(self, *values: Any, **named_values: Any) -> "Row":
        """A row of names makes rows that have them; a row that has names, a copy with other values."""
        if self._fields:
            if values or named_values.keys() - set(self._fields):
                raise ValueError(f"The Row object takes only its own fields by name: {self._fields}.")
            return Row(**self.as_dict() | named_values)
        if named_values or len(values) != len(self) or not all(isinstance(name, str) for name in self):
            raise ValueError(f"A Row of {len(self)} field names takes {len(self)} values, by position.")
        return Row._make(values, tuple(self))

    def __repr__(self) -> str:
        labels = [f"{name}=" for name in self._fields] if self._fields else [""] * len(self)
        return f"Row({', '.join(f'{label}{value!r}' for label, value in zip(labels, self, strict=True))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Row._make, (tuple(self), self._fields)

    def as_dict(self, recursive: bool = False) -> dict[str, Any]:
        if not self._fields or len(set(self._fields)) < len(self):
            raise TypeError("Cannot convert a Row without key values or duplicated keys to a dict.")
        return dict(zip(self._fields, map(_plain, self) if recursive else self, strict=True))

    asDict = as_dict


def _plain(value: Any) -> Any:
    if isinstance(value, Row):
        return value.as_dict(recursive=True)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
