"""Numbers written as text."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, flags_of, numbers_of, pc, to_arrow
from joincount_udfs.model.datatypes import CsvOptions, Family, Reading, Width
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import spellings
from joincount_udfs.read.csv.spellings import DECIMAL_DIGITS, LONG_NUMBER, arrow_type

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
_PARTS = r"^[+-]?0*(?P<whole>\d*)\.?(?P<fraction>\d*?)0*$"


def matches(cells: pa.Array, pattern: str) -> Array:
    return flags_of(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def patterns(options: CsvOptions, delimiter: bytes) -> list[tuple[str, str]]:
    """Spellings of numbers, after `standardised`. The first that matches holds."""
    found = [(spellings.WHOLE, r"[+-]?\d+")]
    if not (options.decimal or options.thousands):
        found += [
            (spellings.COMMA_OR_THOUSANDS, _THOUSANDS % ","),
            (spellings.COMMA, rf"[+-]?\d*,\d+{_EXPONENT}"),
        ]
        doubt = spellings.SEMICOLON_POINT if delimiter == b";" else spellings.POINT_OR_THOUSANDS
        found.append((doubt, _THOUSANDS % r"\."))
    point = rf"[+-]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
    return [*found, (spellings.POINT, point)]


def standardised(cells: pa.Array, options: CsvOptions) -> pa.Array:
    """Numbers in the user's stated marks, rewritten with a point and no thousands marks."""
    if not (options.decimal or options.thousands):
        return cells
    mark = options.decimal or ("," if options.thousands == "." else ".")
    if options.thousands:
        group = r"[ \x{a0}\x{202f}]" if options.thousands.isspace() else re.escape(options.thousands)
        grouped = rf"[+-]?\d{{1,3}}(?:{group}\d{{2,3}})*{group}\d{{3}}(?:{re.escape(mark)}\d*)?"
        cells = pc.if_else(
            to_arrow(matches(cells, grouped)), pc.replace_substring_regex(cells, group, ""), cells
        )
    if mark == ",":  # a point that is left is no decimal mark, and must not pass for one
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
    return cells


def convert(cells: pa.Array, reading: Reading, census: Census) -> tuple[pa.Array | None, Array | None]:
    """Typed values for cells that are all numbers, or which of them the reading cannot hold."""
    cells = pc.replace_substring(pc.utf8_ltrim(cells, "+"), ",", ".")
    has_letter = flags_of(pc.match_substring_regex(cells, "[a-zA-Z]"))
    if reading.family == Family.DOUBLE:
        doubles = cells.cast(pa.float64())
        is_long = (np.abs(numbers_of(doubles)) >= LONG_NUMBER) & ~has_letter & (not reading.declared)
        census.measure(long=int(is_long.any()))
        return (None, is_long) if is_long.any() else (doubles, None)
    if has_letter.any():
        is_infinite = flags_of(pc.match_substring(cells, "inf", ignore_case=True))
        if is_infinite.any():
            census.measure(places=1)
            return None, is_infinite
        written_out = [format(Decimal(cell), "f") for cell in cells.filter(to_arrow(has_letter)).to_pylist()]
        cells = pc.replace_with_mask(cells, to_arrow(has_letter), pa.array(written_out, cells.type))
    parts = pc.extract_regex(cells, _PARTS)
    digits, places = (numbers_of(pc.binary_length(parts.field(name))) for name in ("whole", "fraction"))
    census.measure(digits=int(digits.max(initial=0)), places=int(places.max(initial=0)))
    unfit = places > reading.scale
    if reading.width != Width.UNBOUNDED:
        unfit |= digits + reading.scale > DECIMAL_DIGITS
    if unfit.any() or reading.width == Width.UNBOUNDED:
        return (None, unfit) if unfit.any() else (cells, None)
    # Zeros at either end count against a decimal's precision.
    sign = pc.if_else(pc.starts_with(cells, "-"), *(pa.scalar(text, cells.type) for text in ("-0", "0")))
    point, nothing = (pa.scalar(text, cells.type) for text in (".", ""))
    cells = pc.binary_join_element_wise(sign, parts.field("whole"), point, parts.field("fraction"), nothing)
    decimals = cells.cast(arrow_type(reading._replace(width=Width.DECIMAL)))
    if reading.family == Family.DECIMAL or reading.width != Width.WORD:
        return decimals, None
    low, high = numbers_of(decimals, (np.int64, 2)).T
    if (unfit := high != low >> 63).any():
        census.measure(past_int64=1)
        return None, unfit
    return to_arrow(low), None
