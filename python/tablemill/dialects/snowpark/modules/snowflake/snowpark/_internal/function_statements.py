"""`CREATE FUNCTION`, and the statements that look at a function."""

from typing import TYPE_CHECKING, Any

from ..exceptions import SnowparkSQLException
from ..types import StructField, StructType
from ..udtf import Options
from . import names, typing_rules
from .missing import unsupported
from .signature import Declared
from .words import Words, unquoted

if TYPE_CHECKING:
    from ..session import Session

_INLINE = "udf_code.py"
_WITHOUT_EFFECT = ("CALLED ON NULL INPUT", "VOLATILE", "IMMUTABLE", "COPY GRANTS", "NULL")
_SETTINGS = {
    "ARTIFACT_REPOSITORY",
    "COMMENT",
    "EXTERNAL_ACCESS_INTEGRATIONS",
    "HANDLER",
    "IMPORTS",
    "PACKAGES",
    "RUNTIME_VERSION",
    "SECRETS",
}


def create(session: "Session", words: Words, name: str, clash: str, *, lasting: bool, secure: bool) -> None:
    declared = _declared(words)
    options = Options(name, lasting, replace=clash == "replace", if_not_exists=clash == "keep", secure=secure)
    settings: dict[str, Any] = {}
    while words:
        if words.skip("STRICT", "RETURNS NULL ON NULL INPUT"):
            options.strict = True
        elif words.peek() in ("LANGUAGE", "AS"):
            key = words.take().upper()
            settings[key] = unquoted(words.take())
        elif words.peek() in _SETTINGS:
            settings.update([words.setting()])
        elif not words.skip(*_WITHOUT_EFFECT):
            raise words.unexpected()
    if (language := settings.get("LANGUAGE", "SQL").upper()) != "PYTHON":
        raise unsupported(f"a function in the language {language}")
    if "HANDLER" not in settings:
        raise SnowparkSQLException("Property 'handler' must be specified")
    options.imports, options.packages = (
        [unquoted(item.take()) for item in settings.get(key, ())] for key in ("IMPORTS", "PACKAGES")
    )
    options.comment = settings.get("COMMENT")
    bundle, source = session.udtf._bundle(options), _INLINE if "AS" in settings else None
    if source:
        (bundle.folder / source).write_text(settings["AS"], encoding="utf-8")
    try:
        session.udtf._add_from_file(bundle, source, settings["HANDLER"], declared, options)
    except SnowparkSQLException:
        raise
    except Exception as error:
        raise SnowparkSQLException(f"Python Interpreter Error: {type(error).__name__}: {error}") from error


def _declared(words: Words) -> Declared:
    titles, kinds, defaults = [], [], {}
    for parameter in words.items():
        titles.append(parameter.take())
        kinds.append(typing_rules.of_name(parameter.until("DEFAULT")))
        if parameter.skip("DEFAULT"):
            from . import translate

            defaults[names.exact(titles[-1])] = translate.constant(parameter.rest())
    words.skip("COPY GRANTS")
    words.expect("RETURNS")
    if not words.skip("TABLE"):
        raise unsupported("a function that returns anything but a table")
    columns = StructType(
        StructField(column.take(), typing_rules.of_name(column.rest())) for column in words.items()
    )
    return Declared(columns, kinds, titles, defaults=defaults)


def find(session: "Session", name: str, words: Words) -> dict[str, Any] | None:
    """The function of that name whose types are those in the parentheses that come next."""
    kinds = [typing_rules.of_name(item.rest())._snowflake for item in words.items()]
    known_as = session.udtf._known_as(name)
    fitting = [
        function for function in session._engine.functions(known_as) if function["entry"]["takes"] == kinds
    ]
    return min(fitting, key=lambda function: function["name"] != known_as, default=None)


def _properties(session: "Session", words: Words) -> tuple[dict[str, Any], dict[str, str | None]]:
    name = words.take()
    if (function := find(session, name, words)) is None:
        raise SnowparkSQLException(f"Function '{names.parts(name)[-1]}' does not exist or not authorized.")
    words.end()
    entry = function["entry"]
    takes = (
        f"{names.shown(each['name'])} {kind}"
        for each, kind in zip(function["parameters"], entry["takes"], strict=True)
    )
    body = f"# The class {entry['class']}, kept in {entry['folder']}"
    if entry["source"]:
        body = (session._engine.store / entry["folder"] / entry["source"]).read_text(encoding="utf-8")
    return function, {
        "signature": f"({', '.join(takes)})",
        "returns": f"TABLE ({', '.join(f'{names.shown(title)} {kind}' for title, kind in entry['returns'])})",
        "language": "PYTHON",
        "null handling": "RETURNS NULL ON NULL INPUT" if function["strict"] else "CALLED ON NULL INPUT",
        "body": None if entry["secure"] else body,
        "handler": None if entry["secure"] else entry["class"],
    }


def describe(session: "Session", words: Words) -> tuple[list[str], list[Any]]:
    return ["property", "value"], list(_properties(session, words)[1].items())


def ddl(session: "Session", signature: str) -> str:
    """What `get_ddl` gives. A secure function's has no body."""
    function, properties = _properties(session, Words(signature))
    entry = function["entry"]
    kind = "SECURE FUNCTION" if entry["secure"] else "FUNCTION"
    lines: list[Any] = [
        f"CREATE OR REPLACE {kind} {names.shown(function['name'])}{properties['signature']}",
        f"RETURNS {properties['returns']}",
        "LANGUAGE PYTHON",
        "STRICT" * function["strict"],
        entry["comment"] and f"COMMENT={names.literal(entry['comment'])}",
        not entry["secure"]
        and f"HANDLER = {names.literal(entry['class'])}\nAS {names.literal(properties['body'] or '')}",
    ]
    return "\n".join(filter(None, lines)) + ";"
