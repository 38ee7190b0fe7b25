"""Values that are not tables: files, and objects such as models."""

import fnmatch
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, Generic, TypeVar

from tablemill._errors import refusal

Value = TypeVar("Value")


class Files:
    """Named files. A parameter with this annotation gets an input's; a step returns one to store its own.

    Args:
        files: A folder, or names with their contents: bytes, text, or the `Path` of a file to copy.
    """

    def __init__(self, files: str | os.PathLike[str] | Mapping[str, bytes | str | os.PathLike[str]]) -> None:
        if not isinstance(files, Mapping):
            folder = Path(files).absolute()
            if not folder.is_dir():
                raise refusal(
                    f"`{files}` is not a folder", "give `tm.Files` a folder, or a dict of names and contents"
                )
            files = {
                path.relative_to(folder).as_posix(): path
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }
        self._files = {checked_name(name): content for name, content in files.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self.ls())

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __repr__(self) -> str:
        return f"<tablemill.Files of {len(self)}>"

    def ls(self, glob: str = "*") -> list[str]:
        """The names that match, in order. `*` also matches `/`."""
        return sorted(name for name in self._files if fnmatch.fnmatchcase(name, glob))

    def path(self, name: str) -> Path:
        """Where a file is, for libraries that want a path. It must only be read."""
        if name not in self._files:
            raise FileNotFoundError(f"there is no file {name!r}; the first are {self.ls()[:5]}")
        content = self._files[name]
        return Path(content) if isinstance(content, os.PathLike) else self.folder / name

    def open(self, name: str, mode: str = "r", **options: Any) -> IO[Any]:
        """Opens a file for reading; text is UTF-8 unless `encoding` says otherwise."""
        if set(mode) - set("rbt"):
            raise refusal(
                f"`{name}` belongs to an input, and cannot be written", "return `tm.Files({name: contents})`"
            )
        return self.path(name).open(
            mode, **(options if "b" in mode else {"encoding": "utf-8-sig", **options})
        )

    @cached_property
    def folder(self) -> Path:
        """A folder that has the files under their names, for as long as this object lasts."""
        self._links = tempfile.TemporaryDirectory(prefix="tablemill-", dir=os.environ.get("TABLEMILL_TEMP"))
        self.write(Path(self._links.name), link=True)
        return Path(self._links.name)

    def write(self, folder: Path, *, link: bool = False) -> None:
        """Copies the files into `folder`."""
        for name, content in self._files.items():
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, os.PathLike):
                target.write_bytes(content.encode() if isinstance(content, str) else content)
            elif link:
                target.symlink_to(Path(content).absolute())
            else:
                shutil.copyfile(content, target)

    list = ls


class Object(Generic[Value]):
    """Any value, such as a model. A step returns `tm.Object(value)`, and its readers find it in `.value`."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"tablemill.Object({self.value!r})"


def checked_name(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise refusal(f"`{name}` cannot be the name of a stored file", "use a relative path without `..`")
    return str(path)
