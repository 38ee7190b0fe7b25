from transforms.api import incremental, transform
from transforms.tables import DeltaTable, TableInput, TableOutput, TableTransformInput, TableTransformOutput

LAKE = "ri.magritte..source.7c2e9d40-1b6f-4e58-a3d2-90f1c4b8e675"


@incremental(v2_semantics=True)
@transform.spark.using(
    source_table=TableInput("/Airline/clean/flights"),
    output_table=TableOutput("/Airline/exports/late", LAKE, DeltaTable("late_flights")),
)
def compute(source_table: TableTransformInput, output_table: TableTransformOutput):
    output_table.write_dataframe(source_table.dataframe().where("delay > 15"))
