"""What the benchmarks share: environments, projects, timing and the form of a result."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CHECKOUT = HERE.parent
PROGRAM = Path(sys.executable).with_name("tablemill")
QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}


@dataclass
class Comparison:
    work: str
    ours: float
    peer: str
    theirs: float
    at_least: float | None = None
    """How many times faster Tablemill should be."""
    at_most: float | None = None
    """How many times the other's cost Tablemill's may be."""
    unit: str = "s"

    def __str__(self) -> str:
        if self.at_most is not None:
            ratio = self.ours / self.theirs
            verdict = (
                f"{ratio:.2f}x the cost | at most "
                f"{self.at_most:g}x{'' if ratio <= self.at_most else ', missed'}"
            )
        elif self.at_least is None and (self.unit != "s" or self.ours > self.theirs):
            verdict = f"{self.ours / self.theirs:.2f}x the cost | "
        else:
            ratio = self.theirs / self.ours
            goal = (
                f"{self.at_least:g}x{'' if ratio >= self.at_least else ', missed'}" if self.at_least else ""
            )
            verdict = f"{ratio:.1f}x faster | {goal}"
        return (
            f"| {self.work} | {self._shown(self.ours)} | {self.peer}, "
            f"{self._shown(self.theirs)} | {verdict} |"
        )

    def _shown(self, value: float) -> str:
        return f"{value * 1000:.3g} ms" if self.unit == "s" and value < 1 else f"{value:.3g} {self.unit}"


@dataclass
class Bench:
    folder: Path
    cache: Path

    def project(self, name: str, files: Mapping[str, str]) -> Path:
        """Writes a Tablemill project, or more files into one."""
        return self.write(
            name, {"tablemill.toml": "", **files} if not (self.folder / name).exists() else files
        )

    def write(self, name: str, files: Mapping[str, str]) -> Path:
        for file, text in files.items():
            (self.folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / file).write_text(text)
        return self.folder / name

    def peer(self, name: str, *requirements: str) -> Path:
        """The folder of programs of an environment that has a peer installed."""
        return environment_with(self.cache, name, *requirements)

    def dbt(self, name: str, models: Mapping[str, str]) -> Callable[..., str]:
        """Writes a dbt-duckdb project, and gives a function that runs `dbt` in it."""
        settings = {
            "dbt_project.yml": "name: bench\nprofile: bench\nmodels: {bench: {+materialized: table}}\n",
            "profiles.yml": (
                "bench:\n  target: dev\n  outputs:\n"
                f"    dev: {{type: duckdb, path: db.duckdb, threads: {os.cpu_count()}}}\n"
            ),
        }
        root = self.write(name, settings | {f"models/{model}.sql": sql for model, sql in models.items()})
        programs = self.peer("dbt", "dbt-duckdb", "--only-binary=dbt-core-experimental-parser")
        return lambda *arguments: command([programs / "dbt", *arguments], root)

    def sqlmesh(self, name: str, schema: str, models: Mapping[str, str]) -> Callable[[], str]:
        """Writes a SQLMesh project on DuckDB, and gives a function that plans and applies it."""
        settings = (
            "gateways: {local: {connection: {type: duckdb, database: db.duckdb}}}\n"
            "model_defaults: {dialect: duckdb}\n"
        )
        files = {
            f"models/{model}.sql": f"MODEL (name {schema}.{model}, kind FULL);\n{sql}"
            for model, sql in models.items()
        }
        root, programs = self.write(name, {"config.yaml": settings, **files}), self.peer("sqlmesh", "sqlmesh")
        return lambda: command([programs / "sqlmesh", "plan", "--auto-apply", "--no-prompts"], root)

    def ask_duckdb(self, peer: str, database: Path, query: str) -> list[Any]:
        """The first row of a query on a peer's own file, through its own DuckDB."""
        code = (
            "import duckdb, json, sys; "
            "print(json.dumps(duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()[0]))"
        )
        return list(
            json.loads(command([self.cache / f"bench-{peer}/bin/python", "-c", code, database, query]))
        )


def environment_with(cache: Path, name: str, *requirements: str) -> Path:
    programs = cache / f"bench-{name}" / "bin"
    if not (programs / "uv").exists():
        command([sys.executable, "-m", "venv", programs.parent])
        command([programs / "pip", "install", "uv"])
    command(
        [
            programs / "uv",
            "pip",
            "install",
            "--python",
            programs / "python",
            "--compile-bytecode",
            *requirements,
        ]
    )
    return programs


def command(arguments: Sequence[str | Path], folder: Path | None = None) -> str:
    done = subprocess.run(arguments, cwd=folder, env={**os.environ, **QUIET}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def tablemill(root: Path, *arguments: str) -> str:
    return command([PROGRAM, *arguments], root)


@contextlib.contextmanager
def started(root: Path, *arguments: str) -> Iterator[tuple[Any, Any]]:
    """A command that keeps running. Gives its standard input and output."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [PROGRAM, *arguments], cwd=root, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield server.stdin, server.stdout
        finally:
            server.terminate()


def first_row(root: Path, query: str) -> list[Any]:
    return list(json.loads(tablemill(root, "sql", "--json", query))[0].values())


def step_seconds(root: Path, *arguments: str) -> dict[str, float]:
    """Runs the project, and gives the time of each step."""
    return {
        step["name"]: step["seconds"]
        for step in json.loads(tablemill(root, "run", "--json", *arguments))["steps"]
    }


def timed(work: Callable[[], object], *, times: int = 1, before: Callable[[], object] | None = None) -> float:
    """The median time of `work`. `before` runs each time, and is not counted."""
    seconds = []
    for _ in range(times):
        if before:
            before()
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def cost(arguments: Sequence[str | Path], folder: Path) -> tuple[float, float]:
    """The seconds that a command takes, and the most gigabytes that any of its processes holds."""
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    require_equal(status, 0)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def require_equal(ours: object, theirs: object) -> None:
    if ours != theirs:
        raise RuntimeError(f"the answers differ: {ours} and {theirs}")
