"""A frame's rows, in groups."""

from collections.abc import Callable
from typing import Any

from ._internal.missing import Partial
from ._internal.relation import Relation
from .column import Column, applied, listed, named
from .dataframe import DataFrame, selections
from .types import PandasDataFrameType, StructType


class RelationalGroupedDataFrame(Partial):
    def __init__(self, frame: DataFrame, keys: list[Column]) -> None:
        self._frame, self._keys = frame, keys

    def agg(self, *exprs: Any) -> DataFrame:
        def step(relation: Relation) -> Relation:
            keys = selections(self._keys, relation)
            groups = ", ".join(str(position + 1) for position in range(len(keys)))
            return relation.select(
                keys + selections(map(named, listed(exprs)), relation), f"group by {groups or '()'}"
            )

        return self._frame._then(step)

    def count(self) -> DataFrame:
        return self.agg(applied("COUNT", lambda: "count(*)"))

    def apply_in_pandas(
        self, func: Callable[..., Any], output_schema: StructType, **options: Any
    ) -> DataFrame:
        """Gives `func` each group as a pandas frame, and gives the rows that it returns."""

        class Groups:
            def end_partition(self, frame: Any) -> Any:
                return func(frame)

        fields = self._frame.schema.fields
        function = self._frame.session.udtf._register_class(
            Groups,
            func,
            PandasDataFrameType([field.datatype for field in output_schema], output_schema.names),
            input_types=[field.datatype for field in fields],
            input_names=[field.name for field in fields],
            **options,
        )
        columns = [Column(field.name) for field in fields]
        return self._frame.select(function(*columns).over(partition_by=self._keys))

    applyInPandas = apply_in_pandas
