"""Numbers written as text."""

import re
import sys
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import (
    Array,
    binary_of,
    flags_of,
    numbers_of,
    parts_of,
    pc,
    text_from,
    to_arrow,
)
from joincount_udfs.model.datatypes import DECIMAL_DIGITS, CsvOptions, Family, Reading, Width
from joincount_udfs.model.report import Census
from joincount_udfs.read.spelling import spellings
from joincount_udfs.read.spelling.forms import Forms, matches
from joincount_udfs.read.spelling.spellings import CODES, LONG_NUMBER, arrow_type
from joincount_udfs.read.spelling.styles import note_styles

_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_THOUSANDS = r"[+-]?[1-9]\d{0,2}%s\d{3}"
_MARK = r"[,.'’ \x{a0}\x{202f}]"  # noqa: RUF001
_AMOUNT = rf"(?:\d{{1,3}}(?:{_MARK}\d{{2,3}})*{_MARK}\d{{3}}|\d+)(?:[.,]\d+)?"
_SIGN = r"[$€£¥₹%\-+−() \x{a0}]"  # noqa: RUF001
MARKED_PATTERN = rf"{_SIGN}{{0,3}}{_AMOUNT}{_SIGN}{{0,3}}"
CURRENCIES = ("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "R$", "US$")
_CURRENCY = "|".join(map(re.escape, CURRENCIES))
QUANTITY_PATTERN = rf"[+-]?{_AMOUNT} ?[A-Za-zµ/°]+(?:,? [\d:.+]+ ?[a-z]*){{0,3}}|(?:{_CURRENCY}) ?-?{_AMOUNT}"
IP_ADDRESS_PATTERN = r"\d{1,3}(?:\.\d{1,3}){3}"
_SPACERS = r"[' \x{2019}\x{a0}\x{202f}]"
_SHORT = r"[+-]?(?:[^a-zA-Z]{1,36}|[\d.,]{1,20}[eE]\+?\d\d?)"  # Arrow can be trusted to cast these
_HUGE = 2.0**63  # with an exponent, such a number was written from a double, though it is whole
_PARTS = r"^[+-]?0*(?P<whole>\d*)\.?(?P<fraction>\d*?)0*$"


def patterns(options: CsvOptions, delimiter: bytes) -> list[tuple[str, str]]:
    """Spellings of numbers, after `standardised`. The first that matches holds."""
    found = [(spellings.WHOLE, r"[+-]?\d+")]
    if not (options.decimal or options.thousands):
        found += [
            (spellings.COMMA_OR_THOUSANDS, _THOUSANDS % ","),
            (spellings.COMMA, rf"[+-]?\d*,\d+{_EXPONENT}"),
        ]
        doubt = spellings.SEMICOLON_POINT if delimiter == b";" else spellings.POINT_OR_THOUSANDS
        found += [
            (doubt, _THOUSANDS % r"\."),
            (spellings.COMMA_GROUPS, r"[+-]?[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d+)?"),
            (spellings.POINT_GROUPS, r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
            (spellings.OTHER_GROUPS, rf"[+-]?[1-9]\d{{0,2}}(?:{_SPACERS}\d{{3}})+(?:[.,]\d+)?"),
        ]
    return [*found, (spellings.POINT, rf"[+-]?(?:\d+\.?\d*|\.\d+){_EXPONENT}")]


def standardised(forms: Forms, options: CsvOptions) -> pa.Array:
    """Numbers in the user's stated marks, rewritten with a point and no thousands marks."""
    cells = forms.cells
    if not (options.decimal or options.thousands):
        return cells
    mark = options.decimal or ("," if options.thousands == "." else ".")
    if options.thousands:
        marks = " \xa0\u202f" if options.thousands.isspace() else options.thousands
        group = f"[{marks}]"
        grouped = rf"[+-]?\d{{1,3}}(?:{group}\d{{2,3}})*{group}\d{{3}}(?:{re.escape(mark)}\d*)?"
        cells = pc.if_else(to_arrow(forms.match(grouped)), _without(cells, marks), cells)
    if mark == ",":  # a point that is left is no decimal mark, and must not pass for one
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
    return cells


def _without(cells: pa.Array, marks: str) -> pa.Array:
    content = parts_of(cells)[1]
    for mark in marks:
        if (content == mark.encode()[0]).any():
            cells = pc.replace_substring(cells, mark, "")
    return cells


def _in_plain_digits(forms: Forms, codes: Array, reading: Reading) -> pa.Array:
    """With a point for the decimal mark, and no other mark."""
    grouped = {
        ",": [spellings.COMMA_GROUPS, *([spellings.COMMA_OR_THOUSANDS] if reading.thousands == "," else [])],
        ".": [spellings.POINT_GROUPS],
        " '\u2019\xa0\u202f": [spellings.OTHER_GROUPS],
    }
    if reading.thousands == ".":
        grouped["."] += [spellings.POINT_OR_THOUSANDS, spellings.SEMICOLON_POINT]
    cells = forms.cells
    for marks, its_spellings in grouped.items():
        if (has_marks := np.isin(codes, [CODES[spelling] for spelling in its_spellings])).any():
            cells = pc.if_else(to_arrow(has_marks), _without(cells, marks), cells)
    offsets, content = parts_of(cells)
    cells = binary_of(offsets, content + (content == ord(",")) * np.uint8(ord(".") - ord(","))).view(
        cells.type
    )
    return pc.ascii_ltrim(cells, "+") if (content == ord("+")).any() else cells


def convert(
    forms: Forms, codes: Array, reading: Reading, census: Census
) -> tuple[pa.Array | None, Array | None]:
    """Typed values for cells that are all numbers, or which of them the reading cannot hold."""
    cells, has_letter = _in_plain_digits(forms, codes, reading), forms.match(".*[a-zA-Z].*")
    if reading.shows_styles:
        note_styles(cells, census)
    doubles = cells.cast(pa.float64())
    sizes = np.abs(numbers_of(doubles))
    if reading.family == Family.DOUBLE:
        is_long = (sizes >= LONG_NUMBER) & ~has_letter & (not reading.declared)
        if is_long.any() and len(places := np.flatnonzero(is_long & matches(cells, r".*\.0+"))):
            is_long[places] = ~_are_doubles(cells.take(to_arrow(places)), numbers_of(doubles)[places])
        census.measure(long=int(is_long.any()))
        is_beyond = np.isinf(sizes) & (codes != CODES[spellings.INFINITY])  # 1E400
        if reading.is_code and (is_tiny := has_letter & (sizes < sys.float_info.min)).any():  # 1E-400
            is_beyond |= is_tiny & matches(cells, "[^eE]*[1-9].*")
        unfit = is_long | (is_beyond & reading.is_code)
        return (None, unfit) if unfit.any() else (doubles, None)
    if (
        reading.family == Family.INTEGER
        and not reading.declared
        and (is_huge := has_letter & (sizes >= _HUGE)).any()
    ):
        census.measure(huge=1)
        return None, is_huge
    if reading.width != Width.UNBOUNDED and matches(forms.distinct, _SHORT).all():
        with suppress(pa.ArrowInvalid):  # which cells have too many digits is found out below
            if sizes.max() < 10.0 ** (DECIMAL_DIGITS - 1 - reading.scale):
                return _from_decimals(
                    cells.cast(arrow_type(reading._replace(width=Width.DECIMAL))), reading, census
                )
    return _digit_by_digit(cells, has_letter, reading, census)


def _are_doubles(cells: pa.Array, doubles: Array) -> Array:
    """Whether each of these whole numbers, such as 4521000000000000.0, is exactly its double."""
    if np.abs(doubles).max() < _HUGE:
        wholes = pc.ascii_rtrim(pc.ascii_rtrim(cells, "0"), ".")
        are_equal: Array = numbers_of(wholes.cast(pa.int64())) == doubles.astype(np.int64)
        return are_equal
    return np.array(
        [Decimal(cell) == double for cell, double in zip(cells.to_pylist(), doubles.tolist(), strict=True)]
    )


def _digit_by_digit(
    cells: pa.Array, has_letter: Array, reading: Reading, census: Census
) -> tuple[pa.Array | None, Array | None]:
    if has_letter.any():
        is_infinite = flags_of(pc.match_substring(cells, "inf", ignore_case=True))
        if is_infinite.any():
            census.measure(places=1)
            return None, is_infinite
        written_out = [format(Decimal(cell), "f") for cell in cells.filter(to_arrow(has_letter)).to_pylist()]
        cells = pc.replace_with_mask(cells, to_arrow(has_letter), text_from(written_out))
    parts = pc.extract_regex(cells, _PARTS)
    digits, places = (numbers_of(pc.binary_length(parts.field(name))) for name in ("whole", "fraction"))
    census.measure(digits=int(digits.max(initial=0)), places=int(places.max(initial=0)))
    unfit = places > reading.scale
    if reading.width != Width.UNBOUNDED:
        unfit |= digits + reading.scale > DECIMAL_DIGITS
    if unfit.any() or reading.width == Width.UNBOUNDED:
        return (None, unfit) if unfit.any() else (cells, None)
    # Zeros at either end count against a decimal's precision.
    sign = pc.if_else(pc.starts_with(cells, "-"), *text_from(["-0", "0"]))
    point, nothing = text_from([".", ""])
    cells = pc.binary_join_element_wise(sign, parts.field("whole"), point, parts.field("fraction"), nothing)
    return _from_decimals(cells.cast(arrow_type(reading._replace(width=Width.DECIMAL))), reading, census)


def _from_decimals(
    decimals: pa.Array, reading: Reading, census: Census
) -> tuple[pa.Array | None, Array | None]:
    if reading.family == Family.DECIMAL or reading.width != Width.WORD:
        return decimals, None
    low, high = numbers_of(decimals, (np.int64, 2)).T
    if (unfit := high != low >> 63).any():
        census.measure(past_int64=1)
        return None, unfit
    return to_arrow(low), None
