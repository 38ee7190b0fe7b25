"""Transforms, their inputs and outputs, and pipelines."""

from tablemill.dialects.filesystem import FileStatus, FileSystem
from tablemill.dialects.foundry.context import TransformContext
from tablemill.dialects.foundry.decorators import (
    ComputeBackend,
    Transform,
    configure,
    incremental,
    lightweight,
    transform,
    transform_df,
    transform_pandas,
    transform_polars,
)
from tablemill.dialects.foundry.frames import SchemaMismatchError
from tablemill.dialects.foundry.inputs import LightweightInput, TransformInput
from tablemill.dialects.foundry.outputs import LightweightOutput, TransformOutput
from tablemill.dialects.foundry.parameters import (
    Check,
    Input,
    Markings,
    OrgMarkings,
    Output,
    ValueParam,
    dataset_set,
)
from tablemill.dialects.foundry.pipeline import Pipeline

ContainerTransform = Transform
IncrementalTransformContext = LightweightContext = TransformContext
IncrementalTransformInput = TableTransformInput = IncrementalTableTransformInput = TransformInput
IncrementalTransformOutput = TransformOutput
IncrementalLightweightInput = LightweightInput
IncrementalLightweightOutput = LightweightOutput
BooleanParam = FloatParam = IntegerParam = StringParam = ValueParam
InputSet = OutputSet = dataset_set
