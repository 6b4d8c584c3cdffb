"""The types of columns: as they are read, and as they are compared."""

import unicodedata
from decimal import Decimal
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the command reads its options before it loads Arrow
    import pyarrow as pa

TABLES = ("t1", "t2")
DECIMAL_DIGITS = 38
TIME_UNITS = {0: "s", 3: "ms", 6: "us", 9: "ns"}  # by their places
ZONES_APART = " and "  # in the zone of computed times that have several, and so no calendar


class Family(StrEnum):
    INTEGER = "integer"
    DECIMAL = "decimal"
    DOUBLE = "double"
    FLOAT = "float"
    TEXT = "text"
    BINARY = "binary"
    UUID = "uuid"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"  # without a zone
    INSTANT = "instant"  # with one
    DURATION = "duration"
    TIME_OF_DAY = "time of day"
    NULL = "null"  # no value has been seen
    OTHER = "other"  # cannot be compared


TIMES = (Family.DATE, Family.TIMESTAMP, Family.INSTANT)


class DomainKind(StrEnum):
    EXACT = "exact"
    DOUBLE = "double"
    FLOAT = "float"
    BYTES = "bytes"


class Width(IntEnum):
    """How an exact number is held. Each is slower than the one before."""

    WORD = 0
    DECIMAL = 1
    UNBOUNDED = 2


class Kind(NamedTuple):
    """A column's type, as far as comparisons care."""

    family: Family
    scale: int = 0  # decimal places of a number, or of a time's seconds
    label: str = ""
    zone: str = ""  # of an instant: a name, or an offset such as -05:00
    digits: int = 0  # the most that an exact number has; for CSV's nanoseconds, the places that are in use
    has_far_times: bool = False  # see model/far_times.py
    categories: bytes = b""  # of an ordered category or an enum; see model/categories.py

    def compares_like(self, other: "Kind") -> bool:
        return self._replace(label="", digits=0) == other._replace(label="", digits=0)


class Reading(NamedTuple):
    """How a column of text cells becomes typed values."""

    family: Family = Family.INTEGER
    scale: int = 0
    width: Width = Width.WORD
    day_first: bool = False
    doubts: tuple[str, ...] = ()  # spellings that read two ways in this column
    points: bool = False  # whole numbers are written like 5.0
    doubts_points: bool = False  # other cells show that the point in 1.234 may mark thousands
    declared: bool = False
    is_code: bool = False  # leading zeros may matter, so the census must notice them
    shows_spelling: bool = False  # the census needs every cell's zeros or offset, which Arrow's parse hides
    thousands: str = ""  # the mark that other cells show to be meant in 1,234 or 1.234
    has_far_times: bool = False  # see model/far_times.py
    places: int = 0  # of times in nanoseconds: 7 if none is finer than that, or else 9

    @property
    def shows_styles(self) -> bool:
        """Whether the cells are codes that may have a point or an exponent."""
        return self.is_code and self.shows_spelling and (self.points or self.family != Family.INTEGER)


class Sign(StrEnum):
    """What some rows prove about the way in which their table was written."""

    DOUBLED_QUOTES = "doubled quotes"
    BACKSLASHES = "backslashes"  # escape quotes and backslashes, inside quotes
    TWO_ESCAPES = "two escapes"  # the rows are well formed in both of those ways
    QUOTED_SEPARATORS = "quoted separators"
    COMMENTS = "comments"


class CsvOptions(NamedTuple):
    """The user's overrides for reading one table."""

    delimiter: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    encoding: str = "utf-8"
    null: tuple[str, ...] = ()
    date_format: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    columns: tuple[str, ...] = ()
    # These three are empty if the user says that there is no such mark, and None if the files have to tell.
    quote: str | None = None
    escape: str | None = None
    comment: str | None = None


