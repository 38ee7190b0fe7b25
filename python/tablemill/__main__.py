"""The `tablemill` command."""

import os
import signal
import sys

from tablemill import _core
from tablemill._host import host


def main() -> None:
    # Raising is what tells the engine to stop. A shell starts background jobs with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # All output is written by now, and unloading the interpreter and DuckDB would only take time.
    os._exit(_core.main(sys.argv, host()))


if __name__ == "__main__":
    main()
