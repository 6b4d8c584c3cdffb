"""The rows that joincount gives Spark's shuffle: a few large messages instead of millions of rows.

A retried task has to write the same bytes, or Spark gives the job up. So no message holds a random name or a
timing, and a task whose output is shuffled again takes its input in a fixed order.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

import pyarrow as pa

MESSAGE_SCHEMA = "receiver int, content int, body binary"
_FRAGMENT = struct.Struct("<5i")  # its sender, its message's number and content, its place, and how many
_BATCH_BYTES = 1 << 20


class Content(IntEnum):
    BLOCK = 0
    REPORT = 1
    PARTIAL = 2
    ROWS = 3  # of t1, as they are to be shown
    STAMP = 4
    FRAGMENT = 5


class Message(NamedTuple):
    receiver: int
    content: int
    body: bytes


def in_fragments(messages: Iterable[Message], size: int, sender: int) -> Iterator[Message]:
    for number, (receiver, content, body) in enumerate(messages):
        starts = range(0, len(body), size)
        for place, start in enumerate(starts):
            header = _FRAGMENT.pack(sender, number, content, place, len(starts))
            yield Message(receiver, Content.FRAGMENT, header + body[start : start + size])


def to_batches(messages: Iterable[Message]) -> Iterator[pa.RecordBatch]:
    def batch() -> pa.RecordBatch:
        columns = map(pa.array, zip(*gathered, strict=True), (pa.int32(), pa.int32(), pa.binary()))
        return pa.RecordBatch.from_arrays(list(columns), names=Message._fields)

    gathered: list[Message] = []
    nbytes = 0
    for message in messages:
        gathered.append(message)
        nbytes += len(message.body)
        if nbytes > _BATCH_BYTES:
            yield batch()
            gathered, nbytes = [], 0
    if gathered:
        yield batch()


def from_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Message]:
    """With their fragments put together again."""
    unfinished: defaultdict[tuple[int, int], dict[int, bytes]] = defaultdict(dict)
    for batch in batches:
        for receiver, content, body in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            if content == Content.FRAGMENT:
                sender, number, content, place, total = _FRAGMENT.unpack_from(body)
                name = sender, number
                unfinished[name][place] = body[_FRAGMENT.size :]
                if len(unfinished[name]) < total:
                    continue
                fragments = unfinished.pop(name)
                body = b"".join(fragments[place] for place in range(total))
            yield Message(receiver, content, body)
    assert not unfinished
