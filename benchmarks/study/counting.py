"""Approaches that count a row's partners without visiting them."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.study.pairwise import split
from benchmarks.study.tables import Ints, Table, span


def pack(table: Table, values: int) -> Ints:
    """One number a row, ordered as (a, b) is. `values` is above every b."""
    return table.a * values + table.b


def events(t1: Table, t2: Table) -> Ints:
    """Both tables as (a, b, side). t1 is side 0, so that it comes before an equal row of t2."""
    values = span(t1.b, t2.b)
    return np.concatenate([pack(t1, values) * 2, pack(t2, values) * 2 + 1])


def running_count(sides: Ints, t1: Table, t2: Table) -> int:
    """Given the side flags in (a, b, side) order, count the t2 rows of its key before each t1 row."""
    seen = np.flatnonzero(sides == 0) - np.arange(len(t1.a))
    return int(seen.sum()) - pairs_with_smaller_key(t1, t2)


def pairs_with_smaller_key(t1: Table, t2: Table) -> int:
    size = span(t1.a, t2.a)
    rows = np.bincount(t2.a, minlength=size)
    return int(np.bincount(t1.a, minlength=size) @ (rows.cumsum() - rows))


def sorted_lists(t1: Table, t2: Table) -> int:
    """Keep each key's values sorted, end to end in one array, and bisect once for each row of t1."""
    values = span(t1.b, t2.b)
    positions = np.searchsorted(np.sort(pack(t2, values)), pack(t1, values))
    return int(positions.sum()) - pairs_with_smaller_key(t1, t2)


def sort_merge(t1: Table, t2: Table) -> int:
    rows = events(t1, t2)
    rows[: len(t1.a)].sort()
    rows[len(t1.a) :].sort()
    rows.sort(kind="stable")  # Timsort finds the two runs and merges them with two pointers
    return running_count(rows & 1, t1, t2)


def union_sort(t1: Table, t2: Table) -> int:
    """Sort column by column. The sort is stable, so t1 stays before equal rows of t2."""
    order = np.lexsort([np.concatenate([t1.b, t2.b]), np.concatenate([t1.a, t2.a])])
    return running_count((order >= len(t1.a)).astype(np.int64), t1, t2)


def packed_sort(t1: Table, t2: Table) -> int:
    rows = events(t1, t2)
    rows.sort()
    return running_count(rows & 1, t1, t2)


def radix_sort(t1: Table, t2: Table) -> int:
    rows = events(t1, t2)
    for shift in range(0, span(rows).bit_length(), 16):
        digits = (rows >> shift).astype(np.uint16)
        rows = rows[np.argsort(digits, kind="stable")]  # NumPy sorts 16-bit numbers by counting
    return running_count(rows & 1, t1, t2)


def histogram(t1: Table, t2: Table) -> int:
    keys, values = span(t1.a, t2.a), span(t1.b, t2.b)
    cells = np.bincount(pack(t2, values), minlength=keys * values).reshape(keys, values)
    return int((cells.cumsum(axis=1) - cells)[t1.a, t1.b].sum())


def fenwick_tree(t1: Table, t2: Table) -> int:
    """Insert t2 and query t1, all rows climbing the tree together, one level a step."""
    distinct, ranks = np.unique(events(t1, t2), return_inverse=True)
    tree = np.zeros(len(distinct) + 1, np.int64)
    nodes = ranks[len(t1.a) :] + 1
    while len(nodes):
        np.add.at(tree, nodes, 1)
        nodes = nodes + (nodes & -nodes)
        nodes = nodes[nodes < len(tree)]
    total, nodes = 0, ranks[: len(t1.a)]
    while len(nodes):
        total += int(tree[nodes].sum())
        nodes = nodes & (nodes - 1)
        nodes = nodes[nodes > 0]
    return total - pairs_with_smaller_key(t1, t2)


def pre_aggregate(t1: Table, t2: Table) -> int:
    values = span(t1.b, t2.b)
    left, left_weights = np.unique(pack(t1, values), return_counts=True)
    right, right_weights = np.unique(pack(t2, values), return_counts=True)
    before = np.concatenate([[0], right_weights.cumsum()])
    return int(left_weights @ before[np.searchsorted(right, left)]) - pairs_with_smaller_key(t1, t2)


def semi_join(t1: Table, t2: Table) -> int:
    """Drop the rows whose key the other table lacks, by a bitmap of keys, and sort the rest."""
    in_t1, in_t2 = np.zeros((2, span(t1.a, t2.a)), bool)
    in_t1[t1.a] = in_t2[t2.a] = True
    return packed_sort(t1.take(in_t2[t1.a]), t2.take(in_t1[t2.a]))


def grace(t1: Table, t2: Table, parts: int = 8) -> int:
    """Write both tables to disk in partitions by key, and count one partition at a time."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in ("t1", t1), ("t2", t2):
            for number, part in enumerate(split(table, parts)):
                np.save(Path(folder, f"{name}-{number}.npy"), part)
        return sum(
            packed_sort(*(Table(*np.load(Path(folder, f"{name}-{number}.npy"))) for name in ("t1", "t2")))
            for number in range(parts)
        )
