"""What a keeper asks of its JVM: to start, to forget a run, and to end. No project code runs here."""

import os
import re
import shlex
import threading
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway

from tablemill._errors import refusal

_gateway: Any = None
_at_launch: dict[str, Any] = {}


def launch(conf: dict[str, str]) -> dict[str, Any]:
    global _gateway
    temporary = Path(os.environ["TABLEMILL_TEMP"])
    options = [
        f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
        f'"-Djava.io.tmpdir={temporary}"',
        "-XX:-UsePerfData",
        conf.get("spark.driver.extraJavaOptions", ""),
    ]
    # In a file, since settings may hold passwords and anyone can read a program's arguments.
    file = temporary / "spark.properties"
    settings = conf | {"spark.driver.extraJavaOptions": " ".join(options)}
    file.write_text("".join(f"{_escaped(key)}={_escaped(value)}\n" for key, value in settings.items()))
    given = os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell")
    os.environ.update(
        PYSPARK_SUBMIT_ARGS=f"--properties-file {shlex.quote(str(file))} --load-spark-defaults {given}",
        SPARK_LAUNCHER_OPTS=f"-XX:-UsePerfData {os.environ.get('SPARK_LAUNCHER_OPTS', '')}",
    )
    try:
        _gateway = launch_gateway()
    except PySparkRuntimeError:
        raise refusal(
            "Spark's JVM did not start", "its output is above; check `[spark] conf`, and `java -version`"
        ) from None
    finally:
        file.unlink()
    java = _gateway.jvm.java
    _at_launch.update(
        properties=java.lang.System.getProperties().clone(),
        zone=java.util.TimeZone.getDefault(),
        locale=java.util.Locale.getDefault(),
    )
    threading.Thread(target=_end_with_the_jvm, daemon=True).start()
    return {"port": _gateway.gateway_parameters.port, "secret": _gateway.gateway_parameters.auth_token}


def _escaped(text: str) -> str:
    return re.sub("(....)", r"\\u\1", text.encode("utf-16-be").hex())


def _end_with_the_jvm() -> None:
    _gateway.proc.wait()
    os._exit(0)


def answers() -> bool:
    return _scala("SparkContext").getActive().isEmpty() is True


def clear() -> bool:
    """Undoes all that a run did. Gives `False` if that cannot be done."""
    jvm, active = _gateway.jvm, _scala("SparkContext").getActive()
    if active.isDefined():
        context = active.get()
        # Classes from a jar that a step added could stay registered, as JDBC drivers do.
        jars = [jar for jar in _at_launch["properties"].getProperty("spark.jars", "").split(",") if jar]
        if context.listJars().size() > len(jars) or len(context.statusTracker().getActiveJobIds()):
            return False
        context.stop()
    _scala("sql.classic.SparkSession").clearDefaultSession()
    _scala("util.Utils").clearLocalRootDirs()
    # Hadoop keeps each file system, with the credentials that it was first given.
    jvm.org.apache.hadoop.fs.FileSystem.closeAll()
    jvm.java.lang.System.setProperties(_at_launch["properties"].clone())
    jvm.java.util.TimeZone.setDefault(_at_launch["zone"])
    jvm.java.util.Locale.setDefault(_at_launch["locale"])
    _forget_objects()
    # Hands the run's memory back to the system.
    jvm.java.lang.System.gc()
    return True


def _scala(name: str) -> Any:
    return getattr(getattr(_gateway.jvm, f"org.apache.spark.{name}$"), "MODULE$")


def _forget_objects() -> None:
    """A driver that was killed has not released the objects that it was given."""
    server = _gateway.java_gateway_server
    bindings = server.getGateway().getBindings()
    names, kept = bindings.keySet(), _gateway.jvm.java.util.HashSet()
    for ours in (server, bindings, names, kept, *_at_launch.values()):
        kept.add(ours._target_id)
    kept.add("j")
    names.retainAll(kept)


def end() -> None:
    _gateway.proc.kill()
    threading.Event().wait()
