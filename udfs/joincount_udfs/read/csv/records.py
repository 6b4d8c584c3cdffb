"""Where CSV records begin and end.

Arrow parses every chunk whose quotes and widths are regular. The walk here serves what is left: the top
of a file, irregular chunks, and the line number of a bad value.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from joincount_udfs.model.report import BadDataError

MAX_LINE_BYTES = 16 << 20
LINE_END = re.compile(rb"\r\n|\n|\r")
UNCLOSED = 'a quote opens here and does not close at the end of a field; a quote inside a field is written ""'
TOO_LONG = f"this line, or a quote that opens in it, runs past the limit of {MAX_LINE_BYTES >> 20} MiB"
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\n|\r|\Z)")


class Record(NamedTuple):
    cells: list[bytes]
    start: int
    end: int

    @property
    def is_blank(self) -> bool:
        return not b"".join(self.cells).strip()


@cache
def _field(delimiter: bytes) -> re.Pattern[bytes]:
    stop = rb" \t" if delimiter == b" " else re.escape(delimiter)
    pad = rb"[ ]*+" if delimiter == b"\t" else rb"[ \t]*+"
    end = rb"([ \t]*+(?:\r\n|\n|\r|\Z)|[ \t]++)" if delimiter == b" " else rb"(%b|\r\n|\n|\r|\Z)" % stop
    quoted = rb'%b"((?:[^"]++|"")*+)"%b' % (pad, b"" if delimiter == b" " else pad)
    # A field may open with a quoted word and go on, so long as no separator hides in the quotes.
    plain = rb'(%b(?:"[^"\r\n%b]*+"|(?!"))[^\r\n%b]*+)' % (pad, stop, stop)
    return re.compile(rb"(?:%b|%b)%b" % (quoted, plain, end))


def records(data: bytes, delimiter: bytes, position: int = 0) -> Iterator[Record]:
    field = _field(delimiter)
    while position < len(data):
        start = position
        line = _LINE.match(data, position)
        assert line
        if b'"' not in line[1]:
            cells, position = line[1].split(None if delimiter == b" " else delimiter), line.end()
        else:
            cells = []
            while True:
                match = field.match(data, position)
                if not match:
                    raise BadDataError(UNCLOSED, start)
                cells.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
                position = match.end()
                if not match[3] or match[3][-1:] in b"\r\n" or (delimiter == b" " and position == len(data)):
                    break
        yield Record(cells, start, position)


def closed_length(data: bytes, delimiter: bytes) -> tuple[int, bool]:
    """How much of `data` is whole records, and whether every quote there is at the edge of a field."""
    if b'"' not in data:
        return len(data), True
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    is_edge = np.zeros(256, bool)
    is_edge[list(b'\r\n"' + delimiter)] = True
    before = text.take(quotes[0::2] - 1, mode="clip")
    after = text.take(quotes[1::2] + 1, mode="clip")
    if delimiter != b" " and is_edge.take(before).all() and is_edge.take(after).all():
        if len(quotes) % 2 == 0:
            return len(data), True
        ends = np.flatnonzero((text == ord("\n")) | (text == ord("\r")))
        outside = ends[quotes.searchsorted(ends) % 2 == 0]
        return (int(outside[-1]) + 1 if len(outside) else 0), True
    try:
        for _ in records(data, delimiter):
            pass
    except BadDataError as unclosed:
        return unclosed.position or 0, False
    return len(data), False


def last_line_end(data: bytes) -> int:
    """The length of the whole lines of `data`. A final CR may be half a line end, and is held back."""
    newline = data.rfind(b"\n")
    return max(newline, data.rfind(b"\r", newline + 1, len(data) - 1)) + 1


def highest_byte(data: bytes) -> int:
    """Quicker than any method of bytes, and it lets other threads run."""
    return int(np.frombuffer(data, np.uint8).max(initial=0))


def count_lines(data: bytes) -> int:
    text = np.frombuffer(data, np.uint8)
    feeds = text == ord("\n")
    if b"\r" in data:
        returns = text == ord("\r")
        returns[:-1] &= ~feeds[1:]
        feeds |= returns
    return int(np.count_nonzero(feeds))
