"""Measure how the number of distinct keys in each table changes the time of each strategy."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import joincount
from benchmarks.study.counting import packed_sort
from benchmarks.study.files import Stored, write_tables
from benchmarks.study.services import spark_session
from benchmarks.study.slots import ORIGINAL_ROWS, T1_DISTINCT, T2_DISTINCT
from benchmarks.study.tables import equal_pairs, scaled
from benchmarks.study.timing import median_seconds

HASH_JOINS = "broadcast", "shuffle-hash"
STRATEGIES = "rank", *HASH_JOINS, "grouped"
SPARK_ROWS = 2_000_000
MOST_PAIRS = 10**9  # a hash join is not run beyond this


class Case(NamedTuple):
    """Two tables of the same size; `labels` says how they were drawn."""

    t1: Stored
    t2: Stored
    labels: dict[str, Any]


def cases(group: str, rows: int, t1: Sequence[int], t2: Sequence[int], zipf: float = 0) -> Iterator[Case]:
    """Every combination of the two tables' numbers of keys. Each table is written once."""
    with tempfile.TemporaryDirectory() as folder:
        tables = {
            keys: write_tables(Path(folder, str(keys)), rows, keys, zipf or None) for keys in {*t1, *t2}
        }
        for left, right in product(sorted(set(t1)), sorted(set(t2))):
            labels = {"group": group, "rows": rows, "t1": left, "t2": right, "zipf": zipf}
            yield Case(tables[left][0], tables[right][1], labels)


def local_cases(rows: int) -> Iterator[Case]:
    ends = 1, scaled(rows, 1 / 50), rows
    yield from cases("grid", rows, [*T1_DISTINCT, *ends], [*T2_DISTINCT, *ends])
    for zipf in 0.5, 0.8, 1.2, 2.0:
        yield from cases("skew", rows, [rows], [rows], zipf)


def spark_cases(rows: int) -> Iterator[Case]:
    grid = 100, scaled(rows, 1 / 400), scaled(rows, 1 / 40), rows
    yield from cases("grid", rows, grid, grid)
    yield from cases("skew", rows, [rows], [rows], 0.8)
    # Without a second size, the fit could not tell the fixed cost from the cost of a row.
    few = scaled(rows, 1 / 10)
    for keys in scaled(few, 1 / 400), few:
        yield from cases("small", few, [keys], [keys])


def measure(scale: float) -> dict[str, Any]:
    local = [run(case, "local", ["auto"]) for case in local_cases(scaled(ORIGINAL_ROWS, scale))]
    rows = scaled(SPARK_ROWS, scale)
    with spark_session() as spark:
        for case in cases("warm-up", scaled(rows, 1 / 4), [rows // 100 + 1], [rows // 100 + 1]):
            run(case, spark, STRATEGIES * 2)
        on_spark = [run(case, spark, STRATEGIES) for case in spark_cases(rows)]
        cores = spark.sparkContext.defaultParallelism
    return {"local": local, "spark": on_spark, "spark_cores": cores, "most_pairs": MOST_PAIRS}


def run(case: Case, engine: Any, strategies: Sequence[str]) -> dict[str, Any]:
    t1, t2, labels = case
    pairs, expected = equal_pairs(t1.rows.a, t2.rows.a), packed_sort(t1.rows, t2.rows)
    seconds: dict[str, float | None] = dict.fromkeys(strategies)
    for strategy in strategies:
        if strategy not in HASH_JOINS or pairs <= MOST_PAIRS:
            count = partial(joincount.count, t1.paths, t2.paths, engine=engine, strategy=strategy)
            seconds[strategy] = median_seconds(count, expected, patience=1.5)
    return {**labels, "pairs": pairs, "bytes": t1.bytes + t2.bytes, "seconds": seconds}
