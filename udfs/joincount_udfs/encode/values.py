"""From typed values to columns whose plain order and equality are those of SQL."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode import times
from joincount_udfs.encode.text import encode_bytes
from joincount_udfs.loops import rounding
from joincount_udfs.model import far_times
from joincount_udfs.model.arrays import (
    INT64_MAX,
    INT64_MIN,
    Array,
    Column,
    binary_of,
    flags_of,
    numbers_of,
    pc,
    to_arrow,
)
from joincount_udfs.model.categories import places_in
from joincount_udfs.model.columns import compare
from joincount_udfs.model.datatypes import TIMES, DomainKind, Family, Filter, Kind, Offset, Term, Width
from joincount_udfs.read.typed import kind_of, plain

_NAN = 0x7FF8 << 48  # one NaN, above every number


class TooWideError(Exception):
    """A value does not fit the width planned for its group of terms."""

    def __init__(self, group: int) -> None:
        super().__init__(group)
        self.group = group


class _Sum(NamedTuple):
    """Exact whole numbers: each addend times its factor, plus a constant."""

    addends: list[tuple[Array | pa.Array | list[int], int]]  # the Arrow arrays are decimals of scale 0
    constant: int


def encode(values: pa.Array, term: Term) -> Column:
    """`values` holds no nulls."""
    domain = term.domain
    if not len(values):
        return np.empty(0, np.int64) if domain.is_word else pa.array([], pa.large_binary())
    if domain.categories:
        return numbers_of(places_in(domain.categories, values))
    if domain.kind == DomainKind.BYTES:
        return encode_bytes(values, term)
    if values.type == pa.uint32() and numbers_of(values).max() < 2**31:
        values = values.view(pa.int32())
    if domain.kind != DomainKind.EXACT:
        return ordered_bits(as_doubles(values, term))
    exact = _exact(values, term, domain.scale)
    if domain.width == Width.WORD:
        encoded = _as_words(exact)
    else:
        encoded = _as_decimals(exact) if domain.width == Width.DECIMAL else _as_unbounded(exact)
    if encoded is None:
        raise TooWideError(term.group)
    return encoded


def passes(encoded: Column, restriction: Filter) -> Array:
    constants = encode(plain(restriction.constant.column(0)), restriction.term._replace(offset=None))
    if restriction.operator != "in":
        return compare(encoded, restriction.operator, constants)
    if isinstance(encoded, np.ndarray):
        encoded, constants = (
            to_arrow(column.astype(np.int64, copy=False)) for column in (encoded, constants)
        )
    return flags_of(pc.is_in(encoded, constants))


def places_of(number: str) -> int:
    return max(0, -int(Decimal(number).as_tuple().exponent))


def _exact(values: pa.Array, term: Term, scale: int) -> _Sum:
    kind, offset = kind_of(values.type), term.offset or Offset()
    amount = Fraction(Decimal(offset.amount))
    if kind.family == Family.DATE and not offset.interval:
        amount *= times.DAY
    if kind.family == Family.DECIMAL:
        values = values if values.type.byte_width >= 16 else values.cast(pa.decimal128(38, kind.scale))
        decimal_type = pa.decimal128 if values.type.byte_width == 16 else pa.decimal256
        unscaled = decimal_type(values.type.precision, 0)
        ticks = pa.Array.from_buffers(unscaled, len(values), values.buffers(), offset=values.offset)
    elif kind.family == Family.TEXT:  # numbers too long for Arrow
        ticks = [int(Fraction(Decimal(digits)) * 10**scale) for digits in values.to_pylist()]
        return _Sum([(ticks, 1)], int(amount * 10**scale))
    elif kind.family == Family.DATE:
        days = numbers_of(values).astype(np.int64) // (1 if values.type == pa.date32() else times.DAY * 1000)
        ticks = days * times.DAY
    else:
        ticks = flags_of(values).astype(np.int32) if kind.family == Family.BOOLEAN else numbers_of(values)
    if term.domain.has_far_times:
        return _with_far_times(ticks, kind, term, amount)
    addends = [(ticks, 10 ** (scale - kind.scale))]
    is_time = kind.family in TIMES
    if is_time and (offset.months or _zone_of(kind.family, term)):
        addends.append((_calendar_shift(ticks // 10**kind.scale, kind.family, term, amount), 10**scale))
    return _Sum(addends, int(amount * 10**scale))


def _with_far_times(ticks: Array, kind: Kind, term: Term, amount: Fraction) -> _Sum:
    scale, seconds = term.domain.scale, ticks // 10**kind.scale
    nanoseconds = (ticks - seconds * 10**kind.scale) * 10 ** (9 - kind.scale)
    if kind.scale == 9:
        seconds = far_times.unfolded(seconds)
    is_finite = far_times.is_finite(seconds)
    seconds = np.where(is_finite, seconds, np.sign(seconds) * far_times.INFINITY)
    if (term.offset and term.offset.months) or _zone_of(kind.family, term):
        seconds = seconds + _calendar_shift(seconds * is_finite, kind.family, term, amount) * is_finite
    fractions = nanoseconds * is_finite // 10 ** max(9 - scale, 0), 10 ** max(scale - 9, 0)
    moves = is_finite * (1 if amount > 0 else -1), abs(int(amount * 10**scale))
    return _Sum([(seconds, 10**scale), fractions, *([moves] if amount else [])], 0)


def _zone_of(family: Family, term: Term) -> str | None:
    """The one whose calendar the column follows."""
    if family == Family.INSTANT:
        return term.zone
    return term.domain.zone if term.domain.zoned else None


def _calendar_shift(seconds: Array, family: Family, term: Term, amount: Fraction) -> Array:
    """The seconds that months and the zone add, over and above `amount`."""
    offset, zone = term.offset or Offset(), _zone_of(family, term)
    # Far enough from int64's ends that nothing wraps, and on the same day of the calendar.
    seconds = np.fmod(seconds, 1000 * times.CALENDAR_CYCLE)
    if zone and (family == Family.INSTANT or (family == Family.DATE and offset.has_clock)):
        # As in Spark SQL, a date that takes hours is first made its day's first instant.
        moved = times.to_instants(seconds, zone) if family == Family.DATE else seconds
        days = offset.calendar_days(term.domain)
        if offset.months or days:
            days = int(math.fmod(days, 1000 * times.CALENDAR_CYCLE // times.DAY))
            moved = times.move_in_zone(moved, zone, offset.months, days) - days * times.DAY
    else:
        moved = times.add_months(seconds, offset.months) if offset.months else seconds
        if zone:
            whole_seconds = int(math.fmod(math.floor(amount), 1000 * times.CALENDAR_CYCLE))
            moved = times.to_instants(moved + whole_seconds, zone) - whole_seconds
    shift: Array = moved - seconds
    return shift


def _as_words(exact: _Sum) -> Array | None:
    (first, first_factor), *others = exact.addends
    is_unmoved = first_factor == 1 and not exact.constant and not others
    if is_unmoved and isinstance(first, np.ndarray) and first.dtype.kind == "i":
        return first if first.itemsize >= 4 else first.astype(np.int32)
    low = high = exact.constant
    total = np.full(len(first), exact.constant % 2**64, np.uint64)
    for ticks, factor in exact.addends:
        if isinstance(ticks, list):
            return None
        if not isinstance(ticks, np.ndarray):
            words = numbers_of(ticks, (np.int64, ticks.type.byte_width // 8))
            ticks = words[:, 0]
            if (words[:, 1:] != (ticks >> 63)[:, None]).any():
                return None
        low, high = low + int(ticks.min()) * factor, high + int(ticks.max()) * factor
        total += ticks.astype(np.uint64) * np.uint64(factor % 2**64)  # may wrap on the way, not in the end
    return total.view(np.int64) if low >= INT64_MIN and high <= INT64_MAX else None


def _as_decimals(exact: _Sum) -> pa.Array:
    """Big-endian 256-bit integers with the sign bit flipped, which order as bytes."""
    total = None
    try:
        for ticks, factor in exact.addends:
            if isinstance(ticks, list):
                return None
            decimals = (to_arrow(ticks) if isinstance(ticks, np.ndarray) else ticks).cast(
                pa.decimal256(38, 0)
            )
            if factor != 1:
                decimals = pc.multiply(decimals, pa.scalar(Decimal(factor), pa.decimal256(30, 0)))
            total = decimals if total is None else pc.add(total, decimals)
        if exact.constant:
            total = pc.add(total, pa.scalar(Decimal(exact.constant), pa.decimal256(70, 0)))
    except pa.ArrowInvalid:
        return None
    content = numbers_of(total, (np.uint8, 32))[:, ::-1].copy()
    content[:, 0] ^= 0x80
    return binary_of(np.arange(len(content) + 1) * 32, content.ravel())


def _integers(exact: _Sum) -> list[int]:
    totals = [exact.constant] * len(exact.addends[0][0])
    for ticks, factor in exact.addends:
        listed = ticks if isinstance(ticks, list) else ticks.tolist()
        totals = [total + int(tick) * factor for total, tick in zip(totals, listed, strict=True)]
    return totals


def _as_unbounded(exact: _Sum) -> pa.Array:
    """A signed length, then two's complement: the longer of two numbers is the further from zero."""

    def ordered_bytes(number: int) -> bytes:
        length = number.bit_length() // 8 + 1
        return (2**31 + (length if number >= 0 else -length)).to_bytes(4) + number.to_bytes(
            length, signed=True
        )

    return pa.array(map(ordered_bytes, _integers(exact)), pa.large_binary())


