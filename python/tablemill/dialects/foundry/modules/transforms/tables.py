"""Virtual tables."""

from tablemill.dialects.foundry.inputs import LightweightInput, TransformInput
from tablemill.dialects.foundry.outputs import LightweightOutput, TransformOutput
from tablemill.dialects.foundry.parameters import (
    BigQueryTable,
    DatabricksTable,
    DeltaTable,
    FilesTable,
    IcebergTable,
    SnowflakeTable,
    Table,
    TableInput,
    TableOutput,
)

TableTransformInput = IncrementalTableTransformInput = TransformInput
TableTransformOutput = TransformOutput
TableLightweightInput = IcebergInput = LightweightInput
TableLightweightOutput = IcebergOutput = LightweightOutput
# For annotations only, so that a file gets as far as the error about pushdown.
SnowflakeInput = SnowparkConnectInput = DatabricksInput = IbisInput = LightweightInput
SnowflakeOutput = SnowparkConnectOutput = DatabricksOutput = IbisOutput = LightweightOutput
