"""The zeros with which numbers are padded. They matter in keys, where 0042 and 42 may be two codes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, numbers_of, parts_of, pc
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv.text_arrays import lengths_of
from joincount_udfs.read.spelling import spellings
from joincount_udfs.read.spelling.forms import matches

_PARTS = r"^[+-]?(?P<whole>\d*)[.,]?(?P<fraction>\d*)"
_REGULAR = r"-?\d+(?:\.\d+)?"
_MINUS_ZERO = r"-[0.]+"
_MAX_LEAD = 8  # bytes before a cell's first digit that are worth stepping over


class Shape(NamedTuple):
    """How the digits on one side of the point are written: 0042 has two that count, and a width of four."""

    digits: int
    width: int


def shapes(census: Census, side: str) -> set[Shape]:
    return {Shape(*map(int, detail.split())) for detail in spellings.details(census, side)}


def note_shapes(numbers: pa.Array, census: Census) -> None:
    """`numbers` are trimmed cells that all spell one."""
    content = parts_of(numbers)[1]
    if not len(content):
        return
    if content.min() >= ord("0") and content.max() <= ord("9"):
        wholes = numbers
        spellings.note_detail(census, spellings.FRACTION_SHAPE, "0 0")
    else:
        parts = pc.extract_regex(numbers, _PARTS)
        wholes, fractions = parts.field("whole"), parts.field("fraction")
        _note(
            census,
            spellings.FRACTION_SHAPE,
            lengths_of(pc.ascii_rtrim(fractions, "0")),
            lengths_of(fractions),
        )
        is_irregular = ~matches(numbers, _REGULAR) | matches(numbers, _MINUS_ZERO)
        census.note(spellings.IRREGULAR, int(is_irregular.sum()))
    # The number 0 takes one digit, and .5 is as wide as 0.5.
    digits, widths = np.maximum(lengths_of(pc.ascii_ltrim(wholes, "0")), 1), np.maximum(lengths_of(wholes), 1)
    _note(census, spellings.WHOLE_SHAPE, digits, widths)
    census.note(spellings.PADDED, int((widths > digits).sum()))


def _note(census: Census, side: str, digits: Array, widths: Array) -> None:
    for width in np.flatnonzero(np.bincount(widths)):
        for count in np.flatnonzero(np.bincount(digits[widths == width])):
            spellings.note_detail(census, side, f"{count} {width}")


def may_hide_zeros(
    data: bytes, delimiter: bytes, width: int, columns: dict[int, pa.Array], places: Iterable[int]
) -> bool:
    """Whether the numbers that Arrow parsed at these places could have had leading zeros."""
    if len(columns) == width and _has_no_spare_byte(data, list(columns.values())):
        return False
    text = np.frombuffer(data, np.uint8)
    starts_rows = {place == 0 for place in places}
    return any(_has_padded_cell(text, delimiter, starts_row) for starts_row in starts_rows)


def _has_no_spare_byte(data: bytes, columns: list[pa.Array]) -> bool:
    """Whether the chunk is as short as its whole numbers can be written, each with one byte to end it.

    This reads only the parsed values, which are still in the cache, once for each length that they have.
    """
    if any(not pa.types.is_integer(column.type) or column.null_count for column in columns):
        return False
    length = 0 if data.endswith(b"\n") else -1
    for column in columns:
        numbers = numbers_of(column)
        least, most = (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, 0)
        if least < 0:
            length += int(np.count_nonzero(numbers < 0))
            numbers = np.abs(numbers).view(f"u{numbers.itemsize}")
            least, most = int(numbers.min()), int(numbers.max())
        length += len(numbers) * (len(str(least)) + 1)
        for digits in range(len(str(least)), len(str(most))):
            length += int(np.count_nonzero(numbers >= 10**digits))
    return length == len(data)


def _has_padded_cell(text: Array, delimiter: bytes, starts_row: bool) -> bool:
    """Whether a cell opens with 0 and another digit, among those that start a row or those that do not."""
    before, after = text[:-1], text[1:]
    opens = (before <= ord("\r")) & (after != ord("\n")) if starts_row else before == delimiter[0]
    opens &= after <= ord("0")  # spaces, quotes and signs all come before the digits
    places = np.append(np.flatnonzero(opens) + 1, 0)
    is_lead = np.zeros(256, bool)
    is_lead[list(b" \t\"'+-")] = True
    is_lead[delimiter[0]] = False
    for _ in range(_MAX_LEAD):
        places = places[places < len(text) - 1]
        if not len(places):
            return False
        firsts, seconds = text[places], text[places + 1]
        if ((firsts == ord("0")) & (seconds >= ord("0")) & (seconds <= ord("9"))).any():
            return True
        places = places[is_lead[firsts]] + 1
    return True
