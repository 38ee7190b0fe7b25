"""Table functions: classes that SQL calls as `table(f(…))`. The loop itself is in `crates/udtf`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from tablemill._transform import register

Class = TypeVar("Class", bound=type)
Columns = str | Mapping[str, Any] | Sequence[str]

REGISTRY = "__tablemill_table_functions__"


class Marked(NamedTuple):
    handler: type
    line: int
    name: str | None
    columns: Columns | None
    inputs: Mapping[str, Any] | None
    strict: bool
    independent: bool | None
    batch_rows: int | None


@overload
def udtf(handler: Class, /) -> Class: ...
@overload
def udtf(
    *,
    name: str | None = None,
    columns: Columns | None = None,
    inputs: Mapping[str, Any] | None = None,
    strict: bool = False,
    independent: bool | None = None,
    batch_rows: int | None = None,
) -> Callable[[Class], Class]: ...
def udtf(
    handler: Any = None,
    /,
    *,
    name: str | None = None,
    columns: Columns | None = None,
    inputs: Mapping[str, Any] | None = None,
    strict: bool = False,
    independent: bool | None = None,
    batch_rows: int | None = None,
) -> Any:
    """Makes a class a table function, which SQL anywhere in the project can call.

    Each partition gets a new instance. `process` is called for each row and `end_partition` after the
    last; both yield tuples. A method whose parameter is annotated `pandas.DataFrame` or `pyarrow.Table`
    takes and gives frames. The class is returned as it is, so tests can call it.

    Args:
        name: Its name in SQL. By default `SplitWords` is `split_words`, and also `splitwords`.
        columns: What it gives: `"word text, n int"`, `{"word": str, "n": "int"}`, or names for the types
            in a return hint. Not needed with a hint such as `Iterator[Word]`, for a `NamedTuple`.
        inputs: The types of its parameters, in place of hints. For frames, their columns.
        strict: Whether a row with a null argument gives one row of nulls, in place of a call.
        independent: Whether rows may go to different instances when a call has no `partition by`.
            By default they may if the class sets no attributes.
        batch_rows: The most rows that `process` gets in one frame.
    """

    def mark(handler: Class) -> Class:
        if not isinstance(handler, type):
            raise TypeError('tm.udtf marks a class, and takes options by keyword, as in columns="word text"')
        register(
            REGISTRY,
            lambda line: Marked(handler, line, name, columns, inputs, strict, independent, batch_rows),
        )
        return handler

    return mark if handler is None else mark(handler)
