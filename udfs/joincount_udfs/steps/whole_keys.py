"""Distinct values for a key that does not fit in memory.

Repeats cannot be added up over ranges of the compared value. But with t2 sorted on disk by the counted value
and then the compared one, a window has a repeat for each two neighbours that are both in it: the first not
below it, and the second not above. That is a count over two ranges, for which a key can be cut.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from joincount_udfs.match.matching import idle_in, no_matches
from joincount_udfs.match.sorting import as_integers
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.columns import compare
from joincount_udfs.model.plan import Bound, Fold, Operation, Plan, Quantity, Selection, Window
from joincount_udfs.model.rows import Answers, Rows
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.scan import Check

_MOST_PIECES, _SAMPLED_FOR_A_PIECE = 256, 16


class Subquery(NamedTuple):
    """A question without repeats, whose answers are some folds of the whole one."""

    plan: Plan
    rows: Partition
    whole: Plan
    folds: list[int]

    def pass_on(self, send: Callable[[Answers], None], answers: Answers) -> None:
        found = dict(zip(self.folds, answers.states, strict=True))
        nothing = no_matches(self.whole, len(answers.numbers))
        states = tuple(found.get(number, state) for number, state in enumerate(nothing))
        send(answers._replace(states=states))


def parts_of_question(partition: Partition, plan: Plan, some: int, check: Check) -> Iterator[Subquery]:
    """With no more than `some` rows in memory. The rows of a part last until the next is taken."""
    t1_role, t2_role = (Role.BOTH, Role.BOTH) if partition.has(Role.BOTH) else (Role.T1, Role.T2)
    disk = _Disk(plan.limits.scratch, some, 2 * some * partition.nbytes / partition.length, check)
    others = [
        number for number, fold in enumerate(plan.folds) if fold.quantity.operation != Operation.REPEATS
    ]
    yield Subquery(
        plan._replace(folds=tuple(plan.folds[number] for number in others)), partition, plan, others
    )
    for number, (quantity, selection) in enumerate(plan.folds):
        if number in others:
            continue
        (place,), counted = selection.added, quantity.input
        window = plan.windows[place]
        assert counted is not None
        with disk.store() as store:
            t2 = (_counted(rows, counted, window, plan) for rows in disk.read(partition, t2_role))
            _put(store, Role.T2, _neighbours(disk.sorted(t2)))
            _put(store, Role.T1, (_asking(rows, window, place) for rows in disk.read(partition, t1_role)))
            count = Fold(Quantity(Operation.COUNT), Selection((0,)))
            yield Subquery(
                plan._replace(windows=(_holding_both(window),), folds=(count,)), store[0], plan, [number]
            )


def _counted(t2: Rows, counted: int, window: Window, plan: Plan) -> Rows:
    """The counted value becomes the last key."""
    values = () if window.value is None else (t2.values[window.value],)
    rows = Rows(t2.length, (*t2.keys, t2.inputs[counted]), values)
    return rows.take(np.flatnonzero(~(t2.excluded[counted] | idle_in(t2, plan, window.values))))


def _neighbours(ordered: Iterable[Rows]) -> Iterator[Rows]:
    """A row for each two with the same counted value, which has the compared values of both."""
    last: list[Rows] = []
    for some in ordered:
        rows = Rows.concatenate([*last, some])
        first, second = rows.slice(0, rows.length - 1), rows.slice(1, rows.length)
        last = [rows.take(np.array([rows.length - 1]))]
        are_equal = [compare(one, "=", other) for one, other in zip(first.keys, second.keys, strict=True)]
        pairs = Rows(first.length, first.keys[:-1], first.values + second.values)
        yield pairs.take(np.flatnonzero(np.logical_and.reduce(are_equal)))


def _asking(t1: Rows, window: Window, place: int) -> Rows:
    rows = Rows(t1.length, t1.keys, tuple(map(t1.bound, window.bounds)), numbers=t1.numbers)
    return rows if t1.idle is None else rows.take(np.flatnonzero(~t1.idle[:, place]))


def _holding_both(window: Window) -> Window:
    """For the rows of `_asking` and of `_neighbours`."""
    bounds = tuple(Bound(place, bound.inclusive) for place, bound in enumerate(window.bounds))
    first, second = Window(0, lower=bounds[: len(window.lower)]), Window(1, upper=bounds[len(window.lower) :])
    if window.lower:
        return first._replace(second=second) if window.upper else first
    return second if window.upper else Window()


def _put(store: Store, role: Role, parts: Iterable[Rows]) -> None:
    for rows in parts:
        if rows.length:
            store.put(Block.for_one(role, rows.to_columns(), 0))


class _Disk(NamedTuple):
    scratch: str | None
    some: int  # rows fit in memory
    most_bytes: float
    check: Check

    def store(self) -> "closing[Store]":
        return closing(Store(0, self.scratch))

    def read(self, partition: Partition, role: Role) -> Iterator[Rows]:
        for columns in partition.groups(role, self.some):
            self.check()
            yield Rows.from_columns(columns)

    def sorted(self, parts: Iterable[Rows]) -> Iterator[Rows]:
        """By keys and values. Each row gets a number, so that even equal rows can be parted."""
        with self.store() as store:
            first = 0
            for rows in parts:
                _put(store, Role.T2, [rows._replace(numbers=np.arange(first, first := first + rows.length))])
            yield from self._sorted(store[0])

    def _sorted(self, partition: Partition) -> Iterator[Rows]:
        size = max(partition.length / self.some, partition.nbytes / self.most_bytes)
        if size <= 1 or partition.length == 1:
            if partition.length:
                rows = Rows.from_columns(partition.gather(Role.T2))
                yield rows.take(_order(rows))
            return
        pieces = min(int(2 * size) + 1, _MOST_PIECES)
        parts = partition.sample(Role.T2, pieces * _SAMPLED_FOR_A_PIECE, self.some)
        sample = Rows.concatenate([Rows.from_columns(part) for part in parts])
        step = max(sample.length // pieces, 1)
        cuts = sample.take(_order(sample)[step::step])  # each is the first row of its piece
        with self.store() as store:
            for rows in self.read(partition, Role.T2):
                order = _order(Rows.concatenate([cuts, rows]))
                is_cut = order < cuts.length
                in_order = rows.take(order[~is_cut] - cuts.length)
                store.put(Block.of_runs(Role.T2, in_order.to_columns(), is_cut.cumsum()[~is_cut]))
            for address in sorted(store):
                yield from self._sorted(store[address])


def _order(rows: Rows) -> Array:
    assert rows.numbers is not None
    return np.lexsort(
        [rows.numbers, *(as_integers([column])[0] for column in reversed(rows.keys + rows.values))]
    )
