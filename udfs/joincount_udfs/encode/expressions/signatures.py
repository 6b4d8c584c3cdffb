"""From the types of a function's arguments to those that they are cast to, and that of its result."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from joincount_udfs.encode.expressions.coercion import (
    EXACT,
    FLOATING,
    NUMBERS,
    TEXT,
    WrongTypesError,
    common_type,
    decimal_type,
    digits_of,
    family_of,
    scale_of,
    session_zone,
    timestamp_type,
    unit_for,
)
from joincount_udfs.encode.values import places_of
from joincount_udfs.model.datatypes import DECIMAL_DIGITS, TIMES, Family, Offset, Semantics
from joincount_udfs.model.formulas import Detail

CAST_TYPES = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": TEXT,
    "binary": pa.large_binary(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}
_MICROSECONDS = 6


class Typing(NamedTuple):
    types: Sequence[pa.DataType]
    detail: Detail
    semantics: Semantics

    @property
    def families(self) -> list[Family]:
        return list(map(family_of, self.types))

    def require(self, families: Sequence[Family], wanted: str) -> None:
        if not set(self.families) <= {*families, Family.NULL}:
            raise WrongTypesError(wanted)


class Signature(NamedTuple):
    arguments: Sequence[pa.DataType]
    result: pa.DataType


def taking(*arguments: pa.DataType, gives: pa.DataType) -> Callable[[Typing], Signature]:
    return lambda _: Signature(arguments, gives)


def of_booleans(typing: Typing) -> Signature:
    typing.require([Family.BOOLEAN], "true or false, such as a comparison")
    return Signature([pa.bool_()] * len(typing.types), pa.bool_())


def choice(typing: Typing) -> Signature:
    test, first, second = typing.types
    of_booleans(typing._replace(types=[test]))
    result = common_type(first, second, typing.semantics)
    return Signature([pa.bool_(), result, result], result)


def cast(typing: Typing) -> Signature:
    """The detail names the type."""
    (source,), name = typing.types, str(typing.detail)
    family = family_of(source)
    if decimal := re.fullmatch(r"decimal\((\d+), (\d+)\)", name):
        return Signature([source], pa.decimal128(int(decimal[1]), int(decimal[2])))
    if name in CAST_TYPES:
        return Signature([source], CAST_TYPES[name])
    places = scale_of(source) if family in TIMES else _MICROSECONDS
    if name == "timestamp_ntz":
        return Signature([source], timestamp_type(places))
    # Without a session, a time that has no zone stays so, and is read in the zone of whatever it meets.
    zone = (
        session_zone(typing.semantics) or getattr(source, "tz", None) or (None if family in TIMES else "UTC")
    )
    return Signature([source], timestamp_type(places, zone))


def _arithmetic(typing: Typing, of_decimals: Callable[[int, int, int, int], tuple[int, int]]) -> Signature:
    """`of_decimals` gives the result's precision and scale from those of the two arguments."""
    typing.require(NUMBERS, "numbers; cast them first")
    left, right = typing.types
    common = common_type(left, right, typing.semantics)
    if pa.types.is_decimal(common):
        return Signature(typing.types, decimal_type(*of_decimals(*digits_of(left), *digits_of(right))))
    return Signature([common, common], common)


def addition(typing: Typing) -> Signature:
    families, places = typing.families, max(map(scale_of, typing.types))
    if set(families) == {Family.DATE, Family.INTEGER}:
        return Signature(typing.types, pa.date32())
    if set(families) == {Family.DURATION}:
        return Signature(typing.types, pa.duration(unit_for(places)))
    if Family.DURATION in families and set(families) & set(TIMES):
        time = typing.types[1 - families.index(Family.DURATION)]
        zone = session_zone(typing.semantics) if pa.types.is_date(time) else time.tz
        result = timestamp_type(places, zone)
        return Signature([result if kind == time else kind for kind in typing.types], result)
    typing.require(NUMBERS, "numbers, a date and whole days, or a time and an interval; cast them first")
    if typing.detail == "exact":  # for a difference that is moved across, which must not round or overflow
        return Signature(typing.types, pa.decimal128(DECIMAL_DIGITS, places))
    return _arithmetic(typing, lambda p1, s1, p2, s2: (max(s1, s2) + max(p1 - s1, p2 - s2) + 1, max(s1, s2)))


def subtraction(typing: Typing) -> Signature:
    left, right = typing.families
    if left == right == Family.DATE:
        return Signature(typing.types, pa.int32())
    if right in TIMES:
        return elapsed(typing)
    return addition(typing)


