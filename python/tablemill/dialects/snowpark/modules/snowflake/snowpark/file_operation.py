"""Puts files on stages."""

import glob
import gzip
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ._internal.engine import timeout_of
from ._internal.missing import Partial
from ._internal.stages import Stages
from .exceptions import SnowparkSQLException

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_COMPRESSED = {".gz": "GZIP", ".bz2": "BZIP2", ".zst": "ZSTD", ".parquet": "PARQUET", ".orc": "ORC"}


class PutResult(NamedTuple):
    source: str
    target: str
    source_size: int
    target_size: int
    source_compression: str
    target_compression: str
    status: str
    message: str


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], parallel: int) -> list[Outcome]:
    if not 1 <= parallel <= 99:
        raise ValueError(f"Supported values of parallel are from 1 to 99, but got {parallel}")
    if len(items := list(items)) < 2:
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(parallel) as threads:
        return list(threads.map(work, items))


class FileOperation(Partial):
    def __init__(self, stages: Stages) -> None:
        self._stages = stages

    def put(
        self,
        local_file_name: str,
        stage_location: str,
        *,
        parallel: int = 4,
        auto_compress: bool = True,
        source_compression: str = "AUTO_DETECT",
        overwrite: bool = False,
        statement_params: dict[str, Any] | None = None,
    ) -> list[PutResult]:
        """Copies the files that match a pattern. With `auto_compress`, `a.csv` becomes `a.csv.gz`."""
        timeout_of(statement_params)
        written = os.path.expanduser(str(local_file_name).strip("'").removeprefix("file://"))
        matches = [written] if os.path.isfile(written) else sorted(filter(os.path.isfile, glob.glob(written)))
        if not matches:
            raise SnowparkSQLException(f"File doesn't exist: ['{written}']")
        folder = self._stages.folder(stage_location)

        def put_one(source: Path) -> PutResult:
            given = source_compression.upper()
            before = _COMPRESSED.get(source.suffix, "NONE") if given == "AUTO_DETECT" else given
            compresses = auto_compress and before == "NONE"
            target = folder / (source.name + ".gz" * compresses)
            is_new = overwrite or not target.exists()
            if is_new:
                with (
                    source.open("rb") as old,
                    gzip.GzipFile(target, "wb", mtime=0) if compresses else target.open("wb") as new,
                ):
                    shutil.copyfileobj(old, new)
            sizes = source.stat().st_size, target.stat().st_size
            return PutResult(
                source.name,
                target.name,
                *sizes,
                before,
                "GZIP" if compresses else before,
                "UPLOADED" if is_new else "SKIPPED",
                "",
            )

        return in_parallel(put_one, map(Path, matches), parallel)
