"""The default query's answer by binary search in plain NumPy, for cases that no peer may finish.

It shares no counting code with joincount, and draws the numbers again instead of parsing the files.
It holds 8 bytes for each row of t2.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import fingerprint, numbers, shard_count
from benchmarks.workloads import Table, Workload

BATCH_ROWS = 16_000_000


def expected_count(workload: Workload, data: Path) -> int:
    cached = data / f"answer-{fingerprint((workload.t1, workload.t2))}.txt"
    if not cached.exists():
        cached.write_text(str(_count(workload.t1, workload.t2)))
    return int(cached.read_text())


def _count(t1: Table, t2: Table) -> int:
    if {t1.a, t1.b, t2.a, t2.b} != {"int"}:
        raise ValueError("the reference count handles small integers only")
    span = max(t1.b_max, t2.b_max) + 1
    right = _sorted_codes(t2, 2, range(shard_count(t2)), span)
    shards, step = range(shard_count(t1)), max(1, BATCH_ROWS // t1.shard_rows)
    total = 0
    for first in shards[::step]:
        left = _sorted_codes(t1, 1, shards[first : first + step], span)
        total += int((right.searchsorted(left) - right.searchsorted(left - left % span)).sum())
    return total


def _sorted_codes(table: Table, side: int, shards: range, span: int) -> NDArray[np.int64]:
    codes = np.empty(len(shards) * table.shard_rows, np.int64)
    filled = 0
    for shard in shards:
        columns = numbers(table, side, shard)
        size = len(columns["a"])
        codes[filled : filled + size] = columns["a"] * span + columns["b"]
        filled += size
    codes = codes[:filled]
    codes.sort()
    return codes
