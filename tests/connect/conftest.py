"""A server starts when a test first needs it. One that cannot be installed or started fails its tests."""

import contextlib
import os

import mocks
import pytest
import servers
import systems
from support import Project

os.environ.update(servers.NO_CLOUD)


def server(name):
    @pytest.fixture(scope="session", name=name)
    def fixture():
        with getattr(servers, name)() as address:
            yield address

    return fixture


azurite, seaweedfs, postgresql = server("azurite"), server("seaweedfs"), server("postgresql")
fakesnow, bqemulator = server("fakesnow"), server("bqemulator")


@pytest.fixture(autouse=True)
def own_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def other(tmp_path):
    """A second project, with a store of its own."""
    return Project(tmp_path / "other")


@pytest.fixture
def make(request, tmp_path):
    """Makes a store or a system by its name, such as `s3`, `delta on s3` or `postgres`."""
    address, stack = request.getfixturevalue, contextlib.ExitStack()

    def served(mock):
        return mock, stack.enter_context(mocks.serving(mock))

    def databricks(lake):
        s3, catalog = address("seaweedfs")
        return systems.Databricks(*served(mocks.UnityCatalog(catalog)), s3, make(lake))

    makers = {
        "disk": lambda: systems.Folder(tmp_path / "the lake"),
        "azure": lambda: systems.Azure(address("azurite")),
        "s3": lambda: systems.S3(address("seaweedfs")[0]),
        "gcs": lambda: systems.Google(*served(mocks.CloudStorage())),
        "files": lambda store: systems.Files(make(store)),
        "delta": lambda store: systems.Delta(make(store)),
        "iceberg rest": lambda: systems.Iceberg.rest(*address("seaweedfs")),
        "iceberg sql": lambda: systems.Iceberg(
            {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}/lake"}
        ),
        "databricks delta": lambda: databricks("delta on s3"),
        "databricks iceberg": lambda: databricks("iceberg rest"),
        "postgres": lambda: systems.Postgres(address("postgresql")),
        "snowflake": lambda: systems.Snowflake(address("fakesnow")),
        "bigquery": lambda: systems.BigQuery(*address("bqemulator")),
    }

    def make(name):
        kind, *store = name.split(" on ")
        return makers[kind](*store)

    with stack:
        yield make
