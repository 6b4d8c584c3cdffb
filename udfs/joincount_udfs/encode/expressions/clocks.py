"""Functions of dates, timestamps and durations. A timestamp's calendar is that of its type's zone."""

import numpy as np
import pyarrow as pa

from joincount_udfs.encode import times
from joincount_udfs.encode.expressions import numbers
from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.encode.expressions.coercion import scale_of
from joincount_udfs.encode.times import DAY
from joincount_udfs.encode.values import TooWideError, encode
from joincount_udfs.model.arrays import Array, numbers_of, pc, to_arrow
from joincount_udfs.model.datatypes import ZONES_APART, Domain, DomainKind, Offset, Term

MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
SECONDS_IN = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
PLACES_OF = {"millisecond": 3, "microsecond": 6}
FIELDS = {
    **{name: name for name in ("year", "quarter", "month", "day", "hour", "minute", "second")},
    **{"week": "iso_week", "yearofweek": "iso_year", "doy": "day_of_year"},
}
DAYS_OF_WEEK = {"dow": (7, False), "isodow": (1, False), "weekday": (1, True)}  # the first, and if it is 0
_FIRST_MONDAY = 4 * DAY


def zone_of(call: Call, kind: pa.DataType, length: int) -> str | None:
    """None where the clocks show UTC."""
    zone = getattr(kind, "tz", None)
    if zone and ZONES_APART in zone:
        problem = f"needs a calendar, and its times have several zones or offsets ({zone})"
        way_out = "pass a frame or Parquet file whose times have one zone"
        call.fail(np.ones(length, bool), f"{problem}; {way_out}")
        return None
    return None if zone in times.NAMES_OF_UTC else zone


