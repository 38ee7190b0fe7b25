"""Snowflake, as a destination."""

from tablemill.dialects.tabsdata.connectors import TableDest


class SnowflakeDest(TableDest):
    system = "snowflake"
