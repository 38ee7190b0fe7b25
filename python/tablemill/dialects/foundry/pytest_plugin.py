"""Lets a repository's own tests run under `tablemill python -m pytest`."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tablemill._host import host


def pytest_load_initial_conftests() -> None:
    root = Path(os.environ.get("TABLEMILL_PROJECT", "."))
    for depth in range(4):
        sys.path[1:1] = [str(setup.parent) for setup in sorted(root.glob("*/" * depth + "src/setup.py"))]


@pytest.fixture(scope="session")
def spark_session() -> Iterator[Any]:
    from tablemill._spark import local

    conf = {
        "spark.master": "local[2]",
        "spark.authenticate": "true",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.ansi.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
    }
    python, search_path, _ = host()
    order = {"python": python, "search_path": search_path, "project": os.getcwd(), "conf": conf}
    spark = local.start({"conf": conf, "jvm": json.dumps(order)}, None)
    yield spark
    spark.stop()
