"""The class that a parameter's annotation names."""

import ast
import inspect
import types
import typing
from typing import Any

from tablemill._frames import class_name


def annotated_class(annotation: Any, namespace: dict[str, Any], tree: ast.Module) -> str | None:
    """Its name, such as `polars.LazyFrame`; `None` for no annotation. `X | None` counts as `X`."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return annotated_class(_evaluate(annotation, namespace, tree), namespace, tree)
    if annotation is inspect.Parameter.empty or annotation is Any:
        return None
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    choices = [argument for argument in arguments if argument is not type(None)]
    if origin is typing.Annotated or (origin in (typing.Union, types.UnionType) and len(choices) == 1):
        return annotated_class(choices[0], namespace, tree)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(str(annotated_class(choice, namespace, tree)) for choice in choices)
    return class_name(origin or annotation) if isinstance(origin or annotation, type) else repr(annotation)


def _evaluate(text: str, namespace: dict[str, Any], tree: ast.Module) -> Any:
    """Runs the import that a name needs if the file has it only under `TYPE_CHECKING`."""
    scope = dict(namespace)
    missing = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)} - scope.keys()
    for node in ast.walk(tree) if missing else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            bound = {alias.asname or alias.name.partition(".")[0] for alias in node.names}
            if bound & missing:
                exec(compile(ast.Module([node], []), namespace["__file__"], "exec"), scope)
    return eval(text, scope)
