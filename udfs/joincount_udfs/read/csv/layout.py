"""The top of a CSV file: its delimiter, its header and where its data starts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from string import ascii_lowercase
from typing import NamedTuple

from joincount_udfs.model.datatypes import CsvOptions, Family, Source, fold
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv.records import LINE_END, records
from joincount_udfs.read.csv.spellings import USUAL_NULLS

DELIMITERS = {b"\t": "tab", b";": "semicolon", b"|": "bar", b",": "comma", b" ": "spaces"}
HEADER_SEARCH_ROWS = 100
BOM = b"\xef\xbb\xbf"
_FIGURES_ROW = re.compile(rb"-?\d[\d.:eT+-]*([\t,])-?\d[\d.:eT+-]*(?:\1-?\d[\d.:eT+-]*)*")
_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t ]*(?:\r\n|\n|\r|\Z)', re.IGNORECASE)
_FIGURE = re.compile(
    r"[-+(]?[$€£]?[.,]?\d[\d.,:/+\-eETZ' )%]*(?:[AP]M|UTC)?|[-+]?inf(?:inity)?", re.IGNORECASE
)
_NULLS = {null.lower() for null in USUAL_NULLS}


class Layout(NamedTuple):
    delimiter: bytes
    names: tuple[str, ...]
    headed: bool

    def describe(self) -> str:
        delimiter = DELIMITERS.get(self.delimiter) or quoted(self.delimiter.decode())
        return f"{delimiter}, {'with a' if self.headed else 'no'} header"


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def width(self) -> int:
        return max(place for place, cell in enumerate(self.cells, 1) if cell)

    def __str__(self) -> str:
        return quoted(", ".join(self.cells))


def find_layout(head: bytes, source: Source, given: frozenset[str]) -> tuple[Layout | None, int]:
    """The layout of the file that starts with `head` (None if it is blank) and the first byte of its data.

    `given` are the columns that come from folder names.
    """
    options, needed = source.options, frozenset(source.readings) - given
    start = len(BOM) if head.startswith(BOM) else 0
    for _ in range(options.skip_rows):
        if head and start == len(head):
            raise BadDataError(f"it has fewer lines than --skip-rows {options.skip_rows} would skip")
        start = _line_at(head, start)[1]
    if start == len(head):
        return None, start
    if sep := _SEP_LINE.match(head, start):
        options, start = options._replace(delimiter=options.delimiter or sep[1].decode()), sep.end()
    if b"\0" in head[:256]:
        raise BadDataError("this is not text, or not in the stated encoding; --encoding names another")
    line, end = _line_at(head, start)
    if layout := _plain_layout(line[:65536], needed, options, source.headers):
        return layout, _below_ruler(head, end, layout, source) if layout.headed else start
    delimiters = [options.delimiter.encode()] if options.delimiter else _possible_delimiters(head)
    readings = {delimiter: list(_rows(head, delimiter, start)) for delimiter in delimiters}
    if not all(readings.values()) and not head[start:].strip(b" \r\n" + b"".join(delimiters) + b'"'):
        return None, len(head)
    readings = {delimiter: rows for delimiter, rows in readings.items() if rows}
    if not readings:
        list(records(head, delimiters[0], start))  # raises for the quote that hid every row
        return None, len(head)
    if options.header is not False and (found := _find_header(readings, needed, options)):
        return found[0], _below_ruler(head, found[1], found[0], source)
    delimiter = _likely_delimiter(readings)
    rows = readings[delimiter]
    if options.header or (options.header is None and _could_be_header(rows, source)):
        raise _not_the_header(rows, needed, source)
    names = _bare_names(len(rows[0].cells), max(row.width for row in rows), needed, source.headers)
    if missing := needed - set(map(fold, names)):
        message = unknown_column(source.name, missing, names)
        raise BadDataError(f"{message}, since the first row ({rows[0]}) is data, not a header", rows[0].start)
    return Layout(delimiter, names, False), start


def _possible_delimiters(head: bytes) -> list[bytes]:
    """Those that occur, and one that does not, which stands for a single column."""
    absent = [delimiter for delimiter in DELIMITERS if delimiter not in head]
    return [delimiter for delimiter in DELIMITERS if delimiter not in absent[1:]]


def unknown_column(table: str, missing: frozenset[str] | set[str], names: Sequence[str]) -> str:
    shown = ", ".join(map(quoted, names[:60])) + (", ..." if len(names) > 60 else "")
    return f"{table} has no column {quoted(min(missing))}; its columns are {shown}"


def _below_ruler(head: bytes, start: int, layout: Layout, source: Source) -> int:
    """Database shells and Markdown draw a line under the header."""
    line, end = _line_at(head, start)
    if b"--" not in line or line.strip(b"-+:|,; \t"):
        return start
    # Among text, a row of dashes is data, unless it is drawn to the header's measure.
    are_text = all(reading.family == Family.TEXT for reading in source.readings.values())
    if not are_text or layout.delimiter in (b"|", b" "):
        return end
    header = head[:start].splitlines()[-1].removeprefix(BOM)
    drawn, named = ([len(cell) for cell in text.split(layout.delimiter)] for text in (line, header))
    return end if drawn == named or len(drawn) != len(named) else start


def _line_at(head: bytes, start: int) -> tuple[bytes, int]:
    end = LINE_END.search(head, start)
    return (head[start : end.start()], end.end()) if end else (head[start:], len(head))


def _plain_layout(
    line: bytes, needed: frozenset[str], options: CsvOptions, headers: tuple[tuple[str, ...], ...]
) -> Layout | None:
    """The layout when the first line settles it, which keeps thousands of small files cheap."""
    figures = _FIGURES_ROW.fullmatch(line)
    if figures and not options.header and options.delimiter in (None, figures[1].decode()):
        return _bare_layout(figures[1], line.count(figures[1]) + 1, needed, headers)
    return _header_layout(line, needed, options) if options.header is not False else None


@lru_cache(maxsize=64)
def _bare_layout(
    delimiter: bytes, width: int, needed: frozenset[str], headers: tuple[tuple[str, ...], ...]
) -> Layout | None:
    names = _bare_names(width, width, needed, headers)
    return Layout(delimiter, names, False) if needed <= set(map(fold, names)) else None


@lru_cache(maxsize=64)
def _header_layout(line: bytes, needed: frozenset[str], options: CsvOptions) -> Layout | None:
    for delimiter in [options.delimiter.encode()] if options.delimiter else DELIMITERS:
        for row in _rows(line, delimiter, 0):
            is_plain = len(row.cells) > 1 and all(map(_is_word, row.cells)) and len(line) < 65536
            if is_plain and needed and needed <= set(map(fold, row.cells)) and delimiter != b" ":
                return _headed(delimiter, row, [], needed)
    return None


def _rows(head: bytes, delimiter: bytes, start: int) -> Iterator[_Row]:
    with suppress(BadDataError):  # under a wrong delimiter, quotes seem unclosed
        filled = (record for record in records(head, delimiter, start) if not record.is_blank)
        for record in islice(filled, HEADER_SEARCH_ROWS):
            cells = [cell.decode(errors="replace").strip() for cell in record.cells]
            if any(cells) and "".join(cells).strip(",;|"):
                yield _Row(cells, record.start, record.end)


def _is_word(cell: str) -> bool:
    return cell.lower() not in _NULLS and not _FIGURE.fullmatch(cell)


def _fits_column(cell: str, place: int, rows: Sequence[_Row]) -> bool:
    """Whether the cell could be one more value of the column that `rows` have at `place`."""
    below = [row.cells[place] for row in rows if place < len(row.cells)]
    words, figures = sum(map(_is_word, below)), sum(bool(_FIGURE.fullmatch(other)) for other in below)
    return not _is_word(cell) or words >= figures


def _could_be_data(row: _Row, below: Sequence[_Row]) -> bool:
    return all(_fits_column(cell, place, below) for place, cell in enumerate(row.cells))


def _find_header(
    readings: dict[bytes, list[_Row]], needed: frozenset[str], options: CsvOptions
) -> tuple[Layout, int] | None:
    found: list[tuple[int, bool, int, bytes, int]] = []
    for delimiter, rows in readings.items():
        for index, row in enumerate(rows):
            holds = needed <= set(map(fold, row.cells)) if needed else all(map(_is_word, row.cells))
            # Any title has spaces in it, so one that mentions the names must also line up with the data.
            if holds and (delimiter != b" " or all(len(r.cells) == row.width for r in rows[index:][:2])):
                found.append((row.start, row.width == 1, len(found), delimiter, index))
                break
    if not found:
        return None
    *_, delimiter, index = min(found)
    rows = readings[delimiter]
    header, below = rows[index], rows[index + 1 :]
    layout = _headed(delimiter, header, below, needed)
    places = [place for place, name in enumerate(header.cells) if fold(name) in needed]
    for title in rows[:index]:
        has_shape = title.width <= len(layout.names) <= len(title.cells)
        if has_shape and all(title.cells[place] for place in places) and _could_be_data(title, below):
            raise BadDataError(
                f"this row ({title}) could be data, yet a header ({header}) comes after it; "
                "--skip-rows N skips the lines above the header, and --no-header reads every row as data",
                title.start,
            )
    has_figure = any(_FIGURE.fullmatch(cell) for cell in header.cells)
    could_be_bare = needed <= set(_letters(len(header.cells)))
    if options.header is None and has_figure and could_be_bare and _could_be_data(header, below):
        raise BadDataError(f"this row ({header}) may or may not be a header; say --header or --no-header", 0)
    return layout, header.end


def _headed(delimiter: bytes, header: _Row, below: Sequence[_Row], needed: frozenset[str]) -> Layout:
    width = max(header.width, min(len(header.cells), max((row.width for row in below), default=0)))
    names = tuple(cell or f"column{place}" for place, cell in enumerate(header.cells[:width], 1))
    for name, times in Counter(map(fold, names)).items():
        if times > 1 and name in needed:
            raise BadDataError(f"{times} columns are named {quoted(name)}; rename all but one", header.start)
    return Layout(delimiter, names, True)


def _likely_delimiter(readings: dict[bytes, list[_Row]]) -> bytes:
    def length(rows: Iterable[_Row]) -> int:
        return sum(row.end - row.start for row in rows)

    def share_split(delimiter: bytes) -> float:
        """In bytes, since a wrong delimiter makes a row of each line inside quotes."""
        rows = readings[delimiter]
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
        even = length(row for row in rows if len(row.cells) == width)
        return even / max(map(length, readings.values())) if width > 1 else 0

    shares = {delimiter: share_split(delimiter) for delimiter in readings}
    marks = [delimiter for delimiter in readings if delimiter != b" " and shares[delimiter] >= 0.5]
    if not marks:
        # A lone column of times has a space in every row, and is still one column.
        rows = readings.get(b" ", [])
        are_times = all(len(row.cells) == 2 and ":" in row.cells[1] for row in rows)
        return b" " if shares.get(b" ", 0) >= 0.5 and not are_times else next(iter(readings))
    best = max(marks, key=lambda delimiter: shares[delimiter])
    if best != b"\t" and b"," in marks and len(marks) > 1 and shares[marks[0]] == shares[b","]:
        cells = [cell for row in readings[marks[0]] for cell in row.cells if "," in cell]
        if not all(_FIGURE.fullmatch(cell) and cell.count(",") == 1 for cell in cells):
            message = f"fields could end at a comma or at a {DELIMITERS[marks[0]]}; --delimiter says which"
            raise BadDataError(message, readings[best][0].start)
    return best


def _could_be_header(rows: Sequence[_Row], source: Source) -> bool:
    first = rows[0]
    words = [cell for cell in first.cells if _is_word(cell)]
    if not words or (len(words) < first.width and _could_be_data(first, rows[1:])):
        return False
    if any(_FIGURE.fullmatch(cell) for cell in first.cells):
        return False  # the word is then reported as a bad value, with its column
    if source.headers and _could_be_data(first, rows[1:]):
        return bool(set(map(fold, words)) & {fold(name) for header in source.headers for name in header})
    has_figures = any(_FIGURE.fullmatch(cell) for row in rows[1:] for cell in row.cells)
    return not (has_figures and _could_be_data(first, rows[1:]))


def _not_the_header(rows: Sequence[_Row], needed: frozenset[str], source: Source) -> BadDataError:
    usual_width = Counter(row.width for row in reversed(rows)).most_common(1)[0][0]
    row = next(row for row in rows if row.width >= usual_width)
    below = rows[rows.index(row) + 1 :]
    if row is not rows[0] and not any(map(_is_word, row.cells)):
        message = f"this row ({rows[0]}) is neither data nor a header; --skip-rows N skips lines at the top"
        return BadDataError(message, rows[0].start)
    message = unknown_column(source.name, needed - set(map(fold, row.cells)) or {""}, row.cells)
    if source.options.header is None and below and _could_be_data(row, below):
        message += " if this row is a header; if it is data, say --no-header"
    return BadDataError(f"{message}. For a count, --on names the columns to join on", row.start)


def _letters(width: int) -> tuple[str, ...]:
    names = ("".join(name) for length in range(1, 7) for name in product(ascii_lowercase, repeat=length))
    return tuple(islice(names, width))


def _bare_names(
    width: int, filled_width: int, needed: frozenset[str], headers: tuple[tuple[str, ...], ...]
) -> tuple[str, ...]:
    """Columns past `filled_width` are empty: trailing separators, unless the condition uses them."""
    if len({tuple(map(fold, header)) for header in headers}) > 1:
        first, second, *_ = (quoted(", ".join(header)) for header in headers)
        raise BadDataError(f"it has no header, and those of the other shards differ ({first}; {second})")
    if headers:
        return headers[0]
    letters = _letters(width)
    return letters[: max([min(filled_width, width), *(letters.index(n) + 1 for n in needed if n in letters)])]
