"""Databricks, as a destination."""

from tablemill.dialects.tabsdata.connectors import EvolvingTableDest


class DatabricksDest(EvolvingTableDest):
    system = "databricks"
