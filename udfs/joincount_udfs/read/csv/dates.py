"""Dates and times written as text."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, flags_of, numbers_of, parts_of, pc, present, to_arrow
from joincount_udfs.model.datatypes import Family, Reading
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import spellings
from joincount_udfs.read.csv.spellings import CODES, arrow_type

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_ZONE = r"(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)"
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": rf"(?P<month_name>{'|'.join(MONTHS)})[a-z]*",
    "d": r"(?P<day>\d\d?)",
    "a": r"[a-z]+",
    "H": r"(?P<hour>\d\d?)",
    "M": r"(?P<minute>\d\d)",
    "S": r"(?P<second>\d\d)",
    "f": r"(?P<fraction>\d{1,9})",
    "p": r"(?P<half>[ap])m",
    "z": rf"(?P<zone>{_ZONE})",
    "%": "%",
}
_SAME = str.maketrans("BhAIZe", "bbaHzd")
_TIME = r"(?:(?:T|,? +){H}(?::{M}(?::{S}(?:[.,]{f})?)?)? ?(?:{p})? ?{z}?)?".format(**_DIRECTIVES)
_YEAR_FIRST = r"{Y}[-/.]{m}[-/.]{d}".format(**_DIRECTIVES) + _TIME
_YEAR_LAST = r"{d}[-/.]{m}[-/.]{Y}".format(**_DIRECTIVES) + _TIME
_LONG_MONTHS = "january|february|march|april|june|july|august|sept|september|october|november|december"
_MONTH = rf"(?:{'|'.join(MONTHS)}|{_LONG_MONTHS})\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
SPELLED_PATTERN = (
    rf"(?i:(?:(?:{'|'.join(WEEKDAYS)})[a-z]*,? )?"
    rf"(?:{_DAY}[-/ ]?{_MONTH}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ]+(?:{_DAY}[-/, ]+)?\d{{2,4}}|\d{{4}}[-/ ]{_MONTH}"
    r"|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?/\d{4}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
    r"(?:(?:[ ,:]|T\d|[-/]\d).*)?|\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?)"
)


class Times(NamedTuple):
    codes: Array  # the spelling of each cell, or 0 where it is no date
    seconds: Array
    nanoseconds: Array
    has_time: Array
    has_zone: Array
    zone_minutes: Array  # ahead of UTC

    @classmethod
    def none(cls, length: int) -> "Times":
        return cls(
            *(np.zeros(length, dtype) for dtype in (np.uint8, np.int64, np.int64, bool, bool, np.int64))
        )


def format_pattern(date_format: str) -> str:
    """A strptime format as a regular expression: Arrow's strptime takes 30 February, and needs a locale."""

    def translate(match: re.Match[str]) -> str:
        if not match[0].startswith("%"):
            return " +" if match[0].isspace() else re.escape(match[0])
        if (directive := match[1].translate(_SAME)) not in _DIRECTIVES:
            known = " ".join(f"%{letter}" for letter in "YymbBdaAHIMSfpz")
            raise InputError(f"--date-format {quoted(date_format)}: {match[0]} is not one of {known}")
        return _DIRECTIVES[directive]

    pattern = re.sub(r"%-?(.?)| +|.", translate, date_format)
    names = re.findall(r"\?P<(\w+)>", pattern)
    if not names or len(names) != len(set(names)):
        raise InputError(f"--date-format {quoted(date_format)} must name each part once, as in %d/%m/%Y")
    return pattern if "<hour>" in pattern else pattern + _TIME


def parse(cells: pa.Array, date_format: str | None, day_first: bool) -> Times:
    times = Times.none(len(cells))
    patterns = [format_pattern(date_format), _YEAR_FIRST] if date_format else [_YEAR_FIRST, _YEAR_LAST]
    for pattern in patterns:
        places = np.flatnonzero(times.codes == 0)
        parts = pc.extract_regex(cells.take(to_arrow(places)), f"^(?i:{pattern})$")
        places = places[present(parts)]
        if len(places):
            found = _assemble(parts.drop_null(), day_first if pattern is _YEAR_LAST else None)
            for everywhere, here in zip(times, found, strict=True):
                everywhere[places] = here
    return times


