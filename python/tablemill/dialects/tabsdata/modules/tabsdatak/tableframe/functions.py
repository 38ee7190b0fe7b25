"""Functions on columns and frames."""

from polars import col, lit

from tablemill.dialects.tabsdata.frame import concat

__all__ = ["col", "concat", "lit"]
