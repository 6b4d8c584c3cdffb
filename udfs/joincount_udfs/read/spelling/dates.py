"""Dates and times written as text."""

import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model import far_times
from joincount_udfs.model.arrays import Array, numbers_of, parts_of, pc, to_arrow, without_nulls
from joincount_udfs.model.datatypes import Family, Reading
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.spelling import spellings
from joincount_udfs.read.spelling.forms import Forms, matches
from joincount_udfs.read.spelling.spellings import CODES, arrow_type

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
    "p": r"(?P<half>[ap])\.?m\.?",
    "z": rf"(?P<zone>{_ZONE})",
    "%": "%",
}
_SAME = str.maketrans("BhAIZe", "bbaHzd")
_LONG_MONTHS = "january|february|march|april|june|july|august|sept|september|october|november|december"
_MONTH = rf"(?:{'|'.join(MONTHS)}|{_LONG_MONTHS})\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_PARTS = _DIRECTIVES | {
    "month": rf"(?P<month_name>{_MONTH})",
    "day": _DIRECTIVES["d"] + r"(?:st|nd|rd|th|\.)?",
    "weekday": rf"(?:(?:{'|'.join(WEEKDAYS)})[a-z]*\.?,? +)?",
    "gap": "(?: |\u202f)?",  # newer Java and browsers write a narrow space before PM
    "seconds": r"(?::{S}(?:[.,]{f})?)?".format(**_DIRECTIVES),
}
_TIME = r"(?:(?:T|,? +(?:at )?|:){H}(?::{M}{seconds})?{gap}(?:{p})? ?{z}?)?".format(**_PARTS)
_YEAR_FIRST = r"{Y}[-/.]{m}[-/.]{d}".format(**_PARTS) + _TIME
_YEAR_LAST = r"{d}[-/.]{m}[-/.]{Y}".format(**_PARTS) + _TIME
_WITH_MONTH_NAMES = [
    r"{weekday}{day}(?: of |[-/ ])?{month}[-/, ]*{Y}".format(**_PARTS)
    + _TIME,  # 6 Mar 2024, 06-MAR-2024, 06MAR2024
    r"{weekday}{month}[-/ ]+{day}[-/, ]+{Y}".format(**_PARTS) + _TIME,  # March 6th, 2024
    r"{Y}[-/ ]{month}[-/ ]{d}".format(**_PARTS) + _TIME,
    r"{weekday}{month} +{d} {H}:{M}{seconds} (?:{z} )?{Y}".format(**_PARTS),  # as the date command writes it
]
_CLOCK = r"{H}:{M}{seconds}{gap}(?:{p})?".format(**_PARTS)
_INFINITY = r"(?P<infinity>[+-]?)inf(?:inity)?"
_NUMBERED: tuple[str, ...] = ("year", "short_year", "month", "day", "hour", "minute", "second", "fraction")
_NUMBERED += ("zone_hours", "zone_minutes")
_ORDERS = [CODES[spellings.MONTH_FIRST], CODES[spellings.DAY_FIRST], CODES[spellings.DATE]]
_IN_ANOTHER_LANGUAGE = r"\d\d?\.?[-/ ](?:de )?\pL{3,12}\.?[-/ ](?:de )?\d{4}(?:,? \d\d?:.*)?"
_LIKE_A_CLOCK = r"[+-]?(?:\d\d?|\d+:\d\d):\d\d(?:[.,]\d+)?(?: ?[a-z.]{1,5}){0,2} ?(?:[+-]\d\d(?::?\d\d)?)?"
SPELLED_PATTERN = (
    rf"(?i:(?:(?:{'|'.join(WEEKDAYS)})[a-z]*,? )?"
    rf"(?:{_DAY}[-/ ]?{_MONTH}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ]+(?:{_DAY}[-/, ]+)?\d{{2,4}}|\d{{4}}[-/ ]{_MONTH}"
    r"|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?/\d{4}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
    r"(?:(?:[ ,:]|T\d|[-/]\d).*)?|\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?)"
)
_WEEKDAY = r"(?:(?:sun|mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?)(?:day)?\.?)"
_WITHOUT_A_YEAR = (  # Jan 9, Mon 9 Jan 10:00, 1/9, March, Friday
    rf"(?:{_WEEKDAY},? +)?"
    rf"(?:{_DAY}(?: of |[-/ ])?{_MONTH}|{_MONTH}[-/ ]*{_DAY}|\d\d?/\d\d?|{_MONTH}|{_WEEKDAY})"
    r"(?:,? +(?:at )?\d\d?(?::| ?[ap]m).*)?"
)
_QUARTER = r"q\d[-/ ']*(?:fy)?\d{2,4}"
LIKE_A_TIME_PATTERN = rf"(?i:{_WITHOUT_A_YEAR}|{_QUARTER}|{_IN_ANOTHER_LANGUAGE}|{_LIKE_A_CLOCK})"


