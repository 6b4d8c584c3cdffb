"""From a condition and its columns' types to the windows and folds that the workers follow."""

from fractions import Fraction
from typing import TypeVar

from joincount.planning.terms import Terms
from joincount.query.condition import Comparison, Condition, Operand
from joincount_udfs.model.arrays import INT64_MAX
from joincount_udfs.model.datatypes import Source, Term
from joincount_udfs.model.plan import (
    T1,
    T2,
    Bound,
    Fold,
    Measure,
    Operation,
    Per,
    Plan,
    Quantity,
    Selection,
    Side,
    Window,
)

MATCHES = "matches"
Item = TypeVar("Item")


def build_plan(condition: Condition, sources: list[Source], terms: Terms, per: str | None) -> Plan:
    windows = _Windows(terms, shares_columns=len(condition.range) > 1)
    selection = windows.select(condition.range)
    sides = tuple(
        Side(
            sources[table],
            tuple(terms.keys[table]),
            tuple(windows.values[table]),
            tuple(terms.filters[table]),
            tuple(condition.columns(table)),
            windows.nonempty if table == T2 else None,
        )
        for table in (T1, T2)
    )
    folds = (Fold(Quantity(Operation.COUNT), selection),)
    measures = (Measure(MATCHES, "count", {Operation.COUNT: 0}),)
    return Plan(sides, tuple(windows.windows), folds, measures, Per(per or Per.TOTAL))


class _Windows:
    """Collects the windows of a plan, and the values that they compare."""

    def __init__(self, terms: Terms, shares_columns: bool) -> None:
        self.terms, self.shares_columns = terms, shares_columns
        self.values: tuple[list[Term], list[Term]] = ([], [])
        self.windows: list[Window] = []
        self.nonempty: str | None = None

    def select(self, comparisons: tuple[Comparison, ...]) -> Selection:
        if len({comparison.right for comparison in comparisons}) > 1:
            # t1's value is inside t2's interval: the intervals that have begun, less those that have ended.
            begun, not_ended = sorted(comparisons, key=lambda comparison: comparison.operator[0] != ">")
            ended = not_ended._replace(operator=">" if not_ended.operator == "<=" else ">=")
            self.nonempty = "<=" if (begun.operator, not_ended.operator) == (">=", "<=") else "<"
            return Selection((self._window(begun),), (self._window(ended),))
        if comparisons and comparisons[0].operator == "<>":
            return Selection(tuple(self._window(comparisons[0]._replace(operator=sign)) for sign in "<>"))
        return Selection((self._window(*comparisons),))

    def _window(self, *comparisons: Comparison) -> int:
        """They all compare one value of t2."""
        window = Window()
        for left, operator, right in comparisons:
            window = window._replace(value=_place_in(self.values[T2], self.terms.values[right]))
            bound = self._bound(left, inclusive="=" in operator)
            if operator[0] == "<":
                window = window._replace(lower=(*window.lower, bound))
            else:
                window = window._replace(upper=(*window.upper, bound))
        return _place_in(self.windows, window)

    def _bound(self, operand: Operand, inclusive: bool) -> Bound:
        term = self.terms.values[operand]
        shift = _constant_shift(term) if self.shares_columns else None
        if shift is None:
            return Bound(_place_in(self.values[T1], term), inclusive)
        return Bound(_place_in(self.values[T1], term._replace(offset=None)), inclusive, shift)


def _constant_shift(term: Term) -> int | None:
    """What the term's offset adds to every encoded value, if it is the same for all.

    Then several bounds can be worked out from one column where the rows meet, and only that one travels.
    """
    offset, domain = term.offset, term.domain
    if (
        not offset
        or domain.kind != "exact"
        or not domain.is_word
        or offset.months
        or domain.zone
        or not offset.interval
    ):
        return None
    shift = int(Fraction(offset.amount) * 10**domain.scale)
    return shift if abs(shift) <= INT64_MAX else None


def _place_in(items: list[Item], item: Item) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)
