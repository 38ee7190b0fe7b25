"""Spark on this machine: a classic session, so that RDDs and `sparkContext` exist.

The JVM is leased, and may have served earlier runs. The `SparkContext` is this process's own.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from tablemill import _core
from tablemill._errors import refusal
from tablemill._spark import pandas
from tablemill._worker import modules

_lease: _core.Lease | None = None
_root: Any = None
pandas.adapt_classic()


def start(settings: dict[str, Any], folder: Path | None) -> Any:
    global _lease, _root
    _lease = _lease or _take_lease(settings["jvm"])
    _lease.work()
    _root = _root or _connect(_lease, settings["conf"])
    session = _root.newSession()
    # So that a function that runs on an executor can import the step's neighbours, and all that we can.
    search_path = [str(folder or ""), *(entry for entry in sys.path if not _is_of_tables(entry))]
    session.sparkContext.environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    _activate(session)
    return session


def _is_of_tables(entry: str) -> bool:
    return Path(entry).is_relative_to(modules.ROOT / "tables")


def _take_lease(order: str) -> _core.Lease:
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
        PYTHONDONTWRITEBYTECODE="1",
        SPARK_LOCAL_IP="127.0.0.1",
        # The jars must be those of this PySpark.
        SPARK_HOME=str(Path(sys.modules["pyspark"].__path__[0])),
    )
    return _core.Lease(order)


def _connect(lease: _core.Lease, conf: dict[str, str]) -> Any:
    port, secret = lease.gateway
    os.environ.update(PYSPARK_GATEWAY_PORT=str(port), PYSPARK_GATEWAY_SECRET=secret)
    try:
        gateway = launch_gateway()
    finally:
        del os.environ["PYSPARK_GATEWAY_PORT"], os.environ["PYSPARK_GATEWAY_SECRET"]
    # The JVM has the project's settings already, with their paths resolved.
    settings = SparkConf(_jvm=gateway.jvm).setAppName(conf.get("spark.app.name", "tablemill"))
    for key, value in conf.items():
        settings.setIfMissing(key, value)
    return SparkSession(SparkContext(conf=settings, gateway=gateway))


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
        assert _lease is not None
        _lease.rest()
    else:
        _activate(outer)


def has_died() -> bool:
    if SparkContext._gateway is None:
        return False
    try:
        SparkContext._jvm.java.lang.System.nanoTime()
    except Exception:
        return True
    return bool(_root and _root._jsc.sc().isStopped())
