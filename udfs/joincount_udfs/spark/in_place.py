"""An answer per row, key or group in two stages, with no sample: whole rows go to the task of their key.

That task runs scan, reduce and finish on its own, so a row is answered where it is matched. No key is split
over tasks; a large one is cut within its task, and spills there.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.computed import with_steps
from joincount_udfs.encode.keys import hash_keys, share_out
from joincount_udfs.encode.terms import encoded
from joincount_udfs.encode.values import TooWideError
from joincount_udfs.match.slices import inverse
from joincount_udfs.model.arrays import Array, table_from_bytes, table_to_bytes, to_arrow
from joincount_udfs.model.datatypes import Nulls
from joincount_udfs.model.plan import T1, T2, Cuts, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import TableShard, Unit
from joincount_udfs.read.reader import read
from joincount_udfs.read.sizes import BATCH_ROWS
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Store
from joincount_udfs.spark.feeds import Feed, Work, gathered
from joincount_udfs.spark.messages import Content, Message, from_batches, to_batches
from joincount_udfs.spark.rank import finish_unit
from joincount_udfs.steps.partial import merge_as_they_come
from joincount_udfs.steps.reduce import PARTITION_ROWS, reduce
from joincount_udfs.steps.scan import scan
from joincount_udfs.steps.shown import NOTHING, require_fit

_HEADER = struct.Struct("<2i")  # the table, and how many rows follow
_SEED = 700  # apart from those that choose partitions within a task
_ROWS_FOR_A_RECEIVER = 4096
_MOST_PARTITIONS = 1024


def send_udf(
    rows: Iterable[pa.RecordBatch], feed: Feed, work: Work, receivers: int
) -> Iterator[pa.RecordBatch]:
    return to_batches(_sent(rows, feed, work.plan, receivers))


def _sent(rows: Iterable[pa.RecordBatch], feed: Feed, plan: Plan, receivers: int) -> Iterator[Message]:
    for table in gathered(rows, max(BATCH_ROWS, _ROWS_FOR_A_RECEIVER * receivers)):
        table = table.rename_columns(feed.detail).combine_chunks()
        groups = share_out(_hashes(table, feed.table, plan), receivers)
        order = inverse(groups.places(bounds := groups.starts()))
        for receiver in np.flatnonzero(np.diff(bounds)).tolist():
            theirs = table.take(to_arrow(order[bounds[receiver] : bounds[receiver + 1]]))
            header = _HEADER.pack(feed.table, theirs.num_rows)
            yield Message(receiver, Content.ROWS, table_to_bytes(theirs, header))


def _hashes(table: pa.Table, number: int, plan: Plan) -> Array:
    """A row's receiver depends on that row alone, so a retried task sends it to the same one."""
    side, report, parts = plan.sides[number], Report(), []
    keys = [key._replace(nulls=Nulls.ALIKE) if key.nulls == Nulls.UNKNOWN else key for key in side.keys]
    has_computed_keys = not {key.column for key in keys} <= side.source.readings.keys()
    try:
        for batch in read(Unit(0, number, [TableShard(table)]), plan, report):
            batch = with_steps(batch, side.steps if has_computed_keys else ())
            parts.append(hash_keys([encoded(batch, key) for key in keys], _SEED))
    except TooWideError as error:
        report.overflows.add(error.group)
    require_fit(report)
    return np.concatenate(parts)


def answer_udf(rows: Iterable[pa.RecordBatch], work: Work, receivers: int) -> Iterator[pa.RecordBatch]:
    """Gives what `rank.finish_udf` does."""
    plan, output = work.plan, work.output
    assert output
    with ExitStack() as stack:
        received, blocks, answers = (
            stack.enter_context(closing(Store(plan.limits.store_bytes * share // 3, plan.limits.scratch)))
            for share in (2, 2, 1)
        )
        lengths = Counter[int]()
        for place, message in enumerate(from_batches(rows)):
            table, length = _HEADER.unpack_from(message.body)
            data = np.frombuffer(message.body, np.uint8, offset=_HEADER.size)
            received.put(Block.for_one(Role.BYTES, {"byte": data}, table << 32 | place))
            lengths[table] += length
        if not lengths[T1]:
            return
        length = lengths[T1] + lengths[T1 if plan.reads_once else T2]
        plan = plan._replace(cuts=Cuts(min(length // PARTITION_ROWS + 1, _MOST_PARTITIONS)))

        report = Report()
        for table in lengths:
            unit = Unit(0, table, map(TableShard, _tables_in(received, table)))
            for block in scan(read(unit, plan, report), unit, plan, report):
                blocks.put(block)
        require_fit(report)
        partial = merge_as_they_come(
            (reduce(blocks[number], number, plan, answers.put) for number in blocks.addresses()), plan
        )
        blocks.close()
        for block in partial.hot_key_answers(plan):
            answers.put(block)
        shown = (_shown(table, output.shown) for table in _tables_in(received, T1))
        yield from finish_unit(shown, 0, plan, output, answers, receivers)


def _tables_in(received: Store, table: int) -> Iterator[pa.Table]:
    addresses = (address for address in sorted(received) if address >> 32 == table)
    parts = (table_from_bytes(received[address].gather(Role.BYTES)["byte"].data) for address in addresses)
    return gathered(batch for part in parts for batch in part.to_batches())


def _shown(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.table([pa.nulls(table.num_rows)], NOTHING) if schema == NOTHING else table.select(schema.names)
