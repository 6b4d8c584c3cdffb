"""Scan, count and finish as Arrow UDFs. Their rows are messages: a few large ones instead of millions."""

import os
import pickle
import struct
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.events import Events
from joincount_udfs.model.arrays import binary_of, table_from_bytes, table_to_bytes
from joincount_udfs.model.errors import EngineError
from joincount_udfs.model.report import Report
from joincount_udfs.read.reader import Batch
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.store import Store
from joincount_udfs.spark.feeds import Feed, Work, read_units
from joincount_udfs.steps.count import Partial, count, merge, split_key_pages
from joincount_udfs.steps.finish import require_unchanged, shown, with_matches
from joincount_udfs.steps.scan import scan
from joincount_udfs.steps.tasks import Send, gather, send_blocks, send_pages

COLUMNS = ["receiver", "kind", "body"]
MESSAGE_SCHEMA = "receiver int, kind int, body binary"
BLOCKS, REPORT, PARTIAL, ROWS, STAMP, FRAGMENT = range(6)
Message = tuple[int, int, Any]
_STAMP = struct.Struct("<3q")  # a unit, a block's place in it, and a checksum of the rows so far
_FRAGMENT = struct.Struct("<16s3i")  # its message's name and kind, its place, and how many there are


def scan_udf(rows: Iterable[Any], feed: Feed, work: Work, receivers: int) -> Iterator[Any]:
    messages = _scan(rows, feed, work, receivers)
    return to_batches(_fragments(messages, work.fragment_bytes) if work.fragment_bytes else messages)


def _fragments(messages: Iterable[Message], size: int) -> Iterator[Message]:
    for receiver, kind, body in messages:
        name, starts = os.urandom(16), range(0, len(body), size)
        for place, start in enumerate(starts):
            yield (
                receiver,
                FRAGMENT,
                _FRAGMENT.pack(name, kind, place, len(starts)) + body[start : start + size],
            )


def _whole(messages: Iterable[Message]) -> Iterator[Message]:
    unfinished: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
    for receiver, kind, body in messages:
        if kind == FRAGMENT:
            name, kind, place, total = _FRAGMENT.unpack_from(body)
            unfinished[name][place] = body[_FRAGMENT.size :]
            if len(unfinished[name]) < total:
                continue
            body = b"".join(map(unfinished.pop(name).__getitem__, range(total)))
        yield receiver, kind, body
    assert not unfinished


def count_udf(rows: Iterable[Any], work: Work, receivers: int) -> Iterator[Any]:
    return to_batches(count_messages(_whole(_from_batches(rows)), work, receivers))


def to_batches(messages: Iterable[Message]) -> Iterator[Any]:
    def batch() -> Any:
        columns = map(pa.array, zip(*gathered, strict=True), (pa.int32(), pa.int32(), pa.binary()))
        return pa.RecordBatch.from_arrays(list(columns), names=COLUMNS)

    gathered: list[Message] = []
    nbytes = 0
    for message in messages:
        gathered.append(message)
        nbytes += len(message[2])
        if nbytes > 1 << 20:
            yield batch()
            gathered, nbytes = [], 0
    if gathered:
        yield batch()


def _from_batches(rows: Iterable[Any]) -> Iterator[Message]:
    for batch in rows:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _into(outbox: list[Message]) -> Send:
    return lambda receiver, parcel: outbox.append((receiver, BLOCKS, parcel))


def _scan(rows: Iterable[Any], feed: Feed, work: Work, receivers: int) -> Iterator[Message]:
    total, started = Report(), time.process_time()
    outbox: list[Message] = []
    for unit, batches, report in read_units(rows, feed, work):
        stamps = [0]
        if work.output and unit.table == 0:
            batches = _sending_rows(batches, unit.number, work, receivers, outbox, stamps)
        for blocks in scan(batches, unit, work.plan, report):
            send_blocks(blocks, receivers, _into(outbox))
            if len(stamps) > 1:
                stamp = _STAMP.pack(unit.number, len(stamps) - 1, stamps[-1])
                outbox += [(receiver, STAMP, stamp) for receiver in {number % receivers for number in blocks}]
            yield from outbox
            outbox.clear()
        yield from outbox
        outbox.clear()
        if total.add(report).fault:
            break
    if work.output:
        require_unchanged(total)
    else:
        total.cpu_seconds = time.process_time() - started
        yield 0, REPORT, pickle.dumps(total)


