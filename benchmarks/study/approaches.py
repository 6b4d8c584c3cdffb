"""Measure every single-machine approach on one grid of workloads."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.study import counting, pairwise
from benchmarks.study.tables import Table, equal_pairs, random_table, scaled, span
from benchmarks.study.timing import median_seconds

ROWS = 400_000


class Approach(NamedTuple):
    """`steps` predicts the work of an approach that can blow up; beyond `limit` it is not run."""

    function: Callable[[Table, Table], int]
    steps: Callable[[Table, Table], int] = lambda t1, t2: 0
    limit: int = 0
    unit: str = ""


APPROACHES = {
    "nested loop": Approach(
        pairwise.nested_loop, lambda t1, t2: len(t1.a) * len(t2.a), 2 * 10**9, "comparisons"
    ),
    "modulo-slot hash": Approach(
        pairwise.slot_hash,
        lambda t1, t2: equal_pairs(t1.a % pairwise.SLOTS, t2.a % pairwise.SLOTS),
        2 * 10**9,
        "comparisons",
    ),
    "hash join, filter": Approach(
        pairwise.hash_join, lambda t1, t2: equal_pairs(t1.a, t2.a), 2 * 10**9, "pairs"
    ),
    "sorted lists": Approach(counting.sorted_lists),
    "sort-merge": Approach(counting.sort_merge),
    "union and sort": Approach(counting.union_sort),
    "packed sort": Approach(counting.packed_sort),
    "radix sort": Approach(counting.radix_sort),
    "histogram": Approach(
        counting.histogram, lambda t1, t2: span(t1.a, t2.a) * span(t1.b, t2.b), 5 * 10**7, "counters"
    ),
    "Fenwick tree": Approach(counting.fenwick_tree),
    "pre-aggregation": Approach(counting.pre_aggregate),
    "semi-join": Approach(counting.semi_join),
    "Grace partitioning": Approach(counting.grace),
}


class Workload(NamedTuple):
    t1_rows: int
    t2_rows: int
    keys: int
    values: int
    zipf: float = 0


def workloads(rows: int) -> dict[str, Workload]:
    few = scaled(rows, 1 / 200)
    return {
        "tiny": Workload(few, few, 100, few),
        "one key": Workload(rows, rows, 1, rows),
        "few keys": Workload(rows, rows, 100, rows),
        "many keys": Workload(rows, rows, scaled(rows, 1 / 100), rows),
        "unique": Workload(rows, rows, rows, rows),
        "skewed": Workload(rows, rows, rows, rows, 1.2),
        "few values": Workload(rows, rows, 100, 100),
        "lopsided": Workload(few, rows, rows, rows),
    }


def measure(scale: float) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    results = {}
    for name, shape in workloads(scaled(ROWS, scale)).items():
        t1, t2 = (random_table(rng, rows, shape.keys, shape.values, shape.zipf) for rows in shape[:2])
        expected = counting.sorted_lists(t1, t2)
        runs = {label: run(approach, t1, t2, expected) for label, approach in APPROACHES.items()}
        results[name] = {**shape._asdict(), "pairs": equal_pairs(t1.a, t2.a), "runs": runs}
    limits = {name: [each.limit, each.unit] for name, each in APPROACHES.items() if each.limit}
    return {"workloads": results, "limits": limits}


def run(approach: Approach, t1: Table, t2: Table, expected: int) -> dict[str, float] | None:
    if approach.steps(t1, t2) > approach.limit:
        return None
    tracemalloc.start()  # tracing slows allocation, so memory is taken from the warm-up run
    approach.function(t1, t2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {"seconds": median_seconds(partial(approach.function, t1, t2), expected, 0.5), "peak_bytes": peak}
