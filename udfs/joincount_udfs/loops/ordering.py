"""Putting rows in order of key and value, round NumPy's sort of words; and finding places in that order."""

import cython
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN

Size = cython.typedef(cython.Py_ssize_t)
Word = cython.typedef(cython.ulonglong)
Integer = cython.typedef(cython.longlong)
Integers = cython.typedef(cython.const[cython.longlong][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
Words = cython.typedef(cython.const[cython.ulonglong][::1])
WordsOut = cython.typedef(cython.ulonglong[::1])
Places = cython.typedef(cython.const[cython.int][::1])
PlacesOut = cython.typedef(cython.int[::1])
Pointer = cython.typedef(cython.p_const_longlong)
SPARE_VALUES = 4  # that the searches may read past the last one
WORD_BITS = 61  # with the next bit set, words are ordinary doubles in the same order


def pack(
    ids: Places,
    values: Integers,
    lowest: Integer,
    id_shift: Word,
    dropped: Word,
    place_bits: Word,
    words: WordsOut,
) -> None:
    """A word is, from its high end: the key's id, the value less `lowest` and its `dropped` bits, the row."""
    assert len(ids) == len(values) == len(words) and max(id_shift, dropped, place_bits) < 64
    top: Word = 1 << WORD_BITS
    row: Size
    with cython.nogil:
        for row in range(ids.shape[0]):
            leading: Word = (cython.cast(Word, values[row]) - lowest) >> dropped
            words[row] = top | cython.cast(Word, ids[row]) << id_shift | leading << place_bits | row


def unpack(words: Words, place_bits: Word, values: Integers, order: PlacesOut, ordered: IntegersOut) -> bool:
    """From sorted words, the rows in order and ordered[n] = values[order[n]].

    Rows whose words tie are put right by insertion. That could take quadratic time, so after as many moves
    as there are rows it stops moving them, and the result is False.
    """
    assert len(words) == len(values) == len(order) == len(ordered)
    mask: Word = (cython.cast(Word, 1) << place_bits) - 1
    moves_left: Size = len(words)
    row: Size
    at: Size
    with cython.nogil:
        for row in range(words.shape[0]):
            value: Integer = values[words[row] & mask]
            at = row
            while at and words[at - 1] ^ words[row] <= mask and ordered[at - 1] > value and moves_left:
                order[at], ordered[at] = order[at - 1], ordered[at - 1]
                at, moves_left = at - 1, moves_left - 1
            order[at], ordered[at] = words[row] & mask, value
    return moves_left > 0 or len(words) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def shifted(value: Integer, shift: Integer) -> Integer:
    """It stops at the ends of int64."""
    lowest: Integer = INT64_MIN - min(shift, 0)
    highest: Integer = INT64_MAX - max(shift, 0)
    return min(max(value, lowest), highest) + shift


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def first_above(ordered: Pointer, place: Size, stop: Size, limit: Integer) -> Size:
    size: Size = stop - place
    while size:
        half: Size = size >> 1
        place += (size - half) * (ordered[place + half] <= limit)
        size = half
    return place


def bisect(
    ordered: Integers,
    key_starts: Places,
    ids: Places,
    wanted: Integers,
    shift: Integer,
    after_equal: cython.bint,
    found: PlacesOut,
) -> None:
    """For each row, where `wanted + shift` would go among its key's values: before its equals, or after them.

    64 rows bisect in step and without branches, so that their loads overlap. If they have one key, they start
    from the places of their least and greatest, which are close where the rows are nearly in order.
    """
    assert len(ids) == len(wanted) == len(found) and key_starts[len(key_starts) - 1] < len(ordered)
    places, stops = cython.declare(cython.Py_ssize_t[64]), cython.declare(cython.Py_ssize_t[64])
    limits = cython.declare(cython.longlong[64])  # the values up to this one come before
    values: Pointer = cython.address(ordered[0])
    first: Size
    row: Size
    with cython.nogil:
        for first in range(0, ids.shape[0], 64):
            rows: Size = min(64, ids.shape[0] - first)
            longest: Size = 0
            other_keys: Size = 0
            for row in range(rows):
                key: Size = ids[first + row]
                limit: Integer = shifted(wanted[first + row], shift)
                is_first: cython.bint = not after_equal and limit == INT64_MIN
                places[row], stops[row] = key_starts[key], key_starts[key + 1 - is_first]
                limits[row] = limit - (not after_equal) + is_first
                longest |= stops[row] - places[row]
                other_keys |= (key ^ ids[first]) | is_first
            if not other_keys:
                least: Integer = INT64_MAX
                greatest: Integer = INT64_MIN
                for row in range(rows):
                    least, greatest = min(least, limits[row]), max(greatest, limits[row])
                start: Size = first_above(values, places[0], stops[0], least)
                longest = first_above(values, start, stops[0], greatest) - start
                for row in range(rows):
                    places[row] = start
            while longest:
                step: Size = longest - (longest >> 1)
                for row in range(rows):
                    probe: Size = min(places[row] + step, stops[row])
                    places[row] += (probe - places[row]) & -cython.cast(
                        Size, values[probe - (probe > 0)] <= limits[row]
                    )
                longest >>= 1
            for row in range(rows):
                found[first + row] = places[row]


def sweep(
    ordered: Integers,
    key_starts: Places,
    ids: Places,
    wanted: Integers,
    shift: Integer,
    after_equal: cython.bint,
    found: PlacesOut,
) -> None:
    """What `bisect` gives, for rows that are in order of key and wanted value. Each goes on from the last."""
    assert len(ids) == len(wanted) == len(found)
    assert key_starts[len(key_starts) - 1] + SPARE_VALUES <= len(ordered)
    place: Size = 0
    row: Size
    with cython.nogil:
        for row in range(ids.shape[0]):
            limit: Integer = shifted(wanted[row], shift)
            is_first: cython.bint = not after_equal and limit == INT64_MIN
            stop: Size = key_starts[ids[row] + 1 - is_first]
            limit -= (not after_equal) - is_first
            place = max(place, key_starts[ids[row]])
            while True:  # four at a time, without branches; the next key's values are masked
                step: Size = (
                    ((ordered[place] <= limit) & (place < stop))
                    + ((ordered[place + 1] <= limit) & (place + 1 < stop))
                    + ((ordered[place + 2] <= limit) & (place + 2 < stop))
                    + ((ordered[place + 3] <= limit) & (place + 3 < stop))
                )
                place += step
                if step < 4:
                    break
            found[row] = place


def tally(words: Words, key_shift: Word, t2_bit: Word) -> tuple:
    """For sorted words of a key, a value and one bit for the table: the pairs of a row of t1 and an earlier
    row of t2 with its key; the first key's rows of t1; and the last key's rows of t2.
    """
    assert 0 < len(words) < 2**32 and key_shift > 0
    key_mask: Word = ~cython.cast(Word, 0) << key_shift if key_shift < 64 else 0
    first_key: Word = words[0] & key_mask
    key: Word = first_key
    pairs: Word = 0
    first_t1_rows: Word = 0
    t2_rows: Word = 0
    row: Size
    with cython.nogil:
        for row in range(words.shape[0]):
            is_t1: Word = (words[row] ^ t2_bit) & 1
            t2_rows &= -cython.cast(Word, words[row] & key_mask == key)
            key = words[row] & key_mask
            pairs += t2_rows & -is_t1
            first_t1_rows += is_t1 & (key == first_key)
            t2_rows += 1 - is_t1
    return pairs, first_t1_rows, t2_rows
