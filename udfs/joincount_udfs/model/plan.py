"""What the driver tells the workers: how to read, encode, route and measure."""

from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa

from joincount_udfs.model.arrays import Array, Column
from joincount_udfs.model.datatypes import Filter, Source, Term, Watch
from joincount_udfs.model.formulas import Step

T1, T2 = 0, 1


class Per(StrEnum):
    """What one row of the answer stands for."""

    TOTAL = "total"
    KEY = "key"
    ROW = "row"
    GROUP = "group"  # the rows of t1 with equal values in some columns


class Input(NamedTuple):
    """What a measure takes from each row of t2. A null, or a filter that fails, excludes the row from it."""

    column: str | None
    term: Term | None  # None if it only matters whether the value is there
    filters: tuple[Filter, ...] = ()


class Nonempty(NamedTuple):
    """Two values of t2 that are the ends of an interval, and how they compare unless it is empty."""

    start: int
    operator: str
    end: int


class Side(NamedTuple):
    source: Source
    keys: tuple[Term, ...] = ()
    values: tuple[Term, ...] = ()  # what the windows compare
    filters: tuple[Filter, ...] = ()
    required: tuple[str, ...] = ()  # the columns in which a null keeps a row from matching at all
    nonempty: tuple[Nonempty, ...] = ()
    inputs: tuple[Input, ...] = ()
    steps: tuple[Step, ...] = ()  # which compute columns from those that are read
    unequal: tuple[Term, ...] = ()  # a pair that is equal in these too is taken off again; see encode/rows.py
    watches: tuple[Watch, ...] = ()

    @property
    def terms(self) -> list[Term]:
        filters = [*self.filters, *(restriction for wanted in self.inputs for restriction in wanted.filters)]
        measured = [wanted.term for wanted in self.inputs if wanted.term]
        compared = [*self.keys, *self.unequal, *self.values]
        return [*compared, *(restriction.term for restriction in filters), *measured]


class Bound(NamedTuple):
    """One end of a window: one of t1's values, plus a constant, but not past the ends of int64."""

    value: int
    inclusive: bool
    shift: int = 0


class Window(NamedTuple):
    """For a row of t1, the rows of t2 with its key whose value is within all the bounds."""

    value: int | None = None  # which of t2's values; None takes every row of the key
    lower: tuple[Bound, ...] = ()
    upper: tuple[Bound, ...] = ()
    second: "Window | None" = None  # on a later value of t2; the rows have to be in it too

    @property
    def ranges(self) -> tuple["Window", ...]:
        """One for each value of t2 that it compares."""
        return (self._replace(second=None), self.second) if self.second else (self,)

    @property
    def values(self) -> tuple[int | None, ...]:
        return tuple(part.value for part in self.ranges)

    @property
    def bounds(self) -> tuple[Bound, ...]:
        return self.lower + self.upper + (self.second.bounds if self.second else ())


class Selection(NamedTuple):
    """A row's matches: the rows of some windows, less those of others."""

    added: tuple[int, ...]
    subtracted: tuple[int, ...] = ()


class Operation(StrEnum):
    COUNT = "count"  # the rows
    EXCLUDED = "excluded"  # the rows that an input leaves out
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    UNMATCHED = "unmatched"  # the rows of t1 without a match, of which a left join makes one row each
    REPEATS = "repeats"  # the rows whose value an earlier row has too


class Quantity(NamedTuple):
    operation: Operation
    input: int | None = None
    of_doubles: bool = False


class Fold(NamedTuple):
    """One quantity, over each row's matches."""

    quantity: Quantity
    selection: Selection


class Measure(NamedTuple):
    """A column of the answer, which match/measures.py works out from some folds."""

    name: str
    function: str
    folds: dict[Operation, int]
    input: int | None = None


class Grouping(NamedTuple):
    labels: tuple[Term, ...] = ()  # the columns of t1 that tell the groups apart
    filters: tuple[Filter, ...] = ()  # a row of t1 that fails one is in no group
    steps: tuple[Step, ...] = ()  # those of t1's that these need
    stored: tuple[str, ...] = ()  # the columns that have to be read for them
    names: tuple[str | None, ...] = ()  # of the labels in the answer, where not the table's own

    @property
    def terms(self) -> list[Term]:
        return [*self.labels, *(restriction.term for restriction in self.filters)]


class RangeCuts(NamedTuple):
    """Where the hot keys are cut along one of t2's values, in order of key and then of value."""

    keys: Array  # the number of a hot key
    values: Column


class Packing(NamedTuple):
    """How a key and a value share one word; see shuffle/packing.py."""

    key_low: int
    key_bits: int
    value_low: int
    value_bits: int
    cuts: Array  # the first word of each partition but the first


class Cuts(NamedTuple):
    """Which partition a row goes to. The partitions are numbered in the order of these fields."""

    hashed: int = 1  # for the keys that stay whole
    seed: int = 0
    hot_count: int = 0
    hot_keys: tuple[Column, ...] = ()
    ranges: tuple[RangeCuts, ...] = ()  # one for each of Plan.orders, if there are hot keys
    spanning: int = 0  # for the parts of windows that cover whole partitions of a hot key
    packing: Packing | None = None

    @property
    def partitions(self) -> int:
        pieces = sum(len(cuts.keys) + self.hot_count for cuts in self.ranges)
        packed = len(self.packing.cuts) + 1 if self.packing else 0
        return self.hashed + pieces + self.spanning + packed


