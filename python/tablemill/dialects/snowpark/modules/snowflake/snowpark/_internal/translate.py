"""Snowflake's queries in DuckDB's SQL, through sqlglot."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tablemill._udtf.traits import quoted

from ..exceptions import SnowparkSQLException
from ..types import GeographyType, GeometryType, StringType, VariantType
from . import expressions, function_statements, names, typing_rules
from .missing import unsupported
from .relation import NOTHING, Relation

try:
    import sqlglot
    from sqlglot import exp
    from sqlglot.errors import ErrorLevel, SqlglotError, UnsupportedError
    from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
except ModuleNotFoundError as missing:
    raise ImportError("Snowflake's SQL needs sqlglot: `pip install 'tablemill[snowpark]'`") from missing

if TYPE_CHECKING:
    from ..session import Session

_CALL, _PARAMETER = "TABLEMILL_CALL_", "TABLEMILL_PARAMETER_"


def query(session: "Session", sql: str, params: Sequence[Any]) -> str:
    def is_ours(name: str) -> bool:
        if name == "GENERATOR":
            return bool(session._engine.functions(name))
        session._engine.callable(name)
        return True

    text, calls = _masked(sql, len(params), is_ours)
    tree = _parsed(text)
    _name_columns(tree)
    own_tables = {cte.alias for cte in tree.find_all(exp.CTE)}

    def special(node: Any) -> Any:
        if (
            isinstance(node, exp.Table)
            and isinstance(node.this, exp.Identifier)
            and (node.db or node.name not in own_tables)
        ):
            return _table(session, node)
        if isinstance(node, exp.Column) and node.db:
            return exp.Column(this=node.this, table=node.args["table"])
        if not isinstance(node, exp.Anonymous):
            return None
        name = node.name.upper()
        if name.startswith(_PARAMETER):
            return expressions.constant(params[int(name.removeprefix(_PARAMETER))])
        if name.startswith(_CALL):
            parts = calls[int(name.removeprefix(_CALL))]
            node.set("this", exp.to_identifier(".".join(parts), quoted=True))
            if (source := node.find_ancestor(exp.TableFromRows)) and not source.alias:
                source.set("alias", exp.TableAlias(this=exp.to_identifier(parts[-1])))
        if name == "GET_DDL":
            if [each.is_string for each in node.expressions] != [True, True] or node.expressions[
                0
            ].name.upper() != "FUNCTION":
                raise unsupported("`get_ddl` of anything but a function that is named in a constant")
            return names.literal(function_statements.ddl(session, node.expressions[1].name))
        return None

    return _sql(_lowered(tree, special))


def condition(sql: str, relation: Relation) -> str:
    """An expression over a frame's columns."""
    tree = _parsed(sql)
    if tree.find(exp.Select):
        raise unsupported("a subquery in a frame's condition")
    return _sql(
        _lowered(tree, lambda node: relation.column(node.name) if isinstance(node, exp.Column) else None)
    )


def constant(sql: str) -> str:
    return condition(sql, NOTHING)


