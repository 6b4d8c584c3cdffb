"""A comparison with both tables on one side, such as `abs(t2.x - t1.x) <= 5`, seen as a test of one operand.

Here it is only taken apart. The planner moves it across, once it knows the types.
"""

from typing import NamedTuple

from joincount.query.condition import BOTH, MIRRORED, NEITHER, Comparison, Operand, Value
from joincount.query.formulas import Formulas
from joincount_udfs.model.plan import T2

_WITH_A_PARTNER = ("+", "-", "elapsed", "*", "/", "div")


class Move(NamedTuple):
    """One function on the way from the tested operand to the comparison."""

    function: str
    partner: Value | None  # its other argument
    is_second: bool  # whether the tested value is its second argument
    result: Operand

    @property
    def reverses(self) -> bool:
        return self.function == "negative" or (self.is_second and self.function in ("-", "elapsed"))


class Difference(NamedTuple):
    tested: Operand  # all else is of the other table, or constant
    moves: tuple[Move, ...]  # from the inside out
    operator: str
    limit: Value

    @property
    def leaves(self) -> list[Operand]:
        values = [self.tested, *(move.partner for move in self.moves), self.limit]
        return [value for value in values if isinstance(value, Operand) and value.table != NEITHER]

    @property
    def has_abs(self) -> bool:
        return any(move.function == "abs" for move in self.moves)

    @property
    def inner_operator(self) -> str:
        """As it applies to the absolute value, or if there is none to the tested operand."""
        operator = self.operator
        for move in reversed(self.moves):
            if move.function == "abs":
                break
            operator = MIRRORED[operator] if move.reverses else operator
        return operator


def difference_of(comparison: Comparison, formulas: Formulas) -> Difference | None:
    """None if it is no test of one operand."""
    wrapped = formulas.of(comparison.right)
    limit = wrapped.arguments[0] if wrapped and wrapped.function == "value" else comparison.right
    outer: list[Move] = []
    value = comparison.left
    while (formula := formulas.of(value)) and value.table == BOTH:
        mixed = [operand for operand in formula.operands if operand.table == BOTH]
        is_unary = formula.function in ("abs", "negative") or formula.is_call("extract", "epoch")
        if len(mixed) > 1 or formula.is_try or not (is_unary or formula.function in _WITH_A_PARTNER):
            return None
        if mixed:
            inner = mixed[0]
        else:
            others = [limit, *(move.partner for move in outer)]
            taken = {other.table for other in others if isinstance(other, Operand)} - {NEITHER}
            free = [operand for operand in formula.operands if operand.table not in taken]
            if not free or BOTH in taken:
                return None
            inner = (
                free[0] if formula.function in ("/", "div") else max(free, key=lambda one: one.table == T2)
            )
        place = formula.arguments.index(inner)
        if place and formula.function in ("/", "div"):
            return None
        outer.append(
            Move(formula.function, None if is_unary else formula.arguments[1 - place], bool(place), value)
        )
        value = inner
    if sum(move.function == "abs" for move in outer) > 1:
        return None
    return Difference(value, tuple(reversed(outer)), comparison.operator, limit)
