"""What `Session.sql` does with a statement. Queries go to `translate`; the rest is carried out here."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tablemill._udtf.traits import quoted

from ..exceptions import SnowparkSQLException
from ..types import LongType, StringType, StructField, StructType
from . import copy_into, function_statements, names, typing_rules
from .missing import unsupported
from .relation import Field, Relation
from .words import Words, unquoted

if TYPE_CHECKING:
    from ..session import Session

Result = str | tuple[list[str], list[Any]]
"""A status, or the names of some columns and their rows. A name that starts with `#` is of a number."""


def lazily(session: "Session", sql: str, params: Sequence[Any]) -> Callable[[], Relation]:
    """A query is compiled whenever it is used. Any other statement is carried out on its first use."""
    if Words(sql).peek() in ("SELECT", "WITH", "("):
        return lambda: _query(session, sql, params)
    return functools.cache(lambda: _relation(session, _carry_out(session, Words(sql), params)))


def _query(session: "Session", sql: str, params: Sequence[Any]) -> Relation:
    from . import translate

    query = translate.query(session, sql, params)
    return Relation(query, [Field(column["name"]) for column in session._engine.describe(query)])


def _relation(session: "Session", result: Result) -> Relation:
    titles, rows = (["status"], [[result]]) if isinstance(result, str) else result
    fields = (
        StructField(quoted(title.lstrip("#")), LongType() if title[0] == "#" else StringType())
        for title in titles
    )
    return session._tables.of_rows(rows, StructType(fields))


def _carry_out(session: "Session", words: Words, params: Sequence[Any]) -> Result:
    if words.skip("INSERT INTO"):
        return _insert(session, words, params)
    if words.skip("CREATE"):
        return _create(session, words, params)
    if words.skip("DROP"):
        return _drop(session, words)
    if words.skip("DESCRIBE FUNCTION", "DESC FUNCTION"):
        return function_statements.describe(session, words)
    if words.skip("LIST", "LS"):
        return _list(session, words)
    if words.skip("COPY INTO"):
        return copy_into.load(session, words)
    raise unsupported(f"the statement `{' '.join(words.rest().upper().split()[:2])}`")


def _create(session: "Session", words: Words, params: Sequence[Any]) -> Result:
    replaces, is_secure = words.skip("OR REPLACE"), words.skip("SECURE")
    is_temporary = words.skip("TEMPORARY", "TEMP", "VOLATILE")
    is_secure |= words.skip("SECURE")
    words.skip("TRANSIENT")
    if (kind := words.take().upper()) not in ("FUNCTION", "STAGE", "TABLE"):
        raise unsupported(f"the statement `CREATE {kind}`")
    keeps = words.skip("IF NOT EXISTS")
    if keeps and replaces:
        raise SnowparkSQLException("options OR REPLACE and IF NOT EXISTS are incompatible.")
    name, clash = words.take(), "replace" if replaces else "keep" if keeps else "fail"
    if kind == "FUNCTION":
        function_statements.create(session, words, name, clash, lasting=not is_temporary, secure=is_secure)
    elif kind == "STAGE":
        _create_stage(session, words, name, clash, is_temporary)
    else:
        session._tables.save(name, _first_rows(session, words, params), clash, lasting=not is_temporary)
    return f"{kind.title()} {names.parts(name)[-1]} successfully created."


def _create_stage(session: "Session", words: Words, name: str, clash: str, is_temporary: bool) -> None:
    while words:
        if (setting := words.setting()[0]) not in ("COMMENT", "DIRECTORY", "ENCRYPTION"):
            raise unsupported(f"`{setting}` on a stage")
    if session._stages.split(name)[0].exists():
        if clash == "keep":
            return
        # Snowflake would hide the lasting stage for a while; here the two would be one folder.
        if clash == "fail" or (is_temporary and not session._stages.is_temporary(name)):
            raise SnowparkSQLException(f"Object '{names.parts(name)[-1]}' already exists.")
        session._stages.drop(name)
    session._stages.create(name, temporary=is_temporary)


def _first_rows(session: "Session", words: Words, params: Sequence[Any]) -> Relation:
    columns = (
        [(column.take(), typing_rules.of_name(column.rest())) for column in words.items()]
        if words.peek() == "("
        else []
    )
    if columns and not words:
        return session._tables.of_rows([], StructType(StructField(*column) for column in columns))
    words.expect("AS")
    if columns:
        raise unsupported("a list of columns in `CREATE TABLE … AS`")
    return _query(session, words.rest(), params)


def _insert(session: "Session", words: Words, params: Sequence[Any]) -> Result:
    name, tables = words.take(), session._tables
    items = words.items() if words.peek() == "(" else []
    sql = words.rest()
    relation = _query(session, f"select * from {sql}" if Words(sql).peek() == "VALUES" else sql, params)
    if items:
        if len(items) != len(relation.fields):
            raise SnowparkSQLException(
                f"Insert value list does not match column list expecting {len(items)} but got "
                f"{len(relation.fields)}"
            )
        relation = Relation(relation.query, [Field(names.exact(item.take())) for item in items])
    return ["#number of rows inserted"], [[tables.append(name, relation, by_name=bool(items))]]


def _drop(session: "Session", words: Words) -> Result:
    if (kind := words.take().upper()) not in ("FUNCTION", "STAGE", "TABLE"):
        raise unsupported(f"the statement `DROP {kind}`")
    is_optional, name = words.skip("IF EXISTS"), words.take()
    function = function_statements.find(session, name, words) if kind == "FUNCTION" else None
    words.end()
    if function:
        session.udtf._drop(function)
    elif kind == "STAGE" and session._stages.split(name)[0].exists():
        session._stages.drop(name)
    elif kind == "TABLE" and session._tables.exists(name):
        session._tables.drop(name)
    elif is_optional:
        return f"Drop statement executed successfully ({names.parts(name)[-1]} already dropped)."
    else:
        raise SnowparkSQLException(
            f"{kind.title()} '{names.parts(name)[-1]}' does not exist or not authorized."
        )
    return f"{names.parts(name)[-1]} successfully dropped."


def _list(session: "Session", words: Words) -> Result:
    from email.utils import formatdate

    files = session._stages.files(unquoted(words.take()))
    words.end()
    rows = [
        [
            name,
            path.stat().st_size,
            hashlib.md5(path.read_bytes()).hexdigest(),
            formatdate(path.stat().st_mtime, usegmt=True),
        ]
        for name, path in files.items()
    ]
    return ["name", "#size", "md5", "last_modified"], rows
