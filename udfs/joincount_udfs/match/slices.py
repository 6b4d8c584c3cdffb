"""With t2 sorted by key and value, the matches of a row of t1 are one slice of it. This finds the ends."""

from typing import NamedTuple

import numpy as np

from joincount_udfs.match.sorting import distances
from joincount_udfs.model.arrays import Array

_SEARCHED_AT_ONCE = 1 << 16  # their working arrays stay in a core's cache


class Slices(NamedTuple):
    starts: Array
    stops: Array  # never below the start


class SortedValues:
    """The values of many keys, in order of key and then of value, with an index to search them by.

    `np.searchsorted` would need the searches sorted too, and still takes twice as long. Here each key has
    the same number of buckets, of equal width. A search looks its bucket up, and bisects the few rows in it.
    """

    def __init__(
        self, ids: Array, values: Array, keys: int, order: Array | None = None, spare_buckets: int = 0
    ) -> None:
        """`ids` are below `keys`. `order` sorts the rows, unless they are sorted already."""
        self._low, self._high = _usual_range(values)
        value_bits = (self._high - self._low).bit_length()
        self._bucket_bits = min(((2 * len(values) + spare_buckets) // keys).bit_length(), value_bits)
        self._shift = value_bits - self._bucket_bits
        sizes = np.bincount(self._buckets(ids, values), minlength=keys << self._bucket_bits)
        self._starts = np.zeros(len(sizes) + 1, np.intp)
        np.cumsum(sizes, out=self._starts[1:])
        self.key_starts = self._starts[:: 1 << self._bucket_bits].copy()  # and the end of the last
        # One spare value comes first, so that the value before any place can be taken.
        self._before = np.zeros(len(values) + 1, np.int64)
        self._before[1:] = values if order is None else values.take(order, mode="wrap")

    def _buckets(self, ids: Array, values: Array) -> Array:
        if not self._bucket_bits:
            return ids
        buckets = distances(np.clip(values.astype(np.int64, copy=False), self._low, self._high), self._low)
        buckets >>= np.uint64(self._shift)
        buckets = buckets.view(np.intp)
        buckets += ids << self._bucket_bits
        return buckets

    def search(self, ids: Array, values: Array, after_equal: bool) -> Array:
        """Where each (key, value) would go: before the rows that equal it, or after them."""
        found = np.empty(len(ids), np.intp)
        for start in range(0, len(ids), _SEARCHED_AT_ONCE):
            some = slice(start, start + _SEARCHED_AT_ONCE)
            wanted = values[some].astype(np.int64, copy=False)
            buckets = self._buckets(ids[some], wanted)
            places = self._starts.take(buckets, out=found[some], mode="wrap")
            ends = self._starts[1:].take(buckets, mode="wrap")
            self._bisect(places, ends, wanted, np.less_equal if after_equal else np.less)
        return found

    def equals(self, places: Array, ids: Array, values: Array) -> Array:
        """Whether the row at each place has this key and value."""
        is_equal: Array = self._before.take(places + 1, mode="clip") == values
        is_equal &= places < self.key_starts[1:].take(ids, mode="wrap")
        return is_equal

    def _bisect(self, places: Array, ends: Array, wanted: Array, is_before: np.ufunc) -> None:
        """Move each place up, towards its end, past the values that come before the wanted one."""
        sizes = ends - places
        steps = int(sizes.max()).bit_length()
        for fewer in range(2, steps):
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


def _usual_range(values: Array) -> tuple[int, int]:
    """All the values, unless a few lie far out. Those share the first and last buckets of their keys."""
    if not len(values):
        return 0, 0
    sample = sorted(values[:: len(values) // 64 + 1].tolist())
    trimmed = len(sample) // 32
    low, high = sample[trimmed], sample[-1 - trimmed]
    margin = (high - low) // 4
    return max(low - margin, int(values.min())), min(high + margin, int(values.max()))
