"""Messages are written with the command's flags. This says them again in Python's keywords."""

import re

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
