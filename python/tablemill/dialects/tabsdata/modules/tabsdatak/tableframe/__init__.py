"""Frames."""

from tablemill.dialects.tabsdata.frame import TableFrame

__all__ = ["TableFrame"]
