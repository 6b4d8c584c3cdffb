"""Calendar months and time zones, on arrays of seconds since 1970."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

import numpy as np

from joincount_udfs.model.arrays import Array
from joincount_udfs.model.errors import InputError, quoted

DAY = 86400
CALENDAR_CYCLE = 146097 * DAY  # 400 years, after which dates and weekdays repeat
NAMES_OF_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")
_FIRST, _LAST = -62135596800 + 2 * DAY, 253402300799 - 2 * DAY  # the years that Python knows
_SPAN = 256 * DAY  # a zone's changes are looked up for this much time at once
_EPOCH = datetime.fromtimestamp(0, UTC)
_FIXED_ZONE = re.compile(r"(?:GMT|UTC|UT)?([+-])([01]?\d|2[0-3])(?::?(\d\d?)(?::?(\d\d))?)?")
_SHORT_NAMES = {  # Java's, which Spark accepts
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "EST": "-05:00",
    "HST": "-10:00",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "MST": "-07:00",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "UT": "+00:00",
    "VST": "Asia/Ho_Chi_Minh",
}


def add_months(seconds: Array, months: int) -> Array:
    """The same day and time some months on, or that month's last day if it is shorter."""
    days, time = np.divmod(seconds, DAY)
    month = days.view("M8[D]").astype("M8[M]")
    firsts = (month + np.timedelta64(n, "M") for n in (0, months, months + 1))
    start, target, following = (first.astype("M8[D]").view(np.int64) for first in firsts)
    moved: Array = np.minimum(target + days - start, following - 1) * DAY + time
    return moved


def find_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    name = _SHORT_NAMES.get(name, name)
    if fixed := _FIXED_ZONE.fullmatch(name):
        sign, hours, minutes, seconds = fixed.groups("0")
        offset = timedelta(hours=int(hours), minutes=int(minutes), seconds=int(seconds))
        return timezone(-offset if sign == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"the time zone {quoted(name)} is not a name such as Europe/Paris") from None


def utc_offsets(instants: Array, zone: str) -> Array:
    instants = instants.clip(_FIRST, _LAST)
    spans = instants // _SPAN
    first = int(spans.min())
    present = np.flatnonzero(np.bincount(spans - first)) + first
    changes = [change for span in present.tolist() for change in _offsets_in_span(zone, span)]
    starts, offsets = np.array(changes).T
    found: Array = offsets[starts.searchsorted(instants, "right") - 1]
    return found


@lru_cache(maxsize=1 << 14)
def _offsets_in_span(zone_name: str, span: int) -> list[tuple[int, int]]:
    """The span's first second and each at which the clocks change, with the offset from then on."""
    zone = find_zone(zone_name)

    def offset_at(second: int) -> int:
        moment = _EPOCH + timedelta(seconds=min(max(second, _FIRST), _LAST))
        return int((moment.astimezone(zone).utcoffset() or timedelta()).total_seconds())

    def has_changed(second: int) -> bool:
        return offset_at(second) != current

    start = span * _SPAN
    current = offset_at(start)
    found = [(start, current)]
    for midnight in range(start, start + _SPAN, DAY):
        if has_changed(midnight + DAY):
            seconds = range(midnight, midnight + DAY + 1)
            change = seconds[bisect_left(seconds, True, key=has_changed)]
            current = offset_at(change)
            found.append((change, current))
    return found


def to_instants(local: Array, zone: str, preferred: Array | None = None) -> Array:
    """As Java does it: a repeated hour keeps the preferred or the earlier offset; a skipped one moves on."""
    before, after = utc_offsets(local - DAY, zone), utc_offsets(local + DAY, zone)
    offsets = before
    for candidate in (after, before, preferred):
        if candidate is not None:
            offsets = np.where(utc_offsets(local - candidate, zone) == candidate, candidate, offsets)
    instants: Array = local - offsets
    return instants


def move_in_zone(instants: Array, zone: str, months: int, days: int | Array) -> Array:
    offsets = utc_offsets(instants, zone)
    local = add_months(instants + offsets, months) if months else instants + offsets
    return to_instants(local + days * DAY, zone, offsets)
