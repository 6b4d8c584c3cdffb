"""A block is what one scan has for one partition. This is also its form on disk and on the wire."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from joincount_udfs.encode.events import Events
from joincount_udfs.model.arrays import binary_of, is_numeric, parts_of
from joincount_udfs.shuffle.packing import Packed, Packing


class Block(NamedTuple):
    events: Events | Packed
    table: int
    carry: int = 0  # what the scan's events in earlier partitions offer to this partition's first key


_HEADER = struct.Struct("<4q")
_PACKING = struct.Struct("<7q")
_COLUMN = struct.Struct("<2q")
_FRAME = struct.Struct("<2q")
_PACKED = -1
_ABSENT, _TEXT = 0, -1
_DTYPES = {1: np.uint8, 4: np.int32, 8: np.int64}


def to_buffers(block: Block) -> list[Any]:
    """Every buffer is padded to 8 bytes, so that `from_bytes` makes aligned arrays without a copy."""
    events = block.events
    keys = _PACKED if isinstance(events, Packed) else len(events.keys)
    buffers: list[Any] = [_HEADER.pack(block.table, block.carry, events.length, keys)]
    if isinstance(events, Packed):
        first, numbers = 0, events.words
        if numbers.itemsize == 8 and events.length and numbers[-1] - numbers[0] < events.length << 29:
            steps = np.diff(numbers, prepend=numbers[:1])  # between sorted words, and often half as wide
            first, numbers = (
                (numbers.item(0), steps.astype(np.uint32)) if steps.max() < 2**32 else (0, numbers)
            )
        data = numbers.data.cast("B") if events.length else b""
        return [
            *buffers,
            _PACKING.pack(numbers.itemsize, first, *events.packing),
            data,
            bytes(-len(data) % 8),
        ]
    for column in (*events.keys, *events[1:]):
        parts = [] if column is None else [column] if is_numeric(column) else parts_of(column)
        size = sum(part.nbytes for part in parts)
        form = _ABSENT if column is None else _form_of(column)
        buffers += [_COLUMN.pack(form, size), *(part.tobytes() for part in parts), bytes(-size % 8)]
    return buffers


def _form_of(column: Any) -> int:
    """An integer's bytes; or below zero, text in Arrow or in so many words."""
    if not is_numeric(column):
        return _TEXT
    return int(column.itemsize if column.ndim == 1 else _TEXT - column.shape[1])


def from_bytes(data: Any) -> Block:
    table, carry, length, keys = _HEADER.unpack_from(data)
    place = _HEADER.size
    if keys == _PACKED:
        width, first, *extremes = _PACKING.unpack_from(data, place)
        packing, words = Packing(*extremes), np.frombuffer(data, f"u{width}", length, place + _PACKING.size)
        if words.dtype != packing.dtype:
            words = np.cumsum(words, dtype=np.uint64)
            words += np.uint64(first)
        return Block(Packed(words, packing), table, carry)
    columns: list[Any] = []
    for _ in range(keys + len(Events._fields) - 1):
        form, size = _COLUMN.unpack_from(data, place)
        place += _COLUMN.size
        if form == _TEXT:
            offsets = np.frombuffer(data, np.int64, length + 1, place)
            columns.append(
                binary_of(offsets, np.frombuffer(data, np.uint8, offsets[-1], place + offsets.nbytes))
            )
        elif form < _TEXT:
            columns.append(np.frombuffer(data, np.uint64, size // 8, place).reshape(length, _TEXT - form))
        else:
            columns.append(None if form == _ABSENT else np.frombuffer(data, _DTYPES[form], length, place))
        place += size + -size % 8
    return Block(Events(tuple(columns[:keys]), *columns[keys:]), table, carry)


def to_parcel(blocks: Iterable[tuple[int, Block]]) -> bytes:
    """Numbered blocks as one string of bytes. Parcels may be joined end to end."""
    buffers = []
    for number, block in blocks:
        body = to_buffers(block)
        buffers += [_FRAME.pack(number, sum(map(len, body))), *body]
    return b"".join(buffers)


def from_parcel(parcel: Any) -> Iterator[tuple[int, Block]]:
    view, place = memoryview(parcel).cast("B") if len(parcel) else memoryview(b""), 0
    while place < len(view):
        number, size = _FRAME.unpack_from(view, place)
        place += _FRAME.size + size
        yield number, from_bytes(view[place - size : place])