def _sending_rows(
    batches: Iterable[Batch], unit: int, work: Work, receivers: int, outbox: list[Message], stamps: list[int]
) -> Iterator[Batch]:
    """The rows of t1 travel beside their events, because a second reading might number them otherwise."""
    assert work.output
    for batch in batches:
        data = table_to_bytes(shown(batch, work.plan, work.output))
        stamps.append(zlib.crc32(data, stamps[-1]))
        outbox.append(
            ((unit + len(stamps)) % receivers, ROWS, _STAMP.pack(unit, len(stamps) - 1, stamps[-1]) + data)
        )
        yield batch


def count_messages(messages: Iterable[Message], work: Work, receivers: int) -> Iterator[Message]:
    plan, report, partials = work.plan, Report(), []
    outbox: list[Message] = []

    def emit(pages: dict[int, Block]) -> None:
        send_pages(pages, receivers, _into(outbox))

    with gather((), plan) as store:
        for _, kind, body in messages:
            if kind == BLOCKS:
                store.put_parcel(body)
            elif kind == REPORT:
                report.add(pickle.loads(body))
            else:
                yield _STAMP.unpack_from(body)[0] % receivers, kind, body
        for number in list(store.partitions):
            partials.append(count(store.pop(number), number, plan, emit))
            yield from outbox
            outbox.clear()
    partial = merge(partials)
    if not work.output:
        yield 0, REPORT, pickle.dumps(report)
        yield 0, PARTIAL, pickle.dumps(partial)
    elif partial.split_keys:  # any receiver may hold such a key's first row
        yield from ((receiver, PARTIAL, pickle.dumps(partial)) for receiver in range(receivers))


def finish_udf(rows: Iterable[Any], work: Work) -> Iterator[Any]:
    plan = work.plan
    partials: dict[int, list[Partial]] = {}
    stamps: dict[int, set[tuple[int, ...]]] = {ROWS: set(), STAMP: set()}
    places: defaultdict[int, list[int]] = defaultdict(list)
    with gather((), plan) as answers, gather((), plan) as tables:
        for receiver, kind, body in _from_batches(rows):
            if kind == BLOCKS:
                answers.put_parcel(body)
            elif kind == PARTIAL:
                partials.setdefault(receiver, []).append(pickle.loads(body))
            else:
                unit, place, _ = stamp = _STAMP.unpack_from(body)
                stamps[kind].add(stamp)
                if kind == ROWS:
                    places[unit].append(place)
                    tables.put([(unit << 32 | place, _opaque(body))])
        if not stamps[STAMP] <= stamps[ROWS]:
            raise EngineError(
                "a retried task read t1's rows in another order; run again, or checkpoint t1 first"
            )
        answers.put(split_key_pages(merge(next(iter(partials.values()), [])).split_keys).items())
        for unit, its_places in places.items():
            parts = (_table_in(tables, unit << 32 | place) for place in sorted(its_places))
            for table in with_matches(parts, unit, plan, answers):
                yield from table.rename_columns([f"c{n}" for n in range(table.num_columns)]).to_batches()


def _opaque(body: bytes) -> Block:
    """Bytes as a block, so that a store can spill them."""
    content = np.frombuffer(body, np.uint8, offset=_STAMP.size)
    return Block(Events((), binary_of(np.array([0, len(content)]), content), np.zeros(1, np.uint8)), 0)


def _table_in(tables: Store, number: int) -> Any:
    (block,) = tables.pop(number)
    assert isinstance(block.events, Events)
    return table_from_bytes(block.events.values[0].as_py())


def to_bytes_udf(rows: Iterable[Any]) -> Iterator[Any]:
    """For a driver that writes a DataFrame to a file of its own."""
    return to_batches((0, ROWS, table_to_bytes(batch)) for batch in rows)
