"""Every sort is NumPy's SIMD sort of 64-bit words, which is several times faster than its argsort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.model import short_text
from joincount_udfs.model.arrays import Array, Column, is_numeric, numbers_of, parts_of, pc, to_arrow

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HASHED_WORDS = 64  # of a long text's end; its start counts too


def span(column: Array) -> tuple[int, int]:
    """The least value, and the bits that the distance from it takes."""
    low = int(column.min())
    return low, (int(column.max()) - low).bit_length()


def distances(column: Array, low: int) -> Array:
    return np.subtract(column, np.uint64(low % 2**64), dtype=np.uint64, casting="unsafe")


def sort_order(columns: Sequence[Array]) -> Array:
    """The order of rows by several integer columns.

    As many leading bits as fit go in one word with the row's number. The few rows that then tie are sorted
    again by the bits that were left out.
    """
    length = len(columns[0])
    if length < 2:
        return np.arange(length)
    number_bits = (length - 1).bit_length()
    room, words, left_out = 64 - number_bits, np.arange(length, dtype=np.uint64), []
    for column in columns:
        low, bits = span(column)
        dropped = max(bits - room, 0)
        if dropped:
            left_out.append((column, low, dropped))
        if bits > dropped:
            room -= bits - dropped
            part = distances(column, low)
            if dropped:
                part >>= np.uint64(dropped)
            part <<= np.uint64(room + number_bits)
            words |= part
    words.sort()
    order = (words & np.uint64((1 << number_bits) - 1)).view(np.int64)
    if left_out:
        words >>= np.uint64(number_bits)
        _break_ties(order, words[1:] == words[:-1], left_out)
    return order


def rough_order(column: Array) -> tuple[Array, Array, int, int]:
    """The order by leading bits alone, in 32-bit words, which sort twice as fast.

    Also those bits in order, and the least value and the shift that gave them.
    """
    number_bits = (len(column) - 1).bit_length()
    dtype: Any = np.uint32 if number_bits <= 22 else np.uint64
    low, bits = span(column)
    shift = max(bits + number_bits - 8 * np.dtype(dtype).itemsize, 0)
    words: Array = (distances(column, low) >> np.uint64(shift)).astype(dtype, copy=False)
    words <<= dtype(number_bits)
    words |= np.arange(len(column), dtype=dtype)
    words.sort()
    order = np.bitwise_and(words, dtype((1 << number_bits) - 1), dtype=np.int64, casting="unsafe")
    words >>= dtype(number_bits)
    return order, words, low, shift


def _break_ties(order: Array, ties_next: Array, left_out: list[tuple[Array, int, int]]) -> None:
    pairs = np.flatnonzero(ties_next)
    first, second = order.take(pairs), order.take(pairs + 1)
    if all((column.take(first) == column.take(second)).all() for column, _, _ in left_out):
        return
    is_tied, continues = np.zeros(len(order), bool), np.zeros(len(order), bool)
    is_tied[:-1] = continues[1:] = ties_next
    places = np.flatnonzero(is_tied | continues)
    rows = order.take(places)
    rests = [distances(column.take(rows), low) & np.uint64((1 << bits) - 1) for column, low, bits in left_out]
    order[places] = rows.take(sort_order([np.cumsum(~continues.take(places)), *rests]))


def dense_ids(keys: Sequence[Column], length: int) -> Array:
    """Small numbers that are equal exactly where the keys are."""
    ids: Array = np.zeros(length, np.int32)
    bits = 0
    enough = length.bit_length() + 2
    for key in keys if length else ():
        low, key_bits = span(key) if is_numeric(key) and key.ndim == 1 else (0, 64)
        if key_bits > enough:
            key = _numbered(key)
            low, key_bits = span(key)
        if bits + key_bits > 62:
            ids = _numbered(ids)
            bits = span(ids)[1]
        part = distances(key, low).view(np.int64)
        ids, bits = (part | (ids.astype(np.int64) << key_bits) if bits else part), bits + key_bits
    return ids if bits <= enough else _numbered(ids)


def _numbered(column: Column) -> Array:
    if is_numeric(column):
        is_one_word = column.ndim == 1 or column.shape[1] == 1
        column = (
            to_arrow(column.ravel()) if is_one_word else to_arrow(column, None, pa.binary(column[0].nbytes))
        )
    return numbers_of(pc.dictionary_encode(column).indices)


def ranks(values: Column) -> Array:
    """Integers in the order of the values."""
    if is_numeric(values):
        return values  # type: ignore[no-any-return]
    encoded = pc.dictionary_encode(values)
    rank = np.empty(len(encoded.dictionary), np.int64)
    rank[numbers_of(pc.sort_indices(encoded.dictionary))] = np.arange(len(rank))
    return rank.take(numbers_of(encoded.indices))


def hash_keys(keys: Sequence[Column]) -> Array:
    """31 bits that only route: the keys themselves decide equality."""
    state = _hash(keys[0]) * _ODD
    for key in keys[1:]:
        state ^= state >> np.uint64(29)
        state += _hash(key)
        state *= _ODD
    state >>= np.uint64(33)
    return state.astype(np.int32)


def _hash(key: Column) -> Array:
    """Text hashes alike in words of any width and in Arrow, since words of zeros add nothing."""
    if not is_numeric(key):
        offsets, content = parts_of(key)
        return np.asarray(_hash(short_text.to_words(offsets, content)) + _hash_of_tails(offsets, content))
    if key.ndim == 1:
        return np.asarray(key.astype(np.uint64))
    state = key[:, 0] * _ODD
    state ^= state >> np.uint64(32)
    for place in range(1, key.shape[1]):
        state += _mixed(key[:, place], place)
    return np.asarray(state)


def _mixed(words: Array, place: int) -> Array:
    mixed: Array = words * np.uint64(pow(int(_ODD), place + 1, 2**64))
    mixed ^= mixed >> np.uint64(32)
    return mixed


def _hash_of_tails(offsets: Array, content: Array) -> Array:
    """Of what short text has no room for, word by word from the end."""
    state = np.zeros(len(offsets) - 1, np.uint64)
    word_at = np.ndarray(max(len(content) - 7, 0), np.uint64, content, strides=(1,))
    lengths = np.diff(offsets)
    places = np.arange(len(lengths))
    for word in range(_HASHED_WORDS):
        places = places[lengths[places] > short_text.MAX_BYTES + 8 * word]
        if not len(places):
            break
        state[places] += _mixed(word_at[offsets[1:][places] - 8 * word - 8], short_text.MAX_WORDS + word)
    return state
