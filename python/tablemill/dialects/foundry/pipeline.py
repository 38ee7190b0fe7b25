"""The transforms that a repository registers."""

import importlib
import pkgutil
from collections.abc import Iterable
from types import ModuleType

from tablemill.dialects.foundry.decorators import Transform


class Pipeline:
    """Packages are only noted, so that the engine can import their modules one by one."""

    def __init__(self) -> None:
        self.added: list[Transform] = []
        self.searched: list[ModuleType] = []

    def discover_transforms(self, *modules: ModuleType) -> None:
        self.searched += modules

    def add_transforms(self, *transforms: Transform) -> None:
        _require_distinct([*self.added, *transforms])
        self.added += transforms

    @property
    def transforms(self) -> list[Transform]:
        modules = list(self.searched)
        for package in self.searched:
            inner = pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}.")
            modules += [importlib.import_module(module.name) for module in inner]
        found = list(
            dict.fromkeys([*self.added, *(own for module in modules for own in transforms_in(module))])
        )
        _require_distinct(found)
        return found


def transforms_in(module: ModuleType) -> list[Transform]:
    """Those that are its variables, or are in a list that is one."""
    values = (value for name, value in vars(module).items() if not name.startswith("__"))
    items = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    return [item for item in items if isinstance(item, Transform)]


def _require_distinct(transforms: Iterable[Transform]) -> None:
    taken: set[str | None] = set()
    for transform in transforms:
        if not isinstance(transform, Transform):
            raise TypeError(f"{transform!r} is not a transform")
        for output in transform.outputs.values():
            if output.alias is not None and output.alias in taken:
                raise ValueError(f"two transforms write `{output.alias}`")
            taken.add(output.alias)
