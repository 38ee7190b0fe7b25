"""Registers table functions."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from tablemill.dialects.snowpark import adapter

from ._internal import names, packages, signature
from ._internal.bundle import Bundle, resolved
from ._internal.engine import timeout_of
from ._internal.missing import unsupported
from ._internal.signature import Declared
from ._internal.utils import TempObjectType, random_name_for_temp_object
from .column import ColumnOrName
from .exceptions import SnowparkSQLException
from .table_function import TableFunctionCall
from .types import DataType

if TYPE_CHECKING:
    from .session import Session

_FOR_AN_ACCOUNT = {
    "artifact_repository",
    "copy_grants",
    "external_access_integrations",
    "immutable",
    "resource_constraint",
    "secrets",
    "session",
    "skip_upload_on_content_match",
}


class UserDefinedTableFunction:
    """Calling it makes a call for `Session.table_function`, `DataFrame.join_table_function` or `select`."""

    def __init__(self, handler: type | tuple[str, str], name: str) -> None:
        self.handler, self.name = handler, name

    def __call__(self, *arguments: ColumnOrName, **named_arguments: ColumnOrName) -> TableFunctionCall:
        return TableFunctionCall(self.name, *arguments, **named_arguments)


@dataclass
class Options:
    """Those of a registration that do not bear on the function's shape, in Snowpark's order."""

    name: str | Iterable[str] | None = None
    is_permanent: bool = False
    stage_location: str | None = None
    imports: Sequence[Any] | None = None
    packages: Sequence[Any] | None = None
    replace: bool = False
    if_not_exists: bool = False
    parallel: int = 4
    strict: bool = False
    secure: bool = False
    comment: str | None = None
    statement_params: dict[str, Any] | None = None


class UDTFRegistration:
    def __init__(self, session: "Session") -> None:
        self._session = session

    def register(
        self,
        handler: type,
        output_schema: Any,
        input_types: Sequence[DataType] | None = None,
        input_names: Sequence[str] | None = None,
        *more: Any,
        **options: Any,
    ) -> UserDefinedTableFunction:
        """Registers a class as it is now, with the values that it captures. See `Options` for the rest."""
        if not callable(handler):
            raise TypeError(
                f"Invalid function: not a function or callable (__call__ is not defined): {type(handler)}"
            )
        return self._register_class(
            handler, handler, output_schema, input_types, input_names, *more, **options
        )

    def _register_class(
        self,
        handler: type,
        author: Any,
        output_schema: Any,
        input_types: Sequence[DataType] | None,
        input_names: Sequence[str] | None,
        *more: Any,
        **given: Any,
    ) -> UserDefinedTableFunction:
        declared, options = self._parsed(Declared(output_schema, input_types, input_names), more, given)
        function = signature.described(handler, declared)
        bundle = self._bundle(options)
        bundle.add_class(handler, author)
        return UserDefinedTableFunction(handler, self._add(function, bundle, None, handler.__name__, options))

    def register_from_file(
        self,
        file_path: str,
        handler_name: str,
        output_schema: Any,
        input_types: Sequence[DataType] | None = None,
        input_names: Sequence[str] | None = None,
        *more: Any,
        **given: Any,
    ) -> UserDefinedTableFunction:
        """Registers a class in a local Python file, or in one on a stage."""
        file_path = os.fspath(file_path)
        if not file_path.startswith("@") and not os.path.exists(file_path):
            raise ValueError(f"file_path {file_path} does not exist")
        if not file_path.endswith(".py"):
            raise unsupported("a handler in anything but a `.py` file")
        declared, options = self._parsed(Declared(output_schema, input_types, input_names), more, given)
        bundle, source = self._bundle(options), os.path.basename(file_path)
        shutil.copyfile(bundle.local(file_path), bundle.folder / source)
        name = self._add_from_file(bundle, source, handler_name, declared, options)
        return UserDefinedTableFunction((file_path, handler_name), name)

    def _parsed(
        self, declared: Declared, more: Sequence[Any], given: dict[str, Any]
    ) -> tuple[Declared, Options]:
        declared.max_batch_size = given.pop("max_batch_size", None)
        declared.preserve_parameter_names = given.pop("preserve_parameter_names", False)
        if unknown := given.keys() - _FOR_AN_ACCOUNT - {field.name for field in fields(Options)}:
            raise TypeError(f"registering a UDTF got an unexpected keyword argument '{min(unknown)}'")
        options = Options(
            *more, **{name: value for name, value in given.items() if name not in _FOR_AN_ACCOUNT}
        )
        timeout_of(options.statement_params)
        for needed in ("name", "stage_location") if options.is_permanent else ():
            if not getattr(options, needed):
                raise ValueError(f"{needed} must be specified for permanent table function")
        if options.is_permanent and self._session._stages.is_temporary(options.stage_location or ""):
            raise SnowparkSQLException(
                "A permanent table function cannot keep its files on a temporary stage."
            )
        return declared, options

    def _bundle(self, options: Options) -> Bundle:
        if options.replace and options.if_not_exists:
            raise ValueError("options replace and if_not_exists are incompatible")
        imports = (
            self._session._imports.values() if options.imports is None else map(resolved, options.imports)
        )
        return Bundle(self._session._stages, imports, options.parallel)

    def _add_from_file(
        self, bundle: Bundle, source: str | None, handler: str, declared: Declared, options: Options
    ) -> str:
        self._packages(options)
        with bundle.loaded(source, handler) as loaded:
            function = signature.described(loaded, declared)
        return self._add(function, bundle, source, handler, options)

    def _packages(self, options: Options) -> list[str]:
        return packages.checked(
            self._session._packages if options.packages is None else packages.by_name(options.packages)
        )

    def _add(
        self, function: dict[str, Any], bundle: Bundle, source: str | None, handler: str, options: Options
    ) -> str:
        """Gives the function's name."""
        engine, stages = self._session._engine, self._session._stages
        written = options.name or random_name_for_temp_object(TempObjectType.TABLE_FUNCTION)
        written = written if isinstance(written, str) else ".".join(written)
        name = self._known_as(written)
        function |= {"name": name, "strict": bool(options.strict), "packages": self._packages(options)}
        stage = options.stage_location if options.is_permanent else stages.of_session
        parent = stages.folder(stage) if stage else engine.store / "functions"
        before = engine.functions(name)
        folder = bundle.move(parent, json.dumps([name, function["parameters"]])).relative_to(engine.store)
        function["entry"] |= {
            "adapter": adapter.__name__,
            "folder": str(folder),
            "source": source,
            "class": handler,
            "secure": bool(options.secure),
            "comment": options.comment,
            "import_hint": "install the package, or name the file in `imports` or `session.add_import`",
        }
        clash = "replace" if options.replace else "keep" if options.if_not_exists else "fail"
        try:
            with engine.script() as script:
                script.add_function(json.dumps(function), options.is_permanent, clash)
        finally:
            self._tidy(name, [*before, function])
        return written

    def _known_as(self, written: str | Iterable[str]) -> str:
        """The engine's name for a function. It has a schema only if that is not the session's."""
        *qualifiers, name = names.parts(written)
        return (
            name
            if qualifiers[-1:] in ([], ["PUBLIC"], [self._session._schema])
            else ".".join([*qualifiers, name])
        )

    def _drop(self, function: dict[str, Any]) -> None:
        with self._session._engine.script() as script:
            script.drop_function(json.dumps(function))
        self._tidy(function["name"], [function])

    def _tidy(self, name: str, functions: list[dict[str, Any]]) -> None:
        """Removes the files of those that are not registered now."""
        engine = self._session._engine
        in_use = {function["entry"]["folder"] for function in engine.functions(name)}
        for folder in {function["entry"]["folder"] for function in functions} - in_use:
            shutil.rmtree(engine.store / folder, ignore_errors=True)
