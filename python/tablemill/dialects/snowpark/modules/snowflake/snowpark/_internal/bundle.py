"""A function's files: its handler and its imports, as they were when it was registered."""

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tablemill.dialects.snowpark import adapter

from ..exceptions import SnowparkSQLException
from ..file_operation import in_parallel
from .stages import Stages


class Import(NamedTuple):
    path: str
    dotted: str | None


def resolved(item: Any) -> Import:
    """From a path, or a path and the dotted name to import it by."""
    path, dotted = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
    if not isinstance(path, str | os.PathLike) or not isinstance(dotted, str | None):
        raise TypeError(
            "UDTF-level import can only be a file path (str) or a tuple of the file path (str) and "
            "the import path (str)."
        )
    if str(path).startswith("@"):
        return Import(str(path), dotted)
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path} is not found")
    absolute = os.path.abspath(path)
    if dotted is not None and not absolute.removesuffix(".py").endswith(os.sep + dotted.replace(".", os.sep)):
        raise ValueError(f"import_path {dotted} is invalid because it's not a part of path {absolute}")
    return Import(absolute, dotted)


class Bundle:
    """Put together in a private folder, and moved to a stage once the function is known to be sound."""

    def __init__(self, stages: Stages, imports: Iterable[Import], parallel: int) -> None:
        self._stages = stages
        self.folder = stages.scratch() / os.urandom(8).hex()
        (self.folder / adapter.IMPORTS).mkdir(parents=True)
        in_parallel(self._add_import, imports, parallel)

    def local(self, path: str) -> Path:
        if not path.startswith("@"):
            return Path(path)
        if not (found := Path(*self._stages.existing(path))).exists():
            raise SnowparkSQLException(f"Remote file '{path}' was not found.")
        return found

    def _add_import(self, item: Import) -> None:
        source = self.local(item.path)
        target = self.folder.joinpath(adapter.IMPORTS, *(item.dotted or "").split(".")[:-1], source.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(
                source, target, ignore=shutil.ignore_patterns("__pycache__", ".*"), dirs_exist_ok=True
            )
        else:
            shutil.copyfile(source, target)

    def add_class(self, handler: type, author: Any) -> None:
        """The module of `author` goes with the class, unless a worker can import it."""
        import cloudpickle

        module = sys.modules.get(getattr(author, "__module__", ""))
        by_value = module if module and not _is_installed(module) and not self._has(module) else None
        if by_value:
            cloudpickle.register_pickle_by_value(by_value)
        try:
            (self.folder / adapter.PICKLED).write_bytes(cloudpickle.dumps(handler))
        except TypeError as error:
            raise TypeError(
                f"{error}: the handler uses an object that cannot be saved; create it in `__init__`"
            ) from None
        finally:
            if by_value:
                cloudpickle.unregister_pickle_by_value(by_value)

    def _has(self, module: ModuleType) -> bool:
        place = self.folder.joinpath(adapter.IMPORTS, *module.__name__.split("."))
        return place.is_dir() or place.with_suffix(".py").exists()

    @contextlib.contextmanager
    def loaded(self, source: str | None, name: str) -> Iterator[type]:
        """The class in a file, loaded here to be looked at. Nothing of it stays importable."""
        search_path, options, before = sys.path[:], dict(sys._xoptions), set(sys.modules)
        try:
            yield adapter.load_from(self.folder, source, name)
        finally:
            sys.path[:] = search_path
            sys._xoptions.clear()
            sys._xoptions.update(options)
            for new in sys.modules.keys() - before:
                attributes = getattr(sys.modules[new], "__dict__", {})
                if str(self.folder) in f"{attributes.get('__file__')}{attributes.get('__spec__')}":
                    del sys.modules[new]

    def move(self, parent: Path, signature: str) -> Path:
        """Into a folder that is named after its contents, so that a step notices when they change."""
        digest = hashlib.blake2b(signature.upper().encode(), digest_size=12)
        for cache in list(self.folder.rglob("__pycache__")):
            shutil.rmtree(cache)
        for path in sorted(filter(Path.is_file, self.folder.rglob("*"))):
            with path.open("rb") as file:
                digest.update(
                    bytes(path.relative_to(self.folder)) + hashlib.file_digest(file, "blake2b").digest()
                )
        target = parent / f"udtf_{digest.hexdigest()}"
        if not target.exists():
            # Renamed last, so that the folder is whole or absent even across file systems.
            parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.move(self.folder, parent / f".{self.folder.name}")).rename(target)
        return target


def _is_installed(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    return module.__name__.partition(".")[0] in sys.stdlib_module_names or f"-packages{os.sep}" in file