def as_doubles(values: pa.Array, term: Term) -> Array:
    offset = term.offset or Offset()
    precision: np.dtype[np.floating] = np.dtype("f4" if term.domain.kind == DomainKind.FLOAT else "f8")
    if pa.types.is_floating(values.type) or offset.double:
        is_float = pa.types.is_floating(values.type)
        doubles = numbers_of(values) if is_float else as_doubles(values, term._replace(offset=None))
        with np.errstate(all="ignore"):
            doubles = doubles.astype(precision, copy=False) + precision.type(
                offset.amount
            )  # adding 0.0 also ends -0.0
        return np.asarray(doubles, np.float64)
    # SQL adds an offset to an exact number first, and rounds afterwards.
    is_digits = values.type == pa.large_string()
    own_scale = max(map(places_of, values.to_pylist())) if is_digits else kind_of(values.type).scale
    scale = max(own_scale, places_of(offset.amount))
    exact = _exact(values, term, scale)
    words = _as_words(exact)
    if words is not None and not scale:
        return np.asarray(words.astype(precision), np.float64)
    if words is not None and scale <= 22 and int(words.min()) > -(2**53) and int(words.max()) < 2**53:
        return np.asarray(words / 10.0**scale)
    return np.array([float(f"{Decimal(number)}e-{scale}") + 0.0 for number in _integers(exact)])


def ordered_bits(doubles: Array) -> Array:
    ordered = np.empty(len(doubles), np.int64)
    rounding.flip(np.ascontiguousarray(doubles).view(np.int64), ordered)
    if np.isnan(doubles.max()):
        ordered[np.isnan(doubles)] = _NAN
    return ordered


def may_merge_as_doubles(values: pa.Array, term: Term) -> bool:
    """Whether exact values that differ could be encoded alike."""
    if term.domain.kind not in (DomainKind.DOUBLE, DomainKind.FLOAT) or pa.types.is_floating(values.type):
        return False
    values = values.drop_null()
    if not len(values):
        return False
    scale = max(kind_of(values.type).scale, places_of((term.offset or Offset()).amount))
    words = _as_words(_exact(values, term, scale))
    limit = 10**15 if scale else 2**53
    if term.domain.kind == DomainKind.FLOAT:
        limit = 2**24
    return words is None or max(-int(words.min()), int(words.max())) > limit
