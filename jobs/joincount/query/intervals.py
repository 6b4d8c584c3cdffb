"""Intervals, read from their tokens: sqlglot knows few of their spellings, and rewrites some."""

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
_SHORT_UNITS = {"y": "year", "yr": "year", "mon": "month", "w": "week", "d": "day", "h": "hour", "hr": "hour"}
_SHORT_UNITS |= {"m": "minute", "s": "second", "ms": "millisecond", "us": "microsecond", "ns": "nanosecond"}
_FIELDS = ["year", "month", "day", "hour", "minute", "second"]
_AMOUNT = r"\d{1,18}(?:\.\d{1,9})?"
_PART = rf"([+-]?{_AMOUNT}) *([a-z]+) *"
# Over one letter for each token: an amount, and "day to hour" or its unit and further amounts with theirs.
_SHAPE = re.compile(r"(?:[-+]?a|\([-+]?a\))(?:utu|u(?:au)*)?")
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
        is_name = bool(joined) and joined[-1].token_type in (TokenType.DOT, TokenType.DCOLON, TokenType.ALIAS)
        if token.token_type != TokenType.INTERVAL or is_name:
            joined.append(token)
            continue
        shape = _SHAPE.match(letters, place)
        if not shape:
            raise IntervalError(
                "has an interval that is not a constant; multiply one, as in n * interval 1 day"
            )
        parts, place = tokens[place : shape.end()], shape.end()
        text = _text_of(parts)
        joined.append(Token(TokenType.RAW_STRING, text, token.line, token.col, token.start, parts[-1].end))
    return joined


def _letter(token: Token) -> str:
    if token.text.lower() == "to" and token.token_type != TokenType.STRING:
        return "t"
    if token.token_type in _LETTERS:
        return _LETTERS[token.token_type]
    return "u" if token.text.lower().removesuffix("s") in _UNITS else "?"


def _text_of(parts: list[Token]) -> str:
    text = " ".join(part.text.strip() for part in parts if _letter(part) in "aut")
    if not any(part.token_type == TokenType.DASH for part in parts):
        return text
    if text.startswith("-"):
        return text.removeprefix("-")
    return "-" + text.removeprefix("+")


def _in_words(text: str) -> str:
    """Standard SQL's '1 12' day to hour, a clock's '00:30:00' and ISO's 'PT30M', as amounts with units."""

    def spelled(sign: str, amounts: list[str], units: list[str]) -> str:
        return " ".join(
            f"{sign}{amount} {unit}" for amount, unit in zip(amounts, units, strict=True) if amount
        )

    if found := re.fullmatch(r"([+-]?)([\d.: -]+) ([a-z]+) to ([a-z]+)", text):
        sign, figures, first, last = found.groups()
        amounts = re.split("[ :-]", figures)
        units = _FIELDS[_FIELDS.index(first) : _FIELDS.index(last) + 1] if {first, last} <= {*_FIELDS} else []
        return spelled(sign, amounts, units) if len(amounts) == len(units) and all(amounts) else text
    date_part, clock_part = (
        "".join(f"(?:({_AMOUNT}){letter})?" for letter in some) for some in ("ymwd", "hms")
    )
    if found := re.fullmatch(f"p{date_part}(?:t{clock_part})?", text):
        return spelled("", list(found.groups()), ["year", "month", "week", *_FIELDS[2:]])
    if found := re.fullmatch(r"(.* )?([+-]?)(\d+):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?", text):
        return (found[1] or "") + spelled(found[2], list(found.groups()[2:]), _FIELDS[3:])
    return text


def read_interval(text: str) -> Offset:
    """The offset that text such as '1 month 2 days' stands for."""
    text = " ".join(text.lower().split()).removeprefix("interval ")
    sign, text = -1 if text.endswith(" ago") else 1, _in_words(text.removesuffix(" ago"))
    if not re.fullmatch(f"(?>{_PART})+", text):
        raise IntervalError("is not an interval such as '30 minutes', '1 month 2 days' or '00:30:00'")
    months = days = seconds = Decimal(0)
    has_clock = False
    for number, word in re.findall(_PART, text):
        amount, singular = Decimal(number) * sign, word.removesuffix("s")
        unit = _SHORT_UNITS.get(word) or _SHORT_UNITS.get(singular, singular)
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
