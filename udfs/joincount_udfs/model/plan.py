"""What the driver tells the workers: how to read, encode, route and count."""

from typing import Any, NamedTuple

from joincount_udfs.model.datatypes import Filter, Source, Term

MATCHES = "matches"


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
