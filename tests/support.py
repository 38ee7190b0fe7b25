"""A project in a temporary folder, driven through the installed command."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
PYTHON_HEADER = "import tablemill as tm\n"


def environment(**extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TABLEMILL_")}
    return inherited | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "NO_COLOR": "1"} | extra


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return outcome


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


class Project:
    def __init__(self, root, config=""):
        self.root = root
        self.env = {}
        self.write("tablemill.toml", config)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def python(self, name, code):
        """Writes a file of steps, which may use `tm` without importing it."""
        return self.write(name, PYTHON_HEADER + textwrap.dedent(code))

    def parquet(self, name, table, **options):
        import pyarrow.parquet as pq

        pq.write_table(table, self.write(name, b""), **options)

    def start(self, *arguments, **options):
        command = [BIN / "tablemill", "-C", self.root, *arguments]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=environment(**self.env), **(streams | options))

    def call(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        try:
            stdout, stderr = process.communicate(timeout=900)
        finally:
            process.kill()
        assert process.returncode == code, stderr
        assert "panicked" not in stderr and "internal error" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def json(self, *arguments, code=0):
        return json.loads(self.call(*arguments, "--json", code=code).stdout)

    def run(self, *arguments, code=0):
        """Gives each step's status by its name."""
        return {step["name"]: step["status"] for step in self.json("run", *arguments, code=code)["steps"]}

    def ran(self, *arguments):
        """Gives the names of the steps that did anything."""
        return {name for name, status in self.run(*arguments).items() if status != "unchanged"}

    def error(self, *arguments):
        """Gives the message of the one step that fails."""
        [error] = [step["error"] for step in self.json("run", *arguments, code=1)["steps"] if step["error"]]
        return error["message"]

    def rows(self, query, *arguments):
        return [tuple(row.values()) for row in self.json("sql", query, *arguments)]

    def types(self, table):
        return {column["name"]: column["type"] for column in self.json("show", table, "-n0")["columns"]}

    def arrow(self, table):
        import tablemill as tm

        return tm.open(self.root).read(table, as_="arrow")
