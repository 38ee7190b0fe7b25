"""The secrets that a step may read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tablemill._errors import Error


class Secrets(Mapping[str, str]):
    """By name, in any letter case. The engine hands over a value only when the step asks for it."""

    def __init__(self, names: list[str], fetch: Callable[[str], str]) -> None:
        self._names = names
        self._fetch = fetch
        self._values: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        name = name.lower().replace("-", "_")
        if name not in self._names:
            raise MissingSecretError(name)
        if name not in self._values:
            self._values[name] = self._fetch(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return str(name).lower().replace("-", "_") in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Secrets({list(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process, such as a Spark executor, cannot ask the engine, so it takes them all along."""
        return Secrets, (self._names, dict(self).__getitem__)


class MissingSecretError(Error, KeyError):
    def __init__(self, name: str) -> None:
        message = f"the secret `{name}` is not set"
        hint = f"run `tablemill secret set {name}`, or set `TABLEMILL_SECRET_{name.upper()}`"
        super().__init__(message, {"kind": "step", "message": message, "hint": hint})
