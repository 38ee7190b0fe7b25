"""A frame's rows, as Snowpark gives them: semi-structured values are JSON text, and whole numbers `int`."""

import json
from collections.abc import Callable
from typing import Any

from tablemill._udtf.traits import quoted
from tablemill._udtf.values import from_json, to_json

from ..row import Row
from .engine import Engine
from .relation import Relation


def _conversion(kind: Any) -> Callable[[Any], Any] | None:
    if kind == "json":
        return lambda text: to_json(from_json(text), "  ")
    if isinstance(kind, dict) and kind.keys() & {"list", "struct", "map"}:
        return lambda value: to_json(value, "  ")
    if isinstance(kind, dict) and kind.get("decimal", {}).get("scale") == 0:
        return int
    return {"binary": bytearray, "uuid": str}.get(str(kind))


def _values(columns: list[dict[str, Any]], rows: list[tuple[Any, ...]]) -> list[Any]:
    conversions = [_conversion(column["type"]) for column in columns]
    if not any(conversions):
        return rows
    return [
        [
            value if convert is None or value is None else convert(value)
            for convert, value in zip(conversions, row, strict=True)
        ]
        for row in rows
    ]


def rows(engine: Engine, relation: Relation, parameters: dict[str, Any] | None) -> list[Row]:
    answer = engine.query(relation.query, parameters)
    fields = tuple(field.name for field in relation.fields)
    with engine.script():
        return [Row._make(row, fields) for row in _values(json.loads(answer.columns), answer.rows())]


def frame(engine: Engine, relation: Relation, parameters: dict[str, Any] | None) -> Any:
    import pandas as pd
    import pyarrow as pa

    from tablemill._udtf.frames import in_true_types, to_pandas

    answer = engine.query(relation.query, parameters)
    titles, columns = [field.name for field in relation.fields], json.loads(answer.columns)
    if (stream := answer.stream()) is None:
        return pd.DataFrame(columns=titles)
    table = in_true_types(pa.ipc.open_stream(stream).read_all(), columns)
    result = to_pandas(table.rename_columns(titles))
    for position, column in enumerate(columns):
        if convert := _conversion(column["type"]):
            values = [
                None if value is None else convert(value) for value in table.column(position).to_pylist()
            ]
            result.isetitem(position, pd.Series(values, dtype=object if None in values else None))
    return result


def grid(relation: Relation, rows: list[Row], max_width: int) -> str:
    """What `show` prints."""
    cells = [
        [quoted(field.name) for field in relation.fields],
        *(["NULL" if value is None else str(value) for value in row] for row in rows),
    ]
    blocks = [[cell.split("\n") for cell in row] for row in cells]
    widths = [
        min(max_width, max(len(line) for block in column for line in block)) + 2
        for column in zip(*blocks, strict=True)
    ]

    def fitted(block: list[str], line: int, width: int) -> str:
        text = block[line] if line < len(block) else ""
        return (text[: max_width - 3] + "..." if len(text) > max_width else text).ljust(width)

    def drawn(row: list[list[str]]) -> list[str]:
        lines = range(max(map(len, row)))
        return [
            "|" + "".join(f"{fitted(block, line, width)}|" for block, width in zip(row, widths, strict=True))
            for line in lines
        ]

    rule = "-" * (sum(widths) + len(widths) + 1)
    body = [line for row in blocks[1:] or [[[""]] * len(widths)] for line in drawn(row)]
    return "\n".join([rule, *drawn(blocks[0]), rule, *body, rule, ""])
