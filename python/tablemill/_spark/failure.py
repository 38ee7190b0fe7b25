"""Spark's errors, without its plans and its JVM's stack."""

import re
from typing import Any

from tablemill._worker import modules

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def summary(error: BaseException) -> dict[str, Any]:
    text = str(error)
    if "Traceback (most recent call last)" in text:
        return _of_function(text.partition("Traceback (most recent call last)")[2])
    causes = re.findall(r"^(?:: |Caused by: )(?:[\w$]+\.)+(\w+: .*)", text, flags=re.MULTILINE)
    message = causes[-1] if causes else f"{type(error).__name__}: {text.strip()}"
    message = re.split(r";? ?SQLSTATE|; line \d+ pos|\n", message)[0]
    return {"message": re.sub(r"`?tablemill_input_\d+`?\.", "", message)}


def _of_function(stack: str) -> dict[str, Any]:
    """For Python code that failed on an executor."""
    message = next(
        (line for line in stack.splitlines()[1:] if line and not line[0].isspace()), "a function failed"
    )
    frames = [
        (file, int(line))
        for file, line in _FRAME.findall(stack)
        if modules.is_local(file) and "pyspark" not in file
    ]
    location = {"location": {"file": modules.shown(frames[-1][0]), "line": frames[-1][1]}} if frames else {}
    return {"message": message, **location}
