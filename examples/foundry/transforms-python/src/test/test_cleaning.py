from myproject.datasets.flights import compute


def test_a_cancelled_flight_has_no_delay(spark_session):
    flights = spark_session.createDataFrame([("osl", "cancelled")], ["origin", "delay"])
    airports = spark_session.createDataFrame([("OSL", "Oslo")], ["code", "city"])
    assert compute(flights, airports).collect() == [("OSL", None, "Oslo")]
