"""From a column of text cells to typed values, with a census of how the cells were spelled."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import (
    Array,
    flags_of,
    numbers_of,
    parts_of,
    pc,
    spread,
    text_from,
    to_arrow,
    without_nulls,
)
from joincount_udfs.model.datatypes import TIMES, CsvOptions, Family, Reading
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import zeros
from joincount_udfs.read.csv.parsing import has_long_doubles, trusted_type
from joincount_udfs.read.spelling import dates, numbers, spellings
from joincount_udfs.read.spelling.forms import Forms, matches
from joincount_udfs.read.spelling.spellings import CODES, SPELLINGS
from joincount_udfs.read.spelling.styles import note_styles
from joincount_udfs.read.text import tidied, trimmed

_OTHER_SPELLINGS = [
    (spellings.NULL_WORD, spellings.NULL_PATTERN),
    (spellings.PLACEHOLDER, spellings.PLACEHOLDER_PATTERN),
    (spellings.BOOLEAN, "(?i:true|false)"),
    (spellings.SPELLED, dates.SPELLED_PATTERN),
    (spellings.MARKED, numbers.MARKED_PATTERN),
    (spellings.LIKE_A_TIME, dates.LIKE_A_TIME_PATTERN),
    (spellings.QUANTITY, numbers.QUANTITY_PATTERN),
]
_TWO_MARKS = "could have a decimal mark or a thousands mark; --decimal or --thousands says which"
_TWO_ORDERS = "; --date-format settles it, as in --date-format %d/%m/%Y"
_NO_OFFSET = (
    "has no offset from UTC, and other times of the column have one, so its zone is unknown; "
    "give every time its offset, or none"
)
_ADVICE = {
    spellings.POINT_OR_THOUSANDS: _TWO_MARKS,
    spellings.SEMICOLON_POINT: _TWO_MARKS,
    spellings.COMMA_OR_THOUSANDS: _TWO_MARKS,
    spellings.MARKED: "is not a plain number; --thousands and --decimal name its marks, and units have to go",
    spellings.QUANTITY: "is a number with a unit, and text would put 10 before 9; remove the units",
    spellings.DAY_OR_MONTH_FIRST: f"could start with the day or with the month{_TWO_ORDERS}",
    spellings.DAY_FIRST: f"starts with the day, and other dates of the column with the month{_TWO_ORDERS}",
    spellings.MONTH_FIRST: f"starts with the month, and other dates of the column with the day{_TWO_ORDERS}",
    spellings.SPELLED: (
        "is no valid date or time. If it is one in another form, --date-format gives the form, "
        "with %d, %m or %b, %y, %H and %M in place of its parts"
    ),
}
_ADVICE |= dict.fromkeys(spellings.GROUPED, _ADVICE[spellings.MARKED])
_ADVICE[spellings.LIKE_A_TIME] = _ADVICE[spellings.SPELLED]
_ACCEPTED = {
    Family.BOOLEAN: ("true or false", [spellings.BOOLEAN]),
    Family.TIME_OF_DAY: ("a time of day", [spellings.CLOCK]),
    **dict.fromkeys(TIMES, ("a date", [*spellings.DATES, spellings.INFINITY])),
}
_NUMBERS = ("a number", [*spellings.NUMBERS, *spellings.GROUPED, spellings.INFINITY])
_CELLS_TO_TRY = 8  # Arrow's cast goes on after a failure, slowly


class MisfitError(Exception):
    """A cell that the planned reading cannot hold."""

    def __init__(self, cell: str, problem: str, is_word: bool = False) -> None:
        super().__init__(problem)
        self.cell, self.problem, self.is_word = cell, problem, is_word

    def describe(self, column: str) -> str:
        """The advice that keeps the rows comes first."""
        start, as_text = f"column {quoted(column)}: {quoted(self.cell)}", f"--type {quoted(column + '=text')}"
        if not self.is_word:
            return f"{start} {self.problem} ({as_text} compares the column as text)"
        if self.cell.startswith("#"):
            return (
                f"{start} {self.problem}; if its line is a comment, say --comment '#', and if not, {as_text}"
            )
        return (
            f"{start} {self.problem}. Correct it; or, if the column holds codes, {as_text} compares "
            "them as text. Only if it stands for a missing value, name it with --null"
        )


class _Classified(NamedTuple):
    forms: Forms
    codes: Array  # the spelling of each cell
    times: dates.Times | None


def convert(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> pa.Array:
    if cells.type != pa.large_string():
        return _parsed_by_arrow(cells, reading, census)
    if reading.family == Family.TEXT:
        return _text(cells, reading, options, delimiter, census)
    places, filled = _filled(trimmed(cells), options)
    is_null = flags_of(pc.is_in(filled, text_from(spellings.USUAL_NULLS)))
    values = _cast_by_arrow(
        filled.filter(to_arrow(~is_null)) if is_null.any() else filled, reading, options, delimiter, census
    )
    if values is None:
        found = _classify(filled, reading, options, delimiter, census)
        if (is_null := found.codes == CODES[spellings.NULL_WORD]).any():
            found = _classify(filled.filter(to_arrow(~is_null)), reading, options, delimiter, Census())
        filled = filled.filter(to_arrow(~is_null)) if is_null.any() else filled
        values = _converted(found, filled, reading, delimiter, census)
    return values if len(values) == len(cells) else spread(values, places[~is_null], len(cells))


def _converted(
    found: _Classified, cells: pa.Array, reading: Reading, delimiter: bytes, census: Census
) -> pa.Array:
    if not len(cells):
        return pa.nulls(0, pa.null() if reading.family == Family.NULL else spellings.arrow_type(reading))
    if reading.family == Family.NULL:  # nothing but nulls has been seen so far
        raise MisfitError(cells[0].as_py(), "is a value in a column that had none")
    expected, accepted = _ACCEPTED.get(reading.family, _NUMBERS)
    doubts = {*reading.doubts}
    doubts |= {name for name in accepted if spellings.delimited(name, delimiter.decode()) in doubts}
    is_accepted = np.array([name in accepted and name not in doubts for name in SPELLINGS])
    if not (fits := is_accepted.take(found.codes)).all():
        first = int(fits.argmin())
        raise _misspelled(cells[first].as_py(), SPELLINGS[found.codes[first]], expected)
    if reading.family == Family.BOOLEAN:
        return pc.match_substring_regex(cells, "^[tTyY1]")
    if reading.family in _ACCEPTED:
        assert found.times
        values, too_wide = dates.convert(found.times, reading, census)
        if spellings.NO_OFFSET in doubts and found.times.lack_zone.any():
            raise MisfitError(cells[int(found.times.lack_zone.argmax())].as_py(), _NO_OFFSET)
        held = "times to the nanosecond (years 1678 to 2261)" if reading.scale == 9 else f"{reading.family}s"
    else:
        if reading.is_code:
            zeros.note_shapes(found.forms.cells, census)
        values, too_wide = numbers.convert(found.forms, found.codes, reading, census)
        held = f"{reading.family}s"
    if too_wide is not None:
        raise MisfitError(cells[int(too_wide.argmax())].as_py(), f"does not fit a column of {held}")
    return values


def _misspelled(cell: str, spelling: str, expected: str) -> MisfitError:
    if spelling == spellings.PLACEHOLDER:
        return MisfitError(cell, f"is not {expected}; if it stands for a missing value, name it with --null")
    if spelling == spellings.CLOCK and expected == _ACCEPTED[Family.TIME_OF_DAY][0]:
        return MisfitError(
            cell, "is among times such as 1:05:00 and 12:30, which may be lengths; write them alike"
        )
    if spelling in _ADVICE:
        return MisfitError(cell, _ADVICE[spelling])
    if expected == "a date" and any(character.isdigit() for character in cell):
        return MisfitError(cell, "is not a date; if it is one in another form, give its --date-format")
    return MisfitError(cell, f"is not {expected}", is_word=True)


def _cast_by_arrow(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> pa.Array | None:
    """The quick way for clean cells that were left as text for the census's sake, or another column's."""
    arrow_type = trusted_type(reading, delimiter, options)
    is_number = reading.family not in _ACCEPTED
    if arrow_type == cells.type or (
        arrow_type == pa.int64() and parts_of(cells)[1].max(initial=0) > ord("9")
    ):
        return None  # Arrow would read 0x10
    try:
        cells[:: len(cells) // _CELLS_TO_TRY + 1].cast(arrow_type)
        values = cells.cast(arrow_type)
    except pa.ArrowInvalid:
        return None
    if has_long_doubles(values):
        return None
    if reading.is_code and values.type == pa.float64() and matches(cells, r".*[eE]-\d{3,}").any():
        return None  # it may be too small for a double
    if is_number and reading.is_code:
        zeros.note_shapes(cells, census)
    if is_number and reading.shows_styles:
        note_styles(cells, census)
    if reading.family == Family.INSTANT and len(cells):
        dates.note_offsets(cells, census)
    try:
        return _parsed_by_arrow(values, reading, census)
    except MisfitError:  # the longer way shows the cell as it is written
        return None


def _parsed_by_arrow(values: pa.Array, reading: Reading, census: Census) -> pa.Array:
    fraction = None
    if values.type == pa.float64():
        doubles = numbers_of(without_nulls(values))
        is_whole = doubles == np.rint(doubles)
        fraction = None if is_whole.all() else doubles[is_whole.argmin()]
    filled = len(values) - values.null_count
    if reading.scale == 9 and reading.family in TIMES:
        dates.note_places(values, census)
    if fraction is not None:
        census.note(spellings.POINT_OR_THOUSANDS, filled)  # Arrow does not tell 1.5 from 1.500
        census.measure(places=1)
    else:
        census.note(spellings.DATE if reading.family in TIMES else spellings.WHOLE, filled)
    if reading.family != Family.INTEGER or values.type != pa.float64():
        return values
    if fraction is not None:
        raise MisfitError(str(fraction), "does not fit a column of integers")
    return values.cast(pa.int64())


def _filled(cells: pa.Array, options: CsvOptions) -> tuple[Array, pa.Array]:
    """The places of the cells that are not null, and those cells."""
    is_null = flags_of(pc.is_in(cells, text_from([*spellings.EMPTY_CELLS, *options.null])))
    places = np.flatnonzero(~is_null)
    return places, cells.take(to_arrow(places)) if is_null.any() else cells


def _classify(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> _Classified:
    """The forms are those of the cells as numbers, in the marks that the user has stated."""
    forms = Forms(cells)
    standard = numbers.standardised(forms, options)
    numeric = forms if standard is cells else Forms(standard)
    codes = np.zeros(len(cells), np.uint8)

    def mark(its_forms: Forms, patterns: list[tuple[str, str]]) -> None:
        by_form = np.zeros(len(its_forms.distinct), np.uint8)
        for spelling, pattern in patterns if not codes.all() else ():
            if not by_form.all():
                by_form[matches(its_forms.distinct, pattern) & (by_form == 0)] = CODES[spelling]
        if by_form.any():
            np.copyto(codes, by_form.take(its_forms.ids), where=codes == 0)

    if reading.declared and reading.family == Family.BOOLEAN:
        codes[matches(cells, "(?i:[tfyn01]|yes|no)")] = CODES[spellings.BOOLEAN]
    if not (reading.declared and reading.family in TIMES):  # where 20240131 is no number
        mark(numeric, numbers.patterns(options, delimiter))
    times = None if codes.all() else dates.parse(forms, options.date_format, reading.day_first)
    if times:
        np.copyto(codes, times.codes, where=codes == 0)
    mark(forms, _OTHER_SPELLINGS)
    counts = np.bincount(codes, minlength=len(SPELLINGS))
    if counts[CODES[spellings.MARKED]] or counts[CODES[spellings.POINT_GROUPS]]:
        may_be_address = np.isin(codes, [CODES[spellings.MARKED], CODES[spellings.POINT_GROUPS]])
        if reading.thousands != ".":
            codes[may_be_address & forms.match(numbers.IP_ADDRESS_PATTERN)] = CODES[spellings.TEXT_WORD]
        counts = np.bincount(codes, minlength=len(SPELLINGS))
    if counts[CODES[spellings.CLOCK]]:  # 12:30 beside 1:05:00 is likely to be minutes and seconds
        census.measure(
            short_clock=int(matches(forms.distinct, r"\d+:\d+").any()),
            unpadded_clock=int(matches(forms.distinct, r"\d:\d+:[\d.]+").any()),
        )
    for spelling, cells_spelled_so in zip(SPELLINGS, counts.tolist(), strict=True):
        census.note(spelling, cells_spelled_so)
        census.note(spellings.delimited(spelling, delimiter.decode()), cells_spelled_so)
    return _Classified(numeric, codes, times)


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
            unworded = matches(filled, _not_a_word())
            census.note(spellings.TEXT_WORD, int((~unworded).sum()))
            filled = filled.filter(to_arrow(unworded))
        _survey_text(filled, reading, options, delimiter, census)
    if len(places) == len(suspects):
        return cells
    valid = np.ones(len(cells), bool)
    valid[suspects] = False
    valid[suspects[places]] = True
    return pc.if_else(to_arrow(valid), cells, pa.nulls(1, cells.type)[0])


def _survey_text(
    cells: pa.Array, reading: Reading, options: CsvOptions, delimiter: bytes, census: Census
) -> None:
    """Note what could make a text column ambiguous: null words, and how its numbers are written."""
    codes = _classify(cells, reading, options, delimiter, census).codes

    def spelled(*names: str) -> pa.Array:
        return cells.filter(to_arrow(np.isin(codes, [CODES[name] for name in names])))

    words = spelled(spellings.NULL_WORD, spellings.PLACEHOLDER).unique()
    is_doubtful = matches(words, f"{spellings.NULL_PATTERN}|{spellings.PRINTED_NULL_PATTERN}")
    for word in words.filter(to_arrow(is_doubtful)).to_pylist():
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
    patterns = numbers.patterns(CsvOptions(), b",") + _OTHER_SPELLINGS
    return "|".join([dates.any_pattern(None), *(pattern for _, pattern in patterns)])


@cache
def _openings(nulls: tuple[str, ...]) -> Array:
    """By its first two bytes, whether a cell could be anything but a word."""
    could = np.zeros((256, 256), bool)
    could[list(b"0123456789+-.,?(<[$% \\#\xc2\xe2\xef")] = True
    words = (*dates.MONTHS, *dates.WEEKDAYS, *spellings.NULL_WORDS, "true", "false", "inf", "n.a.", "none")
    for word in map(str.lower, (*words, "q1", "q2", "q3", "q4")):
        could[np.ix_(*(list((letter + letter.upper()).encode()) for letter in word[:2]))] = True
    for currency in numbers.CURRENCIES:
        could[ord(currency[0]), ord(currency[1])] = True
    could[[null.encode()[0] for null in nulls if null]] = True
    return could.ravel()
