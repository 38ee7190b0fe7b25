"""Grok patterns, such as `%{IP:client} %{WORD:method}`, as regular expressions for Polars."""

import re

from tablemill.dialects.tabsdata.errors import ApiException

_PATTERNS = {
    "WORD": r"\b\w+\b",
    "NOTSPACE": r"\S+",
    "SPACE": r"\s*",
    "DATA": r".*?",
    "GREEDYDATA": r".*",
    "INT": r"[+-]?\d+",
    "POSINT": r"\b[1-9]\d*\b",
    "NONNEGINT": r"\b\d+\b",
    "BASE10NUM": r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)",
    "NUMBER": "%{BASE10NUM}",
    "QUOTEDSTRING": r""""(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*'""",
    "QS": "%{QUOTEDSTRING}",
    "UUID": r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
    "USERNAME": r"[\w.-]+",
    "USER": "%{USERNAME}",
    "EMAILADDRESS": r"[\w.+=:-]+@%{HOSTNAME}",
    "IPV4": r"\b(?:(?:25[0-5]|2[0-4]\d|[01]?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|[01]?\d?\d)\b",
    "IPV6": r"(?:[[:xdigit:]]{0,4}:){2,7}(?:%{IPV4}|[[:xdigit:]]{0,4})",
    "IP": "%{IPV6}|%{IPV4}",
    "HOSTNAME": r"\b[[:alnum:]][[:alnum:]-]*(?:\.[[:alnum:]][[:alnum:]-]*)*",
    "IPORHOST": "%{IP}|%{HOSTNAME}",
    "HOSTPORT": "%{IPORHOST}:%{POSINT}",
    "PATH": r"(?:/[^\s/]*)+",
    "URIPATH": r"(?:/[^\s/?]*)+",
    "URIPARAM": r"\?\S*",
    "URIPATHPARAM": "%{URIPATH}%{URIPARAM}?",
    "URI": r"[A-Za-z][A-Za-z0-9+.-]*://\S+",
    "YEAR": r"(?:\d\d){1,2}",
    "MONTH": r"\b(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b",
    "MONTHNUM": r"1[0-2]|0?[1-9]",
    "MONTHDAY": r"3[01]|[12]\d|0?[1-9]",
    "DAY": r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*",
    "HOUR": r"2[0-3]|[01]?\d",
    "MINUTE": r"[0-5]\d",
    "SECOND": r"(?:60|[0-5]?\d)(?:[.,]\d+)?",
    "TIME": "%{HOUR}:%{MINUTE}(?::%{SECOND})?",
    "ISO8601_TIMEZONE": "Z|[+-]%{HOUR}:?%{MINUTE}",
    "TIMESTAMP_ISO8601": "%{YEAR}-%{MONTHNUM}-%{MONTHDAY}[T ]%{TIME}%{ISO8601_TIMEZONE}?",
    "HTTPDATE": "%{MONTHDAY}/%{MONTH}/%{YEAR}:%{TIME} %{INT}",
    "SYSLOGTIMESTAMP": "%{MONTH} +%{MONTHDAY} %{TIME}",
    "LOGLEVEL": "(?i:trace|debug|info|notice|warn(?:ing)?|err(?:or)?|crit(?:ical)?"
    "|fatal|severe|alert|emerg(?:ency)?)",
}
_REFERENCE = re.compile(r"%\{(\w+)(?::([^:}]+))?(?::\w+)?\}")


def compiled(pattern: str) -> tuple[str, dict[str, str]]:
    """The regular expression, and the name of the group in it for each capture."""
    groups = {name: name for name in re.findall(r"\(\?P?<(\w+)>", pattern)}

    def expanded(reference: re.Match[str]) -> str:
        kind, capture = reference.groups()
        if kind not in _PATTERNS:
            raise ApiException(
                f"unknown grok pattern `{kind}`",
                f"use a regular expression, or one of {', '.join(_PATTERNS)}",
            )
        inner = _REFERENCE.sub(expanded, _PATTERNS[kind])
        if capture is None:
            return f"(?:{inner})"
        # A capture's own name may have signs that a group's cannot.
        return f"(?P<{groups.setdefault(capture, f'capture_{len(groups)}')}>{inner})"

    return _REFERENCE.sub(expanded, pattern), groups
