"""Every sort is NumPy's SIMD sort of 64-bit words, which is several times faster than its argsort."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.arrays import Array, Column, is_numeric, numbers_of, parts_of, pc, to_arrow

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HASHED_WORDS = 64  # of a long text's start; its length and last word count too
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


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
        low, key_bits = span(key) if is_numeric(key) else (0, 64)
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
    return numbers_of(pc.dictionary_encode(to_arrow(column) if is_numeric(column) else column).indices)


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
    state = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        _stir(state, key.astype(np.uint64) if is_numeric(key) else _hash_text(key))
    state *= _ODD
    return (state >> np.uint64(33)).astype(np.int32)


def _stir(state: Array, words: Array) -> None:
    state ^= words
    state *= _ODD
    state ^= state >> np.uint64(29)


def _hash_text(text: Column) -> Array:
    offsets, content = parts_of(text)
    padded = np.concatenate([content, np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(content) + 1, np.uint64, padded, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    shortest, longest = int(lengths.min(initial=2**62)), int(lengths.max(initial=0))
    state = lengths.astype(np.uint64) * _ODD
    for skip in range(0, min(longest, 8 * _HASHED_WORDS), 8):
        if shortest == longest:
            _stir(state, word_at[skip : len(content) : longest] & _MASKS[min(longest - skip, 8)])
        elif skip < shortest:
            _stir(state, word_at[starts + skip] & _MASKS.take(lengths - skip, mode="clip"))
        else:
            places = np.flatnonzero(lengths > skip)
            part = state[places]
            _stir(part, word_at[starts[places] + skip] & _MASKS.take(lengths[places] - skip, mode="clip"))
            state[places] = part
    if longest > 8 * _HASHED_WORDS:
        places = np.flatnonzero(lengths > 8 * _HASHED_WORDS)
        state[places] ^= word_at[offsets[1:][places] - 8]
    return state
