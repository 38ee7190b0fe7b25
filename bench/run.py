"""Measures Tablemill against its peers, in one run, on a release build.

    make bench                          everything
    make bench BENCH_ARGS="graph spill" some modules of this folder

Each module has `measure(bench)`, which yields comparisons and checks that both sides give equal answers.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import CHECKOUT, HERE, Bench, environment_with


def main() -> None:
    modules = sorted(path.stem for path in HERE.glob("*.py") if "\ndef measure(" in path.read_text())
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("modules", nargs="*", help=f"of {', '.join(modules)}")
    parser.add_argument("--cache", type=Path, required=True, help="where environments are kept")
    parser.add_argument("--installed", action="store_true", help="measure the Tablemill of this Python")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if not options.installed:
        python = install_release(options.cache)
        os.execv(python, [str(python), *sys.argv, "--installed"])
    print(
        f"{os.cpu_count()} cores\n\n| Work | Tablemill | Compared with | Ratio | Goal |\n"
        "|---|---|---|---|---|"
    )
    for name in options.modules or modules:
        with tempfile.TemporaryDirectory(prefix="tablemill-bench-") as folder:
            for comparison in importlib.import_module(name).measure(Bench(Path(folder), options.cache)):
                print(comparison, flush=True)


def install_release(cache: Path) -> Path:
    with tempfile.TemporaryDirectory() as wheels:
        maturin = Path(sys.executable).with_name("maturin")
        subprocess.run(
            [maturin, "build", "--release", "--quiet", "--out", wheels],
            cwd=CHECKOUT,
            check=True,
            stdout=sys.stderr,
        )
        [wheel] = Path(wheels).glob("*.whl")
        folder = environment_with(
            cache, Path(sys.prefix).name, "--reinstall-package=tablemill", f"{wheel}[all]", "deltalake"
        )
    return folder / "python"


if __name__ == "__main__":
    main()
