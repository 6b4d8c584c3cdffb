"""From a column of text cells to typed values, with a census of how the cells were spelled."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import (
    Array,
    flags_of,
    numbers_of,
    parts_of,
    pc,
    spread,
    to_arrow,
    without_nulls,
)
from joincount_udfs.model.datatypes import CsvOptions, Reading
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import dates, numbers, spellings
from joincount_udfs.read.csv.spellings import CODES, SPELLINGS

TIME_FAMILIES = ("date", "timestamp", "instant")
_OTHER_SPELLINGS = [
    (spellings.NULL_WORD, spellings.NULL_PATTERN),
    (spellings.PLACEHOLDER, spellings.PLACEHOLDER_PATTERN),
    (spellings.BOOLEAN, "(?i:true|false)"),
    (spellings.SPELLED, dates.SPELLED_PATTERN),
    (spellings.MARKED, numbers.MARKED_PATTERN),
    (spellings.QUANTITY, numbers.QUANTITY_PATTERN),
]
_TWO_MARKS = "could have a decimal mark or a thousands mark; --decimal or --thousands says which"
_TWO_ORDERS = "; --date-format settles it, as in --date-format %d/%m/%Y"
_ADVICE = {
    spellings.POINT_OR_THOUSANDS: _TWO_MARKS,
    spellings.SEMICOLON_POINT: _TWO_MARKS,
    spellings.COMMA_OR_THOUSANDS: _TWO_MARKS,
    spellings.MARKED: "is not a plain number; --thousands and --decimal name its marks, and units have to go",
    spellings.QUANTITY: "is a number with a unit, and text would put 10 before 9; remove the units",
    spellings.DAY_OR_MONTH_FIRST: f"could start with the day or with the month{_TWO_ORDERS}",
    spellings.DAY_FIRST: f"starts with the day, and other dates of the column with the month{_TWO_ORDERS}",
    spellings.MONTH_FIRST: f"starts with the month, and other dates of the column with the day{_TWO_ORDERS}",
    spellings.SPELLED: "is no valid date, or needs a --date-format such as '%d %b %Y'",
}


class MisfitError(Exception):
    """A cell that the planned reading cannot hold."""

    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(problem)
        self.cell, self.problem = cell, problem

    def describe(self, column: str) -> str:
        way_out = f"--type {quoted(column + '=text')} compares the column as text"
        return f"column {quoted(column)}: {quoted(self.cell)} {self.problem} ({way_out})"


def convert(cells: Any, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census) -> Any:
    if cells.type != pa.large_string():
        return _parsed_by_arrow(cells, reading, census)
    if reading.family == "text":
        return _text(cells, reading, options, delimiter, census)
    length = len(cells)
    places, cells = _filled(_trimmed(cells), options)
    codes, times = _classify(cells, reading, options, delimiter, census)
    if (is_null := codes == CODES[spellings.NULL_WORD]).any():
        places, cells, codes = places[~is_null], cells.filter(to_arrow(~is_null)), codes[~is_null]
        times = dates.Times(*(part[~is_null] for part in times))
    if reading.family == "null":  # nothing but nulls has been seen so far
        if len(cells):
            raise MisfitError(cells[0].as_py(), "is a value in a column that had none")
        return pa.nulls(length)
    if reading.family == "boolean":
        accepted, expected = {spellings.BOOLEAN}, "true or false"
    elif reading.family in TIME_FAMILIES:
        accepted, expected = set(spellings.DATES), "a date"
    else:
        accepted, expected = set(spellings.NUMBERS), "a number"
    unfit = ~np.isin(codes, [CODES[spelling] for spelling in accepted - set(reading.doubts)])
    if unfit.any():
        first = int(unfit.argmax())
        otherwise = f"is not {expected}; if it stands for a missing value, name it with --null"
        if reading.family in TIME_FAMILIES:
            otherwise += ", and if it is a date, give its --date-format"
        raise MisfitError(cells[first].as_py(), _ADVICE.get(SPELLINGS[codes[first]], otherwise))
    if reading.family == "boolean":
        values, too_wide = pc.match_substring_regex(cells, "^[tTyY1]"), None
    elif reading.family in TIME_FAMILIES:
        values, too_wide = dates.convert(times, reading, census)
    else:
        values, too_wide = numbers.convert(numbers.standardised(cells, options), reading, census)
    if too_wide is not None:
        held = "times to the nanosecond (years 1678 to 2261)" if reading.scale == 9 else f"{reading.family}s"
        raise MisfitError(cells[int(too_wide.argmax())].as_py(), f"does not fit a column of {held}")
    return values if len(places) == length else spread(values, places, length)


def _parsed_by_arrow(values: Any, reading: Reading, census: Census) -> Any:
    doubles = numbers_of(without_nulls(values)) if values.type == pa.float64() else np.empty(0)
    fractions = (
        doubles[:0] if (is_whole := doubles == np.rint(doubles)).all() else doubles[[is_whole.argmin()]]
    )
    number = spellings.POINT if len(fractions) else spellings.WHOLE
    census.note(
        spellings.DATE if reading.family in TIME_FAMILIES else number, len(values) - values.null_count
    )
    if len(fractions):
        census.measure(places=1)
    if reading.family != "integer" or values.type != pa.float64():
        return values
    if len(fractions):
        raise MisfitError(str(fractions[0]), "does not fit a column of integers")
    return values.cast(pa.int64())


def _trimmed(cells: Any) -> Any:
    """Files that were joined end to end have byte order marks inside."""
    return pc.utf8_trim_whitespace(pc.utf8_ltrim(cells, "\ufeff"))


def _filled(trimmed: Any, options: CsvOptions) -> tuple[Array, Any]:
    is_null = flags_of(pc.is_in(trimmed, pa.array(["", "\\N", *options.null], trimmed.type)))
    places = np.flatnonzero(~is_null)
    return places, trimmed.take(to_arrow(places)) if is_null.any() else trimmed


def _classify(
    cells: Any, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> tuple[Array, dates.Times]:
    codes = np.zeros(len(cells), np.uint8)
    times = dates.Times.none(len(cells))

    def mark(candidates: Any, patterns: list[tuple[str, str]]) -> None:
        for spelling, pattern in patterns:
            if len(places := np.flatnonzero(codes == 0)):
                rest = candidates if len(places) == len(cells) else candidates.take(to_arrow(places))
                codes[places[numbers.matches(rest, pattern)]] = CODES[spelling]

    if reading.declared and reading.family == "boolean":
        mark(cells, [(spellings.BOOLEAN, "(?i:[tfyn01]|yes|no)")])
    if not (reading.declared and reading.family in TIME_FAMILIES):  # where 20240131 is no number
        mark(numbers.standardised(cells, options), numbers.patterns(options, delimiter))
    if len(places := np.flatnonzero(codes == 0)):
        found = dates.parse(cells.take(to_arrow(places)), options.date_format, reading.day_first)
        for everywhere, here in zip((codes, *times), (found.codes, *found), strict=True):
            everywhere[places] = here
    mark(cells, _OTHER_SPELLINGS)
    if (is_marked := codes == CODES[spellings.MARKED]).any():
        codes[is_marked & numbers.matches(cells, numbers.IP_ADDRESS_PATTERN)] = CODES[spellings.TEXT_WORD]
    for spelling, cells_spelled_so in zip(SPELLINGS, np.bincount(codes).tolist(), strict=False):
        census.note(spelling, cells_spelled_so)
    return codes, times


def _text(cells: Any, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census) -> Any:
    """Most text is plainly words, and is passed on after a look at each cell's first and last bytes."""
    offsets, content = parts_of(cells)
    if content.max(initial=0) > 127:
        cells = _composed(_trimmed(cells))
    elif len(content):
        edges = np.minimum(
            content.take(offsets[:-1], mode="clip"), content.take(offsets[1:] - 1, mode="clip")
        )
        cells = pc.utf8_trim_whitespace(cells) if edges.min() <= ord(" ") else cells
    offsets, content = parts_of(cells)
    if options.date_format or not len(content):
        suspects = np.arange(len(cells))
    else:
        starts, lengths = offsets[:-1], np.diff(offsets)
        opening = content.take(starts, mode="clip").astype(np.uint16) << 8
        opening |= content.take(starts + 1, mode="clip") * (lengths > 1)
        suspects = np.flatnonzero(_openings(options.null).take(opening) | (lengths == 0))
    census.note(spellings.TEXT_WORD, len(cells) - len(suspects))
    if not len(suspects):
        return cells
    places, filled = _filled(cells.take(to_arrow(suspects)), options)
    if reading.declared:
        census.note(spellings.NULL_WORD, int(numbers.matches(filled, spellings.NULL_PATTERN).sum()))
    else:
        unworded = numbers.matches(filled, _not_a_word()) | bool(options.date_format or options.thousands)
        census.note(spellings.TEXT_WORD, int((~unworded).sum()))
        _classify(filled.filter(to_arrow(unworded)), reading, options, delimiter, census)
    if len(places) == len(suspects):
        return cells
    valid = np.ones(len(cells), bool)
    valid[suspects] = False
    valid[suspects[places]] = True
    return pc.if_else(to_arrow(valid), cells, pa.scalar(None, cells.type))


