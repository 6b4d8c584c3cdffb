"""The type in which each column of a condition is compared."""

from typing import NamedTuple

from joincount.planning import null_words
from joincount.planning.domains import Member, Semantics, choose_domain, read_constant
from joincount.planning.zones import zone_of_calendar, zone_of_local_times
from joincount.query.condition import Condition, Operand
from joincount_udfs.model.datatypes import Domain, DomainKind, Family, Filter, Kind, Source, Term, Width
from joincount_udfs.model.errors import quoted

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
    filters: tuple[list[Filter], ...]


def choose_terms(
    condition: Condition,
    sources: list[Source],
    members: dict[Operand, list[Member]],
    widths: dict[int, Width],
    semantics: Semantics,
    per: str | None,
) -> Terms:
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
            return term._replace(if_rounded=reason, doubtful_words=words)
        if per == "key" and operand.table == 0:
            return term._replace(if_rounded=_ROUNDED_KEY.format(operand.column))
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
                term = term._replace(if_rounded=_ROUNDED_END.format(operand.id.label))
            values[operand] = term

    filters: tuple[list[Filter], ...] = ([], [])
    for number, (operand, operator, constant) in enumerate(condition.restrictions, group + 1):
        cell, kind = read_constant(constant, next(iter(members[operand]), Member("", Kind(Family.NULL))))
        domain = domain_of(number, [[operand]], Member(quoted(constant.text), kind))
        filters[operand.table].append(Filter(term_of(operand, number, domain, [operand]), operator, cell))

    return Terms(keys, values, filters)
