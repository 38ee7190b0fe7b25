"""Starts the background process that keeps a JVM warm."""

import contextlib
import os

from tablemill import _core


def main() -> None:
    # Whoever started the run may be waiting for a pipe or a lock that we inherited to close.
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2:
            with contextlib.suppress(OSError):
                os.close(descriptor)
    _core.keep_jvm()
    os._exit(0)
