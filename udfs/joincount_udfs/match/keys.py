"""Hashing keys, and numbering them. A hash only suggests: the keys themselves decide equality."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.match.sorting import distances
from joincount_udfs.model import short_text
from joincount_udfs.model.arrays import Array, Column, numbers_of, parts_of, pc
from joincount_udfs.model.columns import concatenate, take

_ODD = 0x9E3779B97F4A7C15
_LONG_BYTES = 1 << 10  # longer text is hashed a value at a time, which is quicker than many rounds of NumPy
_NUMBERING_SEED = 1000  # apart from the seeds that chose the partition


class KeyNumbers(NamedTuple):
    ids: Array  # equal exactly where the keys are
    size: int  # they are below this, and each is in use


def hash_keys(keys: Sequence[Column], seed: int = 0) -> Array:
    """A word for each row, of which the high bits are well mixed."""
    factors = _factors(seed)
    state = _weighed(keys[0], factors)
    state ^= state >> np.uint64(32)
    state *= factors[-1]
    for key in keys[1:]:
        state += _weighed(key, factors)
        state ^= state >> np.uint64(32)
        state *= factors[-1]
    return state


def share_of(hashes: Array, shares: int) -> Array:
    """A number below `shares` for each, in place."""
    hashes >>= np.uint64(32)
    hashes *= np.uint64(shares)
    hashes >>= np.uint64(32)
    return hashes


@lru_cache(maxsize=64)
def _factors(seed: int) -> Array:
    """Odd numbers that look random: one for each word of a text, and one to mix with."""
    powers = (pow(_ODD, 32 * seed + place + 1, 2**64) for place in range(short_text.MAX_WORDS + 1))
    return np.array([power ^ power >> 29 | 1 for power in powers], np.uint64)


def _weighed(key: Column, factors: Array) -> Array:
    """Text weighs the same in words of any width as in Arrow, since words of zeros add nothing."""
    if not isinstance(key, np.ndarray):
        return _weighed_text(key, factors)
    weighed: Array
    if key.ndim == 1:
        weighed = key.astype(np.int64, copy=False).view(np.uint64) * factors[0]
    elif key.shape[1] <= 2:
        weighed = key[:, 0] * factors[0]
        if key.shape[1] == 2:
            weighed += key[:, 1] * factors[1]
    else:
        weighed = key @ factors[: key.shape[1]]
    return weighed


def _weighed_text(text: pa.LargeBinaryArray, factors: Array) -> Array:
    """Every byte counts, a row of words at a time."""
    offsets, content = parts_of(text)
    step = short_text.MAX_BYTES
    starts, lengths = offsets[:-1], np.diff(offsets)
    state = _weighed(short_text.to_words(content, starts, np.minimum(lengths, step)), factors)
    places = np.arange(len(text))
    if len(long := np.flatnonzero(lengths > _LONG_BYTES)):
        ends = zip(starts[long].tolist(), offsets[long + 1].tolist(), strict=True)
        state[long] += np.array([zlib.crc32(content[start:stop].data) for start, stop in ends], np.uint64)
        lengths[long] = 0
    while (is_longer := lengths > step).any():
        places, starts, lengths = places[is_longer], starts[is_longer] + step, lengths[is_longer] - step
        rest = _weighed(short_text.to_words(content, starts, np.minimum(lengths, step)), factors)
        earlier = state[places]
        state[places] = (earlier ^ earlier >> np.uint64(32)) * factors[-1] + rest
    return state


def number_keys(keys: Sequence[Column], length: int) -> KeyNumbers:
    if not keys or not length:
        return KeyNumbers(np.zeros(length, np.intp), min(length, 1))
    columns = [
        key if isinstance(key, np.ndarray) else numbers_of(pc.dictionary_encode(key).indices) for key in keys
    ]
    if len(columns) == 1 and columns[0].ndim == 1:
        low, high = int(columns[0].min()), int(columns[0].max())
        if high - low < 8 * length:
            return _without_gaps(distances(columns[0], low).view(np.intp), high - low + 1)
    return _numbered_by_slots(columns, length)


def _numbered_by_slots(keys: list[Array], length: int) -> KeyNumbers:
    """Each row writes its place into the slot that its hash names, and one of them stays there.

    The rows whose key equals that row's take the slot's number. The others try again with another hash.
    """
    ids, size, places = None, 0, np.empty(0, np.intp)
    for seed in count(_NUMBERING_SEED):
        bits = length.bit_length()
        slots = (hash_keys(keys, seed) >> np.uint64(64 - bits)).view(np.intp)
        owners = np.empty(1 << bits, np.int32 if length < 2**31 else np.intp)
        owners[slots] = np.arange(length, dtype=owners.dtype)
        lost = np.flatnonzero(_differ(keys, owners.take(slots, mode="wrap").astype(np.intp)))
        found = _without_gaps(slots, len(owners))
        if ids is None:
            ids, places = found.ids, lost
        else:
            ids[places] = found.ids + size
            places = places.take(lost)
        size, length = size + found.size, len(lost)
        if not length:
            break
        keys = [take(key, lost) for key in keys]
    assert ids is not None
    return KeyNumbers(ids, size)


def _differ(keys: list[Array], others: Array) -> Array:
    """Whether each row's key differs from that of the row at `others`."""
    differs = np.zeros(len(others), bool)
    for key in keys:
        unequal = take(key, others) != key
        if key.ndim == 1:
            differs |= unequal
        elif key.shape[1] in (1, 2, 4, 8):  # a row of flags is then one number
            differs |= unequal.view(f"u{key.shape[1]}")[:, 0] != 0
        else:
            differs[np.flatnonzero(unequal) // key.shape[1]] = True
    return differs


def _without_gaps(slots: Array, size: int) -> KeyNumbers:
    is_used = np.zeros(size, bool)
    is_used[slots] = True
    used = np.flatnonzero(is_used)
    numbers = np.empty(size, np.intp)
    numbers[used] = np.arange(len(used))
    return KeyNumbers(numbers.take(slots, mode="wrap"), len(used))


def find_keys(keys: Sequence[Column], wanted: Sequence[Column]) -> Array:
    """The place of each key among the distinct `wanted`, or -1."""
    count = len(wanted[0])
    together = [concatenate(pair) for pair in zip(wanted, keys, strict=True)]
    ids, size = number_keys(together, count + len(keys[0]))
    places = np.full(size, -1)
    places[ids[:count]] = np.arange(count)
    return places.take(ids[count:])
