"""The decorators of `transforms.api`. They only record what they are told."""

import datetime
import enum
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

from tablemill.dialects.foundry.parameters import Input, Output, ValueParam

MADE = "__foundry_transforms__"
"""The variable in which a module lists the transforms that were made while it was imported."""

Function = Callable[..., Any]


class ComputeBackend(enum.Enum):
    SPARK = "SPARK"
    VELOX = "VELOX"


class Transform:
    """A function with its inputs and outputs. Calling it calls the function."""

    def __init__(self, function: Function, builder: "Builder") -> None:
        functools.update_wrapper(self, function, updated=())
        self.compute = function
        self.parameters = builder.parameters
        self.on_spark, self.frames, self.refusal = builder.on_spark, builder.frames, builder.refusal
        self.unheeded = set(builder.unheeded)
        """The options that it sets and that change nothing here, for the engine to report."""
        self.incremental: dict[str, Any] | None = None
        self.profiles: list[str] = []
        self.seconds_allowed: float | None = None
        # A factory's transforms belong to the module that calls it, which is the one to import again.
        frame = sys._getframe()
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        made = frame.f_globals.setdefault(MADE, [])
        self.file, self.line, self.position = frame.f_code.co_filename, frame.f_lineno, len(made)
        made.append(self)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.compute(*arguments, **named)

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: given for name, given in self.parameters.items() if isinstance(given, Input)}

    @property
    def outputs(self) -> dict[str, Output]:
        return {name: given for name, given in self.parameters.items() if isinstance(given, Output)}


class Builder:
    """Makes a transform. With `frames`, the function takes and returns frames of that form."""

    RETURNED = "return"

    def __init__(self, parameters: dict[str, Any], *, on_spark: bool, frames: str | None = None) -> None:
        if "ctx" in parameters:
            raise ValueError("`ctx` is the context, so no input or output can have that name")
        for name, given in parameters.items():
            if not isinstance(given, Input | Output | ValueParam):
                raise TypeError(f"`{name}` must be an `Input` or an `Output`, not {given!r}")
        self.parameters, self.on_spark, self.frames = parameters, on_spark, frames
        self.refusal: tuple[str, str] | None = None
        self.unheeded: set[str] = set()

    def __call__(self, function: Function) -> Transform:
        return Transform(function, self)

    def with_resources(self, **resources: Any) -> Self:
        self.refusal = self.refusal or _refusal_of(**resources)
        self.unheeded |= chosen(**resources)
        return self

    with_container = with_resources


def chosen(**options: Any) -> set[str]:
    return {name for name, value in options.items() if value}


def _refusal_of(
    cpu_cores: float = 2,
    memory_mb: float | None = None,
    memory_gb: float | None = None,
    gpu_type: str | None = None,
    container_image: str | None = None,
    container_tag: str | None = None,
    container_shell_command: str | None = None,
) -> tuple[str, str] | None:
    """A step can do without the resources that it asks for, but not without its container."""
    if memory_mb is not None and memory_gb is not None:
        raise ValueError("give `memory_mb` or `memory_gb`, not both")
    if container_image or container_tag or container_shell_command:
        return (
            "a transform cannot run in a container",
            "install what it needs here, and leave the container out",
        )
    return None


class _Pushdown(Builder):
    def __init__(self, warehouse: str, /, **parameters: Any) -> None:
        super().__init__(parameters, on_spark=False)
        self.refusal = (
            f"`transform.{warehouse}.using` is warehouse pushdown, which is out of scope and not supported",
            "use `transform.spark.using` or `transform.using`; their virtual tables can be in that warehouse",
        )

    def _same(self, *_: Any, **__: Any) -> Self:
        return self

    with_warehouse = with_engine = with_compute = with_dependencies = _same


class _Engine:
    def __init__(self, using: Callable[..., Builder]) -> None:
        self.using = using


class _Transforms:
    """`transform`, and the decorators below it."""

    snowflake = _Engine(functools.partial(_Pushdown, "snowflake"))
    databricks = _Engine(functools.partial(_Pushdown, "databricks"))
    bigquery = _Engine(functools.partial(_Pushdown, "bigquery"))

    def __init__(self) -> None:
        self.spark = _Engine(self)

    def __call__(self, /, **parameters: Any) -> Builder:
        return Builder(parameters, on_spark=True)

    def using(self, /, **parameters: Any) -> Builder:
        return Builder(parameters, on_spark=False)

    lightweight = using


transform = _Transforms()


def _returning(frames: str, *, on_spark: bool) -> Callable[..., Builder]:
    def decorator(output: Output, **inputs: Any) -> Builder:
        if not isinstance(output, Output) or any(isinstance(given, Output) for given in inputs.values()):
            raise TypeError("a transform that returns its result takes one `Output`, before its inputs")
        return Builder({Builder.RETURNED: output, **inputs}, on_spark=on_spark, frames=frames)

    return decorator


transform_df = _returning("spark", on_spark=True)
transform_pandas = _returning("pandas", on_spark=True)
transform_polars = _returning("polars", on_spark=False)


def _below(name: str, target: Any) -> Transform:
    if not isinstance(target, Transform):
        raise TypeError(f"`@{name}` must stand above a transform's decorator")
    return target


def lightweight(target: Transform | None = None, /, **resources: Any) -> Any:
    refused = _refusal_of(**resources)

    def decorate(target: Transform) -> Transform:
        if _below("lightweight", target).frames == "spark":
            raise TypeError("`@lightweight` has no Spark, so it cannot stand above `transform_df`")
        target.on_spark, target.refusal = False, target.refusal or refused
        target.unheeded |= chosen(**resources)
        return target

    return decorate if target is None else decorate(target)


def configure(
    profile: str | Sequence[str] | None = None,
    allowed_run_duration: datetime.timedelta | None = None,
    run_as_user: bool = False,
    backend: ComputeBackend = ComputeBackend.SPARK,
    checkpoint_outputs: Any = None,
) -> Callable[[Transform], Transform]:
    def decorate(target: Transform) -> Transform:
        if not _below("configure", target).on_spark:
            raise TypeError("`@configure` is for Spark transforms only")
        target.profiles = [profile] if isinstance(profile, str) else list(profile or ())
        target.seconds_allowed = allowed_run_duration.total_seconds() if allowed_run_duration else None
        target.unheeded |= chosen(
            run_as_user=run_as_user,
            backend=backend != ComputeBackend.SPARK,
            checkpoint_outputs=checkpoint_outputs,
        )
        return target

    return decorate


def incremental(
    require_incremental: bool = False,
    semantic_version: int = 1,
    snapshot_inputs: Sequence[str] | None = None,
    allow_retention: bool = False,
    strict_append: bool = False,
    v2_semantics: bool = False,
) -> Callable[[Transform], Transform]:
    if callable(require_incremental):
        raise TypeError("write `@incremental()`, with its brackets")
    if not isinstance(semantic_version, int):
        raise TypeError(f"`semantic_version` must be a whole number, not {semantic_version!r}")

    def decorate(target: Transform) -> Transform:
        _below("incremental", target).incremental = {
            "require_incremental": bool(require_incremental),
            "semantic_version": int(semantic_version),
            "snapshot_inputs": [snapshot_inputs]
            if isinstance(snapshot_inputs, str)
            else [*(snapshot_inputs or ())],
            "strict_append": strict_append,
        }
        target.unheeded |= chosen(allow_retention=allow_retention)
        return target

    return decorate
