"""Distinct values in slices: the rows of a slice, less those that repeat an earlier row of it."""

import numpy as np

from joincount_udfs.match.corners import add_up_below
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
        (firsts,) = add_up_below(previous + 1, [np.ones(len(previous), np.int64)], slices, starts + 1)
        others: Array = stops - starts - firsts
        return others
    # No slice lies inside another, as with windows of one length. Then a pair of rows that some slice holds
    # cannot reach out of another at both ends: a slice has those that end in it, less those that start early.
    seconds = np.flatnonzero(reach.take(previous + 1) > np.arange(len(previous)))
    ended, started = np.zeros((2, len(previous) + 1), np.intp)
    ended[seconds + 1] = started[previous.take(seconds) + 1] = 1
    return np.where(is_filled, ended.cumsum().take(stops) - started.cumsum().take(starts), 0)
