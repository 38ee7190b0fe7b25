"""Snowflake's tables as the project's: a schema is a collection, and a database plays no part."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tablemill._udtf.traits import quoted

from ..exceptions import SnowparkSQLException
from ..row import Row
from ..types import DataType, StructType
from . import expressions, names, typing_rules
from .engine import Engine
from .relation import Field, Relation
from .stages import Stages, exact_path


class Tables:
    def __init__(self, engine: Engine, stages: Stages, schema: str) -> None:
        self._engine, self._stages, self._schema = engine, stages, schema

    def _locate(self, name: str | Iterable[str]) -> tuple[str, bool | None]:
        """The project's name for it, and whether it is temporary; `None` if it does not exist."""
        *qualifiers, table = (part.lower() if part == part.upper() else part for part in names.parts(name))
        schema = qualifiers[-1] if qualifiers else self._schema.lower()
        choices = [f"{schema}.{table}", *[table] * (schema in ("public", self._schema.lower()))]
        with self._engine.script() as script:
            found = [(choice, script.is_temporary(choice)) for choice in choices]
        return next((each for each in found if each[1] is not None), found[-1 if schema == "public" else 0])

    def exists(self, name: str | Iterable[str]) -> bool:
        return self._locate(name)[1] is not None

    def _described(self, table: str) -> tuple[str, list[dict[str, Any]]]:
        query = f"from {'.'.join(map(quoted, table.split('.', 1)))}"
        return query, self._engine.describe(query)

    def read(self, name: str | Iterable[str]) -> Relation:
        """The project's columns count as written without quotes. A temporary table keeps its exact names."""
        table, is_temporary = self._locate(name)
        query, columns = self._described(table)
        return Relation(
            query,
            [Field(column["name"] if is_temporary else names.folded(column["name"])) for column in columns],
        )

    def save(
        self,
        name: str | Iterable[str],
        relation: Relation,
        clash: str,
        *,
        lasting: bool,
        by_name: bool = False,
    ) -> None:
        table, is_temporary = self._locate(name)
        items = [(value, field.name) for value, field in relation.everything()]
        if clash == "append" and is_temporary is not None:
            items = self._fitted(table, relation, by_name=by_name)
        values = ", ".join(f"{value} as {quoted(title)}" for value, title in items)
        query = f"select {values} from {relation.source()}"
        with self._engine.script() as script:
            script.save_table(table, query, lasting, clash)
        if clash == "replace" or is_temporary is None:
            self.load_history(name).unlink(missing_ok=True)

    def append(self, name: str, relation: Relation, *, by_name: bool = False) -> int:
        """To a table that must exist. Gives the number of rows that were added."""
        count = f"select count(*) {self.read(name).query}"
        [(before,)] = self._engine.query(count).rows()
        self.save(name, relation, "append", lasting=True, by_name=by_name)
        [(after,)] = self._engine.query(count).rows()
        return int(after - before)

    def _fitted(self, table: str, relation: Relation, *, by_name: bool) -> list[tuple[str, str]]:
        """The relation's values under the table's names, and cast to its types, as `insert` does."""
        columns = self._described(table)[1]
        given = {field.name.upper(): value for value, field in relation.everything()}
        if by_name and (unknown := given.keys() - {column["name"].upper() for column in columns}):
            raise SnowparkSQLException(f"invalid identifier '{min(unknown)}'")
        if not by_name and len(columns) != len(relation.fields):
            raise SnowparkSQLException(
                f"Insert value list does not match column list expecting {len(columns)} but got "
                f"{len(relation.fields)}"
            )
        values = (
            [given.get(column["name"].upper(), "null") for column in columns]
            if by_name
            else [value for value, _ in relation.everything()]
        )
        return [
            (_as_column(value, column["type"]), column["name"])
            for value, column in zip(values, columns, strict=True)
        ]

    def drop(self, name: str | Iterable[str]) -> None:
        table = self._locate(name)[0]
        with self._engine.script() as script:
            script.drop_table(table)

    def load_history(self, name: str | Iterable[str]) -> Path:
        """The file that lists what `COPY INTO` has loaded into a table."""
        table, is_temporary = self._locate(name)
        return (
            (self._stages.scratch() if is_temporary else self._engine.store)
            / "loaded"
            / quote(table.lower(), safe="")
        )

    def of_rows(self, data: Any, schema: StructType | Sequence[str] | None) -> Relation:
        """Rows that the script holds. They go through a file, since a query is no place for many."""
        rows, titles = _rows_and_names(data)
        if schema is not None:
            titles = [
                names.exact(name) for name in (schema.names if isinstance(schema, StructType) else schema)
            ]
        if not titles or (not rows and not isinstance(schema, StructType)):
            raise ValueError("Cannot infer schema from empty data")
        if (wrong := next((row for row in rows if len(row) != len(titles)), None)) is not None:
            raise ValueError(
                f"{len(titles)} fields are required by the schema, but the row {wrong!r} has {len(wrong)}."
            )
        datatypes: list[DataType] = (
            [field.datatype for field in schema]
            if isinstance(schema, StructType)
            else [typing_rules.of_values([row[at] for row in rows]) for at in range(len(titles))]
        )
        path = self._stages.scratch() / f"{os.urandom(8).hex()}.jsonl"
        with path.open("w") as file:
            file.writelines(
                f"{json.dumps(dict(enumerate(map(expressions.text_of, row, datatypes))))}\n" for row in rows
            )
        texts = ", ".join(f"'{at}': 'VARCHAR'" for at in range(len(titles)))
        values = ", ".join(f'cast("{at}" as {datatype._engine})' for at, datatype in enumerate(datatypes))
        options = "format = 'newline_delimited', hive_partitioning = false"
        source = f"read_json({exact_path(path)}, columns = {{{texts}}}, {options})"
        return Relation(
            f"select {values} from {source}",
            [
                Field(title, datatype if datatype._engine == "JSON" else None)
                for title, datatype in zip(titles, datatypes, strict=True)
            ],
        )


def _as_column(value: str, kind: Any) -> str:
    if isinstance(kind, dict) and kind.keys() & {"list", "struct", "map"}:
        return value
    return expressions.cast(value, typing_rules.of_engine(kind))


def _rows_and_names(data: Any) -> tuple[list[Sequence[Any]], list[str]]:
    if hasattr(data, "itertuples"):
        with_nulls = data.astype(object).where(data.notna(), None)
        return with_nulls.to_numpy().tolist(), [names.unquote_if_quoted(str(name)) for name in data.columns]
    if not isinstance(data, list | tuple) or isinstance(data, Row):
        raise TypeError(
            "create_dataframe() function only accepts data as a list, tuple or a pandas DataFrame."
        )
    rows = [row if isinstance(row, list | tuple | dict) else [row] for row in data]
    first = rows[0] if rows else ()
    if labels := list(first) if isinstance(first, dict) else getattr(first, "_fields", None):
        return [_by_labels(row, labels) for row in rows], list(map(names.exact, labels))
    return list(map(list, rows)), [f"_{at + 1}" for at in range(len(first))]


def _by_labels(row: Any, labels: Sequence[str]) -> Sequence[Any]:
    given = (
        row if isinstance(row, dict) else dict(zip(getattr(row, "_fields", None) or labels, row, strict=True))
    )
    if given.keys() != set(labels):
        raise ValueError(f"The row {row!r} does not have the fields {list(labels)} of the first.")
    return [given[label] for label in labels]