def elapsed(typing: Typing) -> Signature:
    """Spark subtracts what the session's clocks show. Without a session, two instants are subtracted."""
    if set(typing.families) == {Family.DURATION}:
        return addition(typing)
    typing.require(TIMES, "two times; cast them first")
    places = max(map(scale_of, typing.types))
    are_instants = set(typing.families) == {Family.INSTANT} and not typing.semantics.zone
    arguments = typing.types if are_instants else [timestamp_type(places)] * 2
    return Signature(arguments, pa.duration(unit_for(places)))


def product(typing: Typing) -> Signature:
    if Family.DURATION in typing.families and set(typing.families) & set(EXACT):
        places = max(_MICROSECONDS, scale_of(typing.types[typing.families.index(Family.DURATION)]))
        return Signature(typing.types, pa.duration(unit_for(places)))
    return _arithmetic(typing, lambda p1, s1, p2, s2: (p1 + p2 + 1, s1 + s2))


def quotient(typing: Typing) -> Signature:
    def of_decimals(p1: int, s1: int, p2: int, s2: int) -> tuple[int, int]:
        scale = max(6, s1 + p2 + 1)
        return p1 - s1 + s2 + scale, scale

    if set(typing.families) == {Family.DURATION}:
        return Signature([pa.float64()] * 2, pa.float64())
    signature = _arithmetic(typing, of_decimals)
    return signature if pa.types.is_decimal(signature.result) else Signature([pa.float64()] * 2, pa.float64())


def whole_quotient(typing: Typing) -> Signature:
    if set(typing.families) != {Family.DURATION}:
        typing.require(EXACT, "integers or decimals; floor(a / b) takes doubles")
    return Signature(typing.types, pa.int64())


def remainder(typing: Typing) -> Signature:
    return _arithmetic(typing, lambda p1, s1, p2, s2: (min(p1 - s1, p2 - s2) + max(s1, s2), max(s1, s2)))


def signed(typing: Typing) -> Signature:
    typing.require([*NUMBERS, Family.DURATION], "a number or an interval; cast it first")
    return Signature(typing.types, typing.types[0])


def rounded(typing: Typing) -> Signature:
    typing.require(NUMBERS, "a number; cast it first")
    (source,), places = typing.types, int(str(typing.detail))
    if not pa.types.is_decimal(source):
        return Signature([source], source)
    scale = min(max(places, 0), source.scale)
    return Signature(
        [source], decimal_type(max(source.precision - source.scale + 1 + scale, 1 - places), scale)
    )


def whole(typing: Typing) -> Signature:
    typing.require(NUMBERS, "a number; cast it first")
    return Signature(
        typing.types, rounded(typing._replace(detail="0")).result if _is_decimal(typing) else pa.int64()
    )


def _is_decimal(typing: Typing) -> bool:
    return typing.families[0] not in (Family.INTEGER, *FLOATING)


def _as_time(typing: Typing) -> pa.DataType:
    """As in Spark SQL, text is read as a time."""
    typing.require([*TIMES, Family.TEXT], "a date or a timestamp; cast it first")
    return cast(typing._replace(detail="timestamp")).result if typing.types[0] == TEXT else typing.types[0]


def shifted(typing: Typing) -> Signature:
    offset = typing.detail
    assert isinstance(offset, Offset)
    places = max(scale_of(typing.types[0]), places_of(offset.amount))
    if typing.families == [Family.DURATION] and not offset.months:
        return Signature(typing.types, pa.duration(unit_for(places)))
    source = _as_time(typing)
    if not pa.types.is_date(source):
        return Signature([source], timestamp_type(max(places, scale_of(source)), source.tz))
    return Signature(
        [source], timestamp_type(places, session_zone(typing.semantics)) if offset.has_clock else source
    )


def truncated(typing: Typing) -> Signature:
    source = _as_time(typing)
    result = timestamp_type(0, session_zone(typing.semantics)) if pa.types.is_date(source) else source
    return Signature([result], result)


def periods(typing: Typing) -> Signature:
    return Signature(truncated(typing).arguments, pa.int64())


def extracted(typing: Typing) -> Signature:
    is_of_duration = typing.families == [Family.DURATION] and typing.detail in (
        "epoch",
        "day",
        "hour",
        "minute",
    )
    results = {"epoch": pa.float64(), "exact second": pa.decimal128(8, _MICROSECONDS)}
    return Signature(
        typing.types if is_of_duration else [_as_time(typing)], results.get(str(typing.detail), pa.int32())
    )
