import pandas as pd
import polars as pl
from helpers import tier

import tablemill as tm


@tm.transform(inputs={"lines": "sales.lines"}, checks=["unique(customer)"])
def spending(lines: pl.LazyFrame) -> pl.LazyFrame:
    return lines.group_by("customer").agg(orders=pl.len(), spent=pl.col("total").sum())


@tm.transform(inputs={"spending": "sales.spending"}, warn=["min_rows(3)"])
def tiers(spending: pd.DataFrame, ctx: tm.Context) -> pd.DataFrame:
    spent = spending["spent"].astype(float)
    ctx.log.info("ranking %d customers", len(spending))
    return spending.assign(tier=(spent / spent.sum()).map(tier))
