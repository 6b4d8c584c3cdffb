"""The algorithm, for rows that fit in memory: sort t2, find each row's slices, and fold them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.keys import Groups, number_keys, number_together
from joincount_udfs.loops import folding
from joincount_udfs.match import folds, sums
from joincount_udfs.match.boxes import TwoOrders
from joincount_udfs.match.repeats import count_repeats
from joincount_udfs.match.slices import Keyed, Order, Slices, is_worth_sorting
from joincount_udfs.match.sorting import put_back
from joincount_udfs.model.arrays import INT64_MAX, Array, as_int64
from joincount_udfs.model.columns import take
from joincount_udfs.model.plan import Operation, Plan, Quantity, Selection, Window
from joincount_udfs.model.rows import Answers, Rows, State

# Gives a quantity over some windows that compare the same values of t2, by the windows' numbers.
Measurer = Callable[[Quantity, Sequence[int]], list[State]]


class Matched(NamedTuple):
    states: tuple[State, ...]  # of each fold, for each row of t1
    keys: Groups  # of those rows, numbered from zero without a gap


def match(t1_rows: Rows, t2_rows: Rows | None, plan: Plan, is_complete: bool) -> Matched:
    """If no other answer will be added to a row's, it `is_complete`, and its sums of doubles are rounded.

    If the rows have no numbers, the states are in any order.
    """
    if t2_rows is None:
        return Matched(no_matches(plan, t1_rows.length), number_keys(t1_rows.keys, t1_rows.length))
    t1, t2 = _keyed(t1_rows, t2_rows)
    keys, order = t1.keys._replace(size=int(t1.keys.ids.max()) + 1), None
    if (first := plan.windows[0].ranges[0]).value is not None:
        if t1 is t2:
            t1, order = t1.sorted_by(first.value)
            t2 = t1
        elif is_worth_sorting(t1, t2, len(plan.bounds)):
            t1, order = t1.sorted_by(first.bounds[0].value)
    measurers = {
        values: _measurer(t1, t2, plan, values) for values in {window.values for window in plan.windows}
    }
    states: list[State] = [{} for _ in plan.folds]
    for number, state in fold_windows(plan, measurers):
        state = signed(state, t1.rows)
        if is_complete and plan.folds[number].quantity.of_doubles:
            state = sums.rounded(state, t1.rows.length)
        if order is not None and t1_rows.numbers is not None:
            state = {name: put_back(part, order) for name, part in state.items()}
        states[number] = state
    return Matched(tuple(states), keys)


def _keyed(t1: Rows, t2: Rows) -> tuple[Keyed, Keyed]:
    if t1 is t2:
        both = Keyed(t1._replace(keys=(), numbers=None, groups=None), number_keys(t1.keys, t1.length))
        return both, both
    ids, size = number_together([t1.keys, t2.keys], t1.length + t2.length)
    return (
        Keyed(t1._replace(keys=(), numbers=None, groups=None), Groups(ids[: t1.length], size)),
        Keyed(t2._replace(keys=()), Groups(ids[t1.length :], size)),
    )


def _measurer(t1: Keyed, t2: Keyed, plan: Plan, values: tuple[int | None, ...]) -> Measurer:
    windows = {number: window for number, window in enumerate(plan.windows) if window.values == values}
    if t1.rows.idle is not None and all(t1.rows.idle[:, number].all() for number in windows):
        return _measuring_nothing(plan, t1.rows.length)
    if t2.rows.idle is not None and (is_idle := idle_in(t2.rows, plan, values)).any():
        t2 = t2.take(np.flatnonzero(~is_idle))
    along = zip(*(window.ranges for window in windows.values()), strict=True)
    orders = [Order(t1, t2, ranges) for ranges in along]
    return (_OneRange if len(orders) == 1 else _TwoRanges)(orders, t1.rows, t2.rows, windows).measure


def idle_in(t2: Rows, plan: Plan, values: Sequence[int | None]) -> Array:
    """The rows that take no part in a window over these values."""
    if t2.idle is None:
        return np.zeros(t2.length, bool)
    flags: Array = np.logical_or.reduce([t2.idle[:, plan.orders.index(value)] for value in values])
    return flags


def _measuring_nothing(plan: Plan, length: int) -> Measurer:
    def measure(quantity: Quantity, windows: Sequence[int]) -> list[State]:
        if quantity.operation == Operation.COUNT:
            return [{0: np.zeros(length, np.int64)} for _ in windows]
        return [folds.of_nothing(plan, quantity, length) for _ in windows]

    return measure


def signed(state: State, t1: Rows) -> State:
    if t1.negated is None:
        return state
    return {name: np.where(t1.negated, -part, part) for name, part in sums.with_room(state, 2).items()}


def no_matches(plan: Plan, length: int) -> tuple[State, ...]:
    return tuple(folds.of_nothing(plan, fold.quantity, length) for fold in plan.folds)


def has_matches(states: Sequence[State], length: int) -> Array:
    return ~sums.is_zero(states[0], length)


def fold_windows(
    plan: Plan, measurers: Mapping[tuple[int | None, ...], Measurer]
) -> Iterator[tuple[int, State]]:
    """The folds with their numbers. Each quantity is prepared once for all the windows that want it."""
    by_quantity: dict[Quantity, dict[int, Selection]] = {}
    for number, (quantity, selection) in enumerate(plan.folds):
        by_quantity.setdefault(quantity, {})[number] = selection
    their_values = [window.values for window in plan.windows]
    for quantity, selections in by_quantity.items():
        wanted = sorted(
            {window for added, subtracted in selections.values() for window in added + subtracted}
        )
        found: dict[int, State] = {}
        for values, measure in measurers.items():
            if windows := [window for window in wanted if their_values[window] == values]:
                found.update(zip(windows, measure(quantity, windows), strict=True))
        for number, selection in selections.items():
            added, subtracted = ([found[window] for window in windows] for windows in selection)
            yield number, folds.over_selection(quantity.operation, added, subtracted)


class _Ranges:
    """Some windows over the same values of t2. An idle row of t1 has empty slices."""

    def __init__(self, orders: Sequence[Order], t1: Rows, t2: Rows, windows: Mapping[int, Window]) -> None:
        self.orders, self.slices = orders, {}
        for number, window in windows.items():
            found = [order.slices(part) for order, part in zip(orders, window.ranges, strict=True)]
            if t1.idle is not None and (is_idle := t1.idle[:, number]).any():
                found = [Slices(starts, np.where(is_idle, starts, stops)) for starts, stops in found]
            self.slices[number] = found
        self.measured = t2._replace(values=(), idle=None, negated=None)  # in the first order
        if t2.inputs and (order := orders[0].rows) is not None:
            self.measured = self.measured.take(order.astype(np.intp))


class _OneRange(_Ranges):
    """Each window is a slice."""

    def measure(self, quantity: Quantity, windows: Sequence[int]) -> list[State]:
        wanted = [self.slices[window][0] for window in windows]
        if quantity.operation == Operation.COUNT:
            return [{0: slices.stops - slices.starts} for slices in wanted]
        if quantity.operation == Operation.REPEATS:
            return count_repeats(quantity, self.measured, self.orders[0].key_starts, wanted)
        return folds.over_slices(quantity.operation, folds.of_rows(quantity, self.measured), wanted)


class _TwoRanges(_Ranges):
    """Each window is a box, of which there are counts and sums only."""

    def __init__(self, orders: Sequence[Order], t1: Rows, t2: Rows, windows: Mapping[int, Window]) -> None:
        super().__init__(orders, t1, t2, windows)
        self.both = TwoOrders(*orders)
        self.boxes = {number: self.both.box(*slices) for number, slices in self.slices.items()}

    def measure(self, quantity: Quantity, windows: Sequence[int]) -> list[State]:
        if quantity.operation == Operation.COUNT:
            return [self.both.count(self.boxes[window]) for window in windows]
        state = folds.of_rows(quantity, self.measured)
        return [self.both.add_up(state, self.boxes[window]) for window in windows]


def group(answers: Answers, groups: Groups, plan: Plan) -> Answers:
    """One answer for each group, numbered as the first of its rows. No group is empty."""
    first_rows = np.full(groups.size, INT64_MAX)
    folding.pick_by_group(groups.ids, as_int64(answers.numbers), True, first_rows)
    members = groups.chained()[0] if answers.keys else first_rows
    keys = tuple(take(key, members) for key in answers.keys)
    return Answers(first_rows, states_by_group(answers.states, groups, plan), keys)


def states_by_group(states: Sequence[State], groups: Groups, plan: Plan) -> tuple[State, ...]:
    most_rows = int(np.diff(groups.starts()).max())
    return tuple(
        folds.by_group(fold.quantity.operation, state, groups, most_rows)
        for fold, state in zip(plan.folds, states, strict=True)
    )


def merge_groups(parts: Sequence[Answers], plan: Plan) -> Answers:
    """Answers with equal keys become one."""
    answers = Answers.concatenate(parts)
    return group(answers, number_keys(answers.keys, len(answers.numbers)), plan).spelled_out()
