"""An exception as the engine's error, with the user's own frames and no others."""

import errno
import traceback
from typing import Any

from tablemill._errors import Error
from tablemill._worker import modules

_MAX_FRAMES = 20
# The engine shortens a message further, once it has masked the secrets in it.
_MAX_MESSAGE = 1_000_000
_INSTALL_AS = {
    "pyspark": "'tablemill[spark]'",
    "grpc": "'tablemill[spark]'",
    "sqlglot": "'tablemill[sqlglot]'",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def describe(error: BaseException) -> dict[str, Any]:
    frames = _user_frames(error)
    described: dict[str, Any] = dict(error.diagnostic) if isinstance(error, Error) else _summary(error)
    # Whatever it was to the engine, reaching here it has failed this step.
    described["kind"] = "system" if described.get("kind") == "system" else "step"
    if isinstance(error, SyntaxError) and error.filename and modules.is_local(error.filename):
        described["message"] = f"{type(error).__name__}: {error.msg}"
        described["location"] = {"file": modules.shown(error.filename), "line": error.lineno}
    elif frames:
        described.setdefault(
            "location", {"file": modules.shown(frames[-1].filename), "line": frames[-1].lineno}
        )
    lines = _stack(frames) if len(frames) > 1 else []
    if (cause := error.__cause__) and _user_frames(cause):
        lines += [f"caused by {_summary(cause)['message']}", *_stack(_user_frames(cause))]
    if lines:
        described.setdefault("detail", "\n".join(lines))
    return described


def _summary(error: BaseException) -> dict[str, Any]:
    if type(error).__module__.startswith(("pyspark.", "py4j.")):
        from tablemill._spark.failure import summary as spark_summary

        return spark_summary(error)
    text = str(error).strip()[:_MAX_MESSAGE]
    summary = {"message": f"{type(error).__name__}: {text}" if text else type(error).__name__}
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        summary["hint"] = (
            f"install it beside Tablemill, probably with `pip install {_INSTALL_AS.get(package, package)}`"
        )
    elif isinstance(error, SystemExit):
        summary = {
            "message": f"the code called `exit({error.code!r})`",
            "hint": "return a table, or raise an error",
        }
    elif isinstance(error, MemoryError):
        summary["hint"] = "take large inputs as `polars.LazyFrame` or `pyarrow.RecordBatchReader`"
    elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG) or "No space left" in text:
        summary["hint"] = "free some disk space and run again; the last commit is intact"
    return summary


def _user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if modules.is_local(frame.filename)]


def _stack(frames: list[traceback.FrameSummary]) -> list[str]:
    lines = ["called from, outermost first:"]
    for frame in frames[-_MAX_FRAMES:]:
        lines.append(f"  {modules.shown(frame.filename)}:{frame.lineno} in {frame.name}: {frame.line}")
    return lines
