"""For `TableFrame.grok`."""

from tablemill.dialects.tabsdata.frame import ColumnDefinition

__all__ = ["ColumnDefinition"]
