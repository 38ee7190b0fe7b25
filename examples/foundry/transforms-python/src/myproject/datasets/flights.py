from pyspark.sql import types as T
from transforms import expectations as E
from transforms.api import Check, Input, Output, configure, incremental, transform_df

from myproject.cleaning import tidy

CHECKS = [
    Check(E.primary_key("flight_id"), "one row per flight"),
    Check(E.col("delay").has_type(T.IntegerType()), "whole minutes"),
    Check(E.col("delay").null_percentage().lt(0.5), "most flights flew", on_error="WARN"),
]


@configure(profile=["AUTO_BROADCAST_JOIN_DISABLED"])
@incremental(snapshot_inputs=["airports"])
@transform_df(
    Output("/Airline/clean/flights", checks=CHECKS),
    flights=Input("/Airline/raw/flights"),
    airports=Input("ri.foundry.main.dataset.5f1c0a52-8d3e-4b7a-9c61-2e4d7b90a113"),
)
def compute(flights, airports):
    return tidy(flights).join(airports.withColumnRenamed("code", "origin"), "origin", "left")
