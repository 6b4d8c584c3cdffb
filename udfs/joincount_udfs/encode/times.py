"""Calendar months and time zones, on arrays of seconds since 1970."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np

from joincount_udfs.model.arrays import Array
from joincount_udfs.model.errors import InputError, quoted

DAY = 86400
_FIRST, _LAST = -62135596800 + 2 * DAY, 253402300799 - 2 * DAY  # the years that Python knows


def add_months(seconds: Array, months: int) -> Array:
    """The same day and time some months on, or that month's last day if it is shorter."""
    days, time = np.divmod(seconds, DAY)
    month = days.view("M8[D]").astype("M8[M]")
    start, target, following = ((month + n).astype("M8[D]").view(np.int64) for n in (0, months, months + 1))
    moved: Array = np.minimum(target + days - start, following - 1) * DAY + time
    return moved


def find_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if fixed := re.fullmatch(r"(?:GMT|UTC|UT)?([+-])(\d\d?):?(\d\d)?", name):
        return timezone(timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0)) * int(fixed[1] + "1"))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError(
            f"the session's time zone {quoted(name)} is not a name such as Europe/Paris"
        ) from None


def utc_offsets(instants: Array, zone_name: str) -> Array:
    zone, epoch = find_zone(zone_name), datetime.fromtimestamp(0, timezone(timedelta()))

    def look_up(seconds: Array) -> Array:
        distinct, places = np.unique(seconds.clip(_FIRST, _LAST), return_inverse=True)
        moments = ((epoch + timedelta(seconds=second)).astimezone(zone) for second in distinct.tolist())
        return np.array([(moment.utcoffset() or timedelta()).total_seconds() for moment in moments], int)[
            places
        ]

    # Only on the days when the clocks change does each instant need its own look.
    midnights = instants // DAY * DAY
    offsets = look_up(midnights)
    changing = offsets != look_up(midnights + DAY)
    offsets[changing] = look_up(instants[changing])
    return offsets


def to_instants(local: Array, zone: str, preferred: Array | None = None) -> Array:
    """As Java does it: a repeated hour keeps the preferred or the earlier offset; a skipped one moves on."""
    before, after = utc_offsets(local - DAY, zone), utc_offsets(local + DAY, zone)
    offsets = before
    for candidate in (after, before, preferred):
        if candidate is not None:
            offsets = np.where(utc_offsets(local - candidate, zone) == candidate, candidate, offsets)
    instants: Array = local - offsets
    return instants


def move_in_zone(instants: Array, zone: str, months: int, days: int) -> Array:
    offsets = utc_offsets(instants, zone)
    return to_instants(add_months(instants + offsets, months) + days * DAY, zone, offsets)
