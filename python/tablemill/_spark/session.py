"""Each step's own session, started when the step first needs it.

Importing this module does not import PySpark. Once something else does, `getOrCreate()` gives the step's
session, whatever master it asks for, and `stop()` leaves it running for the steps that follow.
"""

import contextlib
import json
import logging
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from tablemill._after_import import after_import
from tablemill._errors import refusal

Outcome = TypeVar("Outcome")

SETTINGS: dict[str, Any] = json.loads(os.environ.get("TABLEMILL_SPARK", "{}"))


@dataclass
class _Scope:
    session: Any = None
    conf: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None
    on_start: list[Callable[[Any], object]] = field(default_factory=list)


_scopes: list[_Scope] = []


def _backend() -> Any:
    from tablemill._spark import cluster, local

    return cluster if SETTINGS["remote"] else local


def current() -> Any:
    """The session of the running step or, outside a worker, the caller's own."""
    from pyspark.sql import SparkSession

    if not _scopes:
        return SparkSession.builder.getOrCreate()
    step = _scopes[-1]
    if step.session is None:
        step.session = _backend().start(SETTINGS, step.folder)
        for key, value in step.conf.items():
            step.session.conf.set(key, value)
        for prepare in step.on_start:
            prepare(step.session)
    return step.session


def configure(entry: dict[str, Any]) -> None:
    """Takes the step's settings. The project's count over its defaults, but not over those chosen for it."""
    defaults = {key: SETTINGS.get("conf", {}).get(key, value) for key, value in entry.get("conf", {}).items()}
    _scopes[-1].conf = defaults | entry.get("chosen_conf", {})
    _scopes[-1].folder = Path(entry["file"]).absolute().parent


def import_from(folder: Path) -> None:
    """Has the executors import from `folder`, in place of the one that holds the step's file."""
    _scopes[-1].folder = folder


def send_by_value(package: ModuleType) -> None:
    """Spares the executors importing a package, whose top level may need a session."""
    on_start(lambda _: import_module("pyspark.cloudpickle").register_pickle_by_value(package))


def on_start(prepare: Callable[[Any], object]) -> None:
    """Has `prepare` called with the step's session, if it ever starts one."""
    _scopes[-1].on_start.append(prepare)
    if _scopes[-1].session is not None:
        prepare(_scopes[-1].session)


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """One request. It may begin inside another, whose step is waiting for this one's table."""
    _scopes.append(_Scope())
    try:
        yield
    finally:
        if (ended := _scopes.pop().session) is not None and not has_died():
            _backend().end(ended, next((outer.session for outer in reversed(_scopes) if outer.session), None))


def retrying(load: Callable[[], Outcome]) -> Outcome:
    """Imports a file, with Spark started first if it turns out to build columns at its top level."""
    try:
        return load()
    except Exception as error:
        lacks_spark = isinstance(error, AssertionError) or "SESSION_OR_CONTEXT_NOT_EXISTS" in str(error)
        if not (lacks_spark and _raised_in_pyspark(error) and _scopes[-1].session is None):
            raise
    current()
    return load()


def _raised_in_pyspark(error: BaseException) -> bool:
    frames = error.__traceback__
    while frames and frames.tb_next:
        frames = frames.tb_next
    return frames is not None and frames.tb_frame.f_globals.get("__name__", "").startswith("pyspark.")


def shared_folder() -> Path:
    """An unused path that Spark's executors can reach."""
    current()
    if "probe" not in SETTINGS:
        raise refusal("a Spark model can only be read in a step", "take it there as `tm.Object`")
    return Path(SETTINGS["probe"]) / uuid.uuid4().hex


def has_died() -> bool:
    local = sys.modules.get("tablemill._spark.local")
    return local is not None and bool(local.has_died())


def install() -> None:
    after_import({"pyspark"}, lambda _: _adapt())


def _adapt() -> None:
    from pyspark import SparkContext, cloudpickle
    from pyspark.sql import SparkSession

    def get_or_create(builder: Any) -> Any:
        session = current()
        for key, value in builder._options.items():
            if session.conf.isModifiable(key) or not key.startswith("spark."):
                session.conf.set(key, value)
        return session

    builder, context = SparkSession.Builder, SparkContext
    patches: list[tuple[Any, str, Any]] = [
        (builder, "getOrCreate", get_or_create),
        (builder, "_validate_startup_urls", lambda _: None),
        (SparkSession, "stop", lambda _: None),
        (
            SparkSession,
            "getActiveSession",
            classmethod(lambda _: current() if _scopes and _may_start() else None),
        ),
        (context, "getOrCreate", classmethod(lambda *_, **__: current().sparkContext)),
        (context, "stop", lambda _: None),
    ]
    for owner, name, replacement in patches:
        setattr(owner, name, replacement)
    # Executors get a step's own functions by value, so they need neither its file nor Tablemill.
    had = sys.modules.get("tables")
    cloudpickle.register_pickle_by_value(sys.modules.setdefault("tables", ModuleType("tables")))
    if had is None:
        del sys.modules["tables"]
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        from pyspark.logger import PySparkLogger

        PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)


def _may_start() -> bool:
    """PySpark itself asks for the active session in passing, even while one is starting."""
    caller: str = sys._getframe(2).f_globals.get("__name__", "")
    return (
        _scopes[-1].session is not None
        or not caller.startswith("pyspark.")
        or sys._getframe(2).f_code.co_name == "active"
    )
