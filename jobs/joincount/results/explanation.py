"""`explain`: what a count would do, from the sample alone."""

from dataclasses import dataclass, replace

import numpy as np

from joincount.engines import Job
from joincount.planning.csv.types import kind_of_reading
from joincount.planning.estimates import Sample
from joincount.query.query import Query
from joincount.sources.tables import Table
from joincount_udfs.model.errors import printable


@dataclass(frozen=True, repr=False)
class TableEstimate:
    source: str
    layouts: list[str]
    types: dict[str, str]
    rows: int
    distinct_keys: int  # a lower bound: a sample cannot tell how many keys are rare
    largest_key_rows: int
    saw_every_key: bool  # as far as the sample can tell


@dataclass(frozen=True, repr=False)
class Explanation:
    """Every number is an estimate, unless the sample was the whole table."""

    condition: str
    t1: TableEstimate
    t2: TableEstimate
    pairs: int  # with equal keys: what a hash join would visit
    hot_keys: int  # those that are cut over several partitions
    partitions: int
    engine: str
    workers: int
    strategy: str
    reason: str

    def __str__(self) -> str:
        lines = [("condition", self.condition)]
        for name, table in (("t1", self.t1), ("t2", self.t2)):
            keys = f"{'about' if table.saw_every_key else 'at least about'} {table.distinct_keys:,}"
            lines += [
                (name, "; ".join([table.source, *table.layouts])),
                ("  columns", ", ".join(f"{column}: {kind}" for column, kind in table.types.items())),
                ("  rows", f"about {table.rows:,}"),
                ("  keys", f"{keys}; the largest has about {table.largest_key_rows:,} rows"),
            ]
        lines += [
            ("pairs", f"about {self.pairs:,} with equal keys"),
            (
                "hot keys",
                f"{self.hot_keys:,}, each cut by ranges of its values" if self.hot_keys else "none is cut",
            ),
            ("engine", f"{self.engine}, {self.workers} at a time, {self.partitions:,} partitions"),
            ("strategy", f"{self.strategy}: {self.reason}"),
        ]
        return printable("\n".join(f"{label:<11}{' '.join(text.split())}" for label, text in lines))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"


def describe(query: Query, job: Job, sample: Sample, engine: str, workers: int) -> Explanation:
    t1, t2 = (_estimate(table, sample) for table in job.tables)
    cuts = job.plan.cuts
    hot_keys, partitions = cuts.hot_count, cuts.partitions
    if cuts.packing:  # any key is cut that does not fit a partition
        partitions = len(cuts.packing.cuts) + 1
        hot_keys = int(np.count_nonzero(np.add(*sample.key_rows()) > 1.01 * sample.routed_rows / partitions))
    pairs, _ = sample.pairs()
    strategy = job.strategy
    if job.plan.keeps_keys_whole:
        reason = "distinct counts keep each key on one worker, and slow down on one that outgrows its memory"
        strategy = replace(strategy, reason=reason)
    return Explanation(
        query.condition.text,
        t1,
        t2,
        round(pairs),
        hot_keys,
        partitions,
        engine,
        workers,
        strategy.name,
        strategy.reason,
    )


def _estimate(table: Table, sample: Sample) -> TableEstimate:
    source, (_, seen, rows) = sample.plan.sides[table.number].source, sample.tables[table.number]
    types = {
        column: " or ".join(kind.label for kind in source.kinds.get(column) or [kind_of_reading(reading)])
        for column, reading in source.readings.items()
    }
    layouts = sorted({description for _, description in (seen.headers | seen.bare).values()})
    keys, largest = sample.distinct_keys(table.number), sample.largest_key_rows(table.number)
    saw_every_key = keys == np.count_nonzero(sample.key_rows()[table.number])
    return TableEstimate(
        table.describe(), layouts, types, round(rows), round(keys), round(largest), bool(saw_every_key)
    )
