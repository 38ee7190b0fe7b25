"""Foundry's checks."""

import operator
import random

import pyarrow as pa
import pytest
from foundry_support import add, code, copying, numbers
from foundry_support import no_java as no_java

pytestmark = pytest.mark.usefixtures("no_java")


ROWS = [
    {"id": 1, "x": 1, "y": 2, "word": "it's", "tags": [1, 2], "at": {"floor": 1}},
    {"id": 2, "x": None, "y": 2, "word": "b1", "tags": [2]},
    {"id": 3, "x": 3, "y": 3, "word": None, "tags": None},
]
VERDICTS = {
    "E.primary_key('id')": True,
    "E.primary_key('x')": False,
    "E.primary_key('y')": False,
    "E.group_by('y', 'word').is_unique()": True,
    "E.group_by('y').count().lte(1)": False,
    "E.group_by('y').col('id').sum().equals(3)": True,
    "E.count().equals(E.dataset_ref('rows').count())": True,
    "E.count().gt(3)": False,
    "E.col('y').is_in_foreign_col(E.dataset_ref('rows').col('id'))": True,
    "E.col('id').is_in_foreign_col(E.dataset_ref('rows').col('x'))": False,
    "E.col('x').null_count().equals(1)": True,
    "E.col('x').null_percentage().lt(0.3)": False,
    "E.col('x').null_percentage().lt(0.34)": True,
    "E.col('y').distinct_count().equals(2)": True,
    "E.all(E.col('x').min_value().equals(1), E.col('x').max_value().equals(3))": True,
    "E.col('word').rlike('[t1]')": True,
    "E.col('word').rlike('^b')": False,
    "E.col('word').is_in(\"it's\", 'b1')": False,
    "E.col('word').is_in(\"it's\", 'b1', None)": True,
    "E.col('word').not_equals(\"' or '\")": True,
    "E.col('tags').is_in(1, 2, None)": True,
    "E.col('tags').is_in(2, None)": False,
    "E.col('tags').array_contains(2)": True,
    "E.col('tags').size().gt(1)": False,
    "E.col('x').lte_col('y')": True,
    "E.col('x').has_type(pl.Int64)": True,
    "E.col('x').has_type(pl.String)": False,
    "E.col('tags').has_type(pl.List(pl.Int64))": True,
    "E.col('gone').exists()": False,
    "E.col('gone').non_null()": False,
    "E.col('gone').gt(1)": False,
    "E.any(E.negate(E.col('gone').exists()), E.col('gone').gt(1))": True,
    "E.any(E.count().gt(5), E.col('id').gt(0))": True,
    "E.any(E.count().gt(5), E.col('id').gt(1))": False,
    "E.any(E.col('x').non_null(), E.col('word').non_null())": True,
    "E.when(E.col('id').lt(3), E.col('word').non_null()).otherwise(E.col('x').non_null())": True,
    "E.schema().contains({'id': pl.Int64})": True,
    "E.schema().equals({'id': pl.Int64})": False,
    "E.schema().is_subset_of(dict(id=pl.Int64, x=None, y=None, z=None, word=None, tags=None, at=None))": True,
    "E.schema().is_subset_of(dict(id=pl.Int64, z=pl.Int64))": False,
    "E.col('at.floor').equals(1)": True,
    "E.col('at.floor').non_null()": False,
    "E.col('at.door').exists()": False,
    "E.true()": True,
    "E.false()": False,
}


def random_expectation(chance, depth):
    """Its code, and its verdict on each of `ROWS`."""
    kind = chance.choice(["compare", "null", "in"] + ["all", "any", "not", "when"] * depth)
    column, value = chance.choice("xy"), chance.randint(1, 3)
    cells = [row[column] for row in ROWS]
    if kind == "compare":
        name, test = chance.choice([("gt", operator.gt), ("lte", operator.le), ("equals", operator.eq)])
        return f"E.col('{column}').{name}({value})", [cell is None or test(cell, value) for cell in cells]
    if kind == "null":
        return f"E.col('{column}').non_null()", [cell is not None for cell in cells]
    if kind == "in":
        listed = (value, chance.choice([None, 2]))
        return f"E.col('{column}').is_in{listed}", [cell in listed for cell in cells]
    (a, first), (b, second), (c, third) = (random_expectation(chance, depth - 1) for _ in range(3))
    text, combine = {
        "all": (f"E.all({a}, {b})", lambda p, q, _: p and q),
        "any": (f"E.any({a}, {b})", lambda p, q, _: p or q),
        "not": (f"E.negate({a})", lambda p, *_: not p),
        "when": (f"E.when({a}, {b}).otherwise({c})", lambda p, q, r: q if p else r),
    }[kind]
    return text, list(map(combine, first, second, third))


def test_expectations_give_the_verdicts_of_a_model(project):
    chance = random.Random(7)
    drawn = (random_expectation(chance, 2) for _ in range(80))
    verdicts = VERDICTS | {text: all(each) for text, each in drawn}
    project.parquet("tables/raw/a.parquet", pa.Table.from_pylist(ROWS))
    checks = ", ".join(f"Check({text}, {text!r}, 'WARN')" for text in verdicts)
    code(project, copying("raw.a", "/out").replace('"/out"', f'"/out", checks=[{checks}]'))
    warnings = project.json("run")["steps"][-1]["warnings"]
    failed = {warning["message"].split("`")[1] for warning in warnings}
    assert {text: text not in failed for text in verdicts} == verdicts


def test_checks_see_whole_datasets_and_those_of_inputs_come_first(project):
    steps = """
        @incremental()
        @transform_polars(
            Output("/out", checks=Check(E.primary_key("n"), "key")),
            rows=Input("raw.a", checks=Check(E.col("n").gt(0), "positive")),
        )
        def compute(rows):
            assert rows["n"].min() > 0
            return rows
    """
    code(project, steps)
    add(project, "a", "1", 1)
    project.run()
    add(project, "a", "2", 1)
    assert "check `key` of `/out` failed" in project.error()
    add(project, "a", "2", -1)
    assert "check `positive` of `raw.a` failed" in project.error()
    assert numbers(project, "/out") == [1]
