"""A function's packages. Nothing is installed for it: each must be there already."""

import operator
import re
from collections.abc import Iterable, Mapping
from types import ModuleType

_OURS = ("snowflake-snowpark-python", "snowflake.snowpark")
_REQUIREMENT = r"([A-Za-z0-9][\w.-]*)\s*(?:\[.*\])?\s*((?:[=!<>~]=|[<>]).*)?"
_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def by_name(packages: Iterable[str | ModuleType]) -> dict[str, str]:
    """Each requirement, by the name of its distribution."""
    requirements = (
        _distribution(each) if isinstance(each, ModuleType) else each.strip() for each in packages
    )
    return {_parsed(requirement)[0]: requirement for requirement in requirements}


def checked(requirements: Mapping[str, str]) -> list[str]:
    """The names by which the engine follows their versions."""
    wanted = {name: requirement for name, requirement in requirements.items() if name not in _OURS}
    for name, requirement in wanted.items():
        from importlib import metadata

        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            version = None
        if version is None or not all(_meets(version, *clause) for clause in _parsed(requirement)[1]):
            problem = f"version {version} is installed" if version else "it is not installed"
            raise RuntimeError(
                f"Cannot add package {requirement} because {problem}; run `pip install '{requirement}'`"
            )
    return [re.sub("[-.]", "_", name) for name in wanted]


def _distribution(module: ModuleType) -> str:
    from importlib import metadata

    if module.__name__ in _OURS:
        return _OURS[0]
    top = module.__name__.partition(".")[0]
    return metadata.packages_distributions().get(top, [top])[0]


def _parsed(requirement: str) -> tuple[str, list[tuple[str, str]]]:
    if not (match := re.fullmatch(_REQUIREMENT, requirement)):
        raise ValueError(f"'{requirement}' is not a requirement such as 'numpy' or 'numpy>=2'")
    return match[1].lower().replace("_", "-"), re.findall(r"([=!<>~]=|[<>])\s*([^,\s]+)", match[2] or "")


def _meets(version: str, comparison: str, bound: str) -> bool:
    have, want = ([int(part) for part in re.findall(r"(?:^|\.)(\d+)", text)] for text in (version, bound))
    stem = want[:-1] if comparison == "~=" else want if bound.endswith("*") else None
    width = max(len(have), len(want))
    have, want = have + [0] * (width - len(have)), want + [0] * (width - len(want))
    if comparison in _ORDERS:
        return bool(_ORDERS[comparison](have, want))
    matches = have == want if stem is None else have[: len(stem)] == stem and have >= want
    return matches != (comparison == "!=")
