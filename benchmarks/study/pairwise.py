"""Approaches that look at pairs of rows, so that their time follows the number of pairs."""

from itertools import pairwise

import numpy as np

from benchmarks.study.tables import Ints, Table, span

SLOTS = 101
BATCH = 1 << 16  # pairs in flight: few enough to stay in the cache


def nested_loop(t1: Table, t2: Table) -> int:
    step = max(1, BATCH // max(1, len(t2.a)))
    blocks = (t1.take(slice(start, start + step)) for start in range(0, len(t1.a), step))
    return sum(int(np.count_nonzero((a[:, None] == t2.a) & (b[:, None] > t2.b))) for a, b in blocks)


def bucket(table: Table, buckets: Ints, size: int) -> tuple[Table, Ints]:
    """The rows in bucket order, and the `size + 1` positions at which buckets start and end."""
    bounds = np.concatenate([[0], np.bincount(buckets, minlength=size).cumsum()])
    return table.take(np.argsort(buckets, kind="stable")), bounds


def split(table: Table, parts: int) -> list[Table]:
    rows, bounds = bucket(table, table.a % parts, parts)
    return [rows.take(slice(start, stop)) for start, stop in pairwise(bounds)]


def slot_hash(t1: Table, t2: Table) -> int:
    return sum(map(nested_loop, split(t1, SLOTS), split(t2, SLOTS)))


def hash_join(t1: Table, t2: Table) -> int:
    """List every pair with equal keys, then filter. Keys are small, so each is its own hash."""
    build, bounds = bucket(t2, t2.a, span(t1.a, t2.a))
    starts, sizes = bounds[t1.a], np.diff(bounds)[t1.a]
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // BATCH)) + 1
    total = 0
    for low, high in pairwise([0, *cuts, len(sizes)]):
        size = sizes[low:high]
        partners = np.repeat(starts[low:high] - (size.cumsum() - size), size) + np.arange(size.sum())
        total += int(np.count_nonzero(np.repeat(t1.b[low:high], size) > build.b[partners]))
    return total
