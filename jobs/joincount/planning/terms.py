"""The type in which each column of a query is compared or measured."""

from fractions import Fraction
from typing import NamedTuple

from joincount.planning import null_words
from joincount.planning.domains import Member, Semantics, choose_domain, class_of, read_constant
from joincount.planning.zones import zone_of_calendar, zone_of_local_times
from joincount.query.condition import Operand, Restriction
from joincount.query.query import Query
from joincount_udfs.encode.times import DAY
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import Domain, DomainKind, Family, Filter, Kind, Source, Term, Width
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import Per

_ROUNDED_KEY = (
    "t1.{} has keys that t2's floating-point keys cannot tell apart; cast one side, or count per row"
)
_ROUNDED_END = (
    "{} has values that a double cannot hold, and one end of the range is a double while the other is not; "
    "give both ends one type"
)


class Terms(NamedTuple):
    keys: tuple[list[Term], ...]  # of t1, and of t2
    values: dict[Operand, Term]  # the operands of the range
    shifts: dict[
        Operand, int
    ]  # what their offsets add to every encoded value, where that is the same for all
    filters: dict[Restriction, Filter]
    columns: dict[Operand, Term]  # those whose values are measured or grouped by


def choose_terms(
    query: Query,
    sources: list[Source],
    members: dict[Operand, list[Member]],
    widths: dict[int, Width],
    semantics: Semantics,
) -> Terms:
    condition = query.compared

    def members_of(operands: list[Operand]) -> list[Member]:
        return [member for operand in operands for member in members[operand]]

    def domain_of(group: int, comparisons: list[list[Operand]], *constants: Member) -> Domain:
        operands = [operand for compared in comparisons for operand in compared]
        readings = (sources[operand.table].readings[operand.column] for operand in operands)
        width = max(widths.get(group, Width.WORD), *(reading.width for reading in readings))
        domain = choose_domain([*members_of(operands), *constants], width, semantics)
        if not domain.zoned:
            return domain
        meetings = [[*members_of(compared), *constants] for compared in comparisons]
        return domain._replace(zone=zone_of_local_times(meetings, semantics))

    def term_of(operand: Operand, group: int, domain: Domain, compared: list[Operand]) -> Term:
        own = members[operand]
        meets_csv = any(member.csv_column for member in members_of(compared))
        has_typed_text = any(member.kind.family == Family.TEXT and not member.csv_column for member in own)
        zone = zone_of_calendar(own, semantics) if domain.zoned and operand.offset else None
        return Term(
            operand.column, domain, group, operand.offset, zone=zone, tidies=meets_csv and has_typed_text
        )

    def key_of(operand: Operand, other: Operand, group: int, domain: Domain) -> Term:
        term = term_of(operand, group, domain, [operand, other])
        # No census is taken of typed text, so the scan looks in it for the words that the other key has.
        words = tuple(word for member in members[other] for word in member.doubtful_words)
        if term.tidies and words:
            reason = null_words.refusal(other.id, words, f"{operand.id.label} has such text too")
            return term._replace(refusal=reason, doubtful_words=words)
        if query.per == Per.KEY and operand.table == 0:
            return term._replace(refusal=_ROUNDED_KEY.format(operand.column))
        return term

    keys: tuple[list[Term], ...] = ([], [])
    for group, (left, _, right) in enumerate(condition.equalities):
        domain = domain_of(group, [[left, right]])
        keys[0].append(key_of(left, right, group, domain))
        keys[1].append(key_of(right, left, group, domain))

    group, values = len(condition.equalities), {}
    if condition.range:
        pairs = [[left, right] for left, _, right in condition.range]
        domain = domain_of(group, pairs)
        # SQL gives each comparison a type of its own. One for both agrees with it unless a value is rounded.
        exact = {
            operand for pair in pairs if domain_of(group, [pair]).kind == DomainKind.EXACT for operand in pair
        }
        for operand in condition.range_operands:
            term = term_of(operand, group, domain, condition.range_operands)
            if operand in exact:
                term = term._replace(refusal=_ROUNDED_END.format(operand.id.label))
            values[operand] = term

    shifts = {operand: _constant_shift(term, members[operand]) for operand, term in values.items()}

    filters = {}
    for number, restriction in enumerate(condition.restrictions, group + 1):
        operand, operator, constant = restriction
        cell, kind = read_constant(constant, next(iter(members[operand]), Member("", Kind(Family.NULL))))
        domain = domain_of(number, [[operand]], Member(quoted(constant.text), kind))
        filters[restriction] = Filter(term_of(operand, number, domain, [operand]), operator, cell)

    _require_numbers(query, members)
    valued = query.quantities | query.measured_by("count distinct")
    operands = [*(operand for operand in query.arguments if operand.id in valued), *query.by]
    columns = {}
    for number, operand in enumerate(operands, group + 1 + len(filters)):
        columns[operand] = Term(operand.column, domain_of(number, [[operand]]), number)
        if columns[operand].domain.width == Width.UNBOUNDED:
            raise InputError(
                f"{operand.id.label} has numbers of more than 38 digits, too many to measure or group by"
            )

    constant_shifts = {operand: shift for operand, shift in shifts.items() if shift is not None}
    return Terms(keys, values, constant_shifts, filters, columns)


def _constant_shift(term: Term, members: list[Member]) -> int | None:
    offset, domain = term.offset, term.domain
    if not offset or offset.months or domain.kind != DomainKind.EXACT or not domain.is_word:
        return None
    amount, families = Fraction(offset.amount), {member.kind.family for member in members}
    days = int(amount / DAY) if domain.hours_make_days else offset.days
    if (term.zone and days) or (domain.zone and families & {Family.DATE, Family.TIMESTAMP}):
        return None  # the clocks may change in between
    if Family.DATE in families and not offset.interval:
        amount *= DAY
    return int(amount * 10**domain.scale)


def _require_numbers(query: Query, members: dict[Operand, list[Member]]) -> None:
    for aggregate in query.aggregates:
        if not (aggregate.argument and DEFINITIONS[aggregate.function].needs_numbers):
            continue
        for name, kind, _, csv_column, _ in members[aggregate.argument]:
            if class_of(kind) not in ("number", Family.NULL):
                hint = (
                    f"--type {quoted(csv_column + '=decimal')} shows its first cell that is none"
                    if csv_column
                    else "cast it first"
                )
                raise InputError(
                    f"{aggregate.function}({name}) needs numbers, and that column is {kind.label}; {hint}. "
                    "count, count(distinct), min and max take text and times too"
                )
