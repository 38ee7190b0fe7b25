"""Answers the engine's requests, one JSON object a line, from descriptor 3 to descriptor 4.

Each request names an adapter: a module with `discover(file)` and `run(task)`.
"""

import contextvars
import json
import logging
import os
import sys
from importlib import import_module
from typing import Any

from tablemill import dialects
from tablemill._spark import session
from tablemill._worker import hooks, libraries, modules, plots
from tablemill._worker.failure import describe
from tablemill._worker.task import Task


class Engine:
    """Our end of the conversation."""

    def __init__(self) -> None:
        # Duplicates are not inherited, so processes that user code starts cannot hold the pipes open.
        self._requests = os.fdopen(os.dup(3), "rb")
        self._replies = os.fdopen(os.dup(4), "wb")
        os.closerange(3, 5)

    def serve(self) -> dict[str, Any]:
        """Handles requests until one comes that answers a question of ours."""
        while line := self._requests.readline():
            request: dict[str, Any] = json.loads(line)
            if "give" in request or "refuse" in request:
                return request
            # A step's settings for `decimal` and NumPy live in the context, and end with it.
            self._send(contextvars.Context().run(self._handle, request))
        os._exit(0)

    def ask(self, question: dict[str, Any]) -> dict[str, Any]:
        self._send(question)
        return self.serve()

    def _handle(self, request: dict[str, Any]) -> dict[str, Any]:
        process = os.getpid()
        try:
            with modules.isolated() as loaded, session.scope():
                if "call" in request:
                    call = request["call"]
                    return {
                        "done": getattr(import_module(call["module"]), call["function"])(**call["arguments"])
                    }
                if "discover" in request:
                    return {
                        "done": import_module(request["discover"]["adapter"]).discover(
                            request["discover"]["file"]
                        )
                    }
                task = Task(request["run"], self.ask)
                session.configure(task.entry)
                with plots.kept_in(task.plots):
                    outputs = import_module(task.entry["adapter"]).run(task)
                return {"done": task.conclude(outputs, loaded)}
        except BaseException as error:
            if session.has_died():
                hint = "if it ran out of memory, raise `spark.driver.memory` under `[spark] conf`"
                return {"broken": {"kind": "step", "message": "Spark's JVM ended unexpectedly", "hint": hint}}
            return {"failed": describe(error)}
        finally:
            # A child that user code forked must not answer for us.
            if os.getpid() != process:
                os._exit(0)

    def _send(self, message: dict[str, Any]) -> None:
        for stream in (sys.stdout, sys.stderr):
            if not stream.closed:
                stream.flush()
        self._replies.write(json.dumps(message, ensure_ascii=False).encode("utf-8", "replace") + b"\n")
        self._replies.flush()


def main() -> None:
    del sys.argv[1:]
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logger = logging.getLogger("tablemill.step")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    dialects.enable()
    modules.install()
    hooks.install()
    libraries.install()
    session.install()
    Engine().serve()
