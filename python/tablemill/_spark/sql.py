"""The adapter for SQL steps on Spark."""

import re

from tablemill._errors import Error
from tablemill._frames import load
from tablemill._frames.results import Written
from tablemill._spark import session
from tablemill._spark.failure import summary
from tablemill._worker.task import Task


def run(task: Task) -> list[Written]:
    spark = session.current()
    from pyspark.errors import PySparkException

    for alias, handed in task.inputs.items():
        if handed["form"] == "spark" and handed["shape"] is not None:
            load(handed).createOrReplaceTempView("`" + alias.replace("`", "``") + "`")
    try:
        return task.save(spark.sql(task.entry["text"]))
    except PySparkException as error:
        diagnostic = {"kind": "step", **summary(error)}
        if place := re.search(r"\bline (\d+),? pos", str(error)):
            lines, line = task.entry["lines"], int(place[1])
            diagnostic["location"] = {
                "file": task.entry["file"],
                "line": lines[line - 1] if line <= len(lines) else line,
            }
        raise Error(diagnostic["message"], diagnostic) from None