class Times(NamedTuple):
    codes: Array  # the spelling of each cell, or 0 where it is no date
    seconds: Array
    nanoseconds: Array
    has_time: Array
    has_zone: Array
    zone_minutes: Array  # ahead of UTC

    @property
    def lack_zone(self) -> Array:
        flags: Array = ~self.has_zone & (self.codes != CODES[spellings.INFINITY])
        return flags

    @classmethod
    def none(cls, length: int) -> "Times":
        return cls(
            *(np.zeros(length, dtype) for dtype in (np.uint8, np.int64, np.int64, bool, bool, np.int64))
        )


class _Template(NamedTuple):
    """What all the cells of one form share."""

    spelling: str | None = None
    spans: Mapping[str, tuple[int, int]] = MappingProxyType({})  # where each number is
    month: int = 0  # if it is named
    half: str = ""  # a or p
    has_zone: bool = False
    sign: int = 1  # of the zone's offset, or of infinity


def format_pattern(date_format: str) -> str:
    """A strptime format as a regular expression: Arrow's strptime takes 30 February, and needs a locale."""

    def translate(match: re.Match[str]) -> str:
        if match[0] in "0123456789":  # a form does not show its digits, so they are compared afterwards
            return rf"(?P<is_{match[0]}_at_{match.start()}>\d)"
        if not match[0].startswith("%"):
            return " +" if match[0].isspace() else re.escape(match[0])
        if (directive := match[1].translate(_SAME)) not in _DIRECTIVES:
            known = " ".join(f"%{letter}" for letter in "YymbBdaAHIMSfpz")
            raise InputError(f"--date-format {quoted(date_format)}: {match[0]} is not one of {known}")
        return _DIRECTIVES[directive]

    pattern = re.sub(r"%-?(.?)| +|.", translate, date_format)
    names = re.findall(r"\?P<(?!is_)(\w+)>", pattern)
    if not names or len(names) != len(set(names)):
        raise InputError(f"--date-format {quoted(date_format)} must name each part once, as in %d/%m/%Y")
    return pattern if "<hour>" in pattern else pattern + _TIME


@lru_cache(maxsize=16)
def _patterns(date_format: str | None) -> dict[str, str]:
    """Each with the spelling that it stands for. The first that matches holds."""
    patterns = {format_pattern(date_format): spellings.DATE} if date_format else {}
    patterns |= dict.fromkeys([_YEAR_FIRST, *_WITH_MONTH_NAMES], spellings.DATE)
    if not date_format:
        patterns[_YEAR_LAST] = spellings.DAY_OR_MONTH_FIRST
    return patterns | {_CLOCK: spellings.CLOCK, _INFINITY: spellings.INFINITY}


def any_pattern(date_format: str | None) -> str:
    return "(?i:" + re.sub(r"\(\?P<\w+>", "(?:", "|".join(_patterns(date_format))) + ")"


