"""Choosing the partitions from a sample, which can affect their balance and nothing else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.keys import Groups, number_keys
from joincount_udfs.match.matching import idle_in
from joincount_udfs.match.sorting import as_integers, sort_rows
from joincount_udfs.model.arrays import Array, Column
from joincount_udfs.model.columns import concatenate, take
from joincount_udfs.model.plan import Cuts, Packing, Plan, RangeCuts
from joincount_udfs.model.rows import Rows
from joincount_udfs.shuffle import packing
from joincount_udfs.shuffle.blocks import Role

_MOST_HOT_KEYS = 1024
_BY_CHANCE = 2  # times in a sample: one row of a table that is joined with itself is there twice
_MOST_SPANNING = 32
_MOST_PIECES_OF_A_GRID = 64  # along each value; one that comes out too large is cut again


class Sampled(NamedTuple):
    role: Role  # T1 or T2
    rows: Rows
    weight: float  # the rows that one sampled row stands for


def choose_cuts(
    samples: Sequence[Sampled], plan: Plan, partitions: int, hot_rows: float, seed: int = 0
) -> Cuts:
    """About `partitions` of equal size. A key with more than `hot_rows` is cut by ranges of its values."""
    if partitions < 2 or not samples:
        return Cuts()
    lengths = [sample.rows.length for sample in samples]
    weights = np.repeat([sample.weight for sample in samples], lengths)
    keys = [concatenate(parts) for parts in zip(*(sample.rows.keys for sample in samples), strict=True)]
    ids, size = groups = number_keys(keys, len(weights))
    key_rows = np.bincount(ids, weights)
    hot = np.argsort(-key_rows, kind="stable")[:_MOST_HOT_KEYS]
    hot = hot[key_rows[hot] > hot_rows]
    if size > 1:  # a sample of long rows is small, and a key in it may weigh much without being common
        hot = hot[np.bincount(ids).take(hot) > _BY_CHANCE]
    if plan.keeps_keys_whole or not len(hot):
        return Cuts(partitions if keys else 1, seed)

    share = weights.sum() / partitions
    members, hot_numbers = groups.chained()[0], np.full(size, -1, np.int32)
    hot_numbers[hot] = np.arange(len(hot))
    hot_ids = np.split(hot_numbers.take(ids), np.cumsum(lengths)[:-1])
    pieces = np.ceil(key_rows[hot] / share).astype(int)
    if plan.pairings:
        pieces = pieces.clip(max=_MOST_PIECES_OF_A_GRID)
    ranges = tuple(_range_cuts(samples, hot_ids, pieces, plan, order) for order in range(len(plan.orders)))
    hashed = max(1, round((weights.sum() - key_rows[hot].sum()) / share))
    spanning = min(max(1, int(pieces.sum()) // 4), _MOST_SPANNING)
    return Cuts(hashed, seed, len(hot), tuple(take(key, members[hot]) for key in keys), ranges, spanning)


def _range_cuts(
    samples: Sequence[Sampled], hot_ids: Sequence[Array], pieces: Array, plan: Plan, order: int
) -> RangeCuts:
    """For each hot key, the quantiles of t2's values and of t1's bounds together."""
    value = plan.orders[order]
    ids, values, weights = [], [], []
    for (role, rows, weight), its_ids in zip(samples, hot_ids, strict=True):
        for column, is_idle in _compared(rows, role, plan, order) if value is not None else ():
            wanted = np.flatnonzero((its_ids >= 0) & ~is_idle)
            ids.append(its_ids.take(wanted))
            values.append(take(column, wanted))
            weights.append(np.full(len(wanted), weight))
    if not sum(map(len, ids)):
        return RangeCuts(np.empty(0, int), np.empty(0, int))

    all_ids, all_values = np.concatenate(ids), concatenate(values)
    (ranks,) = as_integers([all_values])
    in_order = sort_rows(Groups(all_ids, len(pieces)), ranks).rows
    weight_so_far = np.concatenate([[0], np.cumsum(np.concatenate(weights).take(in_order))])
    key_starts = all_ids.take(in_order).searchsorted(np.arange(len(pieces) + 1))
    chosen = []
    for key in np.flatnonzero(np.diff(key_starts)):
        start, stop = key_starts[key], key_starts[key + 1]
        marks = np.linspace(weight_so_far[start], weight_so_far[stop], max(pieces[key], 2) + 1)[1:-1]
        places = in_order.take((weight_so_far.searchsorted(marks, "right") - 1).clip(start, stop - 1))
        is_new = np.append(True, ranks.take(places[1:]) != ranks.take(places[:-1]))
        chosen.append(places[is_new])
    places = np.concatenate(chosen)
    return RangeCuts(all_ids.take(places), take(all_values, places))


def _compared(rows: Rows, role: Role, plan: Plan, order: int) -> list[tuple[Column, Array]]:
    """The columns that are compared along this order, each with the rows that are idle in it."""
    value = plan.orders[order]
    if role == Role.T2:
        assert value is not None
        return [(rows.values[value], idle_in(rows, plan, [value]))]
    idle = np.zeros((rows.length, len(plan.windows)), bool) if rows.idle is None else rows.idle
    return [
        (rows.bound(bound), idle[:, number])
        for number, window in enumerate(plan.windows)
        for part in window.ranges
        if part.value == value
        for bound in part.bounds
    ]


def choose_packed_cuts(samples: Sequence[Sampled], plan: Plan, layout: Packing, partitions: int) -> Cuts:
    words = np.concatenate([packing.pack(sample.rows, sample.role, plan, layout)[0] for sample in samples])
    weights = np.repeat([sample.weight for sample in samples], [sample.rows.length for sample in samples])
    return Cuts(packing=layout._replace(cuts=quantiles(words, weights, partitions)))


def quantiles(words: Array, weights: Array, partitions: int) -> Array:
    order = words.argsort()
    weight_so_far = np.cumsum(weights.take(order))
    places = weight_so_far.searchsorted(np.arange(1, partitions) * weight_so_far[-1] / partitions)
    cuts: Array = words.take(order.take(places, mode="clip"))
    return cuts
