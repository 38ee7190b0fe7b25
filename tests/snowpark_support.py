"""Importing this makes Snowpark importable."""

from tablemill import dialects

dialects.enable()

from snowflake.snowpark import Session  # noqa: E402
from snowflake.snowpark.types import IntegerType, StructField, StructType  # noqa: E402

NUMBER = {"output_schema": StructType([StructField("n", IntegerType())]), "input_types": [IntegerType()]}


class Upto:
    def process(self, top):
        return ((n,) for n in range(1, top + 1))


def opened_session(project, monkeypatch):
    monkeypatch.setenv("TABLEMILL_PROJECT", str(project.root))
    with Session.builder.create() as opened:
        yield opened
