"""Starts a process that answers the queries of a server's callers."""

from tablemill import _core


def main() -> None:
    _core.answer_queries()
