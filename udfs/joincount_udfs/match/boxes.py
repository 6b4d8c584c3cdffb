"""Two ranges. With t2 in two orders, a row's matches are the rows that a slice of each has in common.

That box is the difference of two *strips*: the rows before p in the first order that are in the slice of the
second. A strip needs no search if, at both ends of that slice, one order's beginning holds the other's.
That is so at the edges of a key, and for an overlap: what has ended before a time has also begun before it.
It is tested and never assumed, so empty and inverted intervals come out right.
"""

from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.keys import Groups
from joincount_udfs.loops import folding
from joincount_udfs.match import sums
from joincount_udfs.match.slices import Order, Slices
from joincount_udfs.match.sorting import inverse
from joincount_udfs.model.arrays import Array, as_int64
from joincount_udfs.model.rows import State


class _Beginning(NamedTuple):
    """Of one of the two orders, for each row of t1."""

    is_of_second: bool
    lengths: Array


class _Strip(NamedTuple):
    before: Array
    second: Slices
    beginnings: tuple[_Beginning, _Beginning] | None  # if it is the one less the other


class _Strips(NamedTuple):
    added: _Strip
    subtracted: _Strip


class TwoOrders:
    def __init__(self, first: Order, second: Order) -> None:
        self._key_starts = first.key_starts
        places = (
            np.arange(first.key_starts[-1], dtype=np.int32) if second.rows is None else inverse(second.rows)
        )
        self._second_places = places if first.rows is None else places.take(first.rows)  # of the first's rows
        self._first_places = inverse(self._second_places)
        # For each beginning of each order, the shortest beginning of the other that holds all its rows.
        self._reaches = np.empty((2, len(places) + 1), np.int32)
        folding.reach(self._second_places, self._reaches[0])
        folding.reach(self._first_places, self._reaches[1])

    def box(self, first: Slices, second: Slices) -> _Strips:
        return _Strips(self._strip(first.stops, second), self._strip(first.starts, second))

    def _strip(self, before: Array, second: Slices) -> _Strip:
        longer = self._in_common(before, second.stops)
        shorter = longer and self._in_common(before, second.starts)
        return _Strip(before, second, (longer, shorter) if longer and shorter else None)

    def _in_common(self, p: Array, q: Array) -> _Beginning | None:
        """To the first p rows of the first order and the first q of the second, if that is either whole."""
        if folding.all_within(self._reaches[0], p, q):
            return _Beginning(False, p)
        return _Beginning(True, q) if folding.all_within(self._reaches[1], q, p) else None

    def count(self, box: _Strips) -> State:
        return {0: self._total(None, box)}

    def add_up(self, state: State, box: _Strips) -> State:
        """`state` is of the rows in the first order."""
        parts = sums.with_room(state, len(self._first_places))
        return {name: self._total(part, box) for name, part in parts.items()}

    def _total(self, weights: Array | None, box: _Strips) -> Array:
        added, subtracted = (self._of_strip(weights, strip) for strip in box)
        added -= subtracted
        return added

    def _of_strip(self, weights: Array | None, strip: _Strip) -> Array:
        if not strip.beginnings:
            return add_up_strips(self._second_places, weights, self._key_starts, strip.before, strip.second)
        longer, shorter = (self._of_beginning(weights, beginning) for beginning in strip.beginnings)
        return as_int64(longer - shorter)

    def _of_beginning(self, weights: Array | None, beginning: _Beginning) -> Array:
        if weights is None:
            return beginning.lengths
        in_order = weights.take(self._first_places, mode="wrap") if beginning.is_of_second else weights
        return sums.before_each(in_order).take(beginning.lengths, mode="wrap")


def add_up_strips(
    ranks: Array, weights: Array | None, key_starts: Array, before: Array, within: Slices
) -> Array:
    """For each question, the weight of its key's rows before a place whose ranks are within a slice."""
    last_questions, earlier_questions = Groups(before, len(ranks) + 1).chained()
    weights = np.ones(len(ranks), np.int64) if weights is None else weights
    tree, totals = np.zeros(len(ranks) + 1, np.int64), np.zeros(len(before), np.int64)
    folding.add_strips(ranks, weights, key_starts, last_questions, earlier_questions, *within, tree, totals)
    return totals
