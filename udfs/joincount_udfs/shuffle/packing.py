"""Events whose key, value and tag fit one 64-bit word together: the fast path."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from joincount_udfs.encode.events import Events
from joincount_udfs.model.arrays import Array, empty, is_numeric

PIECE = 1 << 16  # rows that stay in a core's cache between two NumPy calls


class Packing(NamedTuple):
    """Made from the true extremes of the events it packs, never from a sample."""

    key_low: int
    key_high: int
    value_low: int
    value_high: int
    tag_bits: int

    @property
    def key_shift(self) -> int:
        return (self.value_high - self.value_low).bit_length() + self.tag_bits

    @property
    def bits(self) -> int:
        return (self.key_high - self.key_low).bit_length() + self.key_shift

    @property
    def dtype(self) -> Any:
        """Half the width sorts twice as fast."""
        return np.uint32 if self.bits <= 32 and self.key_shift < 32 else np.uint64

    @property
    def origin(self) -> int:
        return (self.key_low << self.key_shift) + (self.value_low << self.tag_bits)


class Packed(NamedTuple):
    words: Array
    packing: Packing

    @property
    def length(self) -> int:
        return len(self.words)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes

    def slice(self, start: int, stop: int) -> "Packed":
        return Packed(self.words[start:stop], self.packing)

    def take(self, places: Array) -> Events:
        return Packed(self.words.take(places), self.packing).unpack()

    def unpack(self) -> Events:
        packing, words = self.packing, self.words.astype(np.int64)
        values = ((words & ((1 << packing.key_shift) - 1)) >> packing.tag_bits) + packing.value_low
        tags = words.astype(np.uint8) & ((1 << packing.tag_bits) - 1)
        return Events(((words >> packing.key_shift) + packing.key_low,), values, tags)

    def locate(self, leads: Array, values: Array | None = None, tags: Array | None = None) -> Array:
        """How many of the sorted words come before each (lead, value, tag), or before each lead."""
        low, high, value_low, value_high, tag_bits = self.packing
        leads, shift = leads.astype(np.int64), self.packing.key_shift
        words = (leads.clip(low, high) - low).view(np.uint64) << np.uint64(shift)
        if values is not None and tags is not None:
            values = values.astype(np.int64)
            inside = ((values.clip(value_low, value_high) - value_low) << tag_bits).view(np.uint64) + tags
            words += np.where(
                values < value_low, 0, np.where(values > value_high, np.uint64(1 << shift), inside)
            )
        is_past = (leads > high) | (words > np.iinfo(self.words.dtype).max)
        places = np.where(is_past, len(self.words), self.words.searchsorted(words.astype(self.words.dtype)))
        return np.where(leads < low, 0, places)


def unpacked(events: Events | Packed) -> Events:
    return events.unpack() if isinstance(events, Packed) else events


def pack(parts: Sequence[Events], leads: Sequence[Array], tag_bits: int) -> Packed | None:
    """The events as sorted words, with `leads` for their keys, if they fit."""
    if not is_numeric(parts[0].values):
        return None
    extremes = [
        (int(lead.min()), int(lead.max()), int(part.values.min()), int(part.values.max()))
        for part, lead in zip(parts, leads, strict=True)
    ]
    packing = _covering(extremes, tag_bits)
    if packing.bits > 63:
        return None
    dtype = packing.dtype
    words, spare, filled = empty((sum(part.length for part in parts),), dtype), np.empty(PIECE, dtype), 0
    for part, lead in zip(parts, leads, strict=True):
        for start in range(0, part.length, PIECE):
            piece = slice(start, start + PIECE)
            target = words[filled : filled + len(lead[piece])]
            low_bits = spare[: len(target)]
            # Each step may wrap round; the sum cannot.
            np.left_shift(part.values[piece], dtype(tag_bits), out=low_bits, dtype=dtype, casting="unsafe")
            low_bits += part.tags[piece]
            low_bits -= _wrapped(packing.origin, dtype)
            np.left_shift(lead[piece], dtype(packing.key_shift), out=target, dtype=dtype, casting="unsafe")
            target += low_bits
            filled += len(target)
    words.sort()
    return Packed(words, packing)


def _wrapped(number: int, dtype: Any) -> Any:
    return dtype(number & (0xFFFFFFFF if dtype is np.uint32 else 0xFFFFFFFFFFFFFFFF))


def merge_packed(parts: Sequence[Packed]) -> Packed | None:
    """Sorted runs, each in its own packing, as one sorted run, if they fit one packing."""
    extremes = []
    for words, own in parts:
        first, last = (own.key_low + (words.item(end) >> own.key_shift) for end in (0, -1))
        extremes.append((first, last, own.value_low, own.value_high))
    packing = _covering(extremes, parts[0].packing.tag_bits)
    if packing.bits > 63:
        return None
    shift, origin, dtype = packing.key_shift, packing.origin, packing.dtype
    merged, filled = empty((sum(part.length for part in parts),), dtype), 0
    for words, own in parts:
        target = merged[filled : filled + len(words)]
        filled += len(words)
        move = (own.key_low << shift) + (own.value_low << own.tag_bits) - origin
        np.add(words, _wrapped(move, dtype), out=target, dtype=dtype, casting="unsafe")
        if own.key_shift != shift:
            target += (words >> own.key_shift).astype(dtype) * dtype((1 << shift) - (1 << own.key_shift))
    merged.sort()
    return Packed(merged, packing)


def _covering(extremes: list[tuple[int, int, int, int]], tag_bits: int) -> Packing:
    key_lows, key_highs, value_lows, value_highs = zip(*extremes, strict=True)
    return Packing(min(key_lows), max(key_highs), min(value_lows), max(value_highs), tag_bits)
