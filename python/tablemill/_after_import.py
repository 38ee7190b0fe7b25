"""Changes a library when something else imports it, so that nobody pays for one that is not used."""

import sys
from collections.abc import Callable, Container, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def after_import(names: Container[str], change: Callable[[ModuleType], None]) -> None:
    sys.meta_path.insert(0, _Finder(names, change))


class _Finder:
    def __init__(self, names: Container[str], change: Callable[[ModuleType], None]) -> None:
        self.names, self.change = names, change

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in self.names else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module: ModuleType) -> None:
            execute(module)
            self.change(module)

        spec.loader.exec_module = execute_and_change  # type: ignore[method-assign]
        return spec
