"""The secrets that a step may read."""

from collections.abc import Iterator, Mapping

from tablemill._errors import Error


class Secrets(Mapping[str, str]):
    """By name, in any letter case. It notes which are read, so that those are kept out of tables."""

    def __init__(self, values: dict[str, str]) -> None:
        self._values = values
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> str:
        name = name.lower().replace("-", "_")
        if name not in self._values:
            raise MissingSecretError(name)
        self.read.add(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Secrets({list(self)})"


class MissingSecretError(Error, KeyError):
    def __init__(self, name: str) -> None:
        message = f"the secret `{name}` is not set"
        hint = f"run `tablemill secret set {name}`, or set `TABLEMILL_SECRET_{name.upper()}`"
        super().__init__(message, {"kind": "step", "message": message, "hint": hint})
