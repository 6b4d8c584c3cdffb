"""Repeat the experiment of SunflowerAries/PingCAP-PJ with a slot hash of our own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.study.counting import packed_sort
from benchmarks.study.pairwise import SLOTS, split
from benchmarks.study.tables import Ints, Table, random_table, scaled
from benchmarks.study.timing import median_seconds

ORIGINAL_ROWS = 5_000_000
T1_DISTINCT = 20, 50, 100, 500, 1000, 5000
T2_DISTINCT = 5000, 500, 50
PUBLISHED_SECONDS = [
    [69.238, 183.357, 350.436],
    [69.465, 186.018, 346.956],
    [69.283, 185.765, 176.386],
    [69.518, 189.139, 82.440],
    [69.497, 120.073, 78.164],
    [69.471, 69.626, 66.411],
]
PROBES = 3000  # only t1 shrinks: a branch predictor would learn a short slot of t2 by heart


def terms(t1_keys: Ints, t2_keys: Ints) -> list[int]:
    """From each key's rows: comparisons, equal-key pairs in mixed slots, and those in one-key slots."""
    size = -(-max(len(t1_keys), len(t2_keys)) // SLOTS) * SLOTS
    left, right = (np.pad(rows, (0, size - len(rows))).reshape(-1, SLOTS) for rows in (t1_keys, t2_keys))
    pairs = (left * right).sum(axis=0)
    mixed = np.count_nonzero(right, axis=0) > 1
    return [int(left.sum(axis=0) @ right.sum(axis=0)), int(pairs[mixed].sum()), int(pairs[~mixed].sum())]


def original_terms(t1_distinct: int, t2_distinct: int) -> list[int]:
    """The original draws keys from 0 to its "distinct values" inclusive, which is one more."""
    return terms(*(np.full(keys + 1, ORIGINAL_ROWS // (keys + 1)) for keys in (t1_distinct, t2_distinct)))


def match(loop: Callable[..., int], probes: list[Table], slots: list[Table]) -> int:
    return sum(loop(*probe, *slot) for probe, slot in zip(probes, slots, strict=True))


def measure(scale: float) -> dict[str, Any]:
    from benchmarks.study.slot_loops import branch_free, branching  # only measuring needs Numba

    rng = np.random.default_rng(0)
    cells = []
    for t2_distinct in T2_DISTINCT:
        t2 = random_table(rng, ORIGINAL_ROWS, t2_distinct + 1, ORIGINAL_ROWS)
        slots = split(t2, SLOTS)
        ordered = [slot.take(np.argsort(slot.a, kind="stable")) for slot in slots]
        variants = {
            "branching": (branching, slots),
            "branching, slots ordered by key": (branching, ordered),
            "branch-free": (branch_free, slots),
        }
        for t1_distinct in T1_DISTINCT:
            t1 = random_table(rng, scaled(PROBES, scale), t1_distinct + 1, ORIGINAL_ROWS)
            probes, expected = split(t1, SLOTS), packed_sort(t1, t2)
            seconds = {
                name: median_seconds(partial(match, loop, probes, built), expected)
                for name, (loop, built) in variants.items()
            }
            work = terms(np.bincount(t1.a), np.bincount(t2.a))
            cells.append({"t1": t1_distinct, "t2": t2_distinct, "terms": work, "seconds": seconds})
    return {"t1_rows": scaled(PROBES, scale), "t2_rows": ORIGINAL_ROWS, "cells": cells}
