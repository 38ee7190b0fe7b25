"""Builds the package with maturin, after building the web page into it if this machine has Node.js."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "python/tablemill/page"

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_page() -> None:
    # A source distribution brings the page with it.
    if (ROOT / "PKG-INFO").exists() and (PAGE / "index.html").exists():
        return
    # One that an earlier build left may not suit this server.
    shutil.rmtree(PAGE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        web = shutil.copytree(
            ROOT / "web", Path(scratch, "web"), ignore=shutil.ignore_patterns("node_modules")
        )
        try:
            subprocess.run(["npm", "ci", "--omit=dev"], cwd=web, check=True)
            subprocess.run(["node", "build.js", PAGE], cwd=web, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"Tablemill is built without its web page, which needs Node.js: {error}", file=sys.stderr)


def build_wheel(*arguments: Any, **options: Any) -> str:
    build_page()
    return str(maturin.build_wheel(*arguments, **options))


def build_editable(*arguments: Any, **options: Any) -> str:
    build_page()
    return str(maturin.build_editable(*arguments, **options))


def build_sdist(*arguments: Any, **options: Any) -> str:
    build_page()
    return str(maturin.build_sdist(*arguments, **options))
