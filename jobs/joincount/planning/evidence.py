"""What is known of the tables' types so far."""

from joincount.options import Options
from joincount.planning.builder import build_plan
from joincount.planning.csv_types import choose_reading, kind_of_reading
from joincount.planning.domains import Member, Semantics, class_of
from joincount.planning.terms import choose_terms
from joincount.query.condition import Condition, Operand
from joincount_udfs.model.datatypes import TABLES, WORD, Kind, Reading, Source
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import Plan, Side
from joincount_udfs.model.report import Census, Report
from joincount_udfs.model.units import fold


class Evidence:
    def __init__(self, condition: Condition, options: Options, semantics: Semantics) -> None:
        self.condition, self.options, self.semantics = condition, options, semantics
        self.columns = [(table, column) for table in (0, 1) for column in condition.columns(table)]
        self.declared = {
            (table, fold(column)): name for table in (0, 1) for column, name in options.types[table].items()
        }
        if unused := {column for _, column in self.declared} - {column for _, column in self.columns}:
            raise InputError(f"--type names {quoted(min(unused))}, which the condition does not use")
        self.headers: list[tuple[tuple[str, ...], ...]] = [(), ()]
        self.clash: InputError | None = None
        self.forget()

    def forget(self) -> None:
        """Drop what was learnt from rows that turn out to have been misread."""
        self.censuses: dict[tuple[int, str], Census] = {}
        self.kinds: dict[tuple[int, str], list[Kind]] = {}
        self.widths: dict[int, int] = {}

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
            for column, census in seen.censuses.items():
                # Arrow's own parse does not tell how cells were spelled, so what was seen stays seen.
                earlier = self.censuses.get((table, column), Census())
                self.censuses[table, column] = Census(census.counts, census.most | earlier.most)
            for column, kinds in seen.kinds.items():
                known = self.kinds.setdefault((table, column), [])
                for kind in sorted(kinds):
                    known += [kind] * all(kind[:2] != other[:2] for other in known)
        for group in report.overflows:
            self.widths[group] = self.widths.get(group, WORD) + 1

    def plan(self) -> Plan:
        """If the columns have no common type, a plan that only reads; the rest of the rows may give one."""
        readings = self._readings()
        sources = [
            Source(
                TABLES[table],
                {column: readings[table, column] for column in self.condition.columns(table)},
                {column: tuple(kinds) for (t, column), kinds in self.kinds.items() if t == table},
                self.options.csv[table],
                self.headers[table],
            )
            for table in (0, 1)
        ]
        try:
            self.clash = None
            members = {op: self._members(op, readings) for group in self.condition.groups for op in group}
            terms = choose_terms(
                self.condition, sources, members, self.widths, self.semantics, self.options.per
            )
            return build_plan(self.condition, sources, terms, self.options.per)
        except InputError as clash:
            if not self.censuses and len(self.kinds) == len(self.columns):
                raise
            self.clash = clash
            return Plan(tuple(map(Side, sources)), survey=True)

    def confirm(self, report: Report) -> None:
        """Refuse what a whole scan without a fault has shown cannot be answered."""
        if self.clash:
            raise self.clash

    def _readings(self) -> dict[tuple[int, str], Reading]:
        def choose(column: tuple[int, str], prefers_decimal: bool = False) -> Reading:
            if column not in self.censuses and column not in self.declared:
                return Reading("integer")  # the first guess, and the cheapest to try
            census, is_ordered = self.censuses.get(column, Census()), column in self.condition.ordered_columns
            return choose_reading(census, self.declared.get(column), prefers_decimal, is_ordered)

        readings = {column: choose(column) for column in self.columns}
        groups = [[operand[:2] for operand in group] for group in self.condition.groups]
        constants = [None] * (len(groups) - len(self.condition.restrictions))
        for group, constant in zip(groups * 2, [*constants, *self.condition.restrictions] * 2, strict=True):
            kinds = [kind for column in group for kind in self._kinds(column, readings)]
            is_text = any(class_of(kind) == "text" for kind in kinds) or (
                constant is not None and constant.constant.form == "text"
            )
            is_declared_text = any(self.declared.get(column) == "text" for column in group)
            for column in group:
                if column in self.declared:
                    continue
                if is_declared_text or (is_text and readings[column].family in ("null", "boolean")):
                    readings[column] = Reading("text", declared=is_declared_text)
                elif any(kind.family == "decimal" for kind in kinds) and readings[column].family == "double":
                    readings[column] = choose(column, prefers_decimal=True)
        return readings

    def _kinds(self, column: tuple[int, str], readings: dict[tuple[int, str], Reading]) -> list[Kind]:
        is_csv = column in self.censuses
        return self.kinds.get(column, []) + [kind_of_reading(readings[column])] * is_csv

    def _members(self, operand: Operand, readings: dict[tuple[int, str], Reading]) -> list[Member]:
        table, column, offset = operand
        csv_column = column if (table, column) in self.censuses else None
        kinds = self._kinds((table, column), readings)
        return [Member(f"{TABLES[table]}.{column}", kind, offset, csv_column) for kind in kinds]
