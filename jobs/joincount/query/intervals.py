"""Intervals, read from their tokens: some versions of sqlglot take '1.5 hours' for 5 hours."""

import re
from decimal import Decimal

from sqlglot import TokenType
from sqlglot.tokens import Token  # type: ignore[attr-defined]

from joincount_udfs.model.datatypes import Offset

_MAX_MONTHS = 12 * 1_000_000
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_SECONDS = {"hour": "3600", "minute": "60", "min": "60", "second": "1", "sec": "1"}
_SECONDS |= {"millisecond": "1e-3", "microsecond": "1e-6", "nanosecond": "1e-9"}
_UNITS = {*_MONTHS, *_DAYS, *_SECONDS}
_PART = r"([+-]?\d{1,18}(?:\.\d{1,9})?) *([a-z]+?)s?\b *"
# Over one letter for each token: a first amount, its unit, and any further amounts with theirs.
_SHAPE = re.compile(r"(?:[-+]?a|\([-+]?a\))(?:u(?:au)*)?")
_LETTERS = {TokenType.NUMBER: "a", TokenType.STRING: "a", TokenType.VAR: "u"}
_LETTERS |= {TokenType.DASH: "-", TokenType.PLUS: "+", TokenType.L_PAREN: "(", TokenType.R_PAREN: ")"}


class IntervalError(Exception):
    """Says what is wrong with an interval."""


def with_whole_intervals(tokens: list[Token]) -> list[Token]:
    """Each interval as one raw string, a kind of token that nothing else in our dialect makes."""
    letters = "".join(map(_letter, tokens))
    joined: list[Token] = []
    place = 0
    while place < len(tokens):
        token = tokens[place]
        place += 1
        is_column = bool(joined) and joined[-1].token_type == TokenType.DOT
        if token.token_type != TokenType.INTERVAL or is_column:
            joined.append(token)
            continue
        shape = _SHAPE.match(letters, place)
        if not shape:
            raise IntervalError("has an interval that is not a constant, such as interval 30 days")
        parts, place = tokens[place : shape.end()], shape.end()
        text = _text_of(parts)
        joined.append(Token(TokenType.RAW_STRING, text, token.line, token.col, token.start, parts[-1].end))
    return joined


def _letter(token: Token) -> str:
    if token.token_type in _LETTERS:
        return _LETTERS[token.token_type]
    return "u" if token.text.lower().removesuffix("s") in _UNITS else "?"


def _text_of(parts: list[Token]) -> str:
    text = " ".join(part.text.strip() for part in parts if _letter(part) in "au")
    if not any(part.token_type == TokenType.DASH for part in parts):
        return text
    if text.startswith("-"):
        return text.removeprefix("-")
    return "-" + text.removeprefix("+")


def read_interval(text: str, sign: int) -> Offset | None:
    """The offset that text such as '1 month 2 days' stands for, if it has that form."""
    text = text.lower()
    if not re.fullmatch(f"(?>{_PART})+", text):  # atomic, or each plural doubles the time to fail
        return None
    months = days = seconds = Decimal(0)
    has_clock = False
    for number, unit in re.findall(_PART, text):
        amount = Decimal(number) * sign
        if unit in _MONTHS:
            months += amount * _MONTHS[unit]
        elif unit in _DAYS:
            days += amount * _DAYS[unit]
        elif unit in _SECONDS:
            seconds += amount * Decimal(_SECONDS[unit])
            has_clock = True
        else:
            raise IntervalError(
                "has no known unit; use years, months, weeks, days, hours, minutes or seconds"
            )
    if months != int(months) or abs(months) > _MAX_MONTHS:
        raise IntervalError("is not a whole number of months, up to a million years")
    total = format((days * 86400 + seconds).normalize(), "f")
    return Offset(total, int(months), interval=True, days=int(days), has_clock=has_clock or days != int(days))