def _guarded(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except UnsupportedError as error:
        raise unsupported(f"this SQL ({error})") from None
    except SqlglotError as error:
        plain = re.sub(r"\x1b\[\d+m", "", str(error))
        raise SnowparkSQLException(f"SQL compilation error: {plain}") from None


def _parsed(sql: str) -> Any:
    trees = list(filter(None, _guarded(lambda: sqlglot.parse(sql, "snowflake"))))
    if len(trees) != 1:
        raise SnowparkSQLException(
            f"Actual statement count {len(trees)} did not match the desired statement count 1."
        )
    for pair in trees[0].find_all(exp.PropertyEQ):
        # An object's keys are texts, which sqlglot has made names that would be folded.
        if isinstance(pair.parent, exp.Struct) and isinstance(pair.this, exp.Identifier):
            pair.set("this", exp.Literal.string(pair.this.name))
    return normalize_identifiers(trees[0], dialect="snowflake")


def _sql(node: Any) -> str:
    return str(
        _guarded(
            lambda: node.sql("duckdb", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE)
        )
    )


def _masked(sql: str, params: int, is_ours: Callable[[str], bool]) -> tuple[str, list[list[str]]]:
    """Numbers the question marks, and the called functions, which sqlglot might take for its own."""
    tokens = _guarded(lambda: sqlglot.tokenize(sql, "snowflake"))
    marks = [token for token in tokens if token.token_type is sqlglot.TokenType.PLACEHOLDER]
    if len(marks) != params:
        raise SnowparkSQLException(f"The statement has {len(marks)} bind variables, and {params} are given.")
    edits = [(mark.start, mark.end + 1, f"{_PARAMETER}{at}()") for at, mark in enumerate(marks)]
    calls: list[list[str]] = []
    opens = [at for at, token in enumerate(tokens) if token.token_type is sqlglot.TokenType.L_PAREN]
    for first, second in itertools.pairwise(opens):
        if first and tokens[first - 1].token_type is sqlglot.TokenType.TABLE:
            start, end = tokens[first + 1].start, tokens[second - 1].end + 1
            if is_ours(".".join(parts := names.parts(sql[start:end]))):
                edits.append((start, end, f"{_CALL}{len(calls)}"))
                calls.append(parts)
    for start, end, mask in sorted(edits, reverse=True):
        sql = sql[:start] + mask + sql[end:]
    return sql, calls


def _name_columns(tree: Any) -> None:
    """Gives the result's columns, and those of `VALUES`, the names that Snowflake does."""
    for values in tree.find_all(exp.Values):
        if not values.alias_column_names:
            columns = [
                exp.to_identifier(f"COLUMN{at + 1}") for at in range(len(values.expressions[0].expressions))
            ]
            values.set(
                "alias", exp.TableAlias(this=exp.to_identifier(values.alias or "VALUES"), columns=columns)
            )
    while isinstance(tree, exp.SetOperation | exp.Subquery):
        tree = tree.this
    for item in list(tree.expressions):
        if not isinstance(item, exp.Alias) and not item.is_star:
            title = item.name if isinstance(item, exp.Column) and item.name else item.sql("snowflake").upper()
            item.replace(exp.Alias(this=item.copy(), alias=exp.to_identifier(title)))


def _table(session: "Session", node: Any) -> Any:
    relation = session._tables.read([quoted(part.name) for part in node.parts])
    if extra := [
        key
        for key, value in node.args.items()
        if value and key not in ("this", "db", "catalog", "alias", "joins")
    ]:
        raise unsupported(f"`{extra[0]}` on a table")
    values = ", ".join(f"{value} as {quoted(field.name)}" for value, field in relation.everything())
    alias = node.args.get("alias") or exp.TableAlias(this=node.this)
    return exp.Subquery(
        this=exp.Var(this=f"select {values} from {relation.source()}"),
        alias=alias,
        joins=node.args.get("joins"),
    )


def _lowered(tree: Any, special: Callable[[Any], Any]) -> Any:
    """Replaces nodes, innermost first, with other nodes or with finished SQL."""
    holder = exp.Paren(this=tree)
    for node in reversed(list(tree.dfs())):
        if (new := special(node) or _own_form(node)) is not None:
            node.replace(exp.Var(this=f"({new})") if isinstance(new, str) else new)
    return holder.this


def _own_form(node: Any) -> str | None:
    """SQL for what sqlglot would give another meaning, or leave to DuckDB, which lacks it."""
    name = node.name.upper() if isinstance(node, exp.Anonymous) else node.key.upper()
    if isinstance(node, exp.Explode):
        raise unsupported("`FLATTEN`")
    if isinstance(node, exp.Parameter) and node.name.isdigit():
        if isinstance(node.parent, exp.Column):
            raise unsupported(f"`${node.name}` after a table's name")
        return f"#{node.name}"
    if isinstance(node, exp.Div | exp.Mod):
        return expressions.divide(_sql(node.this), _sql(node.expression), "/" if name == "DIV" else "%")
    if isinstance(node, exp.Array):
        return expressions.array(list(map(_sql, node.expressions)))
    if isinstance(node, exp.Struct):
        pairs = ((pair.this, pair.expression) for pair in node.expressions)
        return expressions.json_object([_sql(each) for pair in pairs for each in pair])
    if name == "TOVARIANT":
        return expressions.cast(_sql(node.this), VariantType())
    if isinstance(node, exp.ToChar) and not node.args.get("format"):
        return expressions.cast(_sql(node.this), StringType())
    if isinstance(node, exp.ToChar) and node.args["format"].is_string:
        return f"strftime({_sql(node.this)}, {expressions.time_pattern(node.args['format'].name)})"
    if not isinstance(node, exp.Cast):
        return None
    datatype = typing_rules.of_name(node.to.sql("snowflake"))
    if isinstance(datatype, GeographyType | GeometryType) and node.this.is_string:
        return expressions.constant(node.this.name, datatype)
    return expressions.cast(_sql(node.this), datatype, or_null=isinstance(node, exp.TryCast))
