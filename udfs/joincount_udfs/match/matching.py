"""The algorithm, for rows that fit in memory: sort t2, find each row's slices, and fold them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from joincount_udfs.match import folds, sums
from joincount_udfs.match.boxes import Ends, TwoOrders
from joincount_udfs.match.keys import KeyNumbers, number_keys
from joincount_udfs.match.slices import Slices, SortedValues
from joincount_udfs.match.sorting import as_integers, drawn_in, sort_order
from joincount_udfs.model.arrays import INT64_MAX, Array, Column
from joincount_udfs.model.columns import concatenate, take
from joincount_udfs.model.plan import Bound, Operation, Plan, Quantity, Window
from joincount_udfs.model.rows import Answers, Rows, State, take_states

# Gives a quantity over some windows that compare the same values of t2, by the windows' numbers.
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
    t1_keys, measurers = KeyNumbers(t1_ids, size), {}
    for values in dict.fromkeys(window.values for window in plan.windows):
        windows = {number: window for number, window in enumerate(plan.windows) if window.values == values}
        if t1.idle is not None and all(t1.idle[:, number].all() for number in windows):
            measurers[values] = _measuring_nothing(plan, t1.length)
            continue
        rows, row_ids = t2, t2_ids
        if t2.idle is not None and (is_idle := idle_in(t2, plan, values)).any():
            active = np.flatnonzero(~is_idle)
            rows, row_ids = t2.take(active), t2_ids.take(active)
        kind = _OneRange if len(values) == 1 else _TwoRanges
        measurers[values] = kind(rows, row_ids, t1, t1_keys, windows).measure
    return signed(fold_windows(plan, measurers), t1), t1_keys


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


def signed(states: tuple[State, ...], t1: Rows) -> tuple[State, ...]:
    if t1.negated is None:
        return states
    signs = 1 - 2 * t1.negated.astype(np.int64)
    return tuple({exponent: part * signs for exponent, part in state.items()} for state in states)


def no_matches(plan: Plan, length: int) -> tuple[State, ...]:
    return tuple(folds.of_nothing(plan, fold.quantity, length) for fold in plan.folds)


def has_matches(states: Sequence[State], length: int) -> Array:
    return ~sums.is_zero(states[0], length)


def fold_windows(plan: Plan, measurers: Mapping[tuple[int | None, ...], Measurer]) -> tuple[State, ...]:
    """Each quantity is prepared once for all the windows that want it."""
    found: dict[tuple[Quantity, int], State] = {}
    wanted: dict[Quantity, set[int]] = {}
    for quantity, selection in plan.folds:
        wanted.setdefault(quantity, set()).update(selection.added, selection.subtracted)
    for quantity, windows in wanted.items():
        for values, measure in measurers.items():
            if theirs := [window for window in sorted(windows) if plan.windows[window].values == values]:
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


class _Order:
    """t2 in order of key and one value, in which the ends of some ranges on that value are looked up."""

    def __init__(
        self, t2: Rows, t2_ids: Array, t1: Rows, t1_keys: KeyNumbers, ranges: Sequence[Window]
    ) -> None:
        value, bounds = ranges[0].value, list({bound for part in ranges for bound in part.bounds})
        if value is None:
            values, self._bounds = np.zeros(t2.length, np.int64), {}
        else:
            values, *wanted = drawn_in(as_integers([t2.values[value], *map(t1.bound, bounds)]))
            self._bounds = dict(zip(bounds, wanted, strict=True))
        is_needed = value is not None or t2.inputs
        self.order = sort_order([t2_ids, values]) if is_needed else None
        self._index = SortedValues(t2_ids, values, t1_keys.size, self.order)
        self._keys = self._index.own_keys if t1_keys.ids is t2_ids else self._index.keys(t1_keys.ids)
        self._searches: dict[tuple[Bound, bool], Array] = {}
        self.key_starts = self._index.key_starts

    def ends(self, part: Window) -> Ends:
        starts = [self._search(bound, after_equal=not bound.inclusive) for bound in part.lower]
        stops = [self._search(bound, after_equal=bound.inclusive) for bound in part.upper]
        start, stop = latest(starts) if starts else None, earliest(stops) if stops else None
        return Ends(start, stop if start is None or stop is None else np.maximum(start, stop))

    def _search(self, bound: Bound, after_equal: bool) -> Array:
        if (bound, after_equal) not in self._searches:
            found = self._index.search(self._keys, self._bounds[bound], after_equal)
            self._searches[bound, after_equal] = found
        return self._searches[bound, after_equal]

    def inputs(self, t2: Rows) -> Rows:
        """What is measured, in this order."""
        if self.order is None:
            return Rows(t2.length)
        inputs = tuple(take(column, self.order) for column in t2.inputs)
        excluded = tuple(take(flags, self.order) if flags.any() else flags for flags in t2.excluded)
        return Rows(t2.length, inputs=inputs, excluded=excluded)


class _OneRange:
    """Windows over one value of t2. Each is a slice."""

    def __init__(
        self, t2: Rows, t2_ids: Array, t1: Rows, t1_keys: KeyNumbers, windows: Mapping[int, Window]
    ) -> None:
        order = _Order(t2, t2_ids, t1, t1_keys, list(windows.values()))
        self.rows, self.slices = order.inputs(t2), {}
        for number, window in windows.items():
            starts, stops = order.ends(window)
            starts = order.key_starts.take(t1_keys.ids, mode="wrap") if starts is None else starts
            stops = order.key_starts[1:].take(t1_keys.ids, mode="wrap") if stops is None else stops
            if t1.idle is not None:
                stops = np.where(t1.idle[:, number], starts, stops)
            self.slices[number] = Slices(starts, stops)

    def measure(self, quantity: Quantity, windows: Sequence[int]) -> list[State]:
        wanted = [self.slices[window] for window in windows]
        if quantity.operation == Operation.COUNT:
            return [{0: slices.stops - slices.starts} for slices in wanted]
        return folds.over_slices(quantity.operation, folds.of_rows(quantity, self.rows), wanted)


class _TwoRanges:
    """Windows over two values of t2. Each is a box, of which there are counts and sums only."""

    def __init__(
        self, t2: Rows, t2_ids: Array, t1: Rows, t1_keys: KeyNumbers, windows: Mapping[int, Window]
    ) -> None:
        along = zip(*(window.ranges for window in windows.values()), strict=True)
        first, second = (_Order(t2, t2_ids, t1, t1_keys, ranges) for ranges in along)
        assert first.order is not None and second.order is not None
        self.orders = TwoOrders(first.order, second.order, first.key_starts, t1_keys.ids)
        self.rows, self.idle = first.inputs(t2), t1.idle
        self.boxes = {
            number: self.orders.box(first.ends(window.ranges[0]), second.ends(window.ranges[1]))
            for number, window in windows.items()
        }

    def measure(self, quantity: Quantity, windows: Sequence[int]) -> list[State]:
        boxes = [self.boxes[window] for window in windows]
        if quantity.operation == Operation.COUNT:
            states = self.orders.count(boxes)
        else:
            states = self.orders.add_up(folds.of_rows(quantity, self.rows), boxes)
        if self.idle is not None:
            for window, state in zip(windows, states, strict=True):
                for part in state.values():
                    part[self.idle[:, window]] = 0
        return states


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
