"""Which of a CSV file's first rows is the header, and what the columns are called if none is."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, product
from string import ascii_lowercase
from typing import NamedTuple

from joincount_udfs.model.datatypes import CsvOptions, Source, caseless
from joincount_udfs.model.errors import quoted, unknown_column
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv import sniffing
from joincount_udfs.read.csv.records import Record
from joincount_udfs.read.csv.sniffing import DELIMITERS, could_be_data, fits_column, has_figure, is_word

TopRows = dict[bytes, list[Record]]  # the first rows, under each delimiter
PLACEHOLDERS = {"-", "None"}  # which label no column
_GRADE = re.compile("[A-Z][+-]?|AB[+-]?")  # or a blood group


class Layout(NamedTuple):
    delimiter: bytes
    names: tuple[str, ...]
    headed: bool

    def describe(self) -> str:
        delimiter = DELIMITERS.get(self.delimiter) or quoted(self.delimiter.decode())
        return f"{delimiter}, {'with a' if self.headed else 'no'} header"


class Top(NamedTuple):
    layout: Layout
    body: int  # the first byte of the data
    has_comments: bool = False  # above that


def find_header(readings: TopRows, needed: frozenset[str], options: CsvOptions) -> Top | None:
    if options.header is False or options.columns:
        return None
    found: list[tuple[int, bool, int, bytes, int]] = []
    for delimiter, rows in readings.items():
        for index, row in enumerate(rows):
            holds = needed <= set(map(caseless, row.cells)) if needed else all(map(is_word, row.cells))
            # Any title has spaces in it, so one that mentions the names must also line up with the data.
            below = rows[index + 1 :]
            lines_up = all(len(other.cells) == row.width for other in (row, *below[:1]))
            if holds and options.header is None and _is_data(row, rows, needed):
                continue
            if holds and (delimiter != b" " or lines_up or sniffing.has_row_names(row, below, delimiter)):
                found.append((row.start, row.width == 1, len(found), delimiter, index))
                break
    if not found:
        return None
    *_, delimiter, index = min(found)
    rows = readings[delimiter]
    header, below = rows[index], rows[index + 1 :]
    layout = headed_layout(delimiter, header, below, needed)
    places = [place for place, name in enumerate(layout.names) if caseless(name) in needed]
    for title in rows[:index]:
        has_shape = title.width <= len(layout.names) <= len(title.cells)
        if has_shape and all(title.cells[place] for place in places) and could_be_data(title, below):
            raise BadDataError(
                f"this row ({title}) could be data, yet a header ({header}) comes after it; "
                "--skip-rows N skips the lines above the header, and --no-header reads every row as data",
                title.start,
            )
    if options.header is None and _may_be_data(header, below, needed):
        raise BadDataError(f"this row ({header}) may or may not be a header; say --header or --no-header", 0)
    return Top(layout, header.end)


def are_letters(needed: frozenset[str], width: int) -> bool:
    """Whether a file without a header has these columns too, so that a cell may spell one by chance."""
    return needed <= set(_letters(width))


def are_in_place(names: Sequence[str]) -> bool:
    """Whether they are a, b and so on, which is no accident; unless it is the one grade A."""
    return tuple(map(caseless, names)) == _letters(len(names)) and list(names) != ["A"]


def _is_data(row: Record, rows: Sequence[Record], needed: frozenset[str]) -> bool:
    """For a row that holds the needed names, such as `1,A,15` among `1,I,12` and `2,A,6`."""
    if not (needed and has_figure(row) and are_letters(needed, len(row.cells))):
        return False
    others = [other for other in rows if other.cells != row.cells]
    is_below_data = row is not rows[0] and len(rows[0].cells) == len(row.cells) and has_figure(rows[0])
    return (is_below_data or _names_are_values(row, others, needed)) and not _labels(row, others)


def _may_be_data(row: Record, below: Sequence[Record], needed: frozenset[str]) -> bool:
    if not are_letters(needed, len(row.cells)):
        return False
    others = [other for other in below if other.cells != row.cells]
    labels = _labels(row, others)
    if has_figure(row):
        is_one_stray = (
            len(labels) == 1 and caseless(row.cells[0]) not in needed and caseless(labels[0]) in needed
        )
        return not labels or is_one_stray or _names_are_values(row, others, needed)
    return not (labels or are_in_place(row.cells[: row.width])) and _names_are_values(row, others, needed)


def _labels(row: Record, others: Sequence[Record]) -> list[str]:
    """Its words that head columns of figures. One such as 12B may be a value among them."""
    cells = [(place, cell) for place, cell in enumerate(row.cells) if cell not in PLACEHOLDERS]
    return [cell for place, cell in cells if not (fits_column(cell, place, others) or cell[0].isdigit())]


def _names_are_values(row: Record, others: Sequence[Record], needed: frozenset[str]) -> bool:
    """Whether each needed name comes again in its column, or is one of a column of grades."""

    def is_value(place: int, cell: str) -> bool:
        column = {other.cells[place] for other in others if place < len(other.cells)} - {""}
        return cell in column or bool(column and all(map(_GRADE.fullmatch, {cell, *column})))

    named = [(place, cell) for place, cell in enumerate(row.cells) if caseless(cell) in needed]
    return bool(named) and all(is_value(place, cell) for place, cell in named)


def headed_layout(
    delimiter: bytes, header: Record, below: Sequence[Record], needed: frozenset[str]
) -> Layout:
    cells = header.cells[: max([header.width, *(row.width for row in below)])]
    if sniffing.has_row_names(header, below, delimiter):
        cells = ["", *header.cells]
    names = tuple(cell or f"column{place}" for place, cell in enumerate(cells, 1))
    for name, times in Counter(map(caseless, names)).items():
        if times > 1 and name in needed:
            raise BadDataError(f"{times} columns are named {quoted(name)}; rename all but one", header.start)
    return Layout(delimiter, names, True)


def could_be_header(rows: Sequence[Record], source: Source) -> bool:
    first = rows[0]
    words = [cell for cell in first.cells if is_word(cell)]
    if not words or (len(words) < first.width and could_be_data(first, rows[1:])):
        return False
    if has_figure(first):
        return False  # the word is then reported as a bad value, with its column
    if source.headers and could_be_data(first, rows[1:]):
        return bool(
            set(map(caseless, words)) & {caseless(name) for header in source.headers for name in header}
        )
    return not (any(map(has_figure, rows[1:])) and could_be_data(first, rows[1:]))


def not_the_header(rows: Sequence[Record], needed: frozenset[str], source: Source) -> BadDataError:
    usual_width = Counter(row.width for row in reversed(rows)).most_common(1)[0][0]
    row = next(row for row in rows if row.width >= usual_width)
    below = rows[rows.index(row) + 1 :]
    if row is not rows[0] and not any(map(is_word, row.cells)):
        message = f"this row ({rows[0]}) is neither data nor a header; --skip-rows N skips lines at the top"
        if rows[0].width + 1 == usual_width and needed <= set(map(caseless, rows[0].cells)):
            message = (
                f"this header ({rows[0]}) lacks a name; say --header, and name every column with --columns"
            )
        return BadDataError(message, rows[0].start)
    message = unknown_column(source.name, needed - set(map(caseless, row.cells)) or {""}, row.cells)
    if source.options.header is None and below and could_be_data(row, below):
        message += " if this row is a header; if it is data, say --no-header"
    if needed <= {"a", "b"}:  # those of the default condition
        message += ". For a count, --on names the columns to join on"
    return BadDataError(message, row.start)


def _letters(width: int) -> tuple[str, ...]:
    names = ("".join(name) for length in range(1, 7) for name in product(ascii_lowercase, repeat=length))
    return tuple(islice(names, width))


def bare_names(
    width: int, filled_width: int, needed: frozenset[str], headers: tuple[tuple[str, ...], ...]
) -> tuple[str, ...]:
    """Columns past `filled_width` are empty: trailing separators, unless the condition uses them."""
    if len({tuple(map(caseless, header)) for header in headers}) > 1:
        first, second, *_ = (quoted(", ".join(header)) for header in headers)
        raise BadDataError(f"it has no header, and those of the other shards differ ({first}; {second})")
    if headers:
        return headers[0]
    letters = _letters(width)
    return letters[: max([min(filled_width, width), *(letters.index(n) + 1 for n in needed if n in letters)])]
