import polars as pl
from transforms.api import Input, Output, incremental, transform

SCHEMA = {"city": pl.String, "flights": pl.Int64}


@incremental()
@transform.using(totals=Output("/Airline/reports/totals"), flights=Input("/Airline/clean/flights"))
def compute(totals, flights):
    added = flights.polars().group_by("city").agg(flights=pl.len().cast(pl.Int64))
    totals.set_mode("replace")
    totals.write_table(
        pl.concat([totals.polars(mode="previous", schema=SCHEMA), added]).group_by("city").sum()
    )
