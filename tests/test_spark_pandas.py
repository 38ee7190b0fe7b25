"""Values between Spark and pandas: in its pandas functions, `toPandas` and `createDataFrame`."""

import re

BIG = 2**53 + 1
EXACT = {
    "mapped": "t.mapInPandas(lambda frames: frames, t.schema)",
    "grouped": "t.groupBy(F.lit(1).alias('g')).applyInPandas(lambda key, rows: rows[['n', 'id']], t.schema)",
    "cogrouped": "t.groupBy('n').cogroup(t.limit(0).groupBy('n')).applyInPandas(lambda a, b: a, t.schema)",
    "scalar": "t.select('n', F.pandas_udf(lambda ids: ids, 'long')('id').alias('id'))",
    "nested": "t.select('n', F.array('id', F.lit(None)).alias('id'))"
    ".mapInPandas(lambda frames: frames, 'n int, id array<long>').select('n', F.col('id')[0].alias('id'))",
    "collected": "t.toPandas()",
    "created": "t.sparkSession.createDataFrame(t.toPandas())",
}
REFUSED = {
    "fraction": ("giving(t, pd.Series([1.5]), 'long')", "`odd`|'odd'"),
    "objects": ("giving(t, pd.Series([[1.5]]), 'array<long>')", "`odd` holds 1.5"),
    "day": ("giving(t, pd.to_datetime(['2026-01-01 10:30']), 'date')", "`odd` holds 2026-01-01 10:30"),
    "mixed": (
        "t.sparkSession.createDataFrame(pd.DataFrame({'odd': [DAY, dt.datetime(2026, 1, 1, 5)]}))",
        "`odd` holds 2026-01-01 05:00",
    ),
    "nanos": ("t.sparkSession.createDataFrame(pd.DataFrame({'odd': [pd.Timestamp(1)]}))", "`odd` holds 1970"),
    "inside": ("t.select(F.array('id', F.lit(None)).alias('odd')).toPandas()", "`odd` holds a whole number"),
    "far": (
        "t.select(F.lit('9999-12-31').cast('timestamp')).mapInPandas(lambda frames: frames, 'a timestamp')",
        "out of bounds",
    ),
}


def test_values_between_spark_and_pandas(project):
    project.write("tables/v/given.sql", f"from (values (1, {BIG}), (2, null)) t(n, id)")
    code = """\
import datetime as dt, pandas as pd
from pyspark.sql import DataFrame, functions as F
DAY = dt.date(2026, 1, 1)
def giving(t, values, kind): return t.mapInPandas(lambda _: [pd.DataFrame({"odd": values})], f"odd {kind}")
"""
    for name, body in (EXACT | {name: body for name, (body, _) in REFUSED.items()}).items():
        code += f"@tm.transform(inputs={{'t': 'v.given'}})\ndef {name}(t: DataFrame): return {body}\n"
    project.python("tables/v/steps.py", code)
    errors = {step["name"]: step["error"] for step in project.json("run", "--keep-going", code=1)["steps"]}
    for name in EXACT:
        assert not errors[f"v.{name}"]
        assert project.rows(f"from v.{name} order by n") == [(1, BIG), (2, None)], name
    for name, (_, pattern) in REFUSED.items():
        assert re.search(pattern, errors[f"v.{name}"]["message"]), errors[f"v.{name}"]
