"""Spark on a cluster, through Spark Connect. Its executors read and write the store's files themselves."""

import os
import socket
import uuid
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from tablemill._errors import refusal
from tablemill._spark import pandas
from tablemill._spark.frames import exact_path
from tablemill._worker import modules

_CONNECT_SECONDS = 3
_PROBE_FILES = 8
_proven: list[Path] = []
_release = SparkSession.stop
SparkSession.stop = lambda self: None
pandas.adapt_connect()


def start(settings: dict[str, Any], folder: Path | None) -> Any:
    address = DefaultChannelBuilder(settings["remote"])
    try:
        socket.create_connection((address.host.strip("[]"), address._port), _CONNECT_SECONDS).close()
    except OSError as error:
        message = f"cannot reach the Spark cluster at {address.endpoint}: {error.strerror or error}"
        raise refusal(
            message, "check `[spark] remote`, and that its Spark Connect server is running"
        ) from None
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    session = SparkSession(connection=address)
    # Left alone, the client tries for over ten minutes when its server has gone.
    session.client.set_retry_policies([DefaultPolicy(max_retries=4, max_backoff=1000)])
    _activate(session)
    for key, value in settings["conf"].items():
        if session.conf.isModifiable(key) or not key.startswith("spark."):
            session.conf.set(key, value)
        elif not _proven:
            print(f"`{key}` is fixed when the cluster starts, so the project's value is not used")
    probe = Path(settings["probe"])
    if not _proven:
        probe.mkdir(parents=True, exist_ok=True)
        if not settings["store"]:
            _prove_shared(session, probe / uuid.uuid4().hex)
        _proven.append(probe)
    session.addArtifacts(str(_project_code(probe, folder)), pyfile=True)
    return session


def _prove_shared(session: Any, folder: Path) -> None:
    folder.mkdir(parents=True)
    sent = [folder / f"{number}.parquet" for number in range(_PROBE_FILES)]
    for path in sent:
        pq.write_table(pa.table({"token": [folder.name]}), path)
    try:
        session.read.parquet(*map(exact_path, sent)).repartition(_PROBE_FILES).write.parquet(
            f"file:{folder}/back"
        )
        back = [
            token
            for path in folder.glob("back/*.parquet")
            for token in pq.read_table(path)["token"].to_pylist()
        ]
    except PySparkException:
        back = []
    if back != [folder.name] * _PROBE_FILES:
        hint = "name in `[store] data` an object store, or a folder with the same path here and on every node"
        raise refusal(
            f"the Spark cluster cannot read and write the store's files in `{folder.parents[4]}`", hint
        )


def _project_code(probe: Path, step_folder: Path | None) -> Path:
    """The project's Python files as an archive, with the step's neighbours at its top too."""
    files = {path.name: path for path in step_folder.glob("*.py")} if step_folder else {}
    for folder, inner, names in os.walk(modules.ROOT):
        inner[:] = [
            name for name in inner if name.isidentifier() and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        paths = (Path(folder, name) for name in names if name.endswith(".py"))
        files.update({str(path.relative_to(modules.ROOT)): path for path in paths})
    archive = probe / f"project_{uuid.uuid4().hex}.zip"
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as writer:
        for parent in sorted({parent for name in files for parent in Path(name).parents if parent.name}):
            writer.mkdir(str(parent))
        for name, path in files.items():
            writer.write(path, name)
    return archive


def _activate(session: Any) -> None:
    SparkSession._default_session = SparkSession._active_session.session = session


def end(session: Any, outer: Any) -> None:
    _release(session)
    if outer is not None:
        _activate(outer)
