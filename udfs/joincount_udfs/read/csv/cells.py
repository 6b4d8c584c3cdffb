"""From a column of text cells to typed values, with a census of how the cells were spelled."""

from functools import cache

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
from joincount_udfs.model.datatypes import CsvOptions, Family, Reading
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import dates, numbers, spellings, zeros
from joincount_udfs.read.csv.parsing import trusted_type
from joincount_udfs.read.csv.spellings import CODES, SPELLINGS
from joincount_udfs.read.text import tidied, trimmed

TIME_FAMILIES = (Family.DATE, Family.TIMESTAMP, Family.INSTANT)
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


def convert(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> pa.Array:
    if cells.type != pa.large_string():
        return _parsed_by_arrow(cells, reading, census)
    if reading.family == Family.TEXT:
        return _text(cells, reading, options, delimiter, census)
    if reading.is_code or reading.shows_spelling:
        values = _cast_by_arrow(cells, reading, options, delimiter, census)
        if values is not None:
            return values
    length = len(cells)
    places, cells = _filled(trimmed(cells), options)
    codes, times = _classify(cells, reading, options, delimiter, census)
    if (is_null := codes == CODES[spellings.NULL_WORD]).any():
        places, cells, codes = places[~is_null], cells.filter(to_arrow(~is_null)), codes[~is_null]
        times = dates.Times(*(part[~is_null] for part in times))
    if reading.family == Family.NULL:  # nothing but nulls has been seen so far
        if len(cells):
            raise MisfitError(cells[0].as_py(), "is a value in a column that had none")
        return pa.nulls(length)
    if reading.family == Family.BOOLEAN:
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
    if reading.family == Family.BOOLEAN:
        values, too_wide = pc.match_substring_regex(cells, "^[tTyY1]"), None
    elif reading.family in TIME_FAMILIES:
        values, too_wide = dates.convert(times, reading, census)
    else:
        standard = numbers.standardised(cells, options)
        if reading.is_code:
            zeros.note_shapes(standard, census)
        values, too_wide = numbers.convert(standard, reading, census)
    if too_wide is not None:
        held = "times to the nanosecond (years 1678 to 2261)" if reading.scale == 9 else f"{reading.family}s"
        raise MisfitError(cells[int(too_wide.argmax())].as_py(), f"does not fit a column of {held}")
    return values if len(places) == length else spread(values, places, length)


def _cast_by_arrow(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> pa.Array | None:
    """The quick way for clean cells that were left as text only so that the census could see them."""
    arrow_type = trusted_type(reading, delimiter, options)
    are_integers = arrow_type == pa.int64() and reading.is_code
    if not (are_integers or (pa.types.is_timestamp(arrow_type) and reading.family == Family.INSTANT)):
        return None
    places, filled = _without(cells, [*spellings.USUAL_NULLS, *options.null])
    if are_integers and parts_of(filled)[1].max(initial=0) > ord("9"):  # Arrow would read 0x10
        return None
    try:
        values = filled.cast(arrow_type)
    except pa.ArrowInvalid:
        return None
    if are_integers:
        zeros.note_shapes(filled, census)
    else:
        dates.note_offsets(filled, census)
    values = _parsed_by_arrow(values, reading, census)
    return values if len(places) == len(cells) else spread(values, places, len(cells))


def _parsed_by_arrow(values: pa.Array, reading: Reading, census: Census) -> pa.Array:
    fraction = None
    if values.type == pa.float64():
        doubles = numbers_of(without_nulls(values))
        is_whole = doubles == np.rint(doubles)
        fraction = None if is_whole.all() else doubles[is_whole.argmin()]
    filled = len(values) - values.null_count
    if fraction is not None:
        census.note(spellings.POINT, filled)
        census.measure(places=1)
    else:
        census.note(spellings.DATE if reading.family in TIME_FAMILIES else spellings.WHOLE, filled)
    if reading.family != Family.INTEGER or values.type != pa.float64():
        return values
    if fraction is not None:
        raise MisfitError(str(fraction), "does not fit a column of integers")
    return values.cast(pa.int64())


def _filled(cells: pa.Array, options: CsvOptions) -> tuple[Array, pa.Array]:
    return _without(cells, [*spellings.EMPTY_CELLS, *options.null])


def _without(cells: pa.Array, nulls: list[str]) -> tuple[Array, pa.Array]:
    """The places of the other cells, and those cells."""
    is_null = flags_of(pc.is_in(cells, pa.array(nulls, cells.type)))
    places = np.flatnonzero(~is_null)
    return places, cells.take(to_arrow(places)) if is_null.any() else cells


def _classify(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> tuple[Array, dates.Times]:
    codes = np.zeros(len(cells), np.uint8)
    times = dates.Times.none(len(cells))

    def mark(candidates: pa.Array, patterns: list[tuple[str, str]]) -> None:
        for spelling, pattern in patterns:
            if len(places := np.flatnonzero(codes == 0)):
                rest = candidates if len(places) == len(cells) else candidates.take(to_arrow(places))
                codes[places[numbers.matches(rest, pattern)]] = CODES[spelling]

    if reading.declared and reading.family == Family.BOOLEAN:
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


def _text(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> pa.Array:
    """Most text is plainly words, and is passed on after a look at each cell's first bytes."""
    cells = tidied(cells)
    offsets, content = parts_of(cells)
    if options.date_format or not len(content):
        suspects = np.arange(len(cells))
    else:
        starts, lengths = offsets[:-1], np.diff(offsets)
        opening = content.take(starts, mode="clip").astype(np.uint16) << 8
        opening |= np.where(lengths > 1, content.take(starts + 1, mode="clip"), 0)
        suspects = np.flatnonzero(_openings(options.null).take(opening) | (lengths == 0))
    census.note(spellings.TEXT_WORD, len(cells) - len(suspects))
    if not len(suspects):
        return cells
    places, filled = _filled(cells.take(to_arrow(suspects)), options)
    if not reading.declared:
        if not (options.date_format or options.thousands):
            unworded = numbers.matches(filled, _not_a_word())
            census.note(spellings.TEXT_WORD, int((~unworded).sum()))
            filled = filled.filter(to_arrow(unworded))
        _survey_text(filled, reading, options, delimiter, census)
    if len(places) == len(suspects):
        return cells
    valid = np.ones(len(cells), bool)
    valid[suspects] = False
    valid[suspects[places]] = True
    return pc.if_else(to_arrow(valid), cells, pa.scalar(None, cells.type))


def _survey_text(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> None:
    """Note what could make a text column ambiguous: null words, and how its numbers are written."""
    codes, _ = _classify(cells, reading, options, delimiter, census)

    def spelled(*names: str) -> pa.Array:
        return cells.filter(to_arrow(np.isin(codes, [CODES[name] for name in names])))

    for word in spelled(spellings.NULL_WORD).unique().to_pylist():
        spellings.note_detail(census, spellings.NULL_WORD, word)
    if not reading.is_code:
        return
    figures = spelled(*spellings.NUMBERS)
    zeros.note_shapes(figures, census)
    if options.thousands:  # 1.000 may be 1000
        census.note(spellings.IRREGULAR, int(flags_of(pc.match_substring(figures, options.thousands)).sum()))
    for spelling in reading.doubts:
        if len(doubted := spelled(spelling)):
            otherwise = (
                "is neither a number nor a word; if it stands for a missing value, name it with --null"
            )
            raise MisfitError(doubted[0].as_py(), _ADVICE.get(spelling, otherwise))


@cache
def _not_a_word() -> str:
    """One pattern that every spelling matches, so that ids such as 3f2a cost a single test."""
    return "|".join(pattern for _, pattern in numbers.patterns(CsvOptions(), b",") + _OTHER_SPELLINGS)


@cache
def _openings(nulls: tuple[str, ...]) -> Array:
    """By its first two bytes, whether a cell could be anything but a word."""
    could = np.zeros((256, 256), bool)
    could[list(b"0123456789+-.,?($% \\#\xc2\xe2\xef")] = True
    words = (*dates.MONTHS, *dates.WEEKDAYS, *spellings.NULL_WORDS, "true", "false", "inf", "n.a.", "none")
    for word in map(str.lower, words):
        could[np.ix_(*(list((letter + letter.upper()).encode()) for letter in word[:2]))] = True
    for currency in numbers.CURRENCIES:
        could[ord(currency[0]), ord(currency[1])] = True
    could[[null.encode()[0] for null in nulls if null]] = True
    return could.ravel()
