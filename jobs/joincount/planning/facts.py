"""What samples and scans have shown of the tables so far, and the plan that follows from it."""

from functools import cache

from joincount.options.declared import Options
from joincount.planning.any_values import widths_for_any_values
from joincount.planning.binding import Binder
from joincount.planning.builder import build_plan
from joincount.planning.csv.inference import Inference
from joincount.planning.domains import Member
from joincount.planning.plain_ranges import with_plain_ranges
from joincount.planning.terms import KnownColumns, Terms
from joincount.planning.uses import Uses
from joincount.query.condition import ColumnId, Operand
from joincount.query.query import Query
from joincount_udfs.model.datatypes import TABLES, Kind, Semantics, Source, Width
from joincount_udfs.model.plan import T1, T2, Plan
from joincount_udfs.model.report import Report


class Facts:
    def __init__(self, query: Query, options: Options, semantics: Semantics, for_any_values: bool) -> None:
        """`for_any_values` says that no scan will tell of a value that is too wide."""
        self.query, self.options, self.semantics = query, options, semantics
        self.for_any_values, self.uses = for_any_values, Uses(query)
        self.kinds: dict[ColumnId, list[Kind]] = {}  # of the columns that bring their own types
        self.widths: dict[int, Width] = {}  # that some groups of terms turned out to need
        self.csv = Inference(query, self.uses, options, self.kinds, semantics.has_session)

    def forget(self) -> None:
        """Drop what was learnt from rows that turn out to have been misread."""
        self.kinds.clear()
        self.widths.clear()
        self.csv.forget()

    def learn(self, report: Report) -> None:
        self.csv.learn(report)
        for table, seen in enumerate(report.tables):
            for column, kinds in seen.kinds.items():
                known = self.kinds.setdefault(ColumnId(table, column), [])
                for kind in sorted(kinds):
                    # An expression also depends on how wide its numbers are.
                    is_exact = ColumnId(table, column) in self.uses.in_formulas
                    if kind not in known and (is_exact or not any(map(kind.compares_like, known))):
                        known.append(kind)
        for group in report.overflows:
            self.widths[group] = Width(self.widths.get(group, Width.WORD) + 1)

    def sources(self) -> list[Source]:
        """How each table is read."""
        readings, ordered = self.csv.readings(), self.uses.ordered | self.uses.sorted
        return [
            Source(
                TABLES[table],
                {column.name: reading for column, reading in readings.items() if column.table == table},
                {column.name: tuple(kinds) for column, kinds in self.kinds.items() if column.table == table},
                self.options.csv[table],
                self.csv.headers[table],
                escaping=self.csv.escaping[table],
                ordered=tuple(sorted(column.name for column in ordered if column.table == table)),
                kept=self.query.keep,
            )
            for table in (T1, T2)
        ]


def plan_from(facts: Facts, sources: list[Source]) -> Plan:
    """Raises InputError if some columns have no common type. It changes no fact."""
    readings = {column: sources[column.table].readings[column.name] for column in facts.csv.columns}

    @cache
    def stored(operand: Operand) -> list[Member]:
        typed = [Member(operand.id.label, kind, operand.offset) for kind in facts.kinds.get(operand.id, [])]
        return typed + facts.csv.members(operand, readings)

    def least_width(column: ColumnId) -> Width:
        return readings[column].width if column in readings else Width.WORD

    binder = Binder(facts.query.formulas, stored, facts.semantics)
    query, widths = with_plain_ranges(facts.query, binder), facts.widths
    while True:
        terms = Terms(query, KnownColumns(binder.members, least_width, widths, facts.semantics))
        plan = build_plan(query, sources, terms, binder)
        if not (wider := widths_for_any_values(plan) if facts.for_any_values else {}):
            return plan
        widths = widths | wider
