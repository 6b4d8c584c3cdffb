"""The type in which each column of a query is compared or measured."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from joincount.planning.constants import read_constants
from joincount.planning.csv import null_words
from joincount.planning.domains import Member, categories_of, choose_domain, class_of
from joincount.planning.uses import connected
from joincount.planning.zones import zone_of_calendar, zone_of_local_times
from joincount.query.condition import NULL_SAFE, ColumnId, Comparison, Operand, Restriction
from joincount.query.formulas import COMPARISONS
from joincount.query.query import Query
from joincount_udfs.encode.times import DAY
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import (
    Domain,
    DomainKind,
    Family,
    Filter,
    Hazard,
    Kind,
    Nulls,
    Semantics,
    Term,
    Watch,
    Width,
)
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1

_ROUNDED_KEY = (
    "t1.{} has keys that t2's floating-point keys cannot tell apart; cast one side, or count per row"
)
_UNTYPED_UUIDS = (
    "{} seems to hold UUIDs as plain bytes, as Polars reads them, and those never equal their text; pass the "
    "path of its Parquet file, or convert one side"
)
_ROUNDED_END = (
    "{} has values that a double cannot hold, and one end of the range is a double while the other is not; "
    "give both ends one type"
)


class KnownColumns(NamedTuple):
    """What is known of the columns, stored or computed."""

    members: Callable[[Operand], list[Member]]
    least_width: Callable[[ColumnId], Width]
    widths: dict[int, Width]  # that scans have found some groups of terms to need
    semantics: Semantics


class Compared(NamedTuple):
    term: Term
    shift: int | None  # what its offset adds to every encoded value, where that is the same for all


class Terms:
    def __init__(self, query: Query, columns: KnownColumns) -> None:
        self._columns, self._groups = columns, count()
        self._members = columns.members
        self.watches: tuple[list[Watch], ...] = ([], [])  # of t1, then t2
        self.keys = self._keys(query.condition.equalities, is_shown=bool(query.shown_keys))  # of t1, then t2
        self.unequal = self._keys([query.condition.unequal] if query.condition.unequal else [])
        self.values: dict[Comparison, tuple[Compared, Compared]] = {}  # the two sides of each, in the ranges
        for group in connected({one.left.id, one.right.id} for one in query.ranged):
            linked = [one for one in query.ranged if one.left.id in group]
            # Times without a zone that meet only each other are not read in one, which may skip an hour.
            in_zone = [one for one in linked if self._domain(0, [one.operands]).zone]
            for comparisons in filter(None, (in_zone, [one for one in linked if one not in in_zone])):
                self.values |= self._values(comparisons)
        self.filters = {restriction: self._filter(restriction) for restriction in query.restrictions}
        self.tests: dict[ColumnId, Filter | tuple[Term, Term]] = {}  # the comparisons inside expressions
        for column, formula in query.formulas.needed_by(query.operands).items():
            if formula.restriction:
                self.tests[column] = self._filter(formula.restriction)
            elif formula.function in COMPARISONS:
                self.tests[column] = self._pair(*formula.operands, is_ordered=_orders(formula.function))
        _require_numbers(query, self._members)
        _refuse_windows_of_days_or_rows(query, self._members)
        valued = query.quantities | query.measured_by("count distinct")
        operands = [*(operand for operand in query.arguments if operand.id in valued), *query.by]
        self.shown = {operand: self._shown(operand) for operand in operands}  # measured, or grouped by
        self.ranked = {  # the same for min and max, where categories have an order
            one: term._replace(domain=Domain(DomainKind.EXACT, categories=categories))
            for one, term in self.shown.items()
            if (categories := categories_of(self._members(one)))
        }

    def _all_members(self, operands: Sequence[Operand]) -> list[Member]:
        return [member for operand in operands for member in self._members(operand)]

    def _domain(
        self, group: int, comparisons: list[list[Operand]], *constants: Member, is_ordered: bool = False
    ) -> Domain:
        operands = [operand for compared in comparisons for operand in compared]
        _, least_width, widths, semantics = self._columns
        width = max(widths.get(group, Width.WORD), *(least_width(operand.id) for operand in operands))
        members = self._all_members(operands)
        domain = choose_domain([*members, *constants], width, semantics)
        if is_ordered and (categories := categories_of(members)) and not any(one.offset for one in operands):
            return Domain(DomainKind.EXACT, categories=categories)
        if not domain.zoned:
            return domain
        meetings = [[*self._all_members(compared), *constants] for compared in comparisons]
        return domain._replace(zone=zone_of_local_times(meetings, semantics))

    def _term(self, operand: Operand, group: int, domain: Domain, compared: list[Operand]) -> Term:
        own = self._members(operand)
        meets_csv = any(member.csv_column for member in self._all_members(compared))
        has_typed_text = any(member.kind.family == Family.TEXT and not member.csv_column for member in own)
        zone = zone_of_calendar(own, self._columns.semantics) if domain.zoned and operand.offset else None
        tidies = meets_csv and has_typed_text
        term = Term(operand.column, domain, group, operand.offset, zone, tidies, end=operand.end)
        if domain.has_bytes_and_text and any(member.kind.family == Family.BINARY for member in own):
            self.watches[operand.table].append(
                Watch(Hazard.UUIDS, term, _UNTYPED_UUIDS.format(operand.id.label))
            )
        return term

    def _pair(self, left: Operand, right: Operand, *, is_ordered: bool = False) -> tuple[Term, Term]:
        group, both = next(self._groups), [left, right]
        domain = self._domain(group, [both], is_ordered=is_ordered)
        return self._term(left, group, domain, both), self._term(right, group, domain, both)

    def _keys(self, equalities: Sequence[Comparison], is_shown: bool = False) -> tuple[list[Term], ...]:
        keys: tuple[list[Term], ...] = ([], [])
        for equality in equalities:
            operands = equality.operands
            for own, term, other in zip(keys, self._pair(*operands), reversed(operands), strict=True):
                own_id, watches = operands[1 - other.table].id, self.watches[1 - other.table]
                # No census is taken of typed text, so the scan looks in it for the other key's words.
                words = tuple(word for member in self._members(other) for word in member.doubtful_words)
                if term.tidies and words:
                    message = null_words.refusal(other.id, words, f"{own_id.label} has such text too")
                    watches.append(Watch(Hazard.WORDS, term, message, words))
                if is_shown and own_id.table == T1:
                    watches.append(Watch(Hazard.ROUNDING, term, _ROUNDED_KEY.format(term.column)))
                if equality.operator == NULL_SAFE:
                    is_there = Term(term.column, Domain(DomainKind.EXACT), term.group, nulls=Nulls.FLAG)
                    own += [term._replace(nulls=Nulls.ALIKE), is_there]
                else:
                    own.append(term)
        return keys

    def _values(self, comparisons: list[Comparison]) -> dict[Comparison, tuple[Compared, Compared]]:
        """For comparisons that are linked by their columns, and so get one type."""
        group, pairs = next(self._groups), [comparison.operands for comparison in comparisons]
        operands = [operand for pair in pairs for operand in pair]
        domain = self._domain(group, pairs, is_ordered=any(_orders(one.operator) for one in comparisons))
        domain = domain._replace(has_ends=any(operand.end for operand in operands))
        # SQL gives each comparison a type of its own. One for all agrees with it unless a value is rounded.
        exact = {
            one for pair in pairs if self._domain(group, [pair]).kind == DomainKind.EXACT for one in pair
        }

        def value_of(operand: Operand) -> Compared:
            term = self._term(operand, group, domain, operands)
            if operand in exact and domain.kind != DomainKind.EXACT:
                self.watches[operand.table].append(
                    Watch(Hazard.ROUNDING, term, _ROUNDED_END.format(operand.id.label))
                )
            return Compared(term, _constant_shift(term, self._members(operand)))

        return {one: (value_of(one.left), value_of(one.right)) for one in comparisons}

    def _filter(self, restriction: Restriction) -> Filter:
        (operand, operator, constants), group = restriction, next(self._groups)
        cells, kind = read_constants(
            constants, next(iter(self._members(operand)), Member("", Kind(Family.NULL)))
        )
        domain = self._domain(
            group, [[operand]], Member(quoted(constants[0].text), kind), is_ordered=_orders(operator)
        )
        return Filter(self._term(operand, group, domain, [operand]), operator, cells)

    def _shown(self, operand: Operand) -> Term:
        """DuckDB's infinity is shown as it came."""
        group = next(self._groups)
        domain = self._domain(group, [[operand]])._replace(has_far_times=False)
        if domain.width == Width.UNBOUNDED:
            raise InputError(
                f"{operand.id.label} has numbers of more than 38 digits, too many to measure or group by"
            )
        return Term(operand.column, domain, group)


