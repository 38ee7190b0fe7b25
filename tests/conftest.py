import pytest
from support import Project


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="rewrite the transcripts in tests/cases")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
