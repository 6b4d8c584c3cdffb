"""What the workers tell the driver about the input. The driver decides whether the plan held."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from joincount_udfs.model.datatypes import Kind, Sign


class Fault(NamedTuple):
    unit: int
    path: str
    start: int  # the byte of the file from which lines were counted
    line: int  # 0 when no one line is at fault
    message: str


class BadDataError(Exception):
    """Raised inside the reader, which turns it into a Fault. `position` is a byte of the current chunk."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.message, self.position = message, position


class Doubt(StrEnum):
    """Rows read in two ways, unless signs elsewhere in their table settle it."""

    ESCAPE = "escape"
    QUOTE = "quote"
    COMMENT = "comment"  # a whole row that starts with #
    RAGGED = "ragged"  # a line with fields, too few or too many, that starts with #


@dataclass
class Findings:
    """Of one chunk of CSV."""

    signs: set[Sign] = field(default_factory=set)
    doubts: dict[Doubt, BadDataError] = field(default_factory=dict)


@dataclass
class Census:
    """How the cells of one text column are spelled."""

    counts: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)  # the largest of each measure; 1 for a spelling seen
    styles: dict[tuple[str, str], int] = field(default_factory=dict)  # see read/spelling/styles.py

    def note(self, spelling: str, cells: int) -> None:
        if cells:
            self.counts[spelling] += cells
            self.most[spelling] = 1

    def measure(self, **measures: int) -> None:
        self.most |= Counter(measures)

    def add(self, other: "Census") -> None:
        self.counts += other.counts
        self.most |= other.most
        for style, numbers in other.styles.items():
            self.styles[style] = self.styles.get(style, 0) | numbers


@dataclass
class TableReport:
    rows: int = 0
    skipped: int = 0  # rows with a null
    stored_bytes: float = 0  # about how much of the files those rows take
    censuses: dict[str, Census] = field(default_factory=dict)
    kinds: dict[str, set[Kind]] = field(default_factory=dict)
    headers: dict[tuple[str, ...], tuple[int, str]] = field(default_factory=dict)  # first unit and layout
    bare: dict[tuple[str, ...], tuple[int, str]] = field(default_factory=dict)  # shards with no header
    schemas: dict[bytes, int] = field(default_factory=dict)  # of typed shards, serialised; first unit
    checksums: dict[str, int] = field(default_factory=dict)  # of downloads, which have no time of change
    signs: set[Sign] = field(default_factory=set)
    doubts: dict[Doubt, Fault] = field(default_factory=dict)  # the first place of each

    def census(self, column: str) -> Census:
        return self.censuses.setdefault(column, Census())

    def add(self, other: "TableReport") -> None:
        self.rows += other.rows
        self.skipped += other.skipped
        self.stored_bytes += other.stored_bytes
        self.checksums |= other.checksums
        self.signs |= other.signs
        self.doubts |= {
            doubt: min(first, self.doubts.get(doubt, first)) for doubt, first in other.doubts.items()
        }
        for column, census in other.censuses.items():
            self.census(column).add(census)
        for column, kinds in other.kinds.items():
            self.kinds.setdefault(column, set()).update(kinds)
        for mine, theirs in ((self.headers, other.headers), (self.bare, other.bare)):
            mine.update({names: min(first, mine.get(names, first)) for names, first in theirs.items()})
        for schema, unit in other.schemas.items():
            self.schemas[schema] = min(unit, self.schemas.get(schema, unit))


@dataclass
class Report:
    tables: tuple[TableReport, ...] = field(default_factory=lambda: (TableReport(), TableReport()))
    fault: Fault | None = None  # no plan can mend it
    misfit: Fault | None = None  # a value that does not fit the planned type
    overflows: set[int] = field(default_factory=set)  # groups of terms that need a greater width
    uncuttable: set[str] = field(default_factory=set)  # files that were cut inside quotes
    magnitudes: dict[int, int] = field(default_factory=dict)  # the greatest of each input of a sum
    cpu_seconds: float = 0.0

    @property
    def fits(self) -> bool:
        return not (self.fault or self.misfit or self.overflows or self.uncuttable)

    def add(self, other: "Report") -> "Report":
        for mine, theirs in zip(self.tables, other.tables, strict=True):
            mine.add(theirs)
        self.fault = min(filter(None, (self.fault, other.fault)), default=None)
        self.misfit = min(filter(None, (self.misfit, other.misfit)), default=None)
        self.overflows |= other.overflows
        self.uncuttable |= other.uncuttable
        for place, magnitude in other.magnitudes.items():
            self.magnitudes[place] = max(magnitude, self.magnitudes.get(place, 0))
        self.cpu_seconds += other.cpu_seconds
        return self
