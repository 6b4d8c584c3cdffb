"""Distinct values in slices: the rows of a slice, less those that repeat an earlier row of it."""

import numpy as np

from joincount_udfs.match.keys import number_keys
from joincount_udfs.match.slices import Slices
from joincount_udfs.match.sorting import sort_order
from joincount_udfs.model.arrays import Array, Column
from joincount_udfs.model.short_text import shortened


def previous_places(values: Column, excluded: Array) -> Array:
    """For each row, the place of the last row before it with the same value, or -1."""
    ids = np.where(excluded, -1, number_keys([shortened(values)], len(values)).ids)
    order = sort_order([ids])
    in_order = ids.take(order)
    repeats = np.flatnonzero((in_order[1:] == in_order[:-1]) & (in_order[1:] >= 0))
    previous = np.full(len(ids), -1)
    previous[order.take(repeats + 1)] = order.take(repeats)
    return previous


def count_repeats(previous: Array, slices: Slices) -> Array:
    """In each slice, the rows whose previous row is in it too."""
    starts, stops = slices
    # reach[p] is the furthest that any slice goes which starts before p.
    reach = np.zeros(len(previous) + 2, np.intp)
    np.maximum.at(reach[1:], starts, stops)
    np.maximum.accumulate(reach, out=reach)
    is_filled = stops > starts
    if (is_filled & (reach.take(starts) > stops)).any():
        below: Array = stops - starts - count_below(previous + 1, slices, starts + 1)
        return below
    # No slice lies inside another, as with windows of one length. Then a pair of rows that some slice holds
    # cannot reach out of another at both ends: a slice has those that end in it, less those that start early.
    seconds = np.flatnonzero(reach.take(previous + 1) > np.arange(len(previous)))
    ended, started = np.zeros((2, len(previous) + 1), np.intp)
    ended[seconds + 1] = started[previous.take(seconds) + 1] = 1
    return np.where(is_filled, ended.cumsum().take(stops) - started.cumsum().take(starts), 0)


def count_below(ranks: Array, slices: Slices, limits: Array) -> Array:
    """How many of each slice's ranks are under its limit.

    For each bit, from the highest, the rows are parted by that bit. A slice follows the rows that agree
    with its limit so far, and counts those that it leaves behind for being lower.
    """
    starts, stops = slices
    below, zeros_before = np.zeros(len(starts), np.intp), np.zeros(len(ranks) + 1, np.intp)
    for bit in reversed(range(int(max(ranks.max(), limits.max())).bit_length())):
        is_zero = (ranks & (1 << bit)) == 0
        np.cumsum(is_zero, out=zeros_before[1:])
        zero_starts, zero_stops, zeros = zeros_before.take(starts), zeros_before.take(stops), zeros_before[-1]
        has_bit = (limits & (1 << bit)) != 0
        below += np.where(has_bit, zero_stops - zero_starts, 0)
        starts = np.where(has_bit, zeros + starts - zero_starts, zero_starts)
        stops = np.where(has_bit, zeros + stops - zero_stops, zero_stops)
        ranks = np.concatenate([ranks.compress(is_zero), ranks.compress(~is_zero)])
    return below
