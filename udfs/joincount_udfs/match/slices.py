"""With t2 sorted by key and value, the matches of a row of t1 are one slice of it. This finds the ends."""

import math
from typing import NamedTuple

import numpy as np

from joincount_udfs.model.arrays import Array

_SEARCHED_AT_ONCE = 100_000  # their working arrays stay in a core's cache
_ZONE_BITS = 12  # those of a double's sign and exponent
_MOST_KEYS_WITH_ZONES = 16
_STEPS_WORTH_A_LOOK, _LOOK_STRIDE = 4, 256


class Slices(NamedTuple):
    starts: Array
    stops: Array  # never below the start


class Keys(NamedTuple):
    """Where the buckets of some rows' keys are."""

    ids: Array
    first_buckets: Array
    shifts: Array  # from a value's distance above the lowest to its bucket


class SortedValues:
    """The values of many keys, in order of key and then of value, with an index to search them by.

    `np.searchsorted` would need the searches sorted too, and still takes twice as long. Here each key has a
    few buckets for each of its rows, of equal width. A search looks its bucket up, and bisects what is in it.

    Where a few keys have values that bunch, as doubles round zero do, their range is first cut into equal
    *zones*, and each zone of a key gets buckets for its own rows.
    """

    def __init__(
        self, ids: Array, values: Array, keys: int, order: Array | None = None, buckets_a_row: int = 1
    ) -> None:
        """`ids` are below `keys`. `order` sorts the rows, unless they are sorted already."""
        self._low, self._high, is_bunched = _usual_range(values)
        values = values.astype(np.int64, copy=False)
        value_bits = (self._high - self._low).bit_length()
        has_zones = is_bunched and value_bits > _ZONE_BITS and keys <= _MOST_KEYS_WITH_ZONES
        self._zone_bits = _ZONE_BITS if has_zones else 0
        self._bits_in_zone = value_bits - self._zone_bits
        zones = self._zones(ids, self._distances(values)) if has_zones else ids
        zone_rows = (
            np.bincount(zones, minlength=keys << self._zone_bits)
            if keys > 1 or has_zones
            else np.full(keys, len(ids))
        )
        self.key_starts = starts_of(zone_rows)[:: 1 << self._zone_bits]  # and the end of the last
        bucket_bits = np.minimum(bit_lengths(zone_rows * buckets_a_row), self._bits_in_zone)
        self._first_buckets = starts_of(1 << bucket_bits)
        self._shifts = (self._bits_in_zone - bucket_bits).view(np.uint64)
        self.own_keys = self.keys(ids)
        buckets = self._buckets(self.own_keys, slice(None), values)
        self._starts = starts_of(np.bincount(buckets, minlength=self._first_buckets[-1]))
        # One spare value comes first, so that the value before any place can be taken.
        self._before = np.empty(len(values) + 1, np.int64)
        if order is None:
            self._before[1:] = values
        else:
            values.take(order, out=self._before[1:], mode="wrap")

    def keys(self, ids: Array) -> Keys:
        if self._zone_bits or len(self._shifts) == 1:  # there is nothing to look up yet, or only one thing
            return Keys(
                ids, *(np.broadcast_to(table[0], len(ids)) for table in (self._first_buckets, self._shifts))
            )
        return self._looked_up(ids)

    def _looked_up(self, ids: Array) -> Keys:
        return Keys(ids, self._first_buckets.take(ids, mode="wrap"), self._shifts.take(ids, mode="wrap"))

    def _distances(self, values: Array) -> Array:
        distances: Array = values.clip(self._low, self._high).view(np.uint64)
        distances -= np.uint64(self._low % 2**64)
        return distances

    def _zones(self, ids: Array, distances: Array) -> Array:
        zones: Array = (distances >> np.uint64(self._bits_in_zone)).view(np.intp)
        zones += ids << self._zone_bits
        return zones

    def _buckets(self, keys: Keys, some: slice, values: Array) -> Array:
        """`values` are those of the rows `some`."""
        buckets = self._distances(values)
        if self._zone_bits:
            keys, some = self._looked_up(self._zones(keys.ids[some], buckets)), slice(None)
            buckets &= np.uint64((1 << self._bits_in_zone) - 1)
        buckets >>= keys.shifts[some]
        buckets = buckets.view(np.intp)
        buckets += keys.first_buckets[some]
        return buckets

    def search(self, keys: Keys, values: Array, after_equal: bool) -> Array:
        """Where each (key, value) would go: before the rows that equal it, or after them."""
        found = np.empty(len(values), np.intp)
        pieces = math.ceil(len(values) / _SEARCHED_AT_ONCE)
        for piece in range(pieces):
            some = slice(len(values) * piece // pieces, len(values) * (piece + 1) // pieces)
            wanted = values[some].astype(np.int64, copy=False)
            buckets = self._buckets(keys, some, wanted)
            places = self._starts.take(buckets, out=found[some], mode="wrap")
            ends = self._starts[1:].take(buckets, mode="wrap")
            self._bisect(places, ends, wanted, np.less_equal if after_equal else np.less)
        return found

    def equals(self, places: Array, ids: Array, values: Array) -> Array:
        """Whether the row at each place has this key and value."""
        is_equal: Array = self._before.take(places + 1, mode="clip") == values
        is_equal &= places < self.key_starts[1:].take(ids, mode="wrap")
        return is_equal

    def _are_ties(self, places: Array, ends: Array) -> bool:
        """Whether most of these buckets hold one value, many times."""
        is_one_value = self._before.take(places + 1, mode="clip") == self._before.take(ends, mode="wrap")
        return bool(2 * np.count_nonzero(is_one_value & (ends - places > 8)) > len(places))

    def _bisect(self, places: Array, ends: Array, wanted: Array, is_before: np.ufunc) -> None:
        """Move each place up, towards its end, past the values that come before the wanted one."""
        sizes = ends - places
        steps = int(sizes.max()).bit_length()
        if steps > _STEPS_WORTH_A_LOOK and self._are_ties(places[::_LOOK_STRIDE], ends[::_LOOK_STRIDE]):
            # A bucket of one value is all before the wanted one or all after it.
            is_all_before = is_before(self._before.take(ends, mode="wrap"), wanted)
            np.maximum(places, ends * is_all_before, out=places)
            ends = places + (ends - places) * is_before(self._before.take(places + 1, mode="clip"), wanted)
            sizes = ends - places
            steps = int(sizes.max()).bit_length()
        for fewer in range(1, steps):
            is_crowded = sizes >= 1 << fewer
            if 8 * np.count_nonzero(is_crowded) < len(sizes):  # these few go on their own
                crowded = np.flatnonzero(is_crowded)
                theirs = places.take(crowded)
                self._bisect(theirs, ends.take(crowded), wanted.take(crowded), is_before)
                places[crowded] = ends[crowded] = theirs
                steps = fewer
                break
        for step in reversed(range(steps)):
            further = np.minimum(places + (1 << step), ends)
            goes = is_before(self._before.take(further, mode="wrap"), wanted)
            further *= goes
            np.maximum(places, further, out=places)


def bit_lengths(numbers: Array) -> Array:
    """The bits that each takes, read off a double's exponent."""
    lengths: Array = np.maximum((numbers.astype(np.float64).view(np.int64) >> 52) - 1022, 0)
    return lengths


def starts_of(sizes: Array) -> Array:
    starts = np.zeros(len(sizes) + 1, np.intp)
    np.cumsum(sizes, out=starts[1:])
    return starts


def _usual_range(values: Array) -> tuple[int, int, bool]:
    """All the values, unless a few lie far out; and whether they bunch in a small part of that range.

    Those far out share the first and last buckets of their keys.
    """
    if not len(values):
        return 0, 0, False
    sample = sorted(values[:: len(values) // 64 + 1].tolist())
    trimmed = len(sample) // 32
    low, high = sample[trimmed], sample[-1 - trimmed]
    margin = (high - low) // 4
    low, high = max(low - margin, int(values.min())), min(high + margin, int(values.max()))
    parts_in_use = {(value - low) * len(sample) // (high - low + 1) for value in sample}
    return low, high, 4 * len(parts_in_use) < len(sample)
