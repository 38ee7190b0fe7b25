"""The package as users install it: with its base dependencies only, and away from the checkout."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support import BIN, CHECKOUT

pytestmark = pytest.mark.packaging


def shell(*command, path=None, **options):
    # The debug profile, so that the dependencies that the tests were built with serve again.
    env = os.environ | {"MATURIN_PEP517_ARGS": "--profile dev", "PATH": str(path or os.environ["PATH"])}
    done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def copy(tmp_path):
    """A repository with the checkout's files as they are now."""
    folder = tmp_path / "repository"
    for name in shell(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    ).splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "Copy"]):
        shell("git", *command, cwd=folder)
    return folder


@pytest.fixture
def without_node(tmp_path):
    """A folder with all programs on `PATH` but those of Node.js."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in (program for place in os.get_exec_path() for program in Path(place).glob("*")):
        if program.name not in ("node", "nodejs", "npm", "npx") and not (folder / program.name).is_symlink():
            (folder / program.name).symlink_to(program)
    return folder


def served(program, project, *paths):
    """The status and the text that `serve` gives for each path."""
    command = [program, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE) as server:
        try:
            host = json.loads(server.stdout.readline())["url"].removeprefix("http://")
            for path in paths:
                connection = http.client.HTTPConnection(host, timeout=120)
                connection.request("GET", path)
                response = connection.getresponse()
                yield response.status, response.read().decode()
        finally:
            server.terminate()


def test_the_wheel_and_the_git_url_both_run_the_example_without_node(copy, tmp_path, without_node):
    programs = tmp_path / "venv/bin"
    shell(sys.executable, "-m", "venv", programs.parent)
    # This builds the web page, as any build with Node.js does, and leaves it for the wheel.
    shell(
        BIN / "uv", "build", "--sdist", "--python", sys.executable, "--out-dir", tmp_path / "source", cwd=copy
    )
    with tarfile.open(next((tmp_path / "source").glob("*.tar.gz"))) as source:
        names = {name.partition("/")[2] for name in source.getnames()}
    assert {"python/tablemill/page/main.js", "scripts/build_backend.py", "web/package-lock.json"} <= names
    shell(BIN / "maturin", "build", "--out", tmp_path / "dist", cwd=copy)
    [wheel] = (tmp_path / "dist").iterdir()
    installs = {
        "wheel": [BIN / "uv", "pip", "install", "--python", programs / "python", wheel],
        "git": [programs / "pip", "install", "--force-reinstall", "--no-deps", f"git+file://{copy}"],
    }
    for name, install in installs.items():
        shell(*install, path=without_node)
        shop = shutil.copytree(copy / "examples/shop", tmp_path / name)
        (shop / "tables/sales/in_r.R").write_text('#| inputs = { t = "sales.report" }\nin_r <- function(t) t')
        shell(programs / "tablemill", "run", cwd=shop)
        report = shell(programs / "tablemill", "sql", "--format=csv", "from sales.in_r limit 2", cwd=shop)
        assert report.splitlines()[1:] == [
            "00101,Lyon,69001,3,113.52,gold",
            "00102,Dresden,01067,3,107.40,gold",
        ]
        (status, page), (script_status, _) = served(programs / "tablemill", shop, "/", "/assets/main.js")
        expected = (200, 200, False) if name == "wheel" else (404, 404, True)
        assert (status, script_status, "installed without its web page" in page) == expected
    top_level = "import importlib.util as u; print([u.find_spec(name) for name in ('foundry_ml', 'pyspark')])"
    assert shell(programs / "python", "-c", top_level) == "[None, None]\n"

    # Without the Spark extra pandas is at its latest, so the tests of its values run on that too.
    shell(BIN / "uv", "pip", "install", "--python", programs / "python", "pytest")
    shell(
        programs / "pytest",
        "tests/test_values.py",
        "-k",
        "test_what_pandas or test_pandas or without_spark",
        cwd=copy,
    )
    (shop / "tables/sales/big.sql").write_text('--| engine = "spark"\nselect 1 as n')
    failed = subprocess.run([programs / "tablemill", "run"], cwd=shop, capture_output=True, text=True)
    assert failed.returncode == 1 and "pip install 'tablemill[spark]'" in failed.stderr
