"""Messages are written with the command's flags, and with t1 and t2. This puts them in the caller's words."""

import re
from collections.abc import Collection, Sequence

from joincount.options.declared import ALL

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# What a message may put after a flag as its value, unlike the next word of the sentence.
_VALUE = r"(?:none|tab|space|spark|rank|row|[A-Z0-9][\w=.]*\w|[0-9N]|%[\w%/-]+)(?![\w'])"
# Quoted text is the user's, and is matched only so that it is passed over.
_FLAG = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|(?<![^\s(])--(?P<no>no-)?(?P<name>[a-z][a-z0-9-]*)"
    rf"(?:(?P<gap>[ =])(?:(?P<text>'\\'|{_QUOTED})|(?P<word>{_VALUE})))?"
)


def in_keywords(message: str) -> str:
    """As "say --quote none" becomes "say quote='none'"."""
    return _FLAG.sub(_as_keyword, message)


def _as_keyword(flag: re.Match[str]) -> str:
    name = (flag["name"] or "").replace("-", "_")
    if name not in ALL and name != "config":
        return flag[0]
    if name in ALL and ALL[name].metavar is None:
        return f"{name}={not flag['no']}{flag['gap'] or ''}{flag['text'] or flag['word'] or ''}"
    if word := flag["word"]:
        return f"{name}={word if word.isdigit() or word == 'N' else repr(word)}"
    if text := flag["text"]:
        return f"{name}=" + (repr("\\") if text == "'\\'" else text)
    return f"`{name}`"


def in_aliases(message: str, aliases: Sequence[str], columns: Collection[str]) -> str:
    """As "t2.day" becomes "clicks.day", or "day" if the alias is empty. A file t2.csv keeps its name."""
    of_a_column = rf"(?P<dot>\.)(?=(?:{'|'.join(map(re.escape, columns))})(?!\w))"
    of_a_table = r"(?= has no column)|(?<= of t.)(?=[ ,;)]|$)"
    mention = rf"(?<!\w)(?:{_QUOTED})|(?<![^\s(])t(?P<number>[12])(?:{of_a_column}|{of_a_table})"

    def renamed(found: re.Match[str]) -> str:
        if not found["number"]:
            return found[0]
        if alias := aliases[int(found["number"]) - 1]:
            return alias + (found["dot"] or "")
        return "" if found["dot"] else "the table"

    return re.sub(mention, renamed, message)
