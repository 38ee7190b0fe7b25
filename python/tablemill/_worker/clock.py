"""Whether importing some files reads the clock, as far as their code shows."""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator

_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_CLOCKS = {"now", "today", "utcnow"}
# With arguments, these make or convert a given time.
_BARE_CLOCKS = {"time", "time_ns", "localtime", "gmtime"}
_MENTION = re.compile(rb"(now|today|time|time_ns)\s*\(")


def is_read_on_import(sources: list[bytes]) -> bool:
    """Calls are followed by name, into any function that these files define."""
    if not any(_MENTION.search(source) for source in sources):
        return False
    trees = []
    for source in sources:
        # The import of a broken helper may have been caught.
        with contextlib.suppress(SyntaxError, ValueError):
            trees.append(ast.parse(source))
    bodies: dict[str, list[ast.stmt]] = {}
    for tree in trees:
        for node in ast.walk(tree):
            if isinstance(node, _FUNCTION):
                bodies.setdefault(node.name, []).extend(node.body)
    pending = [[node for node in tree.body if not _is_for_scripts(node)] for tree in trees]
    while pending:
        for node in _executed(pending.pop()):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                is_bare = not node.args and not node.keywords
                is_formatted = name == "strftime" and ast.unparse(node.func) == "time.strftime"
                if name in _CLOCKS or (name in _BARE_CLOCKS and is_bare) or is_formatted:
                    return True
                if name in bodies:
                    pending.append(bodies.pop(name))
    return False


def _is_for_scripts(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _executed(statements: Iterable[ast.stmt]) -> Iterator[ast.AST]:
    """All their nodes, but for the bodies of the functions that they define."""
    pending: list[ast.AST] = list(statements)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, _FUNCTION):
            pending += [*node.decorator_list, node.args]
        else:
            pending += ast.iter_child_nodes(node)
