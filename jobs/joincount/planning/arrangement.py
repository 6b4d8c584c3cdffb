"""How a condition's range becomes events, and in what order they tie."""

from typing import NamedTuple

from joincount.query.condition import MIRRORED, Condition, Operand


class Role(NamedTuple):
    """One kind of event. Its place in the list of roles is its tag."""

    table: int
    value: int | None  # None is below every value
    sign: int = 1


class Arrangement(NamedTuple):
    values: tuple[list[Operand], list[Operand]]
    roles: list[Role]
    comparisons: tuple[tuple[int, str, int], ...]
    descending: bool = False
    nonempty: tuple[str | None, ...] = (None, None)


_ASK, _OFFER, _OPEN, _CLOSE = Role(0, 0), Role(1, 0), Role(1, None), Role(1, 0, -1)
_ONE_COMPARISON = {
    ">": [_ASK, _OFFER],
    ">=": [_OFFER, _ASK],
    # A row of t2 is on offer from the start, and is withdrawn at its value.
    "<": [_OPEN, _CLOSE, _ASK],
    "<=": [_OPEN, _ASK, _CLOSE],
    "<>": [_OPEN, _CLOSE, _ASK, _OFFER],
}


def arrange(condition: Condition, can_descend: bool) -> Arrangement:
    if not condition.range:
        return Arrangement(([], []), [_OPEN, Role(0, None)], ())
    if len(condition.range) == 2:
        return _between(condition)
    ((left, operator, right),) = condition.range
    descending = can_descend and operator in ("<", "<=")  # which saves an event for each row of t2
    roles = _ONE_COMPARISON[MIRRORED[operator] if descending else operator]
    return Arrangement(([left], [right]), roles, ((0, operator, 0),), descending)


def _between(condition: Condition) -> Arrangement:
    (lower, upper), point = condition.range, condition.bounded_table
    has_lower, has_upper = ("=" in bound.operator for bound in condition.range)
    # t1's range scores what precedes its upper end, less what precedes its lower end.
    # t2's range is on offer from its lower end, and is withdrawn at its upper end.
    low, high = Role(1 - point, 0, -1 if point else 1), Role(1 - point, 1, 1 if point else -1)
    before = [low] * has_lower + [high] * (not has_upper)
    roles = [*before, Role(point, 0), *(end for end in (low, high) if end not in before)]
    nonempty = "<=" if has_lower and has_upper else "<"
    if point:
        comparisons = ((0, lower.operator, 0), (1, upper.operator, 0))
        return Arrangement(
            ([lower.left, upper.left], [lower.right]), roles, comparisons, False, (nonempty, None)
        )
    comparisons = ((0, lower.operator, 0), (0, upper.operator, 1))
    return Arrangement(
        ([lower.left], [lower.right, upper.right]), roles, comparisons, False, (None, nonempty)
    )