@cache
def _not_a_word() -> str:
    """One pattern that every spelling matches, so that ids such as 3f2a cost a single test."""
    return "|".join(pattern for _, pattern in numbers.patterns(CsvOptions(), b",") + _OTHER_SPELLINGS)


@cache
def _openings(nulls: tuple[str, ...]) -> Array:
    """By its first two bytes, whether a cell could be anything but a word."""
    could = np.zeros((256, 256), bool)
    could[list(b"0123456789+-.,?($% \\#\xc2\xe2")] = True
    for word in (*dates.MONTHS, *dates.WEEKDAYS, "true", "false", "inf", "na", "n/a", "n.a.", "none", "null"):
        could[np.ix_(*(list((letter + letter.upper()).encode()) for letter in word[:2]))] = True
    for currency in numbers.CURRENCIES:
        could[ord(currency[0]), ord(currency[1])] = True
    could[[null.encode()[0] for null in nulls if null]] = True
    return could.ravel()


def _composed(cells: Any) -> Any:
    """NFC. Python does it, for each distinct cell with a mark, since Arrow's own only decomposes."""
    import unicodedata

    is_marked = pc.match_substring_regex(cells, r"[^\x00-\x{2ff}]")
    encoded = cells.filter(is_marked).dictionary_encode()
    words = encoded.dictionary.to_pylist()
    composed = [unicodedata.normalize("NFC", word) for word in words]
    if composed == words:
        return cells
    return pc.replace_with_mask(cells, is_marked, pa.array(composed, cells.type).take(encoded.indices))
