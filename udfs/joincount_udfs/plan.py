"""What the driver tells the workers: how to read, encode, route and count."""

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


class End(NamedTuple):
    """An event that every row of a table makes."""

    value: int | None  # which of the side's values; None is below them all
    tag: int


class Side(NamedTuple):
    source: Source
    keys: tuple[Term, ...] = ()
    values: tuple[Term, ...] = ()
    filters: tuple[Filter, ...] = ()
    ends: tuple[End, ...] = ()
    nonempty: str | None = None  # for a range, how its two values compare unless it is empty


class Cuts(NamedTuple):
    """The first (lead, value, tag) of each partition but the first.

    A lead is the key itself when that is one integer. Otherwise it is a hash of the key, or a negative
    number that belongs to one of `hot_keys` alone. Only a lead that stands for one key is ever split.
    """

    leads: Any
    values: Any
    tags: Any
    split: Any  # whether the cut falls inside its lead; if not, its value and tag mean nothing
    hot_keys: tuple[Any, ...] = ()
    first_hot_lead: int = -1


class Limits(NamedTuple):
    block_bytes: int = 16 << 20  # events that a scan gathers before it sorts them
    partition_bytes: int = 64 << 20  # a larger partition is cut again
    store_bytes: int = 256 << 20  # blocks past this go to the scratch folder
    scratch: str | None = None


class Output(NamedTuple):
    """The columns of t1 that a per-key or per-row answer shows."""

    schema: Any  # a field of the null type takes the column as it comes
    verbatim: bool = False  # even the condition's columns are shown as they came
    checksums: tuple[int, ...] = ()  # of the downloads that were scanned


class Plan(NamedTuple):
    """Events sort by key, value and tag. One of t1 scores its `ask` times the `offers` before it."""

    sides: tuple[Side, ...]
    asks: tuple[int, ...] = ()  # by tag
    offers: tuple[int, ...] = ()
    comparisons: tuple[tuple[int, str, int], ...] = ()  # t1's value, an operator, t2's value
    descending: bool = False
    per: str | None = None  # "key" adds a last tag, for rows that match nothing yet show their key
    cuts: Cuts | None = None
    limits: Limits = Limits()
    survey: bool = False  # read and report, but make no events

    @property
    def tag_bits(self) -> int:
        return (len(self.asks) - 1).bit_length()

    @property
    def hashed(self) -> bool:
        keys = self.sides[0].keys
        return len(keys) > 1 or any(not key.domain.is_word for key in keys)

    @property
    def may_pack(self) -> bool:
        """Whether an event is no more than a key, a value and a tag."""
        return not (self.hashed or self.per)

    @property
    def partitions(self) -> int:
        return len(self.cuts.leads) + 1 if self.cuts else 1
