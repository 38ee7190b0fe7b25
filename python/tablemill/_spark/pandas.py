"""Keeps values exact between Spark and pandas, where no setting of Spark's does."""

import functools
from typing import Any

from pyspark import cloudpickle

from tablemill._errors import refusal
from tablemill._frames.results import frame_class
from tablemill._spark import casts

_EXACT_IN_FLOAT = 2**53

cloudpickle.register_pickle_by_value(casts)


def adapt_classic() -> None:
    from pyspark.sql import SparkSession, udf
    from pyspark.sql.classic.dataframe import DataFrame

    wrap = udf._wrap_function

    def wrap_checked(context: Any, function: Any, *rest: Any, **options: Any) -> Any:
        return wrap(context, casts.Checked(function), *rest, **options)

    udf._wrap_function = wrap_checked
    _adapt_driver(SparkSession, DataFrame)


def adapt_connect() -> None:
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.expressions import PythonUDF
    from pyspark.sql.connect.session import SparkSession

    initialize = PythonUDF.__init__

    def initialize_checked(self: Any, *arguments: Any, **options: Any) -> None:
        initialize(self, *arguments, **options)
        self._func = casts.Checked(self._func)

    PythonUDF.__init__ = initialize_checked
    _adapt_driver(SparkSession, DataFrame)


def _adapt_driver(session_class: Any, dataframe_class: Any) -> None:
    create, to_pandas = session_class.createDataFrame, dataframe_class.toPandas

    @functools.wraps(create)
    def create_checked(session: Any, data: Any, *rest: Any, **options: Any) -> Any:
        frame = create(session, data, *rest, **options)
        if frame_class(data) == "pandas.DataFrame":
            casts.check(data, frame.schema)
        return frame

    @functools.wraps(to_pandas)
    def to_pandas_exactly(frame: Any) -> Any:
        result = to_pandas(frame)
        fields = enumerate(frame.schema.fields)
        rounded = [at for at, field in fields if _may_be_rounded(result.iloc[:, at], field)]
        return _with_exact_integers(frame, rounded, to_pandas) if rounded else result

    session_class.createDataFrame, dataframe_class.toPandas = create_checked, to_pandas_exactly


def _may_be_rounded(values: Any, field: Any) -> bool:
    """`toPandas` gives whole numbers beside a null as floats. In a nested value, that is refused."""
    if field.dataType.typeName() == "long":
        return bool(values.dtype.kind == "f" and values.abs().max() >= _EXACT_IN_FLOAT)
    if casts.holds(field.dataType, ("long",)):
        for cell in values:
            for value, name in casts.leaves(cell, field.dataType):
                if name == "long" and isinstance(value, float) and abs(value) >= _EXACT_IN_FLOAT:
                    raise refusal(
                        f"column `{field.name}` holds a whole number near {value:.0f} beside a null, "
                        "which `toPandas()` would round",
                        "use `.toArrow().to_pandas(types_mapper=pd.ArrowDtype)`",
                    )
    return False


def _with_exact_integers(frame: Any, positions: list[int], to_pandas: Any) -> Any:
    """Fetches the frame again, with these columns as text, and gives them pandas' type `Int64`."""
    import pandas as pd

    numbered = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    result = to_pandas(
        numbered.withColumns({f"c{at}": numbered[f"c{at}"].cast("string") for at in positions})
    )
    for at in positions:
        result[f"c{at}"] = pd.array(
            [None if pd.isna(text) else int(text) for text in result[f"c{at}"]], "Int64"
        )
    result.columns = frame.columns
    return result
