"""A table as Spark's hash joins take it: the encoded keys and values of each row, as columns."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.computed import with_steps
from joincount_udfs.encode.rows import encode_batch
from joincount_udfs.model.arrays import Array, ArrowColumn, Column, spread, to_arrow
from joincount_udfs.model.columns import take
from joincount_udfs.model.plan import T1
from joincount_udfs.read.reader import Batch
from joincount_udfs.spark.feeds import Feed, Work, read_units
from joincount_udfs.steps.shown import require_unchanged, shown


def encode_udf(
    rows: Iterable[pa.RecordBatch], feed: Feed, work: Work, names: list[str]
) -> Iterator[pa.RecordBatch]:
    for unit, batches, report in read_units(rows, feed, work):
        for batch in batches:
            yield from pa.table(_columns(batch, unit.table, work), names=names).combine_chunks().to_batches()
        require_unchanged(report)


def _columns(batch: Batch, table: int, work: Work) -> list[ArrowColumn]:
    rows, flags = encode_batch(with_steps(batch, work.plan.sides[table].steps), work.plan, table)
    values = [rows.bound(bound) for bound in work.plan.bounds] if table == T1 else rows.values
    everywhere = np.ones(batch.rows, bool)
    can_match = everywhere if flags.can_match is None else flags.can_match
    if table != T1 or not work.output:
        return [_for_spark(column, np.flatnonzero(can_match)) for column in (*rows.keys, *values)]
    # The answer needs every row of t1, so each says whether it can match, and brings the columns to show.
    keyed = np.flatnonzero(everywhere if flags.has_key is None else flags.has_key)
    return [
        *(spread(_for_spark(column, keyed), keyed, batch.rows) for column in (*rows.keys, *values)),
        to_arrow(can_match),
        *shown(batch, work.plan, work.output).columns,
    ]


def _for_spark(column: Column, places: Array) -> pa.Array:
    column = take(column, places)
    return (
        to_arrow(column.astype(np.int64, copy=False))
        if isinstance(column, np.ndarray)
        else column.cast(pa.binary())
    )
