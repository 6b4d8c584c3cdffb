"""From the comparisons of a range to the slices of t2 that hold its rows."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from joincount.planning.terms import Terms
from joincount.query.condition import Comparison, Operand
from joincount_udfs.model.arrays import INT64_MAX
from joincount_udfs.model.datatypes import Term
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, T2, Bound, Selection, Window

Item = TypeVar("Item")
_NEGATED = {"<": ">=", "<=": ">"}


class _Test(NamedTuple):
    """t1's value, plus a constant, compared with t2's."""

    left: Term
    shift: int
    operator: str
    right: Term


class Windows:
    """Collects the windows of a plan, and the values of each table that they compare."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.values: tuple[list[Term], list[Term]] = ([], [])
        self.windows: list[Window] = []
        self.nonempty: str | None = None

    def select(self, comparisons: Sequence[Comparison]) -> Selection:
        tests = list(dict.fromkeys(map(self._test, comparisons)))
        if len({test.right for test in tests}) > 1:
            return self._inside_intervals(tests)
        bounds = [test for test in tests if test.operator != "<>"]
        for test in tests:
            if test.operator == "<>":
                return Selection(
                    tuple(self._window([*bounds, test._replace(operator=sign)]) for sign in "<>")
                )
        return Selection((self._window(bounds),))

    def _inside_intervals(self, tests: list[_Test]) -> Selection:
        """t1's value is inside t2's interval: the intervals that have begun, less those that have ended."""
        begun, not_ended, *others = sorted(tests, key=lambda test: test.operator[0] != ">")
        is_interval = begun.operator[0] == ">" and not_ended.operator in _NEGATED and not others
        if not is_interval or (begun.left, begun.shift) != (not_ended.left, not_ended.shift):
            raise InputError(
                "a filter's range needs every offset on t1's side, as in t2.ts >= t1.ts - interval 1 month: "
                "months, days in a time zone and doubles cannot be moved across exactly"
            )
        self.nonempty = "<=" if (begun.operator, not_ended.operator) == (">=", "<=") else "<"
        ended = not_ended._replace(operator=_NEGATED[not_ended.operator])
        return Selection((self._window([begun]),), (self._window([ended]),))

    def _test(self, comparison: Comparison) -> _Test:
        """Constant offsets become a shift, so that one column travels for all the bounds that use it."""
        left, shift = self._without_shift(comparison.left)
        right, other_shift = self._terms.values[comparison.right], 0
        if self._has_one_t2_column():
            right, other_shift = self._without_shift(comparison.right)
        return _Test(left, shift - other_shift, comparison.operator, right)

    def _has_one_t2_column(self) -> bool:
        """And one whose offsets can all be moved to t1's side."""
        operands = [operand for operand in self._terms.values if operand.table == T2]
        return len({self._without_shift(operand)[0] for operand in operands}) == 1

    def _without_shift(self, operand: Operand) -> tuple[Term, int]:
        term, shift = self._terms.values[operand], self._terms.shifts.get(operand)
        if shift is None or abs(shift) > INT64_MAX // 2:
            return term, 0
        return term._replace(offset=None, zone=None), shift

    def _window(self, tests: list[_Test]) -> int:
        """The tests all compare one value of t2."""
        lower: list[Bound] = []
        upper: list[Bound] = []
        for left, shift, operator, _ in tests:
            bound = Bound(place_in(self.values[T1], left), "=" in operator, shift)
            (lower if operator[0] == "<" else upper).append(bound)
        value = place_in(self.values[T2], tests[0].right) if tests else None
        # Of the bounds on one value of t1, the tightest implies the others.
        lower.sort(key=lambda bound: (bound.shift, not bound.inclusive))
        upper.sort(key=lambda bound: (-bound.shift, not bound.inclusive))
        lowest, highest = (tuple({bound.value: bound for bound in end}.values()) for end in (lower, upper))
        return place_in(self.windows, Window(value, lowest, highest))


def place_in(items: list[Item], item: Item) -> int:
    """Adds the item, unless it is there."""
    if item not in items:
        items.append(item)
    return items.index(item)
