"""What a step's code is made of, from reading it: its share of its file, and all that it imports."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from tablemill._spark import session
from tablemill._worker import clock, journal, modules

Import = tuple[str, tuple[str, ...] | None]
"""A dotted name and, for a relative import, the folder that it starts from."""


@dataclass
class _Statement:
    digest: str
    names: set[str]
    imports: set[Import]


class Scan:
    """One imported file. Editing a step's function touches that step alone; any other code is shared."""

    def __init__(self, file: str, load: Callable[[str], ModuleType] = modules.load) -> None:
        self.file = file
        self._path = modules.ROOT / file
        loaded = modules.current()
        # Options may be computed from any file, and what is found here is cached.
        loaded.watches_outside = True
        self.module: ModuleType = session.retrying(lambda: load(file))
        loaded.watches_outside = False
        self.tree = ast.parse(self._path.read_bytes(), str(self._path))
        self._files = set(loaded.files())
        imported = [modules.ROOT / name for name in {file, *self._files} if name.endswith(".py")]
        if clock.is_read_on_import([path.read_bytes() for path in imported if path.is_file()]):
            journal.add("volatile")
        self._packages = set(loaded.packages)
        packages_above = (str(folder / "__init__.py") for folder in Path(file).parents[:-1])
        self._watched = {file, *self._files, *packages_above}
        self._resolved: dict[Import, tuple[list[Path], str | None]] = {}
        self._imports: dict[Path, set[Import]] = {}
        self._own: dict[ast.stmt, _Statement] = {}
        self._by_name: dict[str, list[ast.stmt]] = {}
        self._shared = _Statement("", set(), set())

    def definition(self, line: int) -> ast.FunctionDef | None:
        """The top-level function whose decorators or first line include `line`."""
        for node in self.tree.body:
            if isinstance(node, ast.FunctionDef) and line <= node.lineno:
                return node if line >= min(mark.lineno for mark in node.decorator_list or node.body) else None
        return None

    def divide(self, steps: Iterable[ast.FunctionDef | None]) -> None:
        """Says which functions are steps. Call it once, before `found`."""
        own = {node for node in steps if node is not None}
        self._own = {node: self._statement([node]) for node in own}
        for node in own:
            self._by_name.setdefault(node.name, []).append(node)
        self._shared = self._statement([node for node in self.tree.body if node not in own])

    def found(self, name: str, line: int, node: ast.FunctionDef | None) -> dict[str, Any]:
        """What the engine needs to know of any step's code."""
        parts, reached, pending = [self._shared], set(), [node] if node else list[ast.stmt]()
        pending += self._called(self._shared)
        while pending:
            if (next_node := pending.pop()) not in reached:
                reached.add(next_node)
                parts.append(self._own[next_node])
                pending += self._called(parts[-1])
        files, packages = self._closure(set().union(*(part.imports for part in parts)))
        self._watched |= files
        return {
            "name": name,
            "line": line,
            "code": _digest([name, *sorted(part.digest for part in parts)]),
            "modules": sorted((files | self._files) - {self.file}),
            "packages": sorted(packages | self._packages),
        }

    def discovery(self, found: list[dict[str, Any]]) -> dict[str, Any]:
        return {"found": found, "watched": sorted(self._watched)}

    def _called(self, statement: _Statement) -> list[ast.stmt]:
        return [node for name in statement.names & self._by_name.keys() for node in self._by_name[name]]

    def _statement(self, nodes: list[ast.stmt]) -> _Statement:
        inner = [child for node in nodes for child in ast.walk(node)]
        names = {node.id for node in inner if isinstance(node, ast.Name)}
        if names & {"globals", "eval", "exec", "vars"}:
            names |= {node.name for node in self.tree.body if isinstance(node, ast.FunctionDef)}
        imports = set(_imports(inner, self._path))
        # `ctx.spark` uses PySpark without importing it.
        if any(isinstance(node, ast.Attribute) and node.attr == "spark" for node in inner):
            imports.add(("pyspark", None))
        return _Statement(_digest(ast.dump(node) for node in nodes), names, imports)

    def _closure(self, imports: set[Import]) -> tuple[set[str], set[str]]:
        """The local files and installed packages that the imports reach, inside functions too."""
        files, packages, pending = {self._path}, set(), list(imports)
        while pending:
            paths, package = self._resolve(pending.pop())
            packages.update([package] if package else [])
            for path in set(paths) - files:
                files.add(path)
                pending += self._imports_of(path)
        return {modules.shown(str(path)) for path in files}, packages

    def _imports_of(self, path: Path) -> set[Import]:
        if path not in self._imports:
            try:
                self._imports[path] = set(_imports(ast.walk(ast.parse(path.read_bytes())), path))
            except (SyntaxError, ValueError):
                # It fails the step if it is ever imported, and mending it changes its digest.
                self._imports[path] = set()
        return self._imports[path]

    def _resolve(self, target: Import) -> tuple[list[Path], str | None]:
        if target not in self._resolved:
            self._resolved[target] = self._locate(*target)
        return self._resolved[target]

    def _locate(self, name: str, start: tuple[str, ...] | None) -> tuple[list[Path], str | None]:
        parts, files = name.split("."), list[Path]()
        folders = list(start) if start else None
        for part in parts:
            # A file that appears later would change what the import finds.
            for folder in folders or [str(self._path.parent), *modules.local_search_path()]:
                self._watched |= {
                    modules.shown(f"{folder}/{part}{ending}") for ending in (".py", "/__init__.py")
                }
            spec = PathFinder.find_spec(part, folders) if folders else _top_level(part)
            places = [*(spec.submodule_search_locations or ()), spec.origin or ""] if spec else []
            if spec is None or not any(modules.is_local(place) for place in places):
                return files, None if folders or part in sys.stdlib_module_names else part
            files += [Path(spec.origin)] if spec.origin else []
            if not (folders := list(spec.submodule_search_locations or ())):
                break
        return files, None


def _top_level(name: str) -> Any:
    try:
        return find_spec(name)
    except (ImportError, ValueError):
        return None


def _imports(nodes: Iterable[ast.AST], path: Path) -> Iterator[Import]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            start = (str(path.parents[node.level - 1]),) if node.level else None
            yield from ((".".join(filter(None, [node.module, alias.name])), start) for alias in node.names)


def _digest(texts: Iterable[str]) -> str:
    return hashlib.blake2b("\0".join(texts).encode(errors="backslashreplace"), digest_size=16).hexdigest()
