"""The examples, as their pages describe them."""

import shutil
import statistics

import pytest
from support import CHECKOUT


@pytest.fixture
def example(project):
    def copy(name):
        shutil.rmtree(project.root)
        shutil.copytree(
            CHECKOUT / "examples" / name, project.root, ignore=shutil.ignore_patterns(".tablemill")
        )
        return project

    return copy


def test_shop(example):
    shop = example("shop")
    shop.run()
    assert shop.rows("from sales.report limit 1") == [("00101", "Lyon", "69001", 3, 113.52, "gold")]
    assert shop.ran() == set()
    shop.run("--env=export")
    assert shop.rows("select spent from sales.report limit 1", "--env=export") == [(94.6,)]
    assert shop.rows("select spent from sales.report limit 1") == [(113.52,)]


def test_polyglot(example):
    polyglot = example("polyglot")
    polyglot.run()
    assert polyglot.rows("select station, rides from report.stations") == polyglot.rows(
        "select station, sum(rides) from raw.rides group by 1 order by 1"
    )
    assert polyglot.rows("select round(sum(over_model)) from report.stations") == [(0,)]
    assert len(polyglot.json("show", "stats.trend")["plots"]) == 1
    assert polyglot.ran() == set()


def test_workbook(example):
    workbook = example("workbook")
    workbook.run()
    readings = {"a": [10, 12.5], "b": [20, 21, 23.5]}
    slope, start = statistics.linear_regression([1, 2, 1, 2, 3], readings["a"] + readings["b"])
    errors = {
        sensor: max(abs(value - start - slope * hour) for hour, value in enumerate(values, 1))
        for sensor, values in readings.items()
    }
    assert workbook.rows("select sensor, largest_error from workbook.node_9be27d10") == [
        (sensor, round(error, 2)) for sensor, error in errors.items()
    ]
    assert workbook.ran() == set()


def test_starlake(example):
    starlake = example("starlake")
    starlake.call("load")
    assert starlake.rows("select error from audit.rejected") == [("quantity: a dozen is not a valid int",)]
    starlake.call("transform", "--name", "kpi.best_day", "--recursive")
    assert starlake.rows("from kpi.best_day") == [("2026-03-01", 15.5)]
    starlake.call("transform", "--name", "kpi.categories", "--options", "min_units=7")
    assert starlake.rows("from kpi.categories") == [("bread", 7, 11.5)]
    assert starlake.json("test")["passed"] == 1

    starlake.write(
        "incoming/bakery/order_lines_0303.csv",
        "order_id,day,product_id,quantity,sale_price\n5,2026-03-03,3,20,1.0\n",
    )
    starlake.env["SL_ENV"] = "SPARK"
    assert starlake.ran("--var=min_units=7") >= {"bakery.order_lines", "kpi.revenue", "kpi.categories"}
    assert starlake.rows("from kpi.best_day") == [("2026-03-03", 20)]
    assert starlake.rows("select category, units from kpi.categories order by 1") == [
        ("bread", 7),
        ("pastry", 26),
    ]