class Source(NamedTuple):
    """How to read one table. Column names are folded to lower case."""

    name: str
    readings: dict[str, Reading]  # one for each column that the condition uses
    kinds: dict[str, tuple[Kind, ...]]  # the types that typed columns are expected to have
    options: CsvOptions = CsvOptions()
    headers: tuple[tuple[str, ...], ...] = ()  # those seen so far; they name the columns of bare shards
    small: tuple[str, ...] = ()  # integer columns that may well fit uint32, which Arrow parses faster
    verbatim: bool = False  # leave every cell as text; the readings still say which rows are data
    keeps_text: bool = False  # type the cells, but give their text as the originals
    escaping: Sign | None = None  # how the table writes quotes, for the rows that do not show it
    ordered: tuple[str, ...] = ()  # the columns whose order matters
    kept: tuple[str, ...] = ()  # those that an answer per row shows, if not all


class Offset(NamedTuple):
    amount: str = "0"  # an exact decimal: a number, or seconds
    months: int = 0
    interval: bool = False
    double: bool = False  # written with an exponent, which makes it a double in SQL
    days: int = 0  # those of `amount` that were written as days or weeks, and so follow the calendar
    has_clock: bool = False  # written with hours or less, which makes a date a timestamp
    has_fixed_hours: bool = False  # even in a Spark session, where an interval's 24 hours make a day

    def calendar_days(self, domain: "Domain") -> int:
        if domain.hours_make_days and not self.has_fixed_hours:
            return int(Decimal(self.amount) / 86400)
        return self.days


class Domain(NamedTuple):
    """The one type in which some columns are compared."""

    kind: DomainKind
    scale: int = 0
    width: Width = Width.WORD
    zone: str | None = None  # in which times without a zone are read, if `zoned`; None is UTC
    zoned: bool = False  # whether times without a zone meet times with one
    hours_make_days: bool = False  # as in a Spark session, where 24 hours are a day of the calendar
    spells_uuids: bool = False  # UUIDs meet text, and are compared as text
    has_bytes_and_text: bool = False
    has_ends: bool = False  # some of its terms are open ends
    has_far_times: bool = False  # see model/far_times.py
    categories: bytes = b""  # if set, a value is compared as its place among them

    @property
    def is_word(self) -> bool:
        return self.kind != DomainKind.BYTES and self.width == Width.WORD


class Nulls(StrEnum):
    """What a null is in a key. A null-safe equality has a key of each of the last two kinds."""

    UNKNOWN = "unknown"  # the row matches nothing
    ALIKE = "alike"  # all nulls are one value, which a real one may share
    FLAG = "flag"  # the key is only whether the value is there


class End(NamedTuple):
    """A side of a comparison that holds anyway where one side is open; see encode/open_ends.py."""

    is_upper: bool  # whether this side is to be the greater
    open_when: str | None = None  # a column of booleans; None if only the other side can be open


class Term(NamedTuple):
    column: str
    domain: Domain
    group: int  # terms that are compared with each other share it
    offset: Offset | None = None
    zone: str | None = None  # in which instants take the offset's days and months; None is UTC
    tidies: bool = False  # its text is trimmed and normalised, since the text that it meets is
    nulls: Nulls = Nulls.UNKNOWN
    end: End | None = None

    @property
    def columns(self) -> list[str]:
        return [self.column, self.end.open_when] if self.end and self.end.open_when else [self.column]


class Hazard(StrEnum):
    WORDS = "words"  # that may stand for a missing value, such as NA
    UUIDS = "uuids"  # held as plain bytes, which never equal their text
    ROUNDING = "rounding"  # of exact numbers that differ, to the same double


class Watch(NamedTuple):
    """A scan refuses the query, with this message, if it meets the hazard in the term's column."""

    hazard: Hazard
    term: Term
    message: str
    words: tuple[str, ...] = ()


class Filter(NamedTuple):
    term: Term
    operator: str
    constant: "pa.Table"  # of one cell, unless the operator is "in"


class Semantics(NamedTuple):
    """What a Spark session changes about comparisons and expressions."""

    zone: str | None = None
    is_ansi: bool | None = None  # None unless a table is a Spark DataFrame

    @property
    def has_session(self) -> bool:
        return self.is_ansi is not None


def caseless(name: str) -> str:
    """Column names match in any letter case, padded or not."""
    return unicodedata.normalize("NFC", name).strip("\ufeff").strip().lower()