def convert(times: Times, reading: Reading, census: Census) -> tuple[pa.Array | None, Array | None]:
    """Typed values for cells that are all dates, or which of them the reading cannot hold."""
    places = np.select([times.nanoseconds % 10**n != 0 for n in (3, 6, 9)], [9, 6, 3], 0)
    census.measure(
        second_places=int(places.max(initial=0)),
        time=int(times.has_time.any()),
        zone=int(times.has_zone.any()),
    )
    if not times.has_zone.all():
        spellings.note_detail(census, spellings.OFFSET, spellings.NO_OFFSET)
    for minutes in np.unique(times.zone_minutes[times.has_zone]).tolist():
        _note_offset(census, "-" if minutes < 0 else "+", *divmod(abs(minutes), 60))
    if reading.family == Family.DATE:
        days, rest = np.divmod(times.seconds, 86400)
        unfit = (rest != 0) | (places > 0)
        return (None, unfit) if unfit.any() else (to_arrow(days.astype(np.int32), None, pa.date32()), None)
    unfit = (places > reading.scale) | (np.abs(times.seconds) >= 2**63 // 10**reading.scale - 1)
    ticks = times.seconds * 10**reading.scale + times.nanoseconds // 10 ** (9 - reading.scale)
    return (None, unfit) if unfit.any() else (to_arrow(ticks, None, arrow_type(reading)), None)


def note_offsets(cells: pa.Array, census: Census) -> None:
    """For cells that Arrow has read as ISO times, each of which ends in Z or an offset."""
    offsets, content = parts_of(cells)
    is_utc = content[offsets[1:] - 1] == ord("Z")
    if is_utc.any():
        _note_offset(census, "+", 0, 0)
    endings = pc.binary_slice(cells.filter(to_arrow(~is_utc)).view(pa.large_binary()), -len("+00:00"), 2**31)
    for ending in endings.unique().to_pylist():
        sign, hours, minutes = re.findall(r"([+-])(\d\d):?(\d\d)?$", ending.decode())[0]
        _note_offset(census, sign, int(hours), int(minutes or 0))


def _note_offset(census: Census, sign: str, hours: int, minutes: int) -> None:
    offset = f"{sign}{hours:02}:{minutes:02}" if hours or minutes else "+00:00"
    spellings.note_detail(census, spellings.OFFSET, offset)


def _assemble(parts: pa.Array, day_first: bool | None) -> Times:
    names = {field.name for field in parts.type}

    def has(name: str) -> Array:
        return (
            numbers_of(pc.binary_length(parts.field(name))) > 0
            if name in names
            else np.zeros(len(parts), bool)
        )

    def number(name: str, default: int = 0) -> Array:
        if name not in names:
            return np.full(len(parts), default)
        pad = pc.ascii_rpad if name == "fraction" else pc.ascii_lpad
        return numbers_of(pad(parts.field(name), 9 if name == "fraction" else 1, "0").cast(pa.int64()))

    def starts_with(name: str, letter: str) -> Array:
        return (
            flags_of(pc.starts_with(parts.field(name), letter, ignore_case=True))
            if name in names
            else has(name)
        )

    year, month, day = number("year", 1970), number("month", 1), number("day", 1)
    if "short_year" in names:
        year = (number("short_year") + 31) % 100 + 1969  # as POSIX has it
    if "month_name" in names:
        month = numbers_of(pc.index_in(pc.ascii_lower(parts.field("month_name")), pa.array(MONTHS))) + 1
    codes = np.full(len(parts), CODES[spellings.DATE], np.uint8)
    if day_first is not None:
        codes[day != month] = CODES[spellings.DAY_OR_MONTH_FIRST]
        codes[day > 12] = CODES[spellings.DAY_FIRST]
        codes[month > 12] = CODES[spellings.MONTH_FIRST]
        swap = (month > 12) | ((day <= 12) & (not day_first))
        day, month = np.where(swap, month, day), np.where(swap, day, month)
    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (month >= 1) & (month <= 12) & (minute < 60) & (second < 60)
    valid &= np.where(has("half"), (hour >= 1) & (hour <= 12), hour < 24)
    hour = np.where(has("half"), hour % 12 + np.where(starts_with("half", "p"), 12, 0), hour)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    first, following = (start.astype("M8[D]").view(np.int64) for start in (months, months + 1))
    valid &= (
        (day >= 1) & (day <= following - first) & (number("zone_hours") < 24) & (number("zone_minutes") < 60)
    )
    zone = (number("zone_hours") * 60 + number("zone_minutes")) * np.where(starts_with("sign", "-"), -1, 1)
    seconds = (first + day - 1) * 86400 + hour * 3600 + minute * 60 + second - zone * 60
    return Times(np.where(valid, codes, 0), seconds, number("fraction"), has("hour"), has("zone"), zone)
