"""PostgreSQL."""

from tablemill.dialects.tabsdata.connectors import QuerySrc, TableDest


class PostgresSrc(QuerySrc):
    system = "postgres"


class PostgresDest(TableDest):
    system = "postgres"
