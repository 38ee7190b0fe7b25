import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import BIN, Project


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="rewrite the transcripts in tests/cases")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session", autouse=True)
def runtime_folder():
    """Where warm JVMs listen, apart from the developer's own and from those of other test processes."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder, f"tablemill-{os.geteuid()}")


@pytest.fixture(scope="session", autouse=True)
def quick_jvms():
    """On jobs this small, a JVM spends half of its time in its optimising compiler."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "JAVA_TOOL_OPTIONS", f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} -XX:TieredStopAtLevel=1"
        )
        yield


@pytest.fixture(autouse=True)
def no_jvm_left(runtime_folder):
    yield
    if any(runtime_folder.glob("*")):
        subprocess.run([BIN / "tablemill", "stop"], check=True, capture_output=True)
