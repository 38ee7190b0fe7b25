from pyspark.sql import functions as F


def tidy(flights):
    return flights.withColumn("origin", F.upper("origin")).withColumn("delay", F.col("delay").cast("int"))


def parse_notice(line):
    airport, _, text = line.partition(":")
    return airport, text.strip()
