"""The error for what Snowpark has and this does not."""

from typing import Any


class Unsupported(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and `getattr` with a default work."""


def unsupported(feature: str) -> Unsupported:
    return Unsupported(
        f"{feature} is not supported by Tablemill's Snowpark, which is for running table functions"
    )


def refuse_options(owner: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise unsupported(f"`{owner}({name}=…)`")


class Partial:
    """A class that has only some of the attributes of its namesake."""

    def __getattr__(self, name: str) -> Any:
        raise unsupported(f"`{type(self).__name__}.{name}`")
