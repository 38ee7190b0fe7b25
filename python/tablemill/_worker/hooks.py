"""Notes the files, folders and environment variables that code uses through Python itself."""

import functools
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from tablemill._worker import journal, modules

# These read an environment variable only because their caller named it.
_GO_BETWEENS = {"os", "collections", "_collections_abc", "posixpath", "string", "configparser", "jinja2"}
_LIBRARY_PREFIXES = ("ARROW_", "DUCKDB_", "GRPC_", "NPY_", "NUMPY_", "PANDAS_", "POLARS_", "PYARROW_")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_WORD = re.compile(r"""[^\s'"<>|;&=(),]+""")


def install() -> None:
    # Opened now, since a step may clear the environment.
    journal.descriptor()
    sys.addaudithook(_audit)
    for name in ("stat", "lstat", "access"):
        _watch_lookups(name)
    _watch_environment()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        _HANDLERS[event](*arguments)


def _opened(path: Any, mode: Any, flags: int) -> None:
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
        journal.note("write", path)
    else:
        journal.note("update" if flags & os.O_RDWR else "read", path)


def _listed(path: Any) -> None:
    journal.note("list", "." if path is None else path)


def _changed(path: Any, folder: int | None) -> None:
    """`folder` is the descriptor that `path` is relative to, if any."""
    if folder in (None, -1):
        journal.note("write", path)


def _renamed(old: Any, new: Any, old_folder: int | None, new_folder: int | None) -> None:
    _changed(old, old_folder)
    _changed(new, new_folder)


def _started(command: Any) -> None:
    """Another program probably reads or writes the files that its command names, and reads its variables."""
    if modules.running() is None or journal.is_machinery():
        return
    journal.add("child")
    for argument in command if isinstance(command, list | tuple) else [command]:
        text = os.fsdecode(argument) if isinstance(argument, bytes | os.PathLike) else str(argument)
        for variable in _SHELL_VARIABLE.findall(text):
            journal.add("env", variable)
        for word in [text, *_WORD.findall(text)]:
            if word and journal.relevant(word) and journal.exists(word):
                journal.note("name", word)


def _connected(database: Any) -> None:
    if isinstance(database, str) and database.startswith("file:"):
        database = database.removeprefix("file:").partition("?")[0]
    if database not in ("", ":memory:"):
        journal.note("update", database)
        # In WAL mode, SQLite keeps the latest rows there.
        if absolute := journal.relevant(database):
            journal.note("update", absolute + "-wal")


def _called_server(socket: Any, address: Any) -> None:
    """What an import learns from a server can change at any time. Spark's own connection is no such case."""
    request = modules.running()
    if request and request.watches_outside and isinstance(address, tuple):
        caller = str(sys._getframe(2).f_globals.get("__name__"))
        if not caller.startswith(("py4j.", "pyspark.", "tablemill._spark.")):
            journal.add("volatile")


def _imported(name: str, file: str | None, *_: Any) -> None:
    """Only a compiled module comes with its file, and a process cannot load such a one again."""
    if isinstance(file, str) and modules.is_local(file):
        journal.add("keep", file, file)


_HANDLERS: dict[str, Callable[..., None]] = {
    "import": _imported,
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.remove": _changed,
    "os.rmdir": _changed,
    "os.mkdir": lambda path, mode, folder: None if journal.exists(path) else _changed(path, folder),
    "os.rename": _renamed,
    "os.system": _started,
    "os.posix_spawn": lambda program, command, environment: _started(command),
    "subprocess.Popen": lambda program, command, folder, environment: _started(command),
    "socket.connect": _called_server,
    "sqlite3.connect": _connected,
}


def _watch_lookups(name: str) -> None:
    """Asking whether a file exists raises no audit event."""
    plain = getattr(os, name)

    @functools.wraps(plain)
    def watching(path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            journal.note("read", path)
        return plain(path, *arguments, **options)

    # Pickle finds a function by its module and name.
    watching.__module__ = "os"
    setattr(os, name, watching)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if plain in able:
            able.add(watching)


def _watch_environment() -> None:
    environ: Any = type(os.environ)
    plain_get, plain_set, plain_iterate = environ.__getitem__, environ.__setitem__, environ.__iter__

    def get(self: Any, name: Any) -> Any:
        caller = _project_caller()
        if caller and isinstance(name, str | bytes):
            _note_variable(os.fsdecode(name), caller)
        return plain_get(self, name)

    def set_(self: Any, name: Any, value: Any) -> None:
        plain_set(self, name, value)
        # A library such as dotenv sets only what is unset, so the outer value still matters after that.
        if _project_caller() and (request := modules.running()):
            request.variables_set.add(os.fsdecode(name))

    def iterate(self: Any) -> Any:
        if _project_caller():
            journal.add("env", "*")
        return plain_iterate(self)

    environ.__getitem__, environ.__setitem__, environ.__iter__ = get, set_, iterate


def _note_variable(name: str, caller: FrameType) -> None:
    # Compiled code has no frame, so what it reads seems to be read by the project's code that called it.
    if name.startswith(_LIBRARY_PREFIXES) and name not in caller.f_code.co_consts:
        return
    if (request := modules.running()) and name not in request.variables_set:
        journal.add("env", name)


def _project_caller() -> FrameType | None:
    """The code that has turned to the environment, if it is the project's own."""
    frame: FrameType | None = sys._getframe(2)
    while frame:
        file = frame.f_code.co_filename
        if modules.is_local(file):
            return frame
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _GO_BETWEENS and file not in ("<string>", "<template>"):
            break
        frame = frame.f_back
    return None
