"""Imports a project's files afresh for each request, while installed packages stay loaded.

A *local* file is one that no installed package owns: the project's, or one on `PYTHONPATH`.
"""

import ast
import contextlib
import functools
import importlib
import importlib.util
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

ROOT = Path.cwd()
_OWN = str(Path(__file__).parent.parent) + os.sep


@dataclass
class Loaded:
    """What one request has imported and used."""

    before: set[str]
    packages: set[str] = field(default_factory=set)
    """Those named at run time, which reading the code cannot reveal."""
    journaled: set[tuple[str, str]] = field(default_factory=set)
    variables_set: set[str] = field(default_factory=set)
    """The environment variables that the project's code has given a value of its own."""
    watches_outside: bool = False
    """Whether files outside the project go into the journal too."""
    code_files: set[str] = field(default_factory=set)
    """Code that was read as text, such as a query."""

    def modules(self) -> dict[str, ModuleType]:
        new = {name: sys.modules[name] for name in sys.modules.keys() - self.before}
        return {name: module for name, module in new.items() if _is_local_module(module)}

    def note_imports(self, code: str | bytes) -> None:
        """Counts the packages that a script names, which a warm worker may have loaded already."""
        for node in ast.walk(ast.parse(code)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            self.packages.update(name.partition(".")[0] for name in names)

    def files(self) -> list[str]:
        paths = (vars(module).get("__file__") for module in self.modules().values())
        return sorted({shown(path) for path in paths if path} | self.code_files)


_requests: list[Loaded] = []
_plain_get_code = SourceFileLoader.get_code
# As it is before the hooks, so that each step does not journal the packages above its file.
_can_access = os.access


def shown(path: str) -> str:
    """A path as the engine knows it: relative to the project if it is inside."""
    return path.removeprefix(str(ROOT) + os.sep)


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib")]
    for entry in sys.path:
        if entry != str(ROOT) and any(Path(entry).glob("*.dist-info")):
            folders.append(entry)
    return (_OWN, *(os.path.join(folder, "") for folder in folders))


@functools.lru_cache(maxsize=4096)
def is_local(path: str) -> bool:
    in_package = f"{os.sep}site-packages{os.sep}" in shown(path) or f"{os.sep}dist-packages{os.sep}" in shown(
        path
    )
    return os.path.isabs(path) and not in_package and not path.startswith(_installed_folders())


def local_search_path() -> list[str]:
    """The folders of `sys.path` that are neither Python's own nor hold installed packages."""
    return [entry for entry in sys.path if is_local(os.path.join(entry, "")) and not entry.endswith(".zip")]


def _is_local_module(module: object) -> bool:
    # Through `__dict__`, since lazy modules import things when asked for an attribute.
    attributes = getattr(module, "__dict__", {}) if isinstance(module, ModuleType) else {}
    if isinstance(path := attributes.get("__file__"), str):
        return path.endswith(".py") and is_local(path)
    return any(is_local(folder) for folder in attributes.get("__path__") or ())


@functools.lru_cache(maxsize=512)
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def _get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
    """Local code never comes from bytecode files, which miss a quick edit that keeps the size."""
    path = os.path.abspath(loader.path)
    if not is_local(path):
        return _plain_get_code(loader, fullname)
    if _requests:
        _requests[-1].code_files.add(shown(path))
    return _compiled(loader.get_data(path), path)


def install() -> None:
    """Makes the project importable, and starts noting what user code imports."""
    _installed_folders()
    sys.path.insert(0, str(ROOT))
    SourceFileLoader.get_code = _get_code  # type: ignore[assignment,method-assign]
    plain_import = importlib.import_module

    @functools.wraps(plain_import)
    def noting_import(name: str, package: str | None = None) -> ModuleType:
        if _requests and is_local(sys._getframe(1).f_code.co_filename):
            _requests[-1].packages.add(name.partition(".")[0])
            try:
                return plain_import(name, package)
            except ModuleNotFoundError as error:
                # The file may appear later.
                stem = (error.name or name).replace(".", os.sep)
                for folder in local_search_path():
                    _requests[-1].code_files.add(shown(os.path.join(folder, f"{stem}.py")))
                raise
        return plain_import(name, package)

    importlib.import_module = noting_import


def running() -> Loaded | None:
    return _requests[-1] if _requests else None


def current() -> Loaded:
    return _requests[-1]


@contextlib.contextmanager
def isolated() -> Iterator[Loaded]:
    """Undoes what a step does to local modules, the search path, the environment and the working folder."""
    linecache.clearcache()
    if not _requests:
        _reset_pandas_options()
    suspended = _requests[-1].modules() if _requests else {}
    for name in suspended:
        del sys.modules[name]
    saved = (sys.path[:], sys.argv[:], _environment(), os.getcwd(), sys.stdout, sys.stderr)
    os.chdir(ROOT)
    _requests.append(Loaded(before=set(sys.modules)))
    try:
        yield _requests[-1]
    finally:
        for name in _requests.pop().modules():
            del sys.modules[name]
        sys.modules.update(suspended)
        sys.path[:], sys.argv[:], environment, folder, sys.stdout, sys.stderr = saved
        os.chdir(folder)
        if _environment() != environment:
            os.environb.clear()
            os.environb.update(environment)


def _reset_pandas_options() -> None:
    """One by one, since `reset_option("all")` takes long, and warns."""
    config: Any = sys.modules.get("pandas._config.config")
    # pandas may not be loaded, and these names are its private ones.
    with contextlib.suppress(AttributeError):
        for name, option in config._registered_options.items():
            group, key = config._get_root(name)
            if group[key] is not option.defval:
                config.set_option(name, option.defval)


def _environment() -> dict[bytes, bytes]:
    """A copy that bypasses the hooks on `os.environ`, which would take far longer."""
    return dict(vars(os.environ)["_data"])


def load(file: str) -> ModuleType:
    """Imports a project file under its dotted path. Its neighbours can be imported by their bare names."""
    path = ROOT / file
    sys.path.append(str(path.parent))
    *folders, stem = (part.replace(".", "_") for part in Path(file).with_suffix("").parts)
    for depth in range(1, len(folders) + 1):
        _enter_package(".".join(folders[:depth]), ROOT.joinpath(*Path(file).parts[:depth]))
    name = ".".join([*folders, stem])
    return sys.modules.get(name) or _execute(name, path)


def _enter_package(name: str, folder: Path) -> None:
    """By location, since an installed package may have the folder's name, as PyTables has `tables`."""
    if name in sys.modules:
        return
    if _can_access(os.path.join(folder, "__init__.py"), os.F_OK):
        _execute(name, folder / "__init__.py")
    else:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        _register(importlib.util.module_from_spec(spec))


def _execute(name: str, path: Path) -> ModuleType:
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = _register(importlib.util.module_from_spec(spec))
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _register(module: ModuleType) -> ModuleType:
    sys.modules[module.__name__] = module
    parent, _, child = module.__name__.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module
