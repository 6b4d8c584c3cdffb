"""Records one at a time, in Python: for the top of a file, and for the row that a message shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv.quotes import SPACES, Dialect, Quoted
from joincount_udfs.read.csv.text_arrays import line_at

MAX_LINE_BYTES = 16 << 20
MAX_COLUMNS = 100_000
TOO_LONG = f"this line, or a quote that opens in it, runs past the limit of {MAX_LINE_BYTES >> 20} MiB"
_KEPT_BYTES = 1 << 15
_WORD = re.compile(rb"[^ \t]+")


class Record(NamedTuple):
    cells: list[str]  # without their quotes, and trimmed
    start: int
    end: int
    are_quoted: list[bool]

    @property
    def width(self) -> int:
        """Empty cells at the end do not count."""
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)

    def __str__(self) -> str:
        return quoted(", ".join(self.cells[:80]))


def records(text: Quoted) -> Iterator[Record]:
    """Those that are whole. They start and end at bytes of the text."""
    masked, dialect, start = text.masked(), text.dialect, 0
    while start < text.length:
        stop, end = line_at(masked, start)
        fields = [_field(text.data, *span) for span in _fields(masked, start, stop, dialect)]
        are_quoted = [len(field) > 1 and field[:1] == field[-1:] == dialect.quote for field in fields]
        cells = [_unquoted(f, dialect) if flag else f for f, flag in zip(fields, are_quoted, strict=True)]
        yield Record([cell.decode(errors="replace").strip() for cell in cells], start, end, are_quoted)
        start = end


def _field(data: bytes, start: int, stop: int) -> bytes:
    """Without its middle if it is very long, since the top of a file is held once for each delimiter."""
    if stop - start > 2 * _KEPT_BYTES:
        return (data[start : start + _KEPT_BYTES] + data[stop - _KEPT_BYTES : stop]).strip()
    return data[start:stop].strip()


def _fields(masked: bytes, start: int, stop: int, dialect: Dialect) -> Iterator[tuple[int, int]]:
    line_start = start
    for _ in range(MAX_COLUMNS):
        if dialect.delimiter == SPACES:
            word = _WORD.search(masked, start, stop)
            if not word:
                return
            yield word.span()
            start = word.end()
        else:
            end = masked.find(dialect.delimiter, start, stop)
            yield start, stop if end < 0 else end
            if end < 0:
                return
            start = end + 1
    if masked[start:stop].strip(dialect.delimiter + b" \t"):
        raise BadDataError(f"this row has more fields than the limit of {MAX_COLUMNS:,}", line_start)


def _unquoted(field: bytes, dialect: Dialect) -> bytes:
    return field[1:-1].replace((dialect.escape or dialect.quote) + dialect.quote, dialect.quote)


def unclosed(rest: bytes, dialect: Dialect) -> str:
    """The message for text whose first record is not well formed."""
    if not dialect.quote:
        return f"the file ends in the escape {quoted(dialect.escape.decode())}, so it may have been cut short"
    problem = "a quote opens here and does not close at the end of a field"
    if rest.startswith(b"#"):
        return f"{problem}; if this line is a comment, say --comment '#'"
    inside = ((dialect.escape or dialect.quote) + dialect.quote).decode()
    return (
        f"{problem}; if quotes are plain text in this file, say --quote none. If not, the file is cut short, "
        f"or a quote inside the field is not written {inside} (--escape names the mark before it)"
    )


def not_in_encoding(text: str, encoding: str) -> str:
    start = max(text.find("\ufffd") - 20, 0)
    message = f"{quoted(text[start:], 40)} is not {encoding.upper()} text"
    return f"{message}; --encoding names another, such as cp1252 or utf-16"
