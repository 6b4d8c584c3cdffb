"""The algorithm, for rows that fit in memory: sort t2, find each row's slices, and fold them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from joincount_udfs.match import folds, sums
from joincount_udfs.match.keys import KeyNumbers, number_keys
from joincount_udfs.match.slices import Slices, SortedValues
from joincount_udfs.match.sorting import as_integers, sort_order
from joincount_udfs.model.arrays import INT64_MAX, Array, Column
from joincount_udfs.model.columns import concatenate, take
from joincount_udfs.model.plan import Bound, Operation, Plan, Quantity, Window
from joincount_udfs.model.rows import Answers, Rows, State, take_states

# Gives a quantity over some windows of one order, by the windows' numbers.
Measurer = Callable[[Quantity, Sequence[int]], list[State]]


def match(
    t1: Rows, t2: Rows | None, plan: Plan, keys: Sequence[Column] | None = None
) -> tuple[tuple[State, ...], KeyNumbers]:
    """The state of each fold for each row of t1, and the numbers that its keys were given.

    `keys` are t1's and then t2's, if the caller has them together already.
    """
    if t2 is None:
        return no_matches(plan, t1.length), number_keys(t1.keys, t1.length)
    if t1 is t2:
        t1_ids, size = t2_ids, _ = number_keys(t1.keys, t1.length)
    else:
        keys = keys or [concatenate(pair) for pair in zip(t1.keys, t2.keys, strict=True)]
        ids, size = number_keys(keys, t1.length + t2.length)
        t1_ids, t2_ids = ids[: t1.length], ids[t1.length :]
    measurers = {}
    for place, value in enumerate(plan.orders):
        rows, row_ids = t2, t2_ids
        if t2.idle is not None and t2.idle[:, place].any():
            active = np.flatnonzero(~t2.idle[:, place])
            rows, row_ids = t2.take(active), t2_ids.take(active)
        measurers[value] = _SortedRows(rows, row_ids, t1, KeyNumbers(t1_ids, size), plan, value).measure
    return fold_windows(plan, measurers), KeyNumbers(t1_ids, size)


def no_matches(plan: Plan, length: int) -> tuple[State, ...]:
    return tuple(folds.of_nothing(plan, fold.quantity, length) for fold in plan.folds)


def has_matches(states: Sequence[State], length: int) -> Array:
    return ~sums.is_zero(states[0], length)


def fold_windows(plan: Plan, measurers: Mapping[int | None, Measurer]) -> tuple[State, ...]:
    """Each quantity is prepared once for all the windows that want it."""
    found: dict[tuple[Quantity, int], State] = {}
    for quantity in plan.quantities:
        selections = [fold.selection for fold in plan.folds if fold.quantity == quantity]
        windows = sorted({window for chosen in selections for window in chosen.added + chosen.subtracted})
        for value, measure in measurers.items():
            if theirs := [window for window in windows if plan.windows[window].value == value]:
                for window, state in zip(theirs, measure(quantity, theirs), strict=True):
                    found[quantity, window] = state
    return tuple(
        folds.over_selection(
            quantity.operation,
            [found[quantity, window] for window in selection.added],
            [found[quantity, window] for window in selection.subtracted],
        )
        for quantity, selection in plan.folds
    )


class _SortedRows:
    """t2 in order of key and one value, with the slices of the windows over that value."""

    def __init__(
        self, t2: Rows, t2_ids: Array, t1: Rows, t1_keys: KeyNumbers, plan: Plan, value: int | None
    ) -> None:
        windows = {number: window for number, window in enumerate(plan.windows) if window.value == value}
        bounds = list({bound for window in windows.values() for bound in window.lower + window.upper})
        if value is None:
            values, self.bounds = np.zeros(t2.length, np.int64), {}
        else:
            values, *wanted = as_integers([t2.values[value], *map(t1.bound, bounds)])
            self.bounds = dict(zip(bounds, wanted, strict=True))
        order = None if value is None and not t2.inputs else sort_order([t2_ids, values])
        self.index, self.ids = SortedValues(t2_ids, values, t1_keys.size, order), t1_keys.ids
        self.keys = self.index.own_keys if self.ids is t2_ids else self.index.keys(self.ids)
        self.searches: dict[tuple[Bound, bool], Array] = {}
        self.slices = {
            number: self._slices(window, None if t1.idle is None else t1.idle[:, number])
            for number, window in windows.items()
        }
        self.rows = Rows(t2.length)
        if order is not None:
            inputs = tuple(take(column, order) for column in t2.inputs)
            excluded = tuple(take(flags, order) if flags.any() else flags for flags in t2.excluded)
            self.rows = Rows(t2.length, inputs=inputs, excluded=excluded)

    def _slices(self, window: Window, is_idle: Array | None) -> Slices:
        starts = [self._search(bound, after_equal=not bound.inclusive) for bound in window.lower]
        stops = [self._search(bound, after_equal=bound.inclusive) for bound in window.upper]
        start = latest(starts) if starts else self.index.key_starts.take(self.ids, mode="wrap")
        stop = earliest(stops) if stops else self.index.key_starts[1:].take(self.ids, mode="wrap")
        if starts and stops:
            stop = np.maximum(start, stop)
        return Slices(start, stop if is_idle is None else np.where(is_idle, start, stop))

    def _search(self, bound: Bound, after_equal: bool) -> Array:
        if (bound, after_equal) not in self.searches:
            self.searches[bound, after_equal] = self.index.search(self.keys, self.bounds[bound], after_equal)
        return self.searches[bound, after_equal]

    def measure(self, quantity: Quantity, windows: Sequence[int]) -> list[State]:
        wanted = [self.slices[window] for window in windows]
        if quantity.operation == Operation.COUNT:
            return [{0: slices.stops - slices.starts} for slices in wanted]
        return folds.over_slices(quantity.operation, folds.of_rows(quantity, self.rows), wanted)


def latest(places: Sequence[Array]) -> Array:
    return places[0] if len(places) == 1 else np.maximum.reduce(places)


def earliest(places: Sequence[Array]) -> Array:
    return places[0] if len(places) == 1 else np.minimum.reduce(places)


def group(answers: Answers, groups: KeyNumbers, plan: Plan) -> Answers:
    """One answer for each group that has any, numbered as the first of its rows."""
    ids, size = groups
    first_rows = np.full(size, INT64_MAX)
    np.minimum.at(first_rows, ids, answers.numbers)
    states = states_by_group(answers.states, groups, plan)
    keys: tuple[Column, ...] = ()
    used = np.flatnonzero(first_rows != INT64_MAX)
    used = used.take(sort_order([first_rows.take(used)]))
    if answers.keys:
        members = np.empty(size, np.intp)
        members[ids] = np.arange(len(ids))
        keys = tuple(take(key, members.take(used)) for key in answers.keys)
    return Answers(first_rows.take(used), take_states(states, used), keys)


def states_by_group(states: Sequence[State], groups: KeyNumbers, plan: Plan) -> tuple[State, ...]:
    return tuple(
        folds.by_group(fold.quantity.operation, state, groups.ids, groups.size)
        for fold, state in zip(plan.folds, states, strict=True)
    )


def merge_groups(parts: Sequence[Answers], plan: Plan) -> Answers:
    """Answers with equal keys become one."""
    answers = Answers.concatenate(parts)
    return group(answers, number_keys(answers.keys, len(answers.numbers)), plan)
