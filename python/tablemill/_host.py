"""What the engine needs to know of this Python installation."""

import os
import sys
from importlib.machinery import PathFinder


def host() -> tuple[str, list[str], str | None]:
    """The interpreter, the search path for workers, and DuckDB's library, which is not imported."""
    home = os.path.dirname(os.path.dirname(__file__))
    incidental = {"", os.getcwd(), os.path.dirname(os.path.abspath(sys.argv[0] if sys.argv else ""))}
    asked_for = {home, *os.environ.get("PYTHONPATH", "").split(os.pathsep)} - {""}
    search_path = [os.path.abspath(entry) for entry in sys.path if entry not in incidental - asked_for]
    duckdb = PathFinder.find_spec("_duckdb", search_path)
    return sys.executable, search_path, duckdb.origin if duckdb else None
