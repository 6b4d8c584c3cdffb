"""The types of columns: as they are read, and as they are compared."""

from typing import Any, NamedTuple

TABLES = ("t1", "t2")
WORD, DECIMAL, UNBOUNDED = range(3)  # how an exact number is held; each is slower than the one before


class Kind(NamedTuple):
    """A column's type, as far as comparisons care."""

    family: str  # integer, decimal, double, float, text, binary, boolean, date, timestamp, instant, ...
    scale: int = 0  # decimal places of a number, or of a time's seconds
    label: str = ""


class Reading(NamedTuple):
    """How a column of text cells becomes typed values."""

    family: str = "integer"
    scale: int = 0
    width: int = WORD
    day_first: bool = False
    doubts: tuple[str, ...] = ()  # spellings that read two ways in this column
    points: bool = False  # whole numbers are written like 5.0
    decimal_commas: bool = False
    declared: bool = False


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


class Source(NamedTuple):
    """How to read one table. Column names are folded to lower case."""

    name: str
    readings: dict[str, Reading]  # one for each column that the condition uses
    kinds: dict[str, tuple[Kind, ...]]  # the types that typed columns are expected to have
    options: CsvOptions = CsvOptions()
    headers: tuple[tuple[str, ...], ...] = ()  # those seen so far; they name the columns of bare shards
    small: tuple[str, ...] = ()  # integer columns that may well fit uint32, which Arrow parses faster
    verbatim: bool = False  # leave every cell as text; the readings still say which rows are data


class Offset(NamedTuple):
    amount: str = "0"  # an exact decimal: a number, or seconds
    months: int = 0
    interval: bool = False
    double: bool = False  # written with an exponent, which makes it a double in SQL


class Domain(NamedTuple):
    """The one type in which some columns are compared."""

    kind: str  # exact, double, float or bytes
    scale: int = 0
    width: int = WORD
    zone: str | None = None  # None is UTC
    zoned: bool = False  # whether times without a zone meet times with one

    @property
    def is_word(self) -> bool:
        return self.kind != "bytes" and self.width == WORD


class Term(NamedTuple):
    column: str
    domain: Domain
    group: int  # terms that are compared with each other share it
    offset: Offset | None = None
    if_rounded: str = ""  # why the count must be refused if the domain cannot tell this column's values apart


class Filter(NamedTuple):
    term: Term
    operator: str
    constant: Any  # an Arrow table of one cell