def _orders(operator: str) -> bool:
    return operator not in ("=", "<>", "in")


def _constant_shift(term: Term, members: list[Member]) -> int | None:
    offset, domain = term.offset, term.domain
    if not offset or term.end or offset.months or domain.kind != DomainKind.EXACT or not domain.is_word:
        return None
    if domain.has_far_times:
        return None  # infinity does not move
    amount, families = Fraction(offset.amount), {member.kind.family for member in members}
    if (term.zone and offset.calendar_days(domain)) or (
        domain.zone and families & {Family.DATE, Family.TIMESTAMP}
    ):
        return None  # the clocks may change in between
    if Family.DATE in families and not offset.interval:
        amount *= DAY
    return int(amount * 10**domain.scale)


def _require_numbers(query: Query, members: Callable[[Operand], list[Member]]) -> None:
    for aggregate in query.aggregates:
        if not (aggregate.argument and DEFINITIONS[aggregate.function].needs_numbers):
            continue
        for name, kind, _, csv_column, _ in members(aggregate.argument):
            if class_of(kind) not in ("number", Family.NULL):
                hint = (
                    f"--type {quoted(csv_column + '=decimal')} shows its first cell that is no number"
                    if csv_column
                    else "cast it, as in cast(... as double)"
                )
                raise InputError(
                    f"{aggregate.function}({name}) needs numbers, and that column is {kind.label}; {hint}. "
                    "count, count(distinct), min and max take text and times too"
                )


def _refuse_windows_of_days_or_rows(query: Query, members: Callable[[Operand], list[Member]]) -> None:
    for since in {aggregate.range[-1].left for aggregate in query.aggregates if query.is_rolling}:
        are_dates = any(member.kind.family == Family.DATE for member in members(since))
        if are_dates and since.offset and not since.offset.interval:
            length = since.offset.amount.removeprefix("-")
            raise InputError(
                f"{since.id.label} holds dates, so a window of {length} could be days or rows; write "
                f"{length}d for days. For rows, number them and make that number the time"
            )
