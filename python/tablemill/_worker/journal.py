"""Tells the engine what a request reads and writes, through a file that it can read at any moment.

`observed/journal.rs` describes the entries. Each is written before the deed, and once for each request.
"""

import contextlib
import fcntl
import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Literal

from tablemill._worker import modules

Use = Literal["read", "update", "name", "list", "write"]

_ROOT = str(modules.ROOT)
_INSIDE = os.path.join(_ROOT, "")
_STORE = _INSIDE + ".tablemill"
_stat = os.stat
# These look at the project's files to import code or to show it, and not for the step's sake.
_MACHINERY = (
    "<frozen importlib",
    f"{os.sep}importlib{os.sep}metadata",
    f"{os.sep}importlib_metadata{os.sep}",
    f"{os.sep}warnings.py",
    f"{os.sep}inspect.py",
    f"{os.sep}traceback.py",
    f"{os.sep}_worker{os.sep}modules.py",
    f"{os.sep}_worker{os.sep}scan.py",
)


@functools.cache
def descriptor() -> int:
    return os.open(os.path.join(os.environ["TABLEMILL_TEMP"], "journal"), os.O_WRONLY | os.O_APPEND)


def add(kind: str, subject: str = "", path: str | None = None) -> None:
    """The entry holds the time at which `path` last changed."""
    request = modules.running()
    if request is None or (kind, subject) in request.journaled:
        return
    request.journaled.add((kind, subject))
    try:
        changed = _stat(path).st_ctime_ns if path else 0
    except (OSError, ValueError):
        changed = 0
    os.write(descriptor(), os.fsencode(f"{kind} {changed} {subject}\0"))


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Keeps out the worker's other processes."""
    fcntl.lockf(descriptor(), fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.lockf(descriptor(), fcntl.LOCK_UN)


def exists(path: Any) -> bool:
    """Looks without making an entry."""
    try:
        _stat(path)
    except (OSError, ValueError):
        return False
    return True


def relevant(path: Any) -> str | None:
    """The absolute path, if the running request may depend on what is there."""
    request = modules.running()
    if request is None or isinstance(path, int):
        return None
    try:
        text = os.fsdecode(path)
        # Most calls are for the store, so they take the shortest way.
        if text.startswith(_STORE):
            return None
        absolute = os.path.abspath(text)
    except (OSError, TypeError, ValueError):
        return None
    is_inside = absolute == _ROOT or absolute.startswith(_INSIDE)
    if not (is_inside or request.watches_outside) or absolute.startswith(_STORE) or "\0" in absolute:
        return None
    return absolute if modules.is_local(absolute) else None


def note(use: Use, path: Any) -> None:
    if absolute := relevant(path):
        subject = "." if absolute == _ROOT else modules.shown(absolute)
        add("pass" if is_machinery() else use, subject, absolute)


def is_machinery() -> bool:
    """Whether the caller works for Python's import system, as a package does while it is imported."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        author = _author(frame.f_code.co_filename)
        # A loader's `get_data` reads for whoever calls it, as `pkgutil.get_data` does.
        if author == "project" or (author == "machinery" and frame.f_code.co_name != "get_data"):
            return author == "machinery"
        frame = frame.f_back
    return False


@functools.lru_cache(maxsize=4096)
def _author(file: str) -> Literal["project", "machinery", "library"]:
    if modules.is_local(file):
        return "project"
    return "machinery" if any(sign in file for sign in _MACHINERY) else "library"
