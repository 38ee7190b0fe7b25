"""What `tablemill python` runs: the interpreter's usual ways to start, with the dialects importable."""

import code
import os
import platform
import runpy
import sys
import traceback
from types import ModuleType

from tablemill import dialects

_USAGE = """Run Python in the project, with the dialects importable

Usage: tablemill [OPTIONS] python [SCRIPT | -m MODULE | -c CODE | -] [ARGUMENTS]..."""


def main() -> None:
    dialects.enable()
    sys.path.insert(1, os.environ["TABLEMILL_PROJECT"])
    first, *rest = sys.argv[1:] or [""]
    sys.argv = [first, *rest]
    try:
        if first == "-m" and rest:
            sys.argv = rest
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        elif first == "-c" and rest:
            sys.argv = [first, *rest[1:]]
            _run(rest[0], "<string>")
        elif first == "" and sys.stdin.isatty():
            code.interact()
        elif first in ("", "-"):
            _run(sys.stdin.read(), "<stdin>")
        elif first in ("-h", "--help"):
            print(_USAGE)
        elif first in ("-V", "--version"):
            print("Python", platform.python_version())
        elif first.startswith("-"):
            _refuse("give a script, `-m MODULE` or `-c CODE`, and then its arguments")
        elif not os.path.exists(first):
            _refuse(f"there is no file `{first}`")
        else:
            sys.path[0] = os.path.dirname(os.path.abspath(first))
            runpy.run_path(os.path.abspath(first), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and _is_ours(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


def _is_ours(file: str) -> bool:
    return file in (__file__, "<frozen runpy>", runpy.__file__)


def _run(source: str, name: str) -> None:
    ours = sys.modules["__main__"]
    module = sys.modules["__main__"] = ModuleType("__main__")
    # Keeps this module alive while the script has its place.
    sys.modules["tablemill._python"] = ours
    exec(compile(source, name, "exec"), vars(module))


def _refuse(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
