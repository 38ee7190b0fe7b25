import polars as pl
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

import tablemill as tm


@tm.transform(inputs={"days": "stats.trend"})
def ranked(days: DataFrame) -> DataFrame:
    by_surplus = Window.partitionBy("station").orderBy(F.desc(F.col("rides") - F.col("trend")), "day")
    return days.withColumn("rank", F.row_number().over(by_surplus))


@tm.transform(inputs={"ranked": "report.ranked"}, checks=["unique(station)"])
def stations(ranked: pl.LazyFrame) -> pl.LazyFrame:
    return (
        ranked.group_by("station")
        .agg(
            rides=pl.col("rides").sum(),
            over_model=(pl.col("rides") - pl.col("expected")).mean().round(1),
            best_day=pl.col("day").filter(pl.col("rank") == 1).first(),
        )
        .sort("station")
    )
