"""A session: temporary functions, tables and stages, over the project's store."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tablemill._udtf.traits import quoted

from ._internal import names, packages, statements
from ._internal.bundle import Import, resolved
from ._internal.engine import Engine, timeout_of
from ._internal.missing import Partial
from ._internal.relation import NOTHING
from ._internal.stages import Stages
from ._internal.tables import Tables
from .column import ColumnOrName, listed
from .dataframe import DataFrame
from .exceptions import SnowparkSessionException
from .file_operation import FileOperation
from .row import Row
from .table import Table
from .table_function import call_of
from .types import StructType
from .udtf import UDTFRegistration

_open: list["Session"] = []


def only_session() -> "Session":
    if len(_open) > 1:
        raise SnowparkSessionException(
            "More than one active session is detected. Say which to use, with `session=`."
        )
    if not _open:
        raise SnowparkSessionException(
            "No default Session is found. Create one with `Session.builder.create()`."
        )
    return _open[0]


class SessionBuilder(Partial):
    """Keeps the database, the schema and the session's parameters. Credentials are dropped unread."""

    def __init__(self) -> None:
        self._options: dict[str, Any] = {}

    def __get__(self, instance: object, owner: type) -> "SessionBuilder":
        return SessionBuilder()

    def config(self, key: str, value: Any) -> Self:
        if key.lower() in ("database", "schema", "session_parameters"):
            self._options[key.lower()] = value
        return self

    def configs(self, options: dict[str, Any]) -> Self:
        for key, value in options.items():
            self.config(key, value)
        return self

    def app_name(self, app_name: str) -> Self:
        return self

    appName = app_name

    def create(self) -> "Session":
        return Session(self._options)

    def getOrCreate(self) -> "Session":
        return only_session() if _open else self.create()

    get_or_create = getOrCreate


class Session(Partial):
    SessionBuilder = SessionBuilder
    builder = SessionBuilder()

    def __init__(self, options: dict[str, Any]) -> None:
        self._database = names.exact(options.get("database") or "TABLEMILL")
        self._schema = names.exact(options.get("schema") or "PUBLIC")
        self._engine = Engine(timeout_of(options.get("session_parameters")))
        self._stages = Stages(self._engine.store)
        self._tables = Tables(self._engine, self._stages, self._schema)
        self._imports: dict[str, Import] = {}
        self._packages: dict[str, str] = {}
        self.file = FileOperation(self._stages)
        self.udtf = UDTFRegistration(self)
        self.sql_simplifier_enabled = True
        _open.append(self)

    def close(self) -> None:
        if self in _open:
            _open.remove(self)
        self._engine.close()
        self._stages.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def get_current_database(self) -> str:
        return quoted(self._database)

    def get_current_schema(self) -> str:
        return quoted(self._schema)

    def get_session_stage(self) -> str:
        self._stages.folder(self._stages.of_session)
        return f"@{self._stages.of_session}"

    def table(self, name: str | Iterable[str]) -> Table:
        return Table(self, name)

    def table_function(
        self, func_name: Any, *func_arguments: ColumnOrName, **func_named_arguments: ColumnOrName
    ) -> DataFrame:
        return DataFrame(self, lambda: NOTHING).select(
            call_of(func_name, *func_arguments, **func_named_arguments)
        )

    def sql(self, query: str, params: Sequence[Any] | None = None) -> DataFrame:
        """A statement in Snowflake's SQL. `params` fill its question marks."""
        return DataFrame(self, statements.lazily(self, query, params or ()))

    def _run_query(self, query: str, **options: Any) -> list[Row]:
        return self.sql(query).collect()

    def create_dataframe(self, data: Any, schema: StructType | Sequence[str] | None = None) -> DataFrame:
        relation = self._tables.of_rows(data, schema)
        return DataFrame(self, lambda: relation)

    createDataFrame = create_dataframe

    def add_import(self, path: str, import_path: str | None = None) -> None:
        """A file, a folder or a zip for the functions that are registered from now on."""
        item = resolved(path if import_path is None else (path, import_path))
        self._imports[item.path] = item

    def get_imports(self) -> list[str]:
        return list(self._imports)

    def remove_import(self, path: str) -> None:
        del self._imports[path if path.startswith("@") else os.path.abspath(path)]

    def clear_imports(self) -> None:
        self._imports.clear()

    def add_packages(self, *requirements: str | ModuleType | Iterable[str | ModuleType]) -> None:
        """Packages that must be installed when a function is registered."""
        self._packages.update(packages.by_name(listed(requirements)))

    def add_requirements(self, file_path: str) -> None:
        lines = (line.partition("#")[0].strip() for line in Path(file_path).read_text().splitlines())
        self.add_packages(list(filter(None, lines)))

    def get_packages(self) -> dict[str, str]:
        return dict(self._packages)

    def remove_package(self, package: str) -> None:
        for name in packages.by_name([package]):
            if self._packages.pop(name, None) is None:
                raise ValueError(f"{name} is not in the package list")

    def clear_packages(self) -> None:
        self._packages.clear()
