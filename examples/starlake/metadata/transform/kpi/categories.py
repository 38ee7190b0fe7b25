import argparse

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--min_units", type=int, default=0)
    options, _ = parser.parse_known_args()

    spark = SparkSession.builder.getOrCreate()
    sold = spark.table("bakery.order_lines").join(spark.table("bakery.products"), "product_id")
    totals = sold.groupBy("category").agg(
        F.sum("quantity").alias("units"),
        F.sum(F.col("quantity") * F.col("sale_price")).alias("revenue"),
    )
    totals.where(F.col("units") >= options.min_units).createOrReplaceTempView("SL_THIS")
    spark.stop()
