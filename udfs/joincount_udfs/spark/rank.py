"""Scan, reduce and finish as Arrow UDFs, which exchange messages through Spark's shuffle."""

import pickle
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import table_from_bytes, table_to_bytes
from joincount_udfs.model.errors import EngineError
from joincount_udfs.model.plan import T1, Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.read.reader import Batch
from joincount_udfs.shuffle.blocks import Block, Role, from_parcel, to_parcels
from joincount_udfs.shuffle.store import Store
from joincount_udfs.spark.feeds import Feed, Work, read_units, task_number
from joincount_udfs.spark.messages import Content, Message, from_batches, in_fragments, to_batches
from joincount_udfs.steps.answer import parts_of_unit
from joincount_udfs.steps.groups import merge_all_groups
from joincount_udfs.steps.partial import Partial, merge
from joincount_udfs.steps.scan import scan
from joincount_udfs.steps.shown import require_fit, require_unchanged, shown
from joincount_udfs.steps.tasks import ReduceTask, gather

_STAMP = struct.Struct("<3q")  # a unit, a batch's place in it, and a checksum of the rows so far


def scan_udf(
    rows: Iterable[pa.RecordBatch], feed: Feed, work: Work, receivers: int
) -> Iterator[pa.RecordBatch]:
    messages = _scan(rows, feed, work, receivers)
    if work.fragment_bytes:
        messages = in_fragments(messages, work.fragment_bytes, task_number(feed))
    return to_batches(messages)


def reduce_udf(rows: Iterable[pa.RecordBatch], work: Work, receivers: int) -> Iterator[pa.RecordBatch]:
    return to_batches(reduce_messages(from_batches(rows), work, receivers))


def _scan(rows: Iterable[pa.RecordBatch], feed: Feed, work: Work, receivers: int) -> Iterator[Message]:
    total = Report()
    for unit, batches, report in read_units(rows, feed, work):
        carrier = _Carrier(unit.number, receivers)
        if work.output and unit.table == T1:
            batches = carrier.carrying(batches, work.plan, work.output)
        for block in scan(batches, unit, work.plan, report):
            for receiver, parcel in to_parcels(block, block.addresses % receivers):
                yield Message(receiver, Content.BLOCK, parcel)
                yield from carrier.stamp_for(receiver)
            yield from carrier.drain()
        yield from carrier.drain()
        if total.add(report).fault:
            break
    if work.output:
        (require_fit if work.is_first_reading else require_unchanged)(total)
    else:
        yield Message(0, Content.REPORT, pickle.dumps(total))


class _Carrier:
    """The rows of t1 travel beside their blocks, because a second reading might number them otherwise.

    So might a retried task. Each block therefore bears a stamp of the rows so far, which the finish checks.
    """

    def __init__(self, unit: int, receivers: int) -> None:
        self.unit, self.receivers = unit, receivers
        self.batches = self.checksum = 0
        self.waiting: list[Message] = []

    def carrying(self, batches: Iterable[Batch], plan: Plan, output: Output) -> Iterator[Batch]:
        for batch in batches:
            data = table_to_bytes(shown(batch, plan, output))
            self.batches, self.checksum = self.batches + 1, zlib.crc32(data, self.checksum)
            receiver = (self.unit + self.batches) % self.receivers
            self.waiting.append(Message(receiver, Content.ROWS, self._stamp() + data))
            yield batch

    def stamp_for(self, receiver: int) -> list[Message]:
        return [Message(receiver, Content.STAMP, self._stamp())] if self.batches else []

    def drain(self) -> list[Message]:
        messages, self.waiting = self.waiting, []
        return messages

    def _stamp(self) -> bytes:
        return _STAMP.pack(self.unit, self.batches, self.checksum)


