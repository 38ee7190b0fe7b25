"""What Tabsdata's API raises."""

from typing import NoReturn

from tablemill._errors import Error


class ApiException(Error):
    """A wrong argument to a decorator, a connector or a frame."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(
            f"{message}; {hint}" if hint else message, {"kind": "step", "message": message, "hint": hint}
        )


def out_of_scope(what: str, instead: str) -> NoReturn:
    raise ApiException(f"Tablemill does not support {what}, which is out of its scope", instead)


def texts(name: str, values: object, *, empty: bool = False) -> list[str]:
    """`values`, if it is a list of texts."""
    if (
        not isinstance(values, list)
        or not all(isinstance(value, str) for value in values)
        or not (values or empty)
    ):
        raise ApiException(f"`{name}` must be a list of texts{'' if empty else ', and not empty'}")
    return values
