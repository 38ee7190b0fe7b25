"""The module that handlers in files and in SQL import."""

from collections.abc import Callable
from typing import TypeVar

Method = TypeVar("Method")


def vectorized(input: type, max_batch_size: int | None = None) -> Callable[[Method], Method]:
    """Has a method take frames."""

    def mark(method: Method) -> Method:
        vars(method).update(_sf_vectorized_input=input, _sf_max_batch_size=max_batch_size)
        return method

    return mark