@lru_cache(maxsize=4096)
def _template(form: bytes, date_format: str | None) -> _Template:
    for pattern, spelling in _patterns(date_format).items():
        if match := re.fullmatch(pattern.encode(), form, re.IGNORECASE):
            parts = {name: text.decode().lower() for name, text in match.groupdict().items() if text}
            spans = {name: match.span(name) for name in parts if name in _NUMBERED or name.startswith("is_")}
            month = MONTHS.index(parts["month_name"][:3]) + 1 if "month_name" in parts else 0
            sign = -1 if "-" in (parts.get("sign"), parts.get("infinity")) else 1
            return _Template(spelling, spans, month, parts.get("half", ""), "zone" in parts, sign)
    return _Template()


def parse(forms: Forms, date_format: str | None, day_first: bool) -> Times | None:
    """None if no cell looks like a date or a time."""
    are_times = matches(forms.distinct, any_pattern(date_format))
    if not are_times.any():
        return None
    texts = forms.distinct.filter(to_arrow(are_times)).view(pa.large_binary()).to_pylist()
    templates = [_Template(), *(_template(text, date_format) for text in texts)]
    return _Assembly(forms, templates, np.cumsum(are_times) * are_times).times(day_first)


def convert(times: Times, reading: Reading, census: Census) -> tuple[pa.Array | None, Array | None]:
    """Typed values for cells that are all dates, or which of them the reading cannot hold."""
    seconds, nanoseconds, scale = times.seconds, times.nanoseconds, reading.scale
    places = (
        next(n for n in (0, 3, 6, 7, 9) if not (nanoseconds % 10 ** (9 - n)).any())
        if nanoseconds.any()
        else 0
    )
    census.measure(second_places=places, time=int(times.has_time.any()), zone=int(times.has_zone.any()))
    if times.lack_zone.any():
        spellings.note_detail(census, spellings.OFFSET, spellings.NO_OFFSET)
    for minutes in pc.unique(to_arrow(times.zone_minutes[times.has_zone])).to_pylist():
        _note_offset(census, "-" if minutes < 0 else "+", *divmod(abs(minutes), 60))
    unfit = nanoseconds % 10 ** (9 - scale) != 0 if places > scale else np.zeros(len(seconds), bool)
    if seconds.min() < far_times.EARLIEST_NANOSECOND or seconds.max() >= far_times.LATEST_NANOSECOND:
        is_far = far_times.is_far(seconds, max(scale, 9 if places > 6 else 0))
        census.measure(far=int(is_far.any()))
        unfit |= is_far & (not reading.has_far_times)
        if scale == 9:
            unfit |= ~is_far & (
                (seconds < far_times.EARLIEST_NANOSECOND) | (seconds >= far_times.LATEST_NANOSECOND)
            )
            seconds = far_times.folded(seconds)
    if reading.family == Family.DATE:
        ticks = seconds // 86400
        unfit |= ticks * 86400 != seconds
    else:
        ticks = seconds * 10**scale + nanoseconds // 10 ** (9 - scale) if scale else seconds
    as_type = arrow_type(reading)
    return (
        (None, unfit)
        if unfit.any()
        else (to_arrow(ticks.astype(f"i{as_type.byte_width}"), None, as_type), None)
    )


def note_places(times: pa.Array, census: Census) -> None:
    """For nanoseconds that Arrow has read."""
    census.measure(second_places=9 if (numbers_of(without_nulls(times)) % 100).any() else 7)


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


