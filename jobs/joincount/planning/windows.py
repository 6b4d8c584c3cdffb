"""From the comparisons of the ranges to the slices of t2 that hold its rows."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple, TypeAlias, TypeVar

from joincount.planning.terms import Compared, Terms
from joincount.query import ranges
from joincount.query.condition import Comparison, Condition
from joincount_udfs.model.arrays import INT64_MAX
from joincount_udfs.model.datatypes import Term
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2, Bound, Nonempty, Selection, Window

Item = TypeVar("Item")
_TWO_OPEN_ENDS = "A value that meets two open ends counts twice, unless a filter says that it is not null"
_UNMOVABLE = (
    "Put every offset on t1's side, as in t2.ts >= t1.ts - interval 1 month: months, days in a time zone and "
    "doubles cannot be moved across exactly"
)


class _Shifted(NamedTuple):
    """One of t1's values, plus a constant."""

    term: Term
    shift: int = 0


_Test: TypeAlias = ranges.Test[_Shifted, Term]


class WindowBuilder:
    """Collects the windows of a plan, and the values of each table that they compare."""

    def __init__(self, terms: Terms, condition: Condition, shares_values: bool) -> None:
        """`shares_values` lets one column of t1 travel for all the bounds on it, whatever their shifts."""
        self._terms, self._shares_values = terms, shares_values
        self._text = condition.text
        self.way_out = _TWO_OPEN_ENDS if any(comparison.unless for comparison in terms.values) else _UNMOVABLE
        self._movable = self._terms_whose_offsets_move()
        self._t1_places: list[Hashable] = []
        self.values: tuple[list[Term], list[Term]] = ([], [])
        self.windows: list[Window] = []
        self._selections: dict[tuple[Comparison, ...], Selection] = {}
        self._tests, self._excluded = (
            list(map(self._test, c)) for c in (condition.range, condition.excluded)
        )

    def select(self, narrowing: tuple[Comparison, ...] = ()) -> Selection:
        """The condition's matches, or those of them that pass some more comparisons."""
        if narrowing not in self._selections:
            self._selections[narrowing] = self._selection(narrowing)
        return self._selections[narrowing]

    def _selection(self, narrowing: tuple[Comparison, ...]) -> Selection:
        boxes = ranges.boxes_of(self._tests, list(map(self._test, narrowing)), self._excluded)
        if not boxes:
            raise InputError(f"{quoted(self._text, 200)} comes to more than two ranges. {self.way_out}")
        added, subtracted = (
            [self._window(box) for box in boxes if box.is_added == sign] for sign in (True, False)
        )
        return Selection(tuple(added), tuple(subtracted))

    @property
    def nonempty(self) -> tuple[Nonempty, ...]:
        found = []
        for begun, not_ended in ranges.intervals_in(self._tests):
            operator = "<=" if (begun.operator, not_ended.operator) == (">=", "<=") else "<"
            start, end = (self.values[T2].index(test.right) for test in (begun, not_ended))
            found.append(Nonempty(start, operator, end))
        return tuple(found)

    def _terms_whose_offsets_move(self) -> set[Term]:
        """The columns of t2 whose offsets go to t1's side, as `a > b + 1` becomes `a - 1 > b`.

        Then b + 1 and b + 2 need one sort. An interval's two ends keep theirs, which tell if it is empty.
        """
        values = {right for _, right in self._terms.values.values()}
        uses = Counter(_without_shift(value).term for value in values)
        return {term for term, offsets in uses.items() if offsets > 1 or len(uses) == 1}

    def _test(self, comparison: Comparison) -> _Test:
        first, second = self._terms.values[comparison]
        left, right = _without_shift(first), _without_shift(second)
        if right.term not in self._movable or first.term.end:
            right = _Shifted(second.term)
        return ranges.Test(left._replace(shift=left.shift - right.shift), comparison.operator, right.term)

    def _window(self, box: ranges.Box[_Shifted, Term]) -> int:
        places = sorted(place_in(self.values[T2], term) for term in box.values)
        parts = [
            self._range(place, [t for t in box.tests if t.right == self.values[T2][place]])
            for place in places
        ]
        first, second, *_ = *parts, None, None
        return place_in(self.windows, first._replace(second=second) if first else Window())

    def _range(self, value: int, tests: list[_Test]) -> Window:
        ends = []
        for is_lower in (True, False):
            own = [test for test in tests if (test.operator[0] == "<") == is_lower]
            # Of the bounds on one value of t1, the tightest implies the others.
            own.sort(
                key=lambda test: (test.left.shift if is_lower else -test.left.shift, "=" not in test.operator)
            )
            tightest = {test.left.term: test for test in own}.values()
            ends.append(tuple(self._bound(test, is_lower) for test in tightest))
        return Window(value, ends[0], ends[1])

    def _bound(self, test: _Test, is_lower: bool) -> Bound:
        (term, shift), is_inclusive = test.left, "=" in test.operator
        place = place_in(self._t1_places, term if self._shares_values else test)
        if place == len(self.values[T1]):
            self.values[T1].append(term)
        # A shifted value stops at the end of int64, and must then let every value pass, or none.
        # So `x < a + 5` is made `x <= a + 4`, and `x >= a + 5` is made `x > a + 4`.
        takes_all = (shift > 0) != is_lower
        if shift and is_inclusive != takes_all:
            shift, is_inclusive = shift + (-1 if shift > 0 else 1), takes_all
        return Bound(place, is_inclusive, shift)


def _without_shift(value: Compared) -> _Shifted:
    if value.shift is None or abs(value.shift) > INT64_MAX // 4:
        return _Shifted(value.term)
    return _Shifted(value.term._replace(offset=None, zone=None), value.shift)


def place_in(items: list[Item], item: Item) -> int:
    """Adds the item, unless it is there."""
    if item not in items:
        items.append(item)
    return items.index(item)
