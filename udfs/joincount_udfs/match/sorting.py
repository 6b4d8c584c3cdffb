"""Rows in order of key and value. NumPy sorts 64-bit words several times faster than it finds an order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.keys import Groups
from joincount_udfs.loops import moving, ordering
from joincount_udfs.model.arrays import (
    HIGHEST_VALUE,
    LOWEST_VALUE,
    Array,
    Column,
    as_int64,
    bytes_of,
    empty,
    numbers_of,
    pc,
)
from joincount_udfs.model.columns import take


class Sorted(NamedTuple):
    rows: Array  # in order
    values: Array  # theirs


def sort_rows(keys: Groups, values: Array) -> Sorted:
    """A word holds a row's key, as many leading bits of its value as fit, and its place."""
    length, values = len(values), as_int64(values)
    ordered = Sorted(np.empty(length, np.int32), np.empty(length, np.int64))
    if not length:
        return ordered
    near, low, high = _without_open_ends(values)
    place_bits, id_shift = length.bit_length(), ordering.WORD_BITS - keys.size.bit_length()
    dropped = max((high - low).bit_length() - (id_shift - place_bits), 0)
    words = np.empty(length, np.uint64)
    ordering.pack(keys.ids, near, low, id_shift, dropped, place_bits, words)
    words.view(np.float64).sort()  # doubles sort faster than integers without AVX-512
    if not ordering.unpack(words, place_bits, values, *ordered):  # too many differ only in the dropped bits
        by_value = values.argsort()
        their_keys = Groups(keys.ids.take(by_value), keys.size)
        ordered.rows[their_keys.places(their_keys.starts())] = by_value
        ordered.values[:] = values.take(ordered.rows)
    return ordered


def _without_open_ends(values: Array) -> tuple[Array, int, int]:
    """Those would leave few bits to tell all other values apart. With the least and the greatest."""
    low, high = int(values.min()), int(values.max())
    if low < LOWEST_VALUE or high > HIGHEST_VALUE:
        real = values[(values >= LOWEST_VALUE) & (values <= HIGHEST_VALUE)]
        if len(real):
            low, high = int(real.min()) - 1, int(real.max()) + 1
            values = values.clip(low, high)
    return values, low, high


def ranked(values: pa.LargeBinaryArray) -> tuple[Array, pa.LargeBinaryArray]:
    """Each value's place among the distinct values, and those in order."""
    encoded = pc.dictionary_encode(values)
    order = pc.sort_indices(encoded.dictionary)
    rank = np.empty(len(order), np.int64)
    rank[numbers_of(order)] = np.arange(len(rank))
    return rank.take(numbers_of(encoded.indices)), encoded.dictionary.take(order)


def as_integers(columns: Sequence[Column]) -> list[Array]:
    """Columns of one type as int64s that compare with each other as the values do."""
    if isinstance(columns[0], np.ndarray):
        return list(map(as_int64, columns))
    ranks, _ = ranked(pa.concat_arrays(columns))
    return np.split(ranks, np.cumsum([len(column) for column in columns[:-1]], dtype=int))


def inverse(order: Array) -> Array:
    return put_back(np.arange(len(order), dtype=np.int32), order)


def put_back(column: Column, places: Array) -> Column:
    """Each row at its place."""
    if not isinstance(column, np.ndarray):
        return take(column, inverse(places))
    moved = empty(column.shape, column.dtype)
    moving.scatter(bytes_of(column), column[:1].nbytes, places, bytes_of(moved))
    return moved
