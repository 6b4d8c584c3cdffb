"""Spark and R write a quote inside quotes as \\", and other tools as "". The text usually shows which."""

from typing import NamedTuple

import numpy as np

from joincount_udfs.model.datatypes import Sign, Source
from joincount_udfs.read.csv.quotes import Dialect, Quoted
from joincount_udfs.read.csv.text_arrays import bytes_of

BACKSLASH = b"\\"


class Verdict(NamedTuple):
    best: Quoted
    rival: Quoted | None = None  # as well formed as the best
    sign: Sign | None = None  # what the text proves


def dialect_of(delimiter: bytes, source: Source) -> Dialect:
    options = source.options
    marks = ('"' if options.quote is None else options.quote, options.escape, options.comment)
    quote, escape, comment = ((mark or "").encode() for mark in marks)
    return Dialect(delimiter, quote, b"" if escape == quote else escape, comment)


def choose_escape(data: bytes, delimiter: bytes, source: Source) -> Verdict:
    dialect = dialect_of(delimiter, source)
    doubled = Quoted(data, dialect)
    if source.options.escape is not None or not len(doubled.spans.opens):
        return Verdict(doubled)
    if BACKSLASH not in data:
        return Verdict(doubled, None, Sign.DOUBLED_QUOTES if doubled.spans.has_doubled else None)
    escaped = Quoted(data, dialect._replace(escape=BACKSLASH))
    backslashes = np.flatnonzero(bytes_of(data) == ord(BACKSLASH))
    quoted_backslashes = np.count_nonzero(escaped.are_inside(backslashes))
    escapes = escaped.escapes[escaped.are_inside(escaped.escapes)]
    escapes_a_quote = bool((bytes_of(data)[escapes + 1] != ord(BACKSLASH)).any())
    has_lone_backslashes = quoted_backslashes > 2 * len(escapes)  # as in "C:\dir"; Spark would double it
    if has_lone_backslashes and not escapes_a_quote:
        return Verdict(doubled, None, Sign.DOUBLED_QUOTES)
    if not len(escapes):
        return Verdict(doubled, None, Sign.DOUBLED_QUOTES if doubled.spans.has_doubled else None)
    best, other = sorted((doubled, escaped), key=_merit, reverse=True)
    if not _is_as_a_tool_writes(best):
        return Verdict(best)
    if _merit(best) > _merit(other):
        return Verdict(best, None, Sign.BACKSLASHES if best is escaped else Sign.DOUBLED_QUOTES)
    prefers_escaped = source.escaping == Sign.BACKSLASHES if source.escaping else doubled.spans.has_strays
    return Verdict(escaped, doubled) if prefers_escaped else Verdict(doubled, escaped)


def _merit(quoted: Quoted) -> tuple[bool, int]:
    return _is_as_a_tool_writes(quoted), quoted.length


def _is_as_a_tool_writes(quoted: Quoted) -> bool:
    """One that escapes with a backslash quotes every field that holds a quote, and doubles none."""
    spans = quoted.spans
    return not len(spans.worded) and not (quoted.dialect.escape and (spans.has_strays or spans.has_doubled))
