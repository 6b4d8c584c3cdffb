"""Messages are written with the command's flags, and with t1 and t2. This puts them in the caller's words.

What the caller wrote stays as it is: text in quotes, and the `paths` that each function is told of.
"""

import re
import shlex
from collections.abc import Collection, Sequence
from itertools import groupby

from joincount.options.declared import ALL

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# What our messages put after a flag as its value, unlike the next word of the sentence.
_WORD = r"(?:none|tab|space|spark|rank|row|[A-Z][A-Z_]*(?:[=.]\w+)?|\d+|%[\w%/]+)(?=\.? |[,;)]|$)"
_VALUE = rf"(?<=--null )(?:'[^']*'|\w[\w/.]*)|'\\'|{_QUOTED}|{_WORD}"


def in_keywords(message: str, paths: Collection[str] = ()) -> str:
    """As "say --quote none" becomes "say quote='none'"."""
    names = "|".join(name.replace("_", "-") for name in [*ALL, "config", "no_header"])
    own = _own_text(message, paths)
    flag = rf"--({names})(?![\w-])(?:[ =](?!{own}$|{own}[ :])({_VALUE})|[ =]({_QUOTED}))?"

    def as_keywords(found: re.Match[str]) -> str:
        flags = groupby(re.findall(flag, found["flags"] or ""), key=lambda parts: parts[0])
        keywords = [_keyword(name, [word or text for _, word, text in its]) for name, its in flags]
        return ", ".join(keywords) or found[0]

    return re.sub(rf"{own}|(?<![^\s(])(?P<flags>{flag}(?: {flag})*)", as_keywords, message)


def _keyword(flag: str, values: list[str]) -> str:
    name = flag.removeprefix("no-").replace("-", "_")
    if name in ALL and ALL[name].metavar is None:
        return " ".join([f"{name}={not flag.startswith('no-')}", *filter(None, values)])
    if not all(values):
        return f"`{name}`"
    literals = [repr(shlex.split(value)[0]) if name == "null" else _literal(value) for value in values]
    return f"{name}={literals[0]}" if len(literals) == 1 else f"{name}=[{', '.join(literals)}]"


def _literal(value: str) -> str:
    if value == r"'\'":  # a backslash, as a shell takes it
        return repr("\\")
    return value if value[0] in "'\"" or value.isdigit() or value == "N" else repr(value)


def in_aliases(message: str, aliases: Sequence[str], columns: Collection[str], paths: Collection[str]) -> str:
    """As "t2.day" becomes "clicks.day", or "day" if the alias is empty."""
    of_a_column = rf"(?P<dot>\.)(?=(?:{_any_of(columns)})(?!\w))"
    mention = rf"(?<![^\s(])t(?P<number>[12])(?:{of_a_column}|(?=[ ,;)]|'s |$))"

    def renamed(found: re.Match[str]) -> str:
        if not found["number"]:
            return found[0]
        if alias := aliases[int(found["number"]) - 1]:
            return alias + (found["dot"] or "")
        return "" if found["dot"] else "the table"

    return re.sub(f"{_own_text(message, paths)}|{mention}", renamed, message)


def _own_text(message: str, paths: Collection[str]) -> str:
    """A pattern. The path of a folder or a glob also stands for the files in it."""
    starts = {re.split(r"(?<=/)[^/]*[*?[{]", path)[0].rstrip("/") for path in paths}
    shown = _any_of([start for start in starts if start and start in message])
    return rf"(?:(?<!\w)(?:{_QUOTED})|(?<!\S)(?:{shown})(?:/[^:,;]*(?=: |, line )|/\S*)?(?![\w.]))"


def _any_of(texts: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
