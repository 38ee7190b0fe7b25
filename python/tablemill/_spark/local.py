"""Spark on this machine: a classic session, so that RDDs and `sparkContext` exist."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from tablemill._errors import refusal

_root: list[Any] = []


def start(settings: dict[str, Any], folder: Path | None) -> Any:
    if not _root:
        _root.append(_launch(settings["conf"]))
    session = _root[0].newSession()
    # So that a function that runs on an executor can import the step's neighbours.
    session.sparkContext.environment["PYTHONPATH"] = str(folder or "")
    _activate(session)
    return session


def _launch(conf: dict[str, str]) -> Any:
    home = os.environ.get("JAVA_HOME")
    if not (Path(home, "bin", "java").exists() if home else shutil.which("java")):
        hint = "install Java 17 or later: `apt-get install default-jre-headless` or `brew install openjdk@17`"
        raise refusal(
            "Spark needs Java, and there is "
            + (f"none at `JAVA_HOME` ({home})" if home else "no `java` on the PATH"),
            hint,
        )
    os.environ.update(
        PYSPARK_PYTHON=sys.executable,
        PYTHONPATH=os.pathsep.join(entry for entry in sys.path if "/tables/" not in entry + "/"),
        PYTHONDONTWRITEBYTECODE="1",
        SPARK_LOCAL_IP="127.0.0.1",
        # The jars must be those of this PySpark.
        SPARK_HOME=str(Path(sys.modules["pyspark"].__path__[0])),
    )
    quiet = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
    options = f"{quiet} {conf.get('spark.driver.extraJavaOptions', '')}"
    pairs = {"spark.app.name": "tablemill", **conf, "spark.driver.extraJavaOptions": options}
    return SparkSession(SparkContext(conf=SparkConf().setAll(list(pairs.items()))))


def _activate(session: Any) -> None:
    SparkSession._instantiatedSession = SparkSession._activeSession = session
    java = getattr(session._jvm, "org.apache.spark.sql.classic.SparkSession")
    java.setActiveSession(session._jsparkSession)
    java.setDefaultSession(session._jsparkSession)


def end(session: Any, outer: Any) -> None:
    """Removes what sessions would otherwise share, unless a step that is still running may be using it."""
    if outer is None:
        session.catalog.clearCache()
        session._jsparkSession.sharedState().globalTempViewManager().clear()
        # PySpark's functions look for these, and must start the next step's session if it has none yet.
        SparkSession._instantiatedSession = SparkSession._activeSession = None
    else:
        _activate(outer)


def has_died() -> bool:
    process = getattr(SparkContext._gateway, "proc", None)
    if process is None:
        return False
    try:
        SparkContext._jvm.java.lang.System.nanoTime()
    except Exception:
        return True
    return bool(_root and _root[0]._jsc.sc().isStopped())
