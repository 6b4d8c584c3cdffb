"""Every sort is NumPy's SIMD sort of 64-bit words, which is several times faster than its argsort."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import HIGHEST_VALUE, LOWEST_VALUE, Array, Column, numbers_of, pc


class _Cropped(NamedTuple):
    """A column whose low bits found no room in the word."""

    column: Array
    low: int
    bits: int


def span(column: Array) -> tuple[int, int]:
    """The least value, and the bits that the distance from it takes."""
    low = int(column.min())
    return low, (int(column.max()) - low).bit_length()


def distances(column: Array, low: int) -> Array:
    """`column - low` as unsigned words, which hold it even where it overflows int64."""
    if column.itemsize == 8:
        return column.view(np.uint64) - np.uint64(low % 2**64)
    return np.subtract(column, low, dtype=np.int64).view(np.uint64)


def sort_order(columns: Sequence[Array]) -> Array:
    """The stable order of rows by several integer columns.

    As many leading bits as fit go in one word with the row's place. The few rows that then tie are sorted
    again by the bits that were left out.
    """
    length = len(columns[0])
    if length < 2:
        return np.arange(length)
    place_bits = (length - 1).bit_length()
    room, words, cropped = 64 - place_bits, np.arange(length, dtype=np.uint64), []
    for column in columns:
        low, bits = span(column)
        dropped = max(bits - room, 0)
        if dropped:
            cropped.append(_Cropped(column, low, dropped))
        if bits > dropped:
            room -= bits - dropped
            part = distances(column, low)
            if dropped:
                part >>= np.uint64(dropped)
            part <<= np.uint64(room + place_bits)
            words |= part
    words.sort()
    order = (words & np.uint64((1 << place_bits) - 1)).view(np.int64)
    if cropped:
        words >>= np.uint64(place_bits)
        _break_ties(order, words[1:] == words[:-1], cropped)
    return order


def _break_ties(order: Array, ties_next: Array, cropped: list[_Cropped]) -> None:
    pairs = np.flatnonzero(ties_next)
    first, second = order.take(pairs), order.take(pairs + 1)
    if all((part.column.take(first) == part.column.take(second)).all() for part in cropped):
        return
    is_tied, continues = np.zeros(len(order), bool), np.zeros(len(order), bool)
    is_tied[:-1] = continues[1:] = ties_next
    places = np.flatnonzero(is_tied | continues)
    rows = order.take(places)
    runs = np.cumsum(~continues.take(places))
    rests = [distances(part.column.take(rows), part.low) & np.uint64(2**part.bits - 1) for part in cropped]
    order[places] = rows.take(sort_order([runs, *rests]))


def ranked(values: pa.LargeBinaryArray) -> tuple[Array, pa.LargeBinaryArray]:
    """Each value's place among the distinct values, and those in order."""
    encoded = pc.dictionary_encode(values)
    order = pc.sort_indices(encoded.dictionary)
    rank = np.empty(len(order), np.int64)
    rank[numbers_of(order)] = np.arange(len(rank))
    return rank.take(numbers_of(encoded.indices)), encoded.dictionary.take(order)


def as_integers(columns: Sequence[Column]) -> list[Array]:
    """Columns of one type as integers that compare with each other as the values do."""
    if isinstance(columns[0], np.ndarray):
        return list(columns)
    ranks, _ = ranked(pa.concat_arrays(columns))
    return np.split(ranks, np.cumsum([len(column) for column in columns[:-1]], dtype=int))


def drawn_in(columns: Sequence[Array]) -> list[Array]:
    """t2's values, and then bounds on them, which compare as before but without the far values of open ends.

    Those would leave few bits of a word, and few buckets, to tell all the other values apart.
    """
    values = columns[0]
    if values.dtype != np.int64 or not len(values):
        return list(columns)
    lowest, highest = int(values.min()), int(values.max())
    if lowest >= LOWEST_VALUE and highest <= HIGHEST_VALUE:
        return list(columns)
    usual = values[(values >= LOWEST_VALUE) & (values <= HIGHEST_VALUE)]
    low, high = (int(usual.min()) - 1, int(usual.max()) + 1) if len(usual) else (0, 0)
    if low < LOWEST_VALUE or high > HIGHEST_VALUE:
        return list(columns)

    def nearer(column: Array) -> Array:
        column = column.astype(np.int64, copy=False)
        beyond = column - column.clip(LOWEST_VALUE, HIGHEST_VALUE)
        moved: Array = column.clip(low, high) + beyond
        return moved

    return list(map(nearer, columns))
