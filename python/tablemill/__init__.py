"""Tablemill, a build system for tables.

Steps are functions marked with `transform`, and table functions are classes marked with `udtf`.
From a notebook or a script, `open` gives a project.
"""

# The command imports this package first, so nothing else is loaded until it is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tablemill._context import Context
    from tablemill._errors import Error, ProjectError, RunError, UsageError
    from tablemill._files import Files, Object
    from tablemill._project import Project, Report, open
    from tablemill._transform import UNCHANGED, transform
    from tablemill._udtf import udtf

    __version__: str

__all__ = [
    "UNCHANGED",
    "Context",
    "Error",
    "Files",
    "Object",
    "Project",
    "ProjectError",
    "Report",
    "RunError",
    "UsageError",
    "open",
    "transform",
    "udtf",
]

_HOMES = {
    "_transform": ("UNCHANGED", "transform"),
    "_udtf": ("udtf",),
    "_context": ("Context",),
    "_files": ("Files", "Object"),
    "_errors": ("Error", "ProjectError", "RunError", "UsageError"),
    "_project": ("Project", "Report", "open"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "__version__":
            return import_module("tablemill._core").VERSION
        if name == "dialects":
            return import_module("tablemill.dialects")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"tablemill.{home}"), name))
        raise AttributeError(f"module 'tablemill' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
