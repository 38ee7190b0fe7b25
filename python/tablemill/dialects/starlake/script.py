"""Runs a Python task as a script, and takes the view `SL_THIS` that it leaves."""

import runpy
import sys
from typing import Any

from tablemill import _core
from tablemill._errors import refusal
from tablemill._frames import load
from tablemill._frames.results import Written
from tablemill._spark import session
from tablemill._worker import modules
from tablemill._worker.task import Task

_RESULT = "SL_THIS"


def run(task: Task) -> list[Written]:
    path = task.root / task.entry["file"]
    sys.argv[:] = [str(path), *task.entry["arguments"]]
    sys.path.append(str(path.parent))
    modules.current().note_imports(path.read_bytes())
    session.on_start(lambda spark: _Tables(task, spark))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise
    spark = session.current()
    if not spark.catalog.tableExists(_RESULT):
        raise refusal(
            f"the script left no view `{_RESULT}`",
            f'end it with `result.createOrReplaceTempView("{_RESULT}")`',
        )
    return task.save(spark.table(_RESULT))


class _Tables:
    """Has one session ask the engine for the project's tables, as the script names them."""

    def __init__(self, task: Task, spark: Any) -> None:
        self._task = task
        self._table, self._sql, self._exists = spark.table, spark.sql, spark.catalog.tableExists
        spark.table, spark.sql, spark.catalog.tableExists = self.table, self.sql, self.exists
        spark._tablemill_tables = self
        reader = type(spark.read)
        if not hasattr(reader, "_plain_table"):
            reader._plain_table, reader.table = reader.table, _read_table

    def _project_table(self, name: str) -> str | None:
        """The table that a name stands for, unless it is one of Spark's own views."""
        name = name.replace("`", "")
        if name.lower().startswith("global_temp.") or "/" in name or ("." not in name and self._exists(name)):
            return None
        return str(self._task.entry["short_names"].get(name.lower(), name))

    def table(self, tableName: str) -> Any:
        name = self._project_table(tableName)
        if name is None:
            return self._table(tableName)
        frame = load(self._task.need(name, "spark"))
        if frame is None:
            raise refusal(f"`{name}` has no version yet", "test for it with `spark.catalog.tableExists`")
        return frame.alias(name.rpartition(".")[2])

    def sql(self, sqlQuery: str, *arguments: Any, **named: Any) -> Any:
        views = {}
        for name in filter(self._project_table, _core.spark_tables(sqlQuery)):
            views[name] = "tablemill_" + name.lower().encode().hex()
            self.table(name).createOrReplaceTempView(views[name])
        return self._sql(_core.rewrite_spark_sql(sqlQuery, views), *arguments, **named)

    def exists(self, tableName: str, dbName: str | None = None) -> bool:
        from tablemill._errors import ProjectError

        if dbName is None and "." not in tableName:
            return bool(self._exists(tableName))
        try:
            return (
                self._task.need(f"{dbName}.{tableName}" if dbName else tableName, "spark")["shape"]
                is not None
            )
        except ProjectError:
            return False


def _read_table(reader: Any, tableName: str) -> Any:
    tables = getattr(session.current(), "_tablemill_tables", None)
    return (
        tables.table(tableName)
        if tables and tables._project_table(tableName)
        else reader._plain_table(tableName)
    )