def seconds_of(values: pa.Array) -> tuple[Array, Array]:
    """Since 1970; and the rest, in the type's own unit."""
    ticks = numbers_of(values).astype(np.int64, copy=False)
    if pa.types.is_date(values.type):
        return (ticks * DAY if values.type == pa.date32() else ticks // 1000), np.zeros(len(ticks), np.int64)
    seconds, rest = np.divmod(ticks, 10 ** scale_of(values.type))
    return seconds, rest


def on_the_clock(call: Call, values: pa.Array) -> tuple[Array, Array]:
    """`seconds_of`, as the clocks of the zone show them."""
    (seconds, rest), zone = seconds_of(values), zone_of(call, values.type, len(values))
    return seconds + times.utc_offsets(seconds, zone) if zone else seconds, rest


def from_the_clock(call: Call, seconds: Array) -> Array:
    zone = zone_of(call, call.result, len(seconds))
    return times.to_instants(seconds, zone) if zone else seconds


def from_seconds(call: Call, seconds: Array, rest: Array | None = None, scale: int = 0) -> pa.Array:
    """`rest` has `scale` decimal places."""
    if pa.types.is_date(call.result):
        return numbers.from_integers(call, seconds // DAY)
    wanted = scale_of(call.result)
    ticks = numbers.times(seconds, 10**wanted)
    if rest is None:
        return numbers.from_integers(call, ticks)
    if wanted < scale:
        way_out = "for an open end, write (... or x is null) in place of a date past 2262"
        call.fail(rest % 10 ** (scale - wanted) != 0, f"would lose the nanoseconds of {{}}; {way_out}")
    return numbers.from_integers(call, numbers.plus(ticks, numbers.rescaled(rest, scale, wanted)))


def convert(call: Call, values: pa.Array) -> pa.Array:
    """Between dates, timestamps with a zone and timestamps without one."""
    if getattr(values.type, "tz", None) and getattr(call.result, "tz", None):
        seconds, rest = seconds_of(values)
    else:
        seconds, rest = on_the_clock(call, values)
        seconds = from_the_clock(call, seconds)
    return from_seconds(call, seconds, rest, scale_of(values.type))


def shift(call: Call, values: pa.Array) -> pa.Array:
    """By the interval in the detail, as an operand of a comparison is shifted."""
    offset, scale = call.detail, scale_of(call.result)
    assert isinstance(offset, Offset)
    needs_zone = offset.months or pa.types.is_date(values.type) or ZONES_APART not in str(call.result)
    zone = zone_of(call, call.result, len(values)) if needs_zone else None
    domain = Domain(
        DomainKind.EXACT, scale, zone=zone, zoned=True, hours_make_days=call.semantics.has_session
    )
    try:
        ticks = encode(values, Term("", domain, 0, offset, zone=zone))
    except TooWideError:
        call.fail(np.ones(len(values), bool), f"leaves the range of {call.result}")
        ticks = np.zeros(len(values), np.int64)
    return numbers.from_integers(call, ticks // DAY if pa.types.is_date(call.result) else ticks)


def add_duration(call: Call, values: pa.Array, durations: pa.Array) -> pa.Array:
    """It is elapsed time; but in a Spark session each 24 hours of it is a day of the calendar."""
    ticks, lengths, scale = numbers.aligned(values, durations)
    if call.semantics.zone and values.type.tz:
        days = numbers.quotient(lengths, DAY * 10**scale).astype(np.int64)
        seconds, _ = seconds_of(values)
        moved = times.move_in_zone(seconds, call.semantics.zone, 0, days) - days * DAY
        ticks = numbers.plus(ticks, (moved - seconds) * 10**scale)
    return numbers.from_integers(call, numbers.plus(ticks, lengths))


def truncate(call: Call, values: pa.Array) -> pa.Array:
    """To the start of the unit in the detail."""
    unit, scale = str(call.detail), scale_of(values.type)
    seconds, rest = seconds_of(values)
    if unit in PLACES_OF:
        return from_seconds(call, seconds, rest - rest % 10 ** max(scale - PLACES_OF[unit], 0), scale)
    local, _ = on_the_clock(call, values)
    if unit in MONTHS_IN:
        first_month = _months(local) // MONTHS_IN[unit] * MONTHS_IN[unit]
        start = first_month.view("M8[M]").astype("M8[s]").view(np.int64)
    else:
        start = local - (local - _FIRST_MONDAY) % SECONDS_IN[unit]
    is_within_day = SECONDS_IN.get(unit, DAY) < DAY  # then a repeated hour keeps its offset
    return from_seconds(call, seconds - (local - start) if is_within_day else from_the_clock(call, start))


def _months(seconds: Array) -> Array:
    return seconds.view("M8[s]").astype("M8[M]").view(np.int64)


def periods(call: Call, values: pa.Array) -> pa.Array:
    """How many times the unit in the detail has begun since 1970."""
    unit = str(call.detail)
    is_within_day = SECONDS_IN.get(unit, DAY) < DAY
    seconds, _ = seconds_of(
        truncate(Call(values.type, unit, call.semantics), values) if is_within_day else values
    )
    if is_within_day:
        return to_arrow(seconds // SECONDS_IN[unit])
    local, _ = on_the_clock(call, values)
    return to_arrow(_months(local) // MONTHS_IN[unit] if unit in MONTHS_IN else local // DAY)


def extract(call: Call, values: pa.Array) -> pa.Array:
    """The field in the detail."""
    field, scale = str(call.detail), scale_of(values.type)
    if field == "epoch":
        return to_arrow(
            (seconds_of(values)[0] if pa.types.is_date(values.type) else numbers_of(values)) / 10.0**scale
        )
    if pa.types.is_duration(values.type):
        whole = numbers.quotient(numbers.integers(values), SECONDS_IN[field] * 10**scale).astype(np.int64)
        return numbers.from_integers(
            call, whole if field == "day" else np.fmod(whole, 24 if field == "hour" else 60)
        )
    local, rest = on_the_clock(call, values)
    if field == "exact second":
        return numbers.from_integers(
            call, local % 60 * 10**6 + numbers.rescaled(rest, scale, 6, rounds=False)
        )
    clock = to_arrow(local, None, pa.timestamp("s"))
    if field in DAYS_OF_WEEK:
        first, is_zero = DAYS_OF_WEEK[field]
        return pc.day_of_week(clock, count_from_zero=is_zero, week_start=first).cast(call.result)
    return getattr(pc, FIELDS[field])(clock).cast(call.result)