class Limits(NamedTuple):
    block_bytes: int = 16 << 20  # the most that a scan gathers before it routes
    partition_bytes: int = 128 << 20  # a partition that needs more to work in is cut again
    store_bytes: int = 256 << 20  # blocks past this go to the scratch folder
    scratch: str | None = None
    page_bits: int = 17  # answers go back to t1 in pages of this many bits of row number
    sum_parts: tuple[int, ...] = ()  # about how many each sum of doubles has; see match/sums.py
    hot_rows: int = 1 << 20  # the most rows of hot keys that are routed at once; each may be copied often


class Output(NamedTuple):
    """The columns of an answer that is a table."""

    shown: pa.Schema  # of t1; a field of the null type takes the column as it comes
    measured: pa.Schema
    verbatim: bool = False  # even the condition's columns are shown as they came
    checksums: tuple[int, ...] = ()  # of the downloads that were scanned
    labelled: pa.Schema | None = None  # in an answer per group, these stand for the columns that were read

    @property
    def schema(self) -> pa.Schema:
        first = self.shown if self.labelled is None else self.labelled
        return pa.schema([*(field.remove_metadata() for field in first), *self.measured])


class Plan(NamedTuple):
    sides: tuple[Side, ...]
    windows: tuple[Window, ...] = ()
    folds: tuple[Fold, ...] = ()  # the first counts the matches of the condition itself
    measures: tuple[Measure, ...] = ()
    per: Per = Per.TOTAL
    grouping: Grouping = Grouping()
    drops_unmatched: bool = False  # a key or group without a match is left out, as in an inner join
    reads_once: bool = False  # the tables are one, and the units of t1 serve for both
    cuts: Cuts = Cuts()
    limits: Limits = Limits()
    survey: bool = False  # read and report, but send nothing
    sorted_categories: dict[int, bytes] = {}  # noqa: RUF012  # of the answer's columns in ORDER BY, by place

    @property
    def numbers_rows(self) -> bool:
        """Whether answers find their way back to rows of t1, and are not just added up."""
        return self.per != Per.TOTAL

    @property
    def shows_rows(self) -> bool:
        return self.per == Per.ROW

    @property
    def lists_every_key(self) -> bool:
        """Whether a key's rows are added up where they are matched, and it is listed even without a match."""
        return self.per == Per.KEY

    @property
    def groups_share_long_extremes(self) -> bool:
        return self.per == Per.GROUP and self.has_text_extremes

    @property
    def orders(self) -> list[int | None]:
        """The values by which t2 has to be sorted."""
        return list(dict.fromkeys(value for window in self.windows for value in window.values))

    @property
    def pairings(self) -> list[tuple[int | None, ...]]:
        """The pairs of those values that some window compares together."""
        return list(dict.fromkeys(window.values for window in self.windows if window.second))

    @property
    def bounds(self) -> list[Bound]:
        return list(dict.fromkeys(bound for window in self.windows for bound in window.bounds))

    @property
    def quantities(self) -> list[Quantity]:
        return list(dict.fromkeys(fold.quantity for fold in self.folds))

    @property
    def keeps_keys_whole(self) -> bool:
        """Repeats cannot be added up over ranges of values."""
        return any(fold.quantity.operation == Operation.REPEATS for fold in self.folds)

    @property
    def has_text_extremes(self) -> bool:
        """Whether an answer holds byte strings, and so may be of any size."""
        extremes = (one for one in self.quantities if one.operation in (Operation.MIN, Operation.MAX))
        terms = (self.sides[T2].inputs[one.input].term for one in extremes if one.input is not None)
        return any(term and not term.domain.is_word for term in terms)

    @property
    def shares_rows(self) -> bool:
        """Whether a row of a table that is read once can also travel once, to be both t1's and t2's."""
        t1, t2 = self.sides
        if not self.reads_once or self.lists_every_key or t1.filters or t2.filters or t2.nonempty:
            return False
        compared = {term.column for term in (*t1.values, *t2.values)}
        if not set(t1.required) == set(t2.required) >= compared:
            return False
        pairs = [
            *zip(t1.keys + t1.unequal, t2.keys + t2.unequal, strict=True),
            *zip(t1.values, t2.values, strict=False),
        ]
        return len(t2.values) <= len(t1.values) and all(one == other for one, other in pairs)

    @property
    def may_pack(self) -> bool:
        """Whether this is a total, on one integer key and one comparison at most."""
        t1 = self.sides[T1]
        if self.numbers_rows or len(self.folds) != 1 or len(self.windows) != 1:
            return False
        are_words = all(term.domain.is_word for term in (*t1.keys, *t1.values))
        return len(self.windows[0].bounds) <= 1 and len(t1.keys) <= 1 and are_words and not t1.unequal
