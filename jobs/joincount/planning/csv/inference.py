"""From the censuses of some columns, and from their uses, to how each is read."""

from collections.abc import Mapping, Sequence

from joincount.options.declared import Options
from joincount.planning.csv.codes import (
    find_codes,
    read_as_codes,
    refuse_lost_spellings,
    refuse_two_spellings,
)
from joincount.planning.csv.far_times import refuse_shown_far_times
from joincount.planning.csv.null_words import doubtful_words, refuse_doubtful_words
from joincount.planning.csv.quoting import proven_escaping
from joincount.planning.csv.types import choose_reading, kinds_of_column
from joincount.planning.domains import Member, class_of
from joincount.planning.uses import Uses
from joincount.query.condition import ColumnId, Operand
from joincount.query.query import Query
from joincount_udfs.model.datatypes import Family, Kind, Reading, Sign, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census, Report
from joincount_udfs.read.spelling import spellings

Readings = dict[ColumnId, Reading]


class Inference:
    def __init__(
        self,
        query: Query,
        uses: Uses,
        options: Options,
        typed: Mapping[ColumnId, Sequence[Kind]],
        has_session: bool,
    ) -> None:
        """`typed` has the types of those columns that bring their own, and grows as they are seen."""
        self.query, self.uses, self.typed, self.has_session = query, uses, typed, has_session
        self.columns = [ColumnId(table, column) for table in (0, 1) for column in query.columns(table)]
        self.declared = {
            ColumnId(table, caseless(column)): Family(name)
            for table in (0, 1)
            for column, name in options.types[table].items()
        }
        if unused := {column for _, column in self.declared} - {column for _, column in self.columns}:
            raise InputError(f"--type names {quoted(min(unused))}, which the query does not use")
        # A stated type settles how its column is read, and so how those that it meets are.
        self.codes = [
            codes for codes in find_codes(query, self.uses) if not self.declared.keys() & codes.columns
        ]
        self.headers: list[tuple[tuple[str, ...], ...]] = [(), ()]
        self.forget()

    def forget(self) -> None:
        self.censuses: dict[ColumnId, Census] = {}
        self.escaping: list[Sign | None] = [None, None]

    def learn_headers(self, report: Report) -> bool:
        """Whether shards without a header would now be read otherwise."""
        matters = False
        for table, seen in enumerate(report.tables):
            distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
            for header in (*self.headers[table], *sorted(seen.headers, key=seen.headers.__getitem__)):
                distinct.setdefault(tuple(map(caseless, header)), header)
            headers = tuple(distinct.values())[:2]  # two are enough to disagree
            matters |= headers != self.headers[table] and bool(seen.bare or report.fault)
            self.headers[table] = headers
        return matters

    def learn(self, report: Report) -> None:
        for table, seen in enumerate(report.tables):
            if Sign.TWO_ESCAPES in seen.signs:
                self.escaping[table] = proven_escaping(seen) or self.escaping[table]
            for column, census in seen.censuses.items():
                # Arrow's own parse does not tell how cells were spelled, so what was seen stays seen.
                earlier = self.censuses.get(ColumnId(table, column), Census())
                self.censuses[ColumnId(table, column)] = Census(census.counts, census.most | earlier.most)

    def confirm(self, report: Report) -> None:
        """Refuse what a whole scan without a fault has shown cannot be answered."""
        readings = self.readings()
        # Only this scan's censuses are sure to hold every cell, and no misread one.
        censuses = {
            ColumnId(table, column): census
            for table, seen in enumerate(report.tables)
            for column, census in seen.censuses.items()
        }
        for codes in self.codes:
            refuse_two_spellings(codes, readings, censuses)
        refuse_lost_spellings(self.uses.as_text - self.declared.keys(), readings, censuses)
        words = {
            column: doubtful_words(censuses.get(column, Census()), readings[column]) for column in readings
        }
        refuse_doubtful_words(self.query, self.uses, words)
        refuse_shown_far_times(self.query, readings)

    @property
    def are_all_typed(self) -> bool:
        return not self.censuses and len(self.typed) == len(self.columns)

    def readings(self) -> Readings:
        readings = {column: self._own_reading(column) for column in self.columns}
        if self.are_all_typed and not self.declared:
            return readings  # which are for cells of text
        for operand, _, constants in self.uses.restrictions:
            family, words = readings[operand.id].family, {one.text.strip().lower() for one in constants}
            is_word = family == Family.BOOLEAN and not words <= {"true", "false"}
            if (
                constants[0].form == "text"
                and not (family == Family.NULL and operand.id in self.uses.in_formulas)
                and (family == Family.NULL or is_word)
                and operand.id not in self.declared
            ):
                readings[operand.id] = Reading(Family.TEXT)
        for _ in range(2):  # a column may be in two groups, and pass on what one of them made of it
            for meeting in self.uses.meetings:
                self._agree(meeting.columns, readings)
        for codes in self.codes:
            typed = [kind for column in codes.columns for kind in self.typed.get(column, [])]
            readings |= read_as_codes(codes, readings, self.censuses, typed)
        for column in self._columns_whose_zone_matters(readings):
            if readings[column].family == Family.INSTANT:
                readings[column] = readings[column]._replace(shows_spelling=True)
        return readings

    def _own_reading(self, column: ColumnId, prefers_decimal: bool = False) -> Reading:
        if column not in self.censuses and column not in self.declared:
            return Reading(Family.INTEGER)  # the first guess, and the cheapest to try
        census = self.censuses.get(column, Census())
        is_ordered = column in self.uses.ordered
        return choose_reading(census, self.declared.get(column), prefers_decimal, is_ordered)

    def _agree(self, group: list[ColumnId], readings: Readings) -> None:
        """Let columns that could be read in two ways follow those that they are compared with."""
        kinds = [kind for column in group for kind in self._kinds(column, readings)]
        is_text = any(class_of(kind) == "text" for kind in kinds)
        is_time = any(class_of(kind) == "time" for kind in kinds)
        is_declared_text = any(self.declared.get(column) == Family.TEXT for column in group)
        for column in group:
            if column in self.declared:
                continue
            if is_declared_text or (is_text and readings[column].family in (Family.NULL, Family.BOOLEAN)):
                readings[column] = Reading(Family.TEXT, declared=is_declared_text)
            elif is_time and self._has_only_infinities(column):
                readings[column] = Reading(Family.DATE, has_far_times=True)
            elif (
                any(kind.family == Family.DECIMAL for kind in kinds)
                and readings[column].family == Family.DOUBLE
            ):
                readings[column] = self._own_reading(column, prefers_decimal=True)

    def _has_only_infinities(self, column: ColumnId) -> bool:
        counts = self.censuses.get(column, Census()).counts
        return {name for name in spellings.SPELLINGS if counts[name]} - {spellings.NULL_WORD} == {
            spellings.INFINITY
        }

    def _columns_whose_zone_matters(self, readings: Readings) -> set[ColumnId]:
        if self.has_session:
            return set()
        found = {restriction.operand.id for restriction in self.uses.restrictions} | self.uses.in_formulas
        for group, _ in self.uses.meetings:
            kinds = [kind for operand in group for kind in self._kinds(operand.id, readings)]
            has_local_times = any(kind.family in (Family.DATE, Family.TIMESTAMP) for kind in kinds)
            for operand in group:
                if has_local_times or (operand.offset and operand.offset.months):
                    found.add(operand.id)
        return found

    def _kinds(self, column: ColumnId, readings: Readings) -> list[Kind]:
        return [
            *self.typed.get(column, ()),
            *(member.kind for member in self.members(Operand(*column), readings)),
        ]

    def members(self, operand: Operand, readings: Readings) -> list[Member]:
        """None, unless some of the column is CSV."""
        column = operand.id
        if column not in self.censuses:
            return []
        census, reading = self.censuses[column], readings[column]
        words = doubtful_words(census, reading)
        kinds = kinds_of_column(reading, census)
        return [Member(column.label, kind, operand.offset, column.name, words) for kind in kinds]
