"""BigQuery, as a destination."""

from tablemill.dialects.tabsdata.connectors import EvolvingTableDest


class BigQueryDest(EvolvingTableDest):
    system = "bigquery"
