"""SQL for a warehouse or for Spark, as DuckDB's."""

import sqlglot
from sqlglot import expressions
from sqlglot.errors import ErrorLevel, SqlglotError

from tablemill._errors import refusal


def to_duckdb(sql: str, dialect: str) -> list[str]:
    """One text for each statement. A table's project or database is dropped: there is only the store."""
    try:
        statements = [statement for statement in sqlglot.parse(sql, read=dialect) if statement is not None]
        for table in (table for statement in statements for table in statement.find_all(expressions.Table)):
            table.set("catalog", None)
            table.meta.pop("quoted_table", None)
        return [
            statement.sql("duckdb", pretty=True, unsupported_level=ErrorLevel.RAISE)
            for statement in statements
        ]
    except SqlglotError as error:
        message = f"cannot translate this {dialect} SQL: {str(error).splitlines()[0]}"
        raise refusal(message, "rewrite that part in a form that DuckDB has too") from None
