"""The type in which each column of a condition is compared."""

from typing import NamedTuple

from joincount.planning.domains import Member, Semantics, choose_domain, read_constant
from joincount.query.condition import Condition, Operand
from joincount_udfs.model.datatypes import WORD, Domain, Filter, Kind, Source, Term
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
    widths: dict[int, int],
    semantics: Semantics,
    per: str | None,
) -> Terms:
    def domain_of(group: int, operands: list[Operand], *constants: Member) -> Domain:
        readings = (sources[operand.table].readings[operand.column] for operand in operands)
        width = max(widths.get(group, WORD), *(reading.width for reading in readings))
        return choose_domain(
            [*(m for operand in operands for m in members[operand]), *constants], width, semantics
        )

    keys: tuple[list[Term], ...] = ([], [])
    for group, (left, _, right) in enumerate(condition.equalities):
        domain = domain_of(group, [left, right])
        keys[0].append(
            Term(left.column, domain, group, None, _ROUNDED_KEY.format(left.column) * (per == "key"))
        )
        keys[1].append(Term(right.column, domain, group))

    group, values = len(condition.equalities), {}
    if condition.range:
        domain = domain_of(group, condition.groups[group])
        # SQL gives each comparison a type of its own. One for both agrees with it unless a value is rounded.
        pairs = [[left, right] for left, _, right in condition.range]
        exact = {operand for pair in pairs if domain_of(group, pair).kind == "exact" for operand in pair}
        for operand in condition.groups[group]:
            if_rounded = _ROUNDED_END.format(f"t{operand.table + 1}.{operand.column}") * (operand in exact)
            values[operand] = Term(operand.column, domain, group, operand.offset, if_rounded)

    filters: tuple[list[Filter], ...] = ([], [])
    for number, (operand, operator, constant) in enumerate(condition.restrictions, group + 1):
        cell, kind = read_constant(constant, next(iter(members[operand]), Member("", Kind("null"))))
        domain = domain_of(number, [operand], Member(quoted(constant.text), kind))
        filters[operand.table].append(
            Filter(Term(operand.column, domain, number, operand.offset), operator, cell)
        )

    return Terms(keys, values, filters)