class _Assembly:
    """Puts times together from their digits. A value that all the cells share is an array of one."""

    def __init__(self, forms: Forms, templates: list[_Template], template_of_form: Array) -> None:
        self.forms, self.templates, self.template_of_form = forms, templates, template_of_form

    def _shared(self, values: list[int] | list[bool]) -> Array:
        """From a value for each template to one for each cell."""
        return self.forms.of_cells(np.array(values)[self.template_of_form])

    def _has(self, name: str) -> Array:
        return self._shared([name in template.spans for template in self.templates])

    def _number(self, name: str, default: int = 0) -> Array:
        if not any(name in template.spans for template in self.templates):
            return np.array([default], np.int32)
        spans = np.array([template.spans.get(name, (0, 0)) for template in self.templates])
        number = self.forms.number(*spans[self.template_of_form].T)
        return number + ~self._has(name) * np.int32(default) if default else number

    def times(self, day_first: bool) -> Times:
        templates = self.templates
        codes = self._shared([CODES[template.spelling or spellings.TEXT_WORD] for template in templates])
        year, month, day = self._number("year", 1970), self._number("month", 1), self._number("day", 1)
        if (has_short_year := self._has("short_year")).any():
            year = np.where(
                has_short_year, (self._number("short_year") + 31) % 100 + 1969, year
            )  # as in POSIX
        if (named := self._shared([template.month for template in templates])).any():
            month = np.where(named, named, month)
        if (either_way := codes == CODES[spellings.DAY_OR_MONTH_FIRST]).any():
            found = np.select([month > 12, day > 12, day == month], _ORDERS, codes)
            swap = either_way & ((month > 12) | ((day <= 12) & (not day_first)))
            codes, day, month = (
                np.where(either_way, found, codes),
                np.where(swap, month, day),
                np.where(swap, day, month),
            )
        days, is_day = _days(year, month, day)
        seconds, is_time = self._time_of_day()
        sign = self._shared([template.sign for template in templates])
        zone_hours, zone_minutes = self._number("zone_hours"), self._number("zone_minutes")
        is_valid = is_day & is_time & (zone_hours < 24) & (zone_minutes < 60)
        for name in {name for template in templates for name in template.spans if name.startswith("is_")}:
            is_valid = is_valid & (~self._has(name) | (self._number(name) == int(name.split("_")[1])))
        zone = (zone_hours * 60 + zone_minutes) * sign
        seconds = days * 86400 + (seconds - zone * 60)
        if (is_infinite := codes == CODES[spellings.INFINITY]).any():
            seconds = np.where(is_infinite, sign * far_times.INFINITY, seconds)
        places = [stop - start for start, stop in (one.spans.get("fraction", (0, 0)) for one in templates)]
        nanoseconds = self._number("fraction") * self._shared([10 ** (9 - count) for count in places])
        has_zone = self._shared([template.has_zone for template in templates])
        parts = ((codes * is_valid).astype(np.uint8), seconds, nanoseconds, self._has("hour"), has_zone, zone)
        return Times(*(np.broadcast_to(part, len(self.forms.ids)) for part in parts))

    def _time_of_day(self) -> tuple[Array, Array]:
        """In seconds, and whether it is valid."""
        hour, minute, second = self._number("hour"), self._number("minute"), self._number("second")
        is_valid = (hour < 24) & (minute < 60) & (second < 60)
        if (has_half := self._shared([bool(template.half) for template in self.templates])).any():
            is_valid = is_valid & (~has_half | ((hour >= 1) & (hour <= 12)))
            afternoon = self._shared([12 if template.half == "p" else 0 for template in self.templates])
            hour = np.where(has_half, hour % 12 + afternoon, hour)
        return hour * 3600 + minute * 60 + second, is_valid


def _days(year: Array, month: Array, day: Array) -> tuple[Array, Array]:
    """Since 1970, and whether there is such a day. The calendar is asked once for each month in the span."""
    months = (year - 1970) * 12 + month - 1
    earliest = int(months.min())
    firsts = np.arange(earliest, int(months.max()) + 2).astype("M8[M]").astype("M8[D]").view(np.int64)
    places = (months - earliest).astype(np.intp)
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= np.diff(firsts).take(places))
    return firsts.take(places) + (day - 1), is_valid
