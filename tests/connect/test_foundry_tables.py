"""Foundry's virtual tables, on a server or a mock of each kind."""

import pyarrow as pa
from systems import toml

TRANSFORM = """
@incremental(v2_semantics=True)
@transform.spark.using(
    source_table=TableInput("/Acme/people"),
    output_table=TableOutput({arguments}),
)
def to_{name}(source_table: TableTransformInput, output_table: TableTransformOutput):
    output_table.write_dataframe(source_table.dataframe())
"""


def test_a_table_input_is_written_to_each_kind_of_table_output(project, make):
    kinds = {
        "bigquery": ("bigquery", lambda it: f"BigQueryTable('acme', '{it.schema}', 'out')"),
        "external": (
            "databricks delta",
            lambda it: f"DatabricksTable('main', '{it.schema}', 'out', None, '{it.lake.url('out')}')",
        ),
        "managed": (
            "databricks iceberg",
            lambda it: f"DatabricksTable('main', '{it.schema}', 'out', 'iceberg')",
        ),
        "delta": ("delta on azure", lambda it: f"DeltaTable('{it.url('out')}')"),
        "files": ("files on s3", lambda _: "FilesTable('/out', 'parquet')"),
        "iceberg": (
            "iceberg sql",
            lambda it: f"IcebergTable('{it.namespace}.out', '{project.root.as_uri()}/warehouse')",
        ),
        "snowflake": ("snowflake", lambda it: f"SnowflakeTable('shop', '{it.schema}', 'out')"),
    }
    systems = {name: make(kind) for name, (kind, _) in kinds.items()}
    source = make("delta on disk")
    connections = {name: it.settings | {"rid": f"ri.magritte..source.{name}"} for name, it in systems.items()}
    settings = {
        "connections": connections | {"it": source.settings},
        "sources": {"raw.people": source.source("people")},
        "aliases": {"/Acme/people": "raw.people"},
    }
    project.write("tablemill.toml", "".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))

    def declare(arguments):
        transforms = (TRANSFORM.format(name=name, arguments=arguments[name]) for name in kinds)
        imports = "from transforms.api import incremental, transform\nfrom transforms.tables import *\n"
        project.write("tables/f/out.py", imports + "".join(transforms))

    declare(
        {
            name: f"'/Acme/{name}', 'ri.magritte..source.{name}', {locator(systems[name])}"
            for name, (_, locator) in kinds.items()
        }
    )
    source.add("people", pa.table({"id": [1], "name": ["one"]}))
    notes = [line.split("`") for line in project.call("run").stderr.splitlines() if "registered" in line]
    assert {name: it.rows("out") for name, it in systems.items()} == {name: [(1, "one")] for name in kinds}
    assert (project.root / "warehouse" / systems["iceberg"].namespace / "out/metadata").is_dir()

    declare({path.removeprefix("/Acme/"): repr(rid) for _, path, _, rid, _ in notes})
    source.add("people", pa.table({"id": [2], "name": ["two"]}))
    assert set(project.run().values()) == {"incremental"}
    both = [(1, "one"), (2, "two")]
    assert {name: it.rows("out") for name, it in systems.items()} == dict.fromkeys(kinds, both)
