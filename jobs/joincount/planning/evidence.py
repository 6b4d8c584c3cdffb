"""What is known of the tables' types so far."""

from functools import cache

from joincount.options.declared import Options
from joincount.planning.any_values import widths_for_any_values
from joincount.planning.binding import Binder
from joincount.planning.builder import build_plan
from joincount.planning.codes import find_codes, read_as_codes, refuse_lost_spellings, refuse_two_spellings
from joincount.planning.csv_types import choose_reading, kinds_of_column
from joincount.planning.domains import Member, class_of
from joincount.planning.far_times import refuse_shown_far_times
from joincount.planning.null_words import doubtful_words, refuse_doubtful_words
from joincount.planning.plain_ranges import with_plain_ranges
from joincount.planning.quoting import proven_escaping
from joincount.planning.terms import Columns, Terms
from joincount.planning.uses import Uses
from joincount.query.condition import ColumnId, Operand
from joincount.query.query import Query
from joincount_udfs.model.datatypes import TABLES, Family, Kind, Reading, Semantics, Sign, Source, Width, fold
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import Plan, Side
from joincount_udfs.model.report import Census, Report
from joincount_udfs.read.csv import spellings


class Evidence:
    def __init__(self, query: Query, options: Options, semantics: Semantics, for_any_values: bool) -> None:
        """`for_any_values` says that no scan will tell of a value that is too wide."""
        self.for_any_values = for_any_values
        self.query, self.options, self.semantics = query, options, semantics
        self.uses = Uses(query)
        self.columns = [ColumnId(table, column) for table in (0, 1) for column in query.columns(table)]
        self.declared = {
            ColumnId(table, fold(column)): Family(name)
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
        self.clash: InputError | None = None
        self._last: tuple[object, Plan] | None = None  # with what it was made from, unless that is a census
        self.forget()

    def forget(self) -> None:
        """Drop what was learnt from rows that turn out to have been misread."""
        self.censuses: dict[ColumnId, Census] = {}
        self.kinds: dict[ColumnId, list[Kind]] = {}
        self.widths: dict[int, Width] = {}
        self.escaping: list[Sign | None] = [None, None]

    def learn_headers(self, report: Report) -> bool:
        """Whether shards without a header would now be read otherwise."""
        matters = False
        for table, seen in enumerate(report.tables):
            distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
            for header in (*self.headers[table], *sorted(seen.headers, key=seen.headers.__getitem__)):
                distinct.setdefault(tuple(map(fold, header)), header)
            headers = tuple(distinct.values())[:2]  # two are enough to disagree
            matters |= headers != self.headers[table] and bool(seen.bare or report.fault)
            self.headers[table] = headers
        return matters

    def learn_types(self, report: Report) -> None:
        for table, seen in enumerate(report.tables):
            if Sign.TWO_ESCAPES in seen.signs:
                self.escaping[table] = proven_escaping(seen) or self.escaping[table]
            for column, census in seen.censuses.items():
                # Arrow's own parse does not tell how cells were spelled, so what was seen stays seen.
                earlier = self.censuses.get(ColumnId(table, column), Census())
                self.censuses[ColumnId(table, column)] = Census(census.counts, census.most | earlier.most)
            for column, kinds in seen.kinds.items():
                known = self.kinds.setdefault(ColumnId(table, column), [])
                for kind in sorted(kinds):
                    # An expression also depends on how wide its numbers are.
                    is_exact = ColumnId(table, column) in self.uses.in_formulas
                    if kind not in known and (is_exact or not any(map(kind.compares_like, known))):
                        known.append(kind)
        for group in report.overflows:
            self.widths[group] = Width(self.widths.get(group, Width.WORD) + 1)

    def reading_plan(self) -> Plan:
        """One that only reads."""
        readings = self._readings()
        sources = (
            Source(
                TABLES[table],
                {column: reading for (t, column), reading in readings.items() if t == table},
                {column: tuple(kinds) for (t, column), kinds in self.kinds.items() if t == table},
                self.options.csv[table],
                self.headers[table],
                escaping=self.escaping[table],
                ordered=tuple(sorted(name for t, name in self.uses.ordered | self.uses.sorted if t == table)),
                kept=self.query.keep,
            )
            for table in (0, 1)
        )
        return Plan(tuple(map(Side, sources)), survey=True)

    def plan(self) -> Plan:
        """If the columns have no common type, a plan that only reads; the rest of the rows may give one."""
        reading_plan = self.reading_plan()
        grounds = reading_plan.sides, dict(self.widths)
        if self.censuses or not self._last or self._last[0] != grounds:
            self._last = None if self.censuses else grounds, self._built(reading_plan)
        return self._last[1]

    def _built(self, reading_plan: Plan) -> Plan:
        sources = [side.source for side in reading_plan.sides]
        readings = {column: sources[column.table].readings[column.name] for column in self.columns}
        try:
            self.clash = None
            binder = Binder(
                self.query.formulas, cache(lambda one: self._members(one, readings)), self.semantics
            )
            query = with_plain_ranges(self.query, binder)
            widths = {column: reading.width for column, reading in readings.items()}
            columns = Columns(
                binder.members, lambda one: widths.get(one, Width.WORD), self.widths, self.semantics
            )
            while True:
                plan = build_plan(query, sources, Terms(query, columns), binder)
                if not (wider := widths_for_any_values(plan) if self.for_any_values else {}):
                    return plan
                self.widths.update(wider)
        except InputError as clash:
            if self._are_all_typed:
                raise
            self.clash = clash
            return reading_plan

    def confirm(self, report: Report) -> None:
        """Refuse what a whole scan without a fault has shown cannot be answered."""
        if self.clash:
            raise self.clash
        readings = self._readings()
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
    def _are_all_typed(self) -> bool:
        return not self.censuses and len(self.kinds) == len(self.columns)

    def _readings(self) -> dict[ColumnId, Reading]:
        readings = {column: self._own_reading(column) for column in self.columns}
        if self._are_all_typed and not self.declared:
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
            typed = [kind for column in codes.columns for kind in self.kinds.get(column, [])]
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

    def _agree(self, group: list[ColumnId], readings: dict[ColumnId, Reading]) -> None:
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

    def _columns_whose_zone_matters(self, readings: dict[ColumnId, Reading]) -> set[ColumnId]:
        if self.semantics.has_session:
            return set()
        found = {restriction.operand.id for restriction in self.uses.restrictions} | self.uses.in_formulas
        for group, _ in self.uses.meetings:
            kinds = [kind for operand in group for kind in self._kinds(operand.id, readings)]
            has_local_times = any(kind.family in (Family.DATE, Family.TIMESTAMP) for kind in kinds)
            for operand in group:
                if has_local_times or (operand.offset and operand.offset.months):
                    found.add(operand.id)
        return found

    def _kinds(self, column: ColumnId, readings: dict[ColumnId, Reading]) -> list[Kind]:
        return [member.kind for member in self._members(Operand(column.table, column.name), readings)]

    def _members(self, operand: Operand, readings: dict[ColumnId, Reading]) -> list[Member]:
        column = operand.id
        members = [Member(column.label, kind, operand.offset) for kind in self.kinds.get(column, [])]
        if column in self.censuses:
            census, reading = self.censuses[column], readings[column]
            words = doubtful_words(census, reading)
            for kind in kinds_of_column(reading, census):
                members.append(Member(column.label, kind, operand.offset, column.name, words))
        return members
