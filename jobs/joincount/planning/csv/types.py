"""A CSV column's type, from the census of its cells. The census is of all of them in the end, so neither
the sample nor the order of shards has a say."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from joincount_udfs.model.datatypes import DECIMAL_DIGITS, TIME_UNITS, TIMES, Family, Kind, Reading, Width
from joincount_udfs.model.report import Census
from joincount_udfs.read.spelling import spellings

_READ_IN_TWO_WAYS = {  # with the mark that is in doubt
    spellings.COMMA_OR_THOUSANDS: ",",
    spellings.POINT_OR_THOUSANDS: ".",
    spellings.SEMICOLON_POINT: ".",
    spellings.DAY_OR_MONTH_FIRST: "",
}


def choose_reading(
    census: Census, declared: Family | None, prefers_decimal: bool = False, is_ordered: bool = False
) -> Reading:
    counts = census.counts
    numbers = sum(counts[spelling] for spelling in (*spellings.NUMBERS, *spellings.GROUPED, spellings.MARKED))
    dates = sum(counts[spelling] for spelling in (*spellings.DATES, spellings.SPELLED, spellings.CLOCK))
    if dates > numbers:
        dates += counts[spellings.INFINITY]
    else:
        numbers += counts[spellings.INFINITY]
    words = counts[spellings.TEXT_WORD] + counts[spellings.BOOLEAN]
    if is_ordered:
        numbers += counts[spellings.QUANTITY]
        dates += counts[spellings.LIKE_A_TIME]
    else:
        words += counts[spellings.QUANTITY] + counts[spellings.LIKE_A_TIME]
    if words > numbers + dates or not numbers + dates:  # placeholders never outvote numbers or dates
        words += counts[spellings.PLACEHOLDER]
    family = declared
    if family is None and words > numbers + dates:
        family = Family.BOOLEAN if counts[spellings.BOOLEAN] == words + numbers + dates else Family.TEXT
    if (
        family is None
        and dates > numbers
        and counts[spellings.CLOCK] > sum(map(counts.__getitem__, spellings.DATES))
    ):
        family = Family.TIME_OF_DAY
    if family == Family.TIME_OF_DAY:
        may_be_lengths = census.most["short_clock"] and census.most["unpadded_clock"] and not declared
        reading = Reading(family, _scale(census), doubts=(spellings.CLOCK,) if may_be_lengths else ())
    elif family in (Family.DATE, Family.TIMESTAMP) or (family is None and dates > numbers):
        reading = _settled_by_each_delimiter(census, lambda part: _times(part, family))
    elif family in (Family.INTEGER, Family.DECIMAL, Family.DOUBLE) or (family is None and numbers):
        reading = _settled_by_each_delimiter(census, lambda part: _numbers(part, family, prefers_decimal))
    else:
        reading = Reading(family or Family.NULL)
    return reading._replace(declared=declared is not None)


def _settled_by_each_delimiter(census: Census, read: Callable[[Census], Reading]) -> Reading:
    """Files with another delimiter may be of another locale, so their marks and orders prove nothing here."""
    reading = read(census)
    doubts = [
        spellings.delimited(spelling, delimiter)
        for delimiter, part in _by_delimiter(census)
        for spelling in _READ_IN_TWO_WAYS
        if part.most[spelling] and _meaning(spelling, read(part)) != _meaning(spelling, reading)
    ]
    return reading._replace(doubts=(*reading.doubts, *doubts))


def _by_delimiter(census: Census) -> Iterator[tuple[str, Census]]:
    counts = defaultdict[str, Counter[str]](Counter)
    for detail in spellings.details(census, spellings.DELIMITED):
        delimiter, spelling = detail[0], detail[1:]
        counts[delimiter][spelling] = census.counts[spellings.delimited(spelling, delimiter)]
    if len(counts) > 1:
        yield from ((delimiter, Census(seen, seen)) for delimiter, seen in counts.items())


def _meaning(spelling: str, reading: Reading) -> bool | None:
    """Whether the mark is for thousands, or the day comes first; None if that is in doubt."""
    if spelling in reading.doubts:
        return None
    mark = _READ_IN_TWO_WAYS[spelling]
    return reading.thousands == mark if mark else reading.day_first


def kind_of_reading(reading: Reading) -> Kind:
    if reading.family in TIMES:
        label, zone = (
            ("timestamp with zone", "UTC") if reading.family == Family.INSTANT else (str(reading.family), "")
        )
        return Kind(reading.family, reading.scale, label, zone, reading.places, reading.has_far_times)
    fits_word = reading.family == Family.INTEGER and reading.width == Width.WORD
    digits = 19 if fits_word else DECIMAL_DIGITS
    return Kind(reading.family, reading.scale, str(reading.family), digits=digits)


def kinds_of_column(reading: Reading, census: Census) -> list[Kind]:
    """Times have a kind for each of their offsets. If some have none, the others are in UTC."""
    kind, offsets = kind_of_reading(reading), spellings.details(census, spellings.OFFSET)
    if reading.family == Family.INSTANT and reading.shows_spelling and spellings.NO_OFFSET not in offsets:
        return [kind._replace(zone=offset) for offset in offsets] or [kind]
    return [kind]


def _numbers(census: Census, declared: Family | None, prefers_decimal: bool) -> Reading:
    seen = census.most
    has_commas = bool(seen[spellings.COMMA] or seen[spellings.COMMA_OR_THOUSANDS])
    has_points = any(
        seen[s] for s in (spellings.POINT, spellings.POINT_OR_THOUSANDS, spellings.SEMICOLON_POINT)
    )
    doubts = {
        spellings.COMMA_OR_THOUSANDS: has_points or not seen[spellings.COMMA],
        spellings.POINT_OR_THOUSANDS: has_commas,
        spellings.SEMICOLON_POINT: has_commas or not seen[spellings.POINT],
    }
    thousands = _thousands_mark(census)
    if thousands or seen[spellings.COMMA_GROUPS] or seen[spellings.POINT_GROUPS]:
        doubts = dict.fromkeys(doubts, not thousands)
    if declared:
        family = declared
    elif not (seen["places"] or seen["huge"]):
        family = Family.INTEGER
    else:
        family = Family.DECIMAL if seen["long"] or prefers_decimal else Family.DOUBLE
    scale = seen["places"] if family == Family.DECIMAL else 0
    width = Width.WORD
    if family != Family.DOUBLE and seen["digits"] + scale > DECIMAL_DIGITS:
        width = Width.UNBOUNDED
    elif family == Family.INTEGER and seen["past_int64"]:
        width = Width.DECIMAL
    doubted = tuple(spelling for spelling, is_doubted in doubts.items() if is_doubted and seen[spelling])
    return Reading(
        family,
        scale,
        width,
        doubts=doubted,
        points=has_points and family == Family.INTEGER,
        doubts_points=bool(seen[spellings.POINT_GROUPS] or (has_commas and thousands != ",")),
        thousands=thousands,
    )


def _thousands_mark(census: Census) -> str:
    """The one that a cell such as 1,234.5 leaves no doubt of, unless others use it as a decimal mark."""
    seen = census.most
    if seen[spellings.COMMA_GROUPS] and not (seen[spellings.COMMA] or seen[spellings.POINT_GROUPS]):
        return ","
    if seen[spellings.POINT_GROUPS] and not (seen[spellings.POINT] or seen[spellings.COMMA_GROUPS]):
        return "."
    return ""


def _scale(census: Census) -> int:
    """Of the coarsest unit that holds every time."""
    return min(scale for scale in TIME_UNITS if scale >= census.most["second_places"])


def _times(census: Census, declared: Family | None) -> Reading:
    seen, counts = census.most, census.counts
    day_first = counts[spellings.DAY_FIRST] >= counts[spellings.MONTH_FIRST]
    doubts: tuple[str, ...] = ()
    if seen[spellings.DAY_FIRST] and seen[spellings.MONTH_FIRST]:
        doubts = (spellings.MONTH_FIRST if day_first else spellings.DAY_FIRST,)
    elif seen[spellings.DAY_OR_MONTH_FIRST] and not (
        seen[spellings.DAY_FIRST] or seen[spellings.MONTH_FIRST]
    ):
        doubts = (spellings.DAY_OR_MONTH_FIRST,)
    has_far_times = bool(seen["far"] or seen[spellings.INFINITY])
    reading = Reading(Family.DATE, day_first=day_first, doubts=doubts, has_far_times=has_far_times)
    if declared == Family.DATE or not (declared or seen["time"] or seen["zone"]):
        return reading
    scale, offsets = _scale(census), set(spellings.details(census, spellings.OFFSET))
    is_mixed = bool(seen["zone"]) and spellings.NO_OFFSET in offsets
    if is_mixed and offsets - {spellings.NO_OFFSET, "+00:00"}:
        doubts += (spellings.NO_OFFSET,)
    return reading._replace(
        doubts=doubts,
        shows_spelling=is_mixed,
        family=Family.INSTANT if seen["zone"] else Family.TIMESTAMP,
        scale=scale,
        places=seen["second_places"] if scale == 9 else 0,
    )
