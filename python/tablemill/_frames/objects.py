"""Objects as files: a pickle, beside a folder for each Spark model in it."""

import pickle
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle

from tablemill._errors import refusal
from tablemill._files import Files, Object

_FILE = "value.pickle"


def save(value: Any, folder: Path) -> None:
    models: list[Any] = []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> tuple[str, str, str] | None:
            # Spark's models live in its JVM, and have a format of their own.
            spark_ml = sys.modules.get("pyspark.ml.util")
            if spark_ml is None or not isinstance(part, spark_ml.MLWritable):
                return None
            models.append(part)
            name = f"spark-{len(models)}"
            part.write().save(f"file:{folder / name}")
            return type(part).__module__, type(part).__name__, name

    with (folder / _FILE).open("wb") as file:
        try:
            Pickler(file).dump(value)
        except (pickle.PicklingError, TypeError) as error:
            raise refusal(
                f"the object cannot be stored: {error}", "leave open files and connections out of it"
            ) from None
    for checksum in folder.rglob(".*.crc"):
        checksum.unlink()


def load(files: Files, table: str) -> Object[Any]:
    if _FILE not in files:
        raise refusal(
            f"the object in `{table}` was made in R, and Python cannot read it",
            "pass a table or files between languages",
        )

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, saved: tuple[str, str, str]) -> Any:
            from tablemill._spark import session

            module, kind, name = saved
            folder = session.shared_folder()
            shutil.copytree(files.folder / name, folder)
            return getattr(import_module(module), kind).load(f"file:{folder}")

    with files.open(_FILE, "rb") as file:
        return Object(Unpickler(file).load())
