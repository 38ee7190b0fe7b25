"""The session that code runs in."""

from .session import Session, only_session


def get_active_session() -> Session:
    return only_session()
