"""Reads the statements that are about functions, stages and tables, word by word."""

import re
from typing import Any

from ..exceptions import SnowparkSQLException
from . import names

_TOKEN = re.compile(
    rf"--[^\n]*|//[^\n]*|/\*.*?\*/|(\$\$.*?\$\$|'(?:[^'\\]|\\.|'')*'|@(?:{names.QUOTED}|[^\s,;()'\"])+"
    rf"|(?:{names.QUOTED}|[\w$.])+|=>|\S)",
    re.DOTALL,
)
_ESCAPES = {"''": "'", r"\n": "\n", r"\t": "\t", r"\r": "\r", r"\0": "\0"}


def unquoted(word: str) -> str:
    """A text's value. Any other word is itself."""
    if word.startswith("$$"):
        return word[2:-2]
    if not word.startswith("'"):
        return word
    return re.sub(
        r"''|\\.", lambda escape: _ESCAPES.get(escape[0], escape[0][1]), word[1:-1], flags=re.DOTALL
    )


class Words:
    def __init__(self, sql: str) -> None:
        self._sql = sql
        self._left = [token for token in _TOKEN.finditer(sql) if token[1]]
        while self._left and self._left[-1][0] == ";":
            self._left.pop()
        self._end = self._left[-1].end() if self._left else 0

    def __bool__(self) -> bool:
        return bool(self._left)

    def peek(self) -> str:
        return self._left[0][0].upper() if self._left else ""

    def skip(self, *phrases: str) -> bool:
        """Passes over one of the phrases, if the statement goes on with it."""
        for words in map(str.split, phrases):
            if [token[0].upper() for token in self._left[: len(words)]] == words:
                del self._left[: len(words)]
                return True
        return False

    def expect(self, phrase: str) -> None:
        if not self.skip(phrase):
            raise self.unexpected(f"; expected {phrase}")

    def unexpected(self, more: str = "") -> SnowparkSQLException:
        return SnowparkSQLException(
            f"syntax error: unexpected {repr(self._left[0][0]) if self else 'end'}{more}"
        )

    def take(self) -> str:
        if not self._left:
            raise self.unexpected()
        return self._left.pop(0)[0]

    def rest(self) -> str:
        text = self._sql[self._left[0].start() : self._end] if self._left else ""
        self._left = []
        return text

    def end(self) -> None:
        if self._left:
            raise self.unexpected()

    def until(self, *stops: str) -> str:
        """The text up to the end, or to the first of `stops` outside all brackets."""
        words, depth = [], 0
        while self._left and (depth or self.peek() not in stops):
            depth += (self.peek() in "([{") - (self.peek() in ")]}")
            words.append(self._left.pop(0))
        return self._sql[words[0].start() : words[-1].end()] if words else ""

    def items(self) -> list["Words"]:
        """The items between commas in the parentheses that come next."""
        self.expect("(")
        found = []
        while not self.skip(")"):
            found.append(Words(self.until(",", ")")))
            if self.peek() != ")":
                self.expect(",")
        return found

    def setting(self) -> tuple[str, Any]:
        """`name = value`, where the value is a word or a list in parentheses."""
        name = self.take().upper()
        self.expect("=")
        return name, self.items() if self.peek() == "(" else unquoted(self.take())
