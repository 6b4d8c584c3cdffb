"""Quoted names and constants, rewritten as standard SQL has them.

In Spark SQL a backslash in a constant is an escape, and elsewhere it is text.
"""

import re

from joincount_udfs.model.errors import InputError

_OTHERS = r"""--[^\n]*|/\*.*?\*/|"[^"]*"|(?P<name>(?:`[^`]*`)+)|(?<!\w)[rR](?P<raw>'[^']*')"""
_STANDARD = re.compile(rf"{_OTHERS}|(?P<text>'[^']*')|(?P<unclosed>')", re.DOTALL)
_SPARK = re.compile(rf"{_OTHERS}|(?P<text>'(?:[^'\\]|\\.)*+')|(?P<unclosed>')", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|[01][0-7]{2}|.)", re.DOTALL)
# Before % and _ the backslash stays, for LIKE.
_ESCAPED = {
    "0": "\0",
    "b": "\b",
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "Z": "\x1a",
    "%": "\\%",
    "_": "\\_",
    "'": "''",
}


def quoted_name(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def with_standard_names(sql: str) -> str:
    """In double quotes, where they were in backticks."""

    def standard(part: re.Match[str]) -> str:
        name = part["name"]
        return quoted_name(name[1:-1].replace("``", "`")) if name else part[0]

    return _STANDARD.sub(standard, sql)


def with_standard_constants(sql: str, is_spark: bool) -> str:
    """Without Spark's escapes and raw constants. Unless it `is_spark`, both readings have to agree."""
    standard = _STANDARD.sub(lambda part: part["raw"] or part[0], sql)
    if "\\" not in sql or _has_unclosed(_SPARK, sql):
        return standard
    spark = _SPARK.sub(lambda part: part["raw"] or (_unescaped(part[0]) if part["text"] else part[0]), sql)
    if is_spark or spark == standard or _has_unclosed(_STANDARD, sql):
        return spark
    constant = next(
        text for part in _SPARK.finditer(sql) if (text := part["text"]) and _unescaped(text) != text
    )
    raise InputError(
        f"the constant {constant[:80]} has a backslash, which is an escape in Spark SQL and text in other "
        "dialects; put r before its first quote, as in r'C:\\new', and every backslash is text"
    )


def _has_unclosed(dialect: re.Pattern[str], sql: str) -> bool:
    return any(part["unclosed"] for part in dialect.finditer(sql))


def _unescaped(constant: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) > 1:
            code = chr(int(code[1:], 16) if code[0] in "uU" else int(code, 8))
            return code.replace("'", "''")
        return _ESCAPED.get(code, code)

    halves = _ESCAPE.sub(character, constant)  # Java writes one character as two codes
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
