"""Two ranges. With t2 in two orders, a row's matches are the rows that a slice of each has in common.

That is a box, and a box is four *corners* added and subtracted: the rows before p in the first order and
before q in the second. Many corners need no search, since one of the two beginnings holds all of the other.
That is so at the edges of a key, and for an overlap: what has ended before a time has also begun before it.
It is tested for each corner and never assumed, so empty and inverted intervals come out right.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from joincount_udfs.match import sums
from joincount_udfs.match.corners import add_up_below, count_in_corners
from joincount_udfs.match.slices import Slices, starts_of
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.rows import State

_NOBODY = np.empty(0, np.intp)
_GLANCED_AT, _NEAR = 64, np.arange(32)


class Ends(NamedTuple):
    """A slice for each row of t1. An end that is None is that of the row's key."""

    starts: Array | None
    stops: Array | None


class _Corner(NamedTuple):
    """For each row of t1, the beginning of one order; for the `crossing` rows, what two have in common."""

    times: int  # that it is added
    lengths: Array
    is_of_second: Array | bool = False
    crossing: Array = _NOBODY
    firsts: Array = _NOBODY  # p and q, of the crossing rows
    seconds: Array = _NOBODY


Box: TypeAlias = list[_Corner]


class TwoOrders:
    def __init__(self, first: Array, second: Array, key_starts: Array, t1_ids: Array) -> None:
        """Both orders begin with the key. `key_starts` ends with the end of the last key."""
        self._key_starts, self._t1_ids = key_starts, t1_ids
        self._first_places = _inverse(first).take(second, mode="wrap")  # of the rows in the second order

    def box(self, first: Ends, second: Ends) -> Box:
        corners, at_key_start = [], 0
        for p_sign, p in ((1, first.stops), (-1, first.starts)):
            for q_sign, q in ((1, second.stops), (-1, second.starts)):
                sign = p_sign * q_sign
                if p is not None and q is not None:
                    corners.append(self._corner(sign, p, q))
                elif (p is None and p_sign < 0) or (q is None and q_sign < 0):
                    at_key_start += sign
                elif q is not None:
                    corners.append(_Corner(sign, q, is_of_second=True))
                else:
                    corners.append(_Corner(sign, self._key_starts[1:].take(self._t1_ids) if p is None else p))
        if at_key_start:
            corners.append(_Corner(at_key_start, self._key_starts.take(self._t1_ids, mode="wrap")))
        return corners

    def _corner(self, sign: int, p: Array, q: Array) -> _Corner:
        if self._seems_to_cross(p, q):  # then too few would be spared to be worth picking out
            return _Corner(sign, q, True, np.arange(len(p)), p, q)
        first_holds_second = _reach(self._first_places).take(q, mode="wrap") <= p
        if first_holds_second.all():
            return _Corner(sign, q, is_of_second=True)
        second_holds_first = _reach(_inverse(self._first_places)).take(p, mode="wrap") <= q
        if second_holds_first.all():
            return _Corner(sign, p)
        crossing = np.flatnonzero(~(first_holds_second | second_holds_first))
        return _Corner(sign, np.minimum(p, q), first_holds_second, crossing, p[crossing], q[crossing])

    def _seems_to_cross(self, p: Array, q: Array) -> bool:
        """Whether most of a few corners have, close by, a row that only each of their beginnings holds."""
        if not len(self._first_places):
            return False
        step = len(p) // _GLANCED_AT + 1
        some_p, some_q = p[::step, None], q[::step, None]
        before, after = (self._first_places.take(some_q + near, mode="clip") for near in (-1 - _NEAR, _NEAR))
        do_cross = (before >= some_p).any(axis=1) & (after < some_p).any(axis=1)
        return bool(2 * np.count_nonzero(do_cross) > len(some_p))

    def count(self, boxes: Sequence[Box]) -> list[State]:
        _, firsts, seconds = _crossed(boxes)
        counts = count_in_corners(self._first_places, firsts, seconds) if len(firsts) else _NOBODY
        return [{0: total} for total in _totals(boxes, lambda corner: corner.lengths, counts)]

    def add_up(self, state: State, boxes: Sequence[Box]) -> list[State]:
        """`state` is of the rows in the first order."""
        parts = sums.with_room(state, len(self._first_places))
        rows, firsts, seconds = _crossed(boxes)
        key_starts, within_keys = self._key_starts.take(self._t1_ids.take(rows)), [_NOBODY] * len(parts)
        if len(rows) and parts:
            # Counted from the start of their key, places have fewer bits.
            ranks = _inverse(self._first_places) - self._key_starts[:-1].repeat(np.diff(self._key_starts))
            weights = list(parts.values())
            within_keys = add_up_below(ranks, weights, Slices(key_starts, firsts), seconds - key_starts)
        results: list[State] = [{} for _ in boxes]
        for (exponent, part), within in zip(parts.items(), within_keys, strict=True):
            for result, total in zip(results, self._sums(part, boxes, key_starts, within), strict=True):
                result[exponent] = total
        return results

    def _sums(self, part: Array, boxes: Sequence[Box], key_starts: Array, within_keys: Array) -> list[Array]:
        before = np.concatenate([starts_of(part), starts_of(part.take(self._first_places, mode="wrap"))])

        def of_beginning(corner: _Corner) -> Array:
            return before.take(corner.lengths + corner.is_of_second * (len(part) + 1), mode="wrap")

        return _totals(boxes, of_beginning, before.take(key_starts) + within_keys)


def _crossed(boxes: Sequence[Box]) -> tuple[Array, Array, Array]:
    """The crossing rows of all corners, with their p and q."""
    found = [(corner.crossing, corner.firsts, corner.seconds) for box in boxes for corner in box]
    rows, firsts, seconds = map(np.concatenate, zip(*found, strict=True))
    return rows, firsts, seconds


def _totals(boxes: Sequence[Box], of_beginning: Callable[[_Corner], Array], crossed: Array) -> list[Array]:
    """`crossed` has the values of the crossing rows, in the order of `_crossed`."""
    totals = []
    for box in boxes:
        total = np.zeros(len(box[0].lengths), np.int64)
        for corner in box:
            values = of_beginning(corner) * corner.times
            values[corner.crossing] = crossed[: len(corner.crossing)] * corner.times
            crossed = crossed[len(corner.crossing) :]
            total += values
        totals.append(total)
    return totals


def _inverse(order: Array) -> Array:
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return places


def _reach(places: Array) -> Array:
    """For each beginning of one order, the shortest beginning of the other that holds all its rows."""
    reach = np.zeros(len(places) + 1, np.intp)
    np.maximum.accumulate(places, out=reach[1:])
    reach[1:] += 1
    return reach
