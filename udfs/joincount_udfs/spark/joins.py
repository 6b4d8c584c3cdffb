"""A table as Spark's hash joins take it: the encoded keys and values of each row, as columns."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.events import encode_rows, encode_terms, filled_places
from joincount_udfs.model.arrays import Column, is_numeric, spread, to_arrow
from joincount_udfs.model.plan import Side
from joincount_udfs.read.reader import Batch
from joincount_udfs.spark.feeds import Feed, Work, read_units
from joincount_udfs.steps.finish import require_unchanged, shown


def encode_udf(rows: Iterable[Any], feed: Feed, work: Work, names: list[str]) -> Iterator[Any]:
    for unit, batches, report in read_units(rows, feed, work):
        side = work.plan.sides[unit.table]
        for batch in batches:
            columns = (
                _with_idle_rows(batch, side, work) if work.output and unit.table == 0 else _live(batch, side)
            )
            yield from pa.table(columns, names=names).combine_chunks().to_batches()
        require_unchanged(report)


def _for_spark(column: Column) -> Any:
    return to_arrow(column.astype(np.int64, copy=False)) if is_numeric(column) else column.cast(pa.binary())


def _live(batch: Batch, side: Side) -> list[Any]:
    rows = encode_rows(batch, side)
    return [_for_spark(column) for column in (*rows.keys, *rows.values)]


def _with_idle_rows(batch: Batch, side: Side, work: Work) -> list[Any]:
    """Every row, then whether it can match, then the columns to show."""
    assert work.output
    rows, everywhere = encode_rows(batch, side), np.arange(batch.rows)
    keyed = filled_places(batch, [key.column for key in side.keys])
    live = everywhere if rows.places is None else rows.places
    keys = encode_terms(batch, side.keys, keyed)
    return [
        *(spread(_for_spark(key), everywhere if keyed is None else keyed, batch.rows) for key in keys),
        *(spread(_for_spark(values), live, batch.rows) for values in rows.values),
        to_arrow(np.isin(everywhere, live)),
        *shown(batch, work.plan, work.output).columns,
    ]
