"""Rows in two orders: how many are among the first p of one and the first q of the other, or their sum.

Both ways of answering take the second order's places a digit at a time, from the highest, as a wavelet tree
does. So their time follows the rows and the questions, and not their product.
"""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.match.slices import Slices
from joincount_udfs.model.arrays import Array

_DIGIT_BITS = 6  # a digit has as many values as a word has bits
_BASE = 1 << _DIGIT_BITS
_WIDTH = _BASE + 2  # of a table with a column for "lower than 64" too, and an even number of them
_BITS = np.uint64(1) << np.arange(_BASE, dtype=np.uint64)
_BITS_BELOW = _BITS - np.uint64(1)
_BITS_IN_A_BYTE = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_ASKED_AT_ONCE = 1 << 15  # their working arrays stay in a core's cache


def count_in_corners(places: Array, firsts: Array, seconds: Array) -> Array:
    """How many of `places[:q]` are under p, for each p of `firsts` and q of `seconds`.

    `places` holds each number below its length once. At each digit, the rows that agree with q in the higher
    digits are a *node*, and lie in the first order. Those before p with a lower digit than q's are counted,
    and those with the same digit are the next node.
    """
    if (counts := _count_in_few_corners(places, firsts, seconds)) is not None:
        return counts
    counts, firsts = np.zeros(len(firsts), np.intp), firsts.astype(np.intp)
    words: Array = places.astype(np.uint32 if len(places) < 1 << (32 - _DIGIT_BITS) else np.uint64)
    words <<= words.dtype.type(_DIGIT_BITS)
    for shift in reversed(range(0, len(places).bit_length(), _DIGIT_BITS)):
        index = _DigitIndex(_digits_by_node(words, shift))
        for start in range(0, len(firsts), _ASKED_AT_ONCE):
            some = slice(start, start + _ASKED_AT_ONCE)
            leading = seconds[some] >> shift
            digits = leading & (_BASE - 1)
            in_earlier_nodes = leading >> _DIGIT_BITS << shift  # of each digit, since those nodes are full
            lower, not_higher = index.count(firsts[some], digits, with_equal=shift > 0)
            counts[some] += lower - in_earlier_nodes * digits
            if shift:
                firsts[some] = (leading << shift) + not_higher - lower - in_earlier_nodes
    return counts


def _count_in_few_corners(places: Array, firsts: Array, seconds: Array) -> Array | None:
    """Where ties leave under 64 different p, one digit says which of them a place is under."""
    if len(set(firsts[:: len(firsts) // (4 * _BASE) + 1].tolist())) >= _BASE:
        return None
    is_asked = np.zeros(len(places) + 1, bool)
    is_asked[firsts] = True
    if np.count_nonzero(is_asked) >= _BASE:
        return None
    digits = np.cumsum(is_asked, dtype=np.uint8)
    index = _DigitIndex(digits.take(places, mode="wrap"))
    return index.count(seconds, digits.take(firsts, mode="wrap"), with_equal=False)[0]


def _bits_set(words: Array) -> Array:
    counts: Array
    if hasattr(np, "bitwise_count"):
        counts = np.bitwise_count(words)
    else:  # before NumPy 2: the count of each byte, added up in the highest by one multiplication
        in_bytes = _BITS_IN_A_BYTE.take(np.ascontiguousarray(words).view(np.uint8)).view(np.uint64)
        counts = (in_bytes * np.uint64(0x0101010101010101) >> np.uint64(56)).astype(np.uint8)
    return counts


def _digits_by_node(words: Array, shift: int) -> Array:
    """One digit of each row's place in the second order, node by node, and in the first order within each."""
    tagged = np.arange(len(words), dtype=words.dtype)
    tagged >>= words.dtype.type(shift)
    tagged &= words.dtype.type(_BASE - 1)
    tagged |= words
    node_rows = _BASE << shift
    in_full_nodes = len(words) // node_rows * node_rows
    tagged[:in_full_nodes].reshape(-1, node_rows).sort()
    tagged[in_full_nodes:].sort()
    tagged &= words.dtype.type(_BASE - 1)
    return tagged


class _DigitIndex:
    """For each run of 64 digits and each value: which of them are lower, and how many before the run are."""

    def __init__(self, digits: Array) -> None:
        runs = len(digits) // _BASE + 1
        cells = np.zeros((runs, _BASE), np.intp)
        cells.ravel()[: len(digits)] = digits
        cells += np.arange(1, runs * _WIDTH, _WIDTH)[:, None]
        self.masks = np.zeros((runs, _WIDTH), np.uint64)
        np.add.at(self.masks.ravel(), cells.ravel(), np.tile(_BITS, runs))
        np.cumsum(self.masks, axis=1, out=self.masks)
        self.before = np.zeros(self.masks.shape, np.int32 if len(digits) < 2**31 else np.intp)
        self.before[1:] = _bits_set(self.masks[:-1])
        in_words = self.before.view(np.int64)  # two counts at a time, as neither carries into the other
        np.cumsum(in_words, axis=0, out=in_words)

    def count(self, places: Array, digits: Array, with_equal: bool) -> tuple[Array, Array]:
        """How many of the digits before each place are lower than its own; and lower or equal."""
        cells = (places >> _DIGIT_BITS) * _WIDTH + digits
        earlier = _BITS_BELOW.take(places & (_BASE - 1), mode="wrap")

        def counted(step: int) -> Array:
            in_run = self.masks.ravel()[step:].take(cells, mode="wrap")
            in_run &= earlier
            found: Array = self.before.ravel()[step:].take(cells, mode="wrap") + _bits_set(in_run)
            return found

        lower = counted(0)
        return lower, counted(1) if with_equal else lower


def add_up_below(ranks: Array, weights: Sequence[Array], slices: Slices, limits: Array) -> list[Array]:
    """For each column of weights, its sum over the rows of each slice whose rank is under the slice's limit.

    For each bit, the rows are parted by that bit. A slice follows the rows that agree with its limit so far,
    and adds up those that it leaves behind for being lower.
    """
    starts, stops = slices
    totals = [np.zeros(len(starts), np.int64) for _ in weights]
    zeros_before, weight_before = np.zeros((2, len(ranks) + 1), np.int64)
    for bit in reversed(range(int(max(ranks.max(initial=0), limits.max(initial=0))).bit_length())):
        is_zero = (ranks & (1 << bit)) == 0
        np.cumsum(is_zero, out=zeros_before[1:])
        order = np.concatenate([np.flatnonzero(is_zero), np.flatnonzero(~is_zero)])
        ranks, weights = ranks.take(order, mode="wrap"), [part.take(order, mode="wrap") for part in weights]
        zero_starts, zero_stops = (
            zeros_before.take(starts, mode="wrap"),
            zeros_before.take(stops, mode="wrap"),
        )
        has_bit, zeros = (limits >> bit) & 1, zeros_before[-1]
        for total, part in zip(totals, weights, strict=True):
            np.cumsum(part[:zeros], out=weight_before[1 : zeros + 1])
            left_behind = weight_before.take(zero_stops, mode="wrap")
            left_behind -= weight_before.take(zero_starts, mode="wrap")
            total += left_behind * has_bit
        starts = zero_starts + (zeros + starts - 2 * zero_starts) * has_bit
        stops = zero_stops + (zeros + stops - 2 * zero_stops) * has_bit
    return totals
