"""Spark SQL's types, as Arrow's, and the one type that two of them are brought to."""

import pyarrow as pa

from joincount_udfs.model.datatypes import (
    DECIMAL_DIGITS,
    TIME_UNITS,
    ZONES_APART,
    Family,
    Kind,
    Semantics,
)
from joincount_udfs.model.promotion import common_family
from joincount_udfs.read.typed import INTEGERS, kind_of

TEXT = pa.large_string()
EXACT = (Family.INTEGER, Family.DECIMAL)
FLOATING = (Family.DOUBLE, Family.FLOAT)
NUMBERS = EXACT + FLOATING
_SIMPLE = {
    Family.DOUBLE: pa.float64(),
    Family.FLOAT: pa.float32(),
    Family.TEXT: TEXT,
    Family.UUID: TEXT,
    Family.BINARY: pa.large_binary(),
    Family.BOOLEAN: pa.bool_(),
    Family.DATE: pa.date32(),
    Family.TIME_OF_DAY: pa.time64("ns"),
    Family.NULL: pa.null(),
}
_FEWEST_PLACES = 6  # that arithmetic keeps when a decimal would pass 38 digits


class WrongTypesError(Exception):
    """Says what a function takes."""


def family_of(kind: pa.DataType) -> Family:
    return kind_of(kind).family


def scale_of(kind: pa.DataType) -> int:
    return kind_of(kind).scale


def standard_type(kind: Kind, semantics: Semantics) -> pa.DataType:
    """The type in which a stored column enters an expression."""
    if kind.family == Family.INTEGER and kind.digits in INTEGERS:
        return INTEGERS[kind.digits]
    if kind.family in EXACT:
        digits = min(kind.digits - min(kind.scale, 0), DECIMAL_DIGITS)
        return pa.decimal128(digits, min(max(kind.scale, 0), digits))
    if kind.family == Family.INSTANT:
        return timestamp_type(kind.scale, session_zone(semantics) or kind.zone)
    if kind.family == Family.TIMESTAMP:
        return timestamp_type(kind.scale)
    if kind.family == Family.DURATION:
        return pa.duration(TIME_UNITS[kind.scale])
    if kind.family not in _SIMPLE:
        raise WrongTypesError("numbers, text, times or booleans")
    return _SIMPLE[kind.family]


def session_zone(semantics: Semantics) -> str | None:
    return (semantics.zone or "UTC") if semantics.has_session else None


def unit_for(places: int) -> str:
    return TIME_UNITS[min(-(-places // 3) * 3, 9)]


def timestamp_type(places: int, zone: str | None = None) -> pa.DataType:
    return pa.timestamp(unit_for(places), zone)


def digits_of(exact: pa.DataType) -> tuple[int, int]:
    """Its precision and scale as a decimal. Spark gives a bigint one digit more than it needs."""
    kind = kind_of(exact)
    return (20 if exact == pa.int64() else kind.digits), kind.scale


def decimal_type(precision: int, scale: int) -> pa.DataType:
    """Spark's rule for a result that would be too long: the fraction gives way, down to six places."""
    if precision > DECIMAL_DIGITS:
        scale = max(DECIMAL_DIGITS - (precision - scale), min(scale, _FEWEST_PLACES))
    return pa.decimal128(min(precision, DECIMAL_DIGITS), scale)


def common_type(first: pa.DataType, second: pa.DataType, semantics: Semantics) -> pa.DataType:
    """model/promotion.py gives its family, and this its size."""
    both = first, second
    if first == second or pa.null() in both:
        return second if pa.types.is_null(first) else first
    places = max(map(scale_of, both))
    match family := common_family(map(family_of, both), semantics):
        case Family.INTEGER:
            return max(both, key=lambda kind: kind.bit_width)
        case Family.DECIMAL:
            whole = max(precision - scale for precision, scale in map(digits_of, both))
            scale = min(places, DECIMAL_DIGITS - whole)
            return pa.decimal128(whole + scale, scale)
        case Family.FLOAT | Family.DOUBLE:
            return _SIMPLE[family]
        case Family.TIMESTAMP | Family.INSTANT:
            zones = {zone for kind in both for zone in kind_of(kind).zone.split(ZONES_APART) if zone}
            return timestamp_type(places, ZONES_APART.join(sorted(zones)) or None)
        case Family.DURATION:
            return pa.duration(unit_for(places))
    raise WrongTypesError("values of one type; cast one of them")