def reduce_messages(messages: Iterable[Message], work: Work, receivers: int) -> Iterator[Message]:
    report, partials = Report(), []
    outbox: list[Message] = []

    def send(receiver: int, parcel: bytes) -> None:
        outbox.append(Message(receiver, Content.BLOCK, parcel))

    with gather((), work.plan) as store:
        for _, content, body in messages:
            if content == Content.BLOCK:
                store.put(from_parcel(body))
            elif content == Content.REPORT:
                report.add(pickle.loads(body))
            else:  # for the task that finishes its unit
                unit, _, _ = _STAMP.unpack_from(body)
                yield Message(unit % receivers, content, body)
        for partial in ReduceTask(work.plan, receivers).each_partition(store, send):
            partials.append(partial)
            yield from outbox
            outbox.clear()
    merged = merge(partials)
    if not work.output:
        yield Message(0, Content.REPORT, pickle.dumps(report))
        yield Message(0, Content.PARTIAL, pickle.dumps(merged))
    elif merged.groups:  # any receiver may hold a hot key's first row
        yield from (Message(receiver, Content.PARTIAL, pickle.dumps(merged)) for receiver in range(receivers))


class TableStore:
    """Serialised tables, each with a unit and a place in it."""

    def __init__(self, memory_bytes: int, scratch: str | None) -> None:
        self._store = Store(memory_bytes, scratch)
        self.close = self._store.close

    def put(self, unit: int, place: int, data: bytes | memoryview) -> None:
        self._store.put(
            Block.for_one(Role.BYTES, {"byte": np.frombuffer(data, np.uint8)}, unit << 32 | place)
        )

    def units(self) -> list[int]:
        return sorted({address >> 32 for address in self._store})

    def tables(self, unit: int) -> Iterator[pa.Table]:
        for address in sorted(address for address in self._store if address >> 32 == unit):
            yield table_from_bytes(self._store[address].gather(Role.BYTES)["byte"].data)


def finish_udf(rows: Iterable[pa.RecordBatch], work: Work, receivers: int) -> Iterator[pa.RecordBatch]:
    """Gives the rows of the answer; or if it is per group, messages for `merge_groups_udf`."""
    plan, output = work.plan, work.output
    assert output
    partials: defaultdict[int, list[Partial]] = defaultdict(list)
    carried, stamped = set[tuple[int, ...]](), set[tuple[int, ...]]()
    with (
        gather((), plan) as answers,
        closing(TableStore(plan.limits.store_bytes, plan.limits.scratch)) as tables,
    ):
        for receiver, content, body in from_batches(rows):
            if content == Content.BLOCK:
                answers.put(from_parcel(body))
            elif content == Content.PARTIAL:
                partials[receiver].append(pickle.loads(body))
            elif content == Content.STAMP:
                stamped.add(_STAMP.unpack_from(body))
            else:
                unit, place, _ = stamp = _STAMP.unpack_from(body)
                carried.add(stamp)
                tables.put(unit, place, memoryview(body)[_STAMP.size :])
        if not stamped <= carried:
            raise EngineError(
                "a retried task read t1's rows in another order; run again, or checkpoint t1 first"
            )
        # Every receiver was sent the same partials, and one task may stand for several receivers.
        for block in merge(next(iter(partials.values()), [])).hot_key_answers(plan):
            answers.put(block)
        for unit in tables.units():
            yield from finish_unit(tables.tables(unit), unit, plan, output, answers, receivers)


def finish_unit(
    shown: Iterable[pa.Table], unit: int, plan: Plan, output: Output, answers: Store, receivers: int
) -> Iterator[pa.RecordBatch]:
    for part in parts_of_unit(shown, unit, plan, output, answers):
        if isinstance(part, Block):
            parcels = to_parcels(part, part.addresses % receivers)
            yield from to_batches(Message(receiver, Content.BLOCK, parcel) for receiver, parcel in parcels)
        else:
            yield from _unnamed([part])


def merge_groups_udf(rows: Iterable[pa.RecordBatch], work: Work) -> Iterator[pa.RecordBatch]:
    assert work.output
    parcels = (message.body for message in from_batches(rows) if message.content == Content.BLOCK)
    yield from _unnamed(merge_all_groups(map(from_parcel, parcels), work.plan, work.output))


def _unnamed(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for table in tables:
        yield from table.rename_columns([f"c{n}" for n in range(table.num_columns)]).to_batches()


def to_bytes_udf(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """For a driver that writes a DataFrame to a file of its own."""
    return to_batches(Message(0, Content.ROWS, table_to_bytes(batch)) for batch in rows)


def from_bytes_udf(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _unnamed(table_from_bytes(blob) for batch in rows for blob in batch.column(0).to_pylist())
