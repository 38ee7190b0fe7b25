"""What can be told of a handler class by looking at it."""

import dis
import inspect
import re
import types
import typing
from collections.abc import Iterator
from typing import Any

BATCH_ROWS = 16_384
"""How many rows a `process` that takes frames gets at once, unless it asks for another number."""

_SETTERS = {"setattr", "vars", "__dict__", "__setattr__", "cached_property"}


def keeps_no_state(handler: type) -> bool:
    """Whether no row can leave a trace for the next. It errs towards no, which costs only speed."""
    members = [
        member for base in handler.__mro__[:-1] for name, member in vars(base).items() if not _is_own(name)
    ]
    seen: set[Any] = set()
    return all(_is_inert(member, seen) for member in members)


def _is_own(name: str) -> bool:
    """Whether Python, and not the class's author, put it there."""
    return name.startswith("__") and name not in ("__init__", "__new__", "__slots__")


def _is_inert(member: Any, seen: set[Any]) -> bool:
    """Whether it is a constant, or a function that changes nothing and uses only inert things."""
    member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    if not inspect.isfunction(member):
        return _is_constant(member) or inspect.isbuiltin(member)
    if member in seen:
        return True
    seen.add(member)
    used = [*map(_held, member.__closure__ or ()), *(member.__defaults__ or ())]
    for step in _instructions(member.__code__):
        name = step.argval if isinstance(step.argval, str) else ""
        is_outer = step.opname == "STORE_DEREF" and name in member.__code__.co_freevars
        if step.opname in ("STORE_ATTR", "STORE_GLOBAL") or is_outer or name in _SETTERS:
            return False
        if step.opname == "LOAD_GLOBAL":
            used.append(member.__globals__.get(name))
    return all(_is_inert(each, seen) for each in used)


def _held(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        # Not assigned yet, so it may become anything.
        return cell


def _is_constant(value: Any) -> bool:
    plain = (str, bytes, int, float, frozenset, tuple, type, types.ModuleType, re.Pattern)
    return value is None or isinstance(value, plain)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def without_none(hint: Any) -> Any:
    """`X` for `X | None`. Any other union is refused."""
    if typing.get_origin(hint) not in (typing.Union, types.UnionType):
        return hint
    choices = [choice for choice in typing.get_args(hint) if choice is not type(None)]
    if len(choices) > 1:
        raise TypeError(f"invalid type {hint}: a column has one type, so only `Optional` may join two")
    return choices[0]


def quoted(name: str) -> str:
    """A name, for SQL."""
    return '"' + name.replace('"', '""') + '"'
