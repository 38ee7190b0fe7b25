"""A lazy query. Nothing is compiled or run until its rows or its columns are asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ._internal import names, results, typing_rules
from ._internal.missing import refuse_options, unsupported
from ._internal.relation import Field, Relation
from .column import Column, ColumnOrName, listed, named, ordering
from .dataframe_writer import DataFrameWriter
from .row import Row
from .table_function import TableFunctionCall, call_of
from .types import StructField, StructType

if TYPE_CHECKING:
    from .relational_grouped_dataframe import RelationalGroupedDataFrame
    from .session import Session

Parameters = dict[str, Any] | None


class DataFrame:
    def __init__(self, session: "Session", compile: Callable[[], Relation]) -> None:
        self.session = session
        self._compile = compile

    def _then(self, step: Callable[[Relation], Relation]) -> "DataFrame":
        return DataFrame(self.session, lambda: step(self._compile()))

    def _followed_by(self, clause: Callable[[Relation], str]) -> "DataFrame":
        return self._then(lambda relation: relation.select(relation.everything(), clause(relation)))

    @property
    def columns(self) -> list[str]:
        return [names.shown(field.name) for field in self._compile().fields]

    @property
    def schema(self) -> StructType:
        relation = self._compile()
        described = self.session._engine.describe(relation.query)
        return StructType(
            StructField(names.shown(name), declared or typing_rules.of_engine(column["type"]))
            for (name, declared), column in zip(relation.fields, described, strict=True)
        )

    def col(self, col_name: str) -> Column:
        return Column(col_name)

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, list | tuple):
            return self.select(item)
        return Column(self.columns[item] if isinstance(item, int) else item)

    def __getattr__(self, name: str) -> Column:
        if name.startswith("_") or name.upper() not in self.columns:
            raise unsupported(f"`{name}` is no column of this frame, and `DataFrame.{name}`")
        return Column(name)

    def select(self, *cols: Any) -> "DataFrame":
        """Columns, names, and at most one call, which stands for all the columns of its function."""
        items = [
            call_of(item) if isinstance(item, TableFunctionCall) else named(item) for item in listed(cols)
        ]
        if not items:
            raise ValueError("The input of select() cannot be empty")
        if sum(isinstance(item, TableFunctionCall) for item in items) > 1:
            raise ValueError("At most one table function can be called inside a select().")

        def step(relation: Relation) -> Relation:
            selected, joined = [], ""
            for item in items:
                if isinstance(item, TableFunctionCall):
                    joined, added = item._joined(self.session._engine, relation)
                selected += added if isinstance(item, TableFunctionCall) else selection(item, relation)
            return relation.select(selected, joined)

        frame = self._then(step)
        if any(isinstance(item, TableFunctionCall) and item._aliases is not None for item in items):
            # Snowpark counts the aliases here, and not when the frame is used.
            frame._compile()
        return frame

    def join_table_function(
        self, func: Any, *func_arguments: ColumnOrName, **func_named_arguments: ColumnOrName
    ) -> "DataFrame":
        return self.select("*", call_of(func, *func_arguments, **func_named_arguments))

    def with_column(self, col_name: str, col: Column | TableFunctionCall) -> "DataFrame":
        """The new column comes last, also where it replaces one."""
        frame = self.select(
            "*", (call_of(col) if isinstance(col, TableFunctionCall) else col).alias(col_name)
        )

        def without_old(relation: Relation) -> Relation:
            *old, new = relation.everything()
            return relation.select([*(item for item in old if item[1].name != new[1].name), new])

        return frame._then(without_old)

    withColumn = with_column

    def drop(self, *cols: Any) -> "DataFrame":
        dropped = {named(column)._source for column in listed(cols)}
        return self._then(
            lambda relation: relation.select(
                [item for item in relation.everything() if item[1].name not in dropped]
            )
        )

    def to_df(self, *names: Any) -> "DataFrame":
        def renamed(relation: Relation) -> Relation:
            titles = [named(name)._name for name in listed(names)]
            if len(titles) != len(relation.fields):
                raise ValueError(
                    f"The number of columns doesn't match: {len(relation.fields)} and {len(titles)} names."
                )
            return Relation(
                relation.query,
                [field._replace(name=title) for field, title in zip(relation.fields, titles, strict=True)],
            )

        return self._then(renamed)

    toDF = to_df

    def filter(self, expr: Column | str) -> "DataFrame":
        """A text is a condition in Snowflake's SQL."""
        if isinstance(expr, Column):
            return self._followed_by(lambda relation: f"where {expr._sql(relation)}")
        from ._internal import translate

        return self._followed_by(lambda relation: f"where {translate.condition(expr, relation)}")

    where = filter

    def sort(self, *cols: Any, ascending: bool | int | Sequence[bool | int] | None = None) -> "DataFrame":
        keys = list(map(named, listed(cols)))
        if not keys:
            raise ValueError("sort() needs at least one sort expression.")
        if ascending is not None:
            flags = ascending if isinstance(ascending, Sequence) else [ascending] * len(keys)
            keys = [key.asc() if flag else key.desc() for key, flag in zip(keys, flags, strict=True)]
        return self._followed_by(lambda relation: f"order by {ordering(keys, relation)}")

    order_by = orderBy = sort

    def limit(self, n: int, offset: int = 0) -> "DataFrame":
        return self._followed_by(lambda _: f"limit {n:d} offset {offset:d}")

    def group_by(self, *cols: Any) -> "RelationalGroupedDataFrame":
        from .relational_grouped_dataframe import RelationalGroupedDataFrame

        return RelationalGroupedDataFrame(self, list(map(named, listed(cols))))

    groupBy = group_by

    def collect(self, *, statement_params: Parameters = None, **options: Any) -> list[Row]:
        refuse_options("collect", options)
        return results.rows(self.session._engine, self._compile(), statement_params)

    def to_local_iterator(self, *, statement_params: Parameters = None) -> Iterator[Row]:
        return iter(self.collect(statement_params=statement_params))

    def to_pandas(self, *, statement_params: Parameters = None) -> Any:
        return results.frame(self.session._engine, self._compile(), statement_params)

    toPandas = to_pandas

    def count(self, *, statement_params: Parameters = None) -> int:
        counted = self._then(lambda relation: relation.select([("count(*)", Field("COUNT"))]))
        return int(counted.collect(statement_params=statement_params)[0][0])

    def show(self, n: int = 10, max_width: int = 50, *, statement_params: Parameters = None) -> None:
        relation = self.limit(n)._compile()
        print(
            results.grid(relation, results.rows(self.session._engine, relation, statement_params), max_width)
        )

    @property
    def write(self) -> DataFrameWriter:
        return DataFrameWriter(self)


def selection(column: Column, relation: Relation) -> list[tuple[str, Field]]:
    if column._source == "*":
        return relation.everything()
    declared = column._source and relation.fields[relation.position(column._source)].declared
    return [(column._sql(relation), Field(column._name, declared or None))]


def selections(columns: Iterable[Column], relation: Relation) -> list[tuple[str, Field]]:
    return [item for column in columns for item in selection(column, relation)]
