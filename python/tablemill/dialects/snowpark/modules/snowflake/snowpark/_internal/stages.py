"""Stages, which are folders under `stages/` in the store."""

import glob
import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from urllib.parse import quote

from ..exceptions import SnowparkSQLException
from . import names
from .utils import TempObjectType, random_name_for_temp_object

_LOCATION = rf"@?(~|%?(?:{names.QUOTED}|[^/\"])+)(?:/(.*))?"


class Stages:
    def __init__(self, store: Path) -> None:
        self._root = store / "stages"
        self._temporary: list[Path] = []
        self._scratch: Path | None = None
        self.of_session = random_name_for_temp_object(TempObjectType.STAGE)
        self._temporary.append(self.split(self.of_session)[0])
        self.close = weakref.finalize(self, _remove, self._temporary)

    def split(self, location: str) -> tuple[Path, str]:
        """A stage's folder, and the path in it."""
        match = re.fullmatch(_LOCATION, location.strip().strip("'"))
        if not match or ".." in (match[2] or "").split("/"):
            raise SnowparkSQLException(f"The stage location '{location}' is invalid.")
        owner, name = (match[1][0], match[1][1:]) if match[1][0] in "~%" else ("", match[1])
        folder = quote(owner + (name and names.parts(name)[-1]), safe="$").replace(".", "%2E")
        return self._root / folder, (match[2] or "").lstrip("/")

    def folder(self, location: str) -> Path:
        """Made on first use."""
        path = Path(*self.split(location))
        path.mkdir(parents=True, exist_ok=True)
        return path

    def existing(self, location: str) -> tuple[Path, str]:
        stage, inner = self.split(location)
        if not stage.is_dir() and not self.is_temporary(location):
            raise SnowparkSQLException(f"Stage '{stage.name}' does not exist or not authorized.")
        return stage, inner

    def files(self, location: str) -> dict[str, Path]:
        """The files whose paths start as the location's does, by the names that Snowflake lists."""
        stage, prefix = self.existing(location)
        inner = {
            path.relative_to(stage).as_posix(): path for path in sorted(stage.rglob("*")) if path.is_file()
        }
        return {
            f"{stage.name.lower()}/{name}": path for name, path in inner.items() if name.startswith(prefix)
        }

    def is_temporary(self, location: str) -> bool:
        return self.split(location)[0] in self._temporary

    def create(self, name: str, *, temporary: bool) -> None:
        folder = self.folder(name)
        if temporary:
            self._temporary.append(folder)

    def drop(self, name: str) -> None:
        stage = self.existing(name)[0]
        shutil.rmtree(stage)
        if stage in self._temporary[1:]:
            self._temporary.remove(stage)

    def scratch(self) -> Path:
        """A private folder that lasts as long as the session."""
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="tablemill-", dir=os.environ.get("TABLEMILL_TEMP")))
            self._temporary.append(self._scratch)
        return self._scratch


def exact_path(path: Path) -> str:
    """A path for DuckDB's readers, which would take `[`, `*` and `?` in it for a pattern."""
    return names.literal(glob.escape(str(path)))


def _remove(folders: list[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
