"""An answer per row, key or group in one stage, for rows that Spark has shuffled by key.

The task runs scan, reduce and finish on its own, so a row is answered where it is matched. No key is split
over tasks; a large one is cut within its task, and spills there.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

import pyarrow as pa

from joincount_udfs.model.arrays import table_to_bytes
from joincount_udfs.model.plan import T1, T2, Cuts
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import TableShard, Unit
from joincount_udfs.read.reader import read
from joincount_udfs.shuffle.store import Store
from joincount_udfs.spark.feeds import Work
from joincount_udfs.spark.layout import Slots
from joincount_udfs.spark.rank import TableStore, finish_unit
from joincount_udfs.steps.partial import merge_as_they_come
from joincount_udfs.steps.reduce import PARTITION_ROWS, reduce
from joincount_udfs.steps.scan import scan
from joincount_udfs.steps.shown import NOTHING, require_fit

_MOST_PARTITIONS = 1024


def answer_udf(
    rows: Iterable[pa.RecordBatch], layout: Slots, work: Work, receivers: int
) -> Iterator[pa.RecordBatch]:
    """Gives what `rank.finish_udf` does."""
    plan, output = work.plan, work.output
    assert output
    third, scratch = plan.limits.store_bytes // 3, plan.limits.scratch
    with ExitStack() as stack:
        received = stack.enter_context(closing(TableStore(2 * third, scratch)))
        blocks, answers = (stack.enter_context(closing(Store(n * third, scratch))) for n in (2, 1))
        lengths = Counter[int]()
        for place, (table, some) in enumerate(layout.tables(rows)):
            received.put(table, place, table_to_bytes(some))
            lengths[table] += some.num_rows
        if not lengths[T1]:
            return
        length = lengths[T1] + lengths[T1 if plan.reads_once else T2]
        plan = plan._replace(cuts=Cuts(min(length // PARTITION_ROWS + 1, _MOST_PARTITIONS)))

        report = Report()
        for table in lengths:
            unit = Unit(0, table, map(TableShard, received.tables(table)))
            for block in scan(read(unit, plan, report), unit, plan, report):
                blocks.put(block)
        require_fit(report)
        partial = merge_as_they_come(
            (reduce(blocks[number], number, plan, answers.put) for number in blocks.addresses()), plan
        )
        blocks.close()
        for block in partial.hot_key_answers(plan):
            answers.put(block)
        shown = (_shown(table, output.shown) for table in received.tables(T1))
        yield from finish_unit(shown, 0, plan, output, answers, receivers)


def _shown(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.table([pa.nulls(table.num_rows)], NOTHING) if schema == NOTHING else table.select(schema.names)
