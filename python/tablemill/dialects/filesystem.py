"""The file system that Foundry code reads and writes a dataset's files through."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from tablemill._files import Files, checked_name


class FileStatus(NamedTuple):
    path: str
    size: int
    modified: int
    """In milliseconds since 1970."""


class FileSystem:
    """An input's files, or the folder that becomes an output's. That may lie over files which it adds to."""

    def __init__(self, place: Files | Path, beneath: Files | None = None) -> None:
        self._place, self._beneath = place, beneath or Files({})

    def _files(self) -> Files:
        if isinstance(self._place, Files):
            return self._place
        return Files(
            {name: files.path(name) for files in (self._beneath, Files(self._place)) for name in files}
        )

    @property
    def hadoop_path(self) -> str:
        return f"file:{self._place.folder if isinstance(self._place, Files) else self._place}"

    def ls(
        self, glob: str | None = None, regex: str = ".*", show_hidden: bool = False
    ) -> Iterator[FileStatus]:
        files, pattern = self._files(), re.compile(_translated(glob or "**"))
        for name in files:
            hidden = any(part.startswith((".", "_")) for part in PurePosixPath(name).parts)
            if pattern.fullmatch(name) and re.match(regex, name) and (show_hidden or not hidden):
                status = files.path(name).stat()
                yield FileStatus(name, status.st_size, status.st_mtime_ns // 1_000_000)

    def files(
        self,
        glob: str | None = None,
        regex: str = ".*",
        show_hidden: bool = False,
        packing_heuristic: Any = None,
    ) -> Any:
        """The same as a Spark frame."""
        from tablemill._spark import session

        return session.current().createDataFrame(
            list(self.ls(glob, regex, show_hidden)), "path string, size long, modified long"
        )

    def open(self, path: str, mode: str = "r", **options: Any) -> IO[Any]:
        if isinstance(self._place, Files):
            return self._place.open(path, mode, **options)
        target = self._place / checked_name(path)
        is_only_beneath = checked_name(path) in self._beneath and not target.exists()
        if is_only_beneath and not set(mode) - set("rbt"):
            return self._beneath.open(checked_name(path), mode, **options)
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_only_beneath and "w" not in mode:
            shutil.copyfile(self._beneath.path(checked_name(path)), target)
        return target.open(mode, **(options if "b" in mode else {"encoding": "utf-8", **options}))


def _translated(glob: str) -> str:
    """`*` stays within a folder, and `**` crosses any number of them."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/?|\*|\?|\[[^]]+\])", glob)
    return "".join(
        wildcards.get(piece)
        or (piece.replace("[!", "[^") if re.fullmatch(r"\[.+\]", piece) else re.escape(piece))
        for piece in pieces
    )
