"""Comparisons across the tables as a sum of boxes: sets of bounds on one or two values of t2.

The parser uses this on columns, to refuse early, and the planner on typed terms.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import permutations, product
from typing import Generic, NamedTuple, TypeVar

from joincount.query.condition import NEGATED

MOST_VALUES = 2
Left = TypeVar("Left", bound=Hashable)
Right = TypeVar("Right", bound=Hashable)


class Test(NamedTuple, Generic[Left, Right]):
    left: Left  # of t1
    operator: str
    right: Right


class Box(NamedTuple, Generic[Left, Right]):
    is_added: bool  # or else subtracted
    tests: list[Test[Left, Right]]

    @property
    def values(self) -> list[Right]:
        return list(dict.fromkeys(test.right for test in self.tests))


def intervals_in(tests: Sequence[Test[Left, Right]]) -> list[tuple[Test[Left, Right], Test[Left, Right]]]:
    """The pairs of tests that put one value of t1 inside an interval of t2: it has begun, and not ended."""
    uses = Counter(test.right for test in set(tests))
    free = [test for test in dict.fromkeys(tests) if uses[test.right] == 1]
    found = []
    for begun, not_ended in permutations(free, 2):
        is_pair = begun.operator in (">", ">=") and not_ended.operator in ("<", "<=")
        if is_pair and begun.left == not_ended.left and begun in free and not_ended in free:
            found.append((begun, not_ended))
            free = [test for test in free if test not in (begun, not_ended)]
    return found


def boxes_of(
    condition: Sequence[Test[Left, Right]],
    narrowing: Sequence[Test[Left, Right]] = (),
    excluded: Sequence[Test[Left, Right]] = (),
) -> list[Box[Left, Right]] | None:
    """None if they are more than two ranges. The condition's empty intervals have to be left out of t2."""
    intervals = intervals_in(condition)
    paired = [test for pair in intervals for test in pair]
    others = [test for test in dict.fromkeys([*condition, *narrowing]) if test not in paired]
    unequal = [test for test in others if test.operator == "<>"]
    if max(len(intervals), len(unequal)) > MOST_VALUES:
        return None
    factors = [[Box(True, [test for test in others if test not in unequal])]]
    for begun, not_ended in intervals:
        ended = not_ended._replace(operator=NEGATED[not_ended.operator])
        factors.append([Box(True, [begun]), Box(False, [ended])])
    factors += [[Box(True, [test._replace(operator=sign)]) for sign in "<>"] for test in unequal]
    if excluded:
        factors.append([Box(True, []), Box(False, list(excluded))])
    boxes = [
        Box(sum(not box.is_added for box in chosen) % 2 == 0, [test for box in chosen for test in box.tests])
        for chosen in product(*factors)
    ]
    return boxes if all(len(box.values) <= MOST_VALUES for box in boxes) else None


def is_one_slice(boxes: Sequence[Box[Left, Right]]) -> bool:
    return len(boxes) == 1 and len(boxes[0].values) <= 1
