"""Writing Foundry code into a project."""

import textwrap

import pyarrow as pa
import pytest

HEADER = """
import polars as pl
from transforms import expectations as E
from transforms.api import *
from transforms.tables import *
"""
SETUP = "setup(entry_points={'transforms.pipelines': ['root = myproject.pipeline:my_pipeline']})"
PIPELINE = """
from transforms.api import Pipeline
from myproject import datasets
my_pipeline = Pipeline()
my_pipeline.discover_transforms(datasets)
"""
PACKAGE = "transforms-python/src/myproject"


@pytest.fixture
def no_java(project):
    """So that a transform fails if it starts Spark."""
    project.env["JAVA_HOME"] = str(project.root / "no-java")


def code(project, text, file="tables/f/steps.py"):
    project.write(file, HEADER + textwrap.dedent(text))


def repository(project, **modules):
    project.write("transforms-python/src/setup.py", SETUP)
    project.write(f"{PACKAGE}/__init__.py", "")
    project.write(f"{PACKAGE}/datasets/__init__.py", "")
    project.write(f"{PACKAGE}/pipeline.py", PIPELINE)
    for name, text in modules.items():
        code(project, text, f"{PACKAGE}/datasets/{name}.py")


def add(project, table, name, *numbers):
    project.parquet(f"tables/raw/{table}/{name}.parquet", pa.table({"n": pa.array(numbers, pa.int64())}))


def numbers(project, table):
    return [n for (n,) in project.rows(f'select n from "{table}" order by n')]


def copying(source, target, modifiers=""):
    return f"""
{modifiers}
@transform_polars(Output("{target}"), rows=Input("{source}"))
def compute(rows):
    return rows
"""
