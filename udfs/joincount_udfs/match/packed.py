"""The task's own question, on words that each hold a key, a value and which table the row is from.

Sorted, a row of t1 matches the rows of t2 before it in its key's run. No row needs to be found again, so
nothing but the words is moved.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from joincount_udfs.loops import ordering
from joincount_udfs.model.arrays import Array

PIECE = 1 << 16  # words that stay in a core's cache while they are widened


class Tally(NamedTuple):
    """The pairs within a run of sorted words, and what its two ends can add to the runs beside it."""

    pairs: int
    first_key: int
    first_t1_rows: int  # of the first key
    last_key: int
    last_t2_rows: int

    def then(self, following: "Tally") -> "Tally":
        pairs = self.pairs + following.pairs
        first_t1_rows, last_t2_rows = self.first_t1_rows, following.last_t2_rows
        if self.last_key == following.first_key:
            pairs += self.last_t2_rows * following.first_t1_rows
        if self.first_key == following.first_key:
            first_t1_rows += following.first_t1_rows
        if self.last_key == following.last_key:
            last_t2_rows += self.last_t2_rows
        return Tally(pairs, self.first_key, first_t1_rows, following.last_key, last_t2_rows)


def tally_words(words: Array, key_shift: int, t2_bit: int) -> Tally:
    """`words` is sorted in place. The lowest bit of a word is `t2_bit` if its row is t2's."""
    lowest_key = int(words.min()) >> key_shift
    lowest = lowest_key << key_shift
    bits = (int(words.max()) - lowest).bit_length()
    if words.itemsize == 8 and bits <= 32 and key_shift < 32:  # half the width sorts twice as fast
        words = np.subtract(words, np.uint64(lowest), dtype=np.uint32, casting="unsafe")
        words.sort()
    elif words.itemsize == 8 and bits <= 61 and key_shift <= 61:
        # With bit 61 set they are ordinary doubles in the same order, which sort faster without AVX-512.
        words -= np.uint64((lowest - 2**61) % 2**64)
        words.view(np.float64).sort()
        lowest_key -= 2**61 >> key_shift
    else:
        words.sort()
        lowest_key = 0
    pieces = (words[start : start + PIECE] for start in range(0, len(words), PIECE))
    tally = reduce(Tally.then, (_tally_sorted(piece, key_shift, t2_bit) for piece in pieces))
    return tally._replace(first_key=tally.first_key + lowest_key, last_key=tally.last_key + lowest_key)


def _tally_sorted(words: Array, key_shift: int, t2_bit: int) -> Tally:
    pairs, first_t1_rows, last_t2_rows = ordering.tally(
        words.astype(np.uint64, copy=False), key_shift, t2_bit
    )
    return Tally(pairs, words.item(0) >> key_shift, first_t1_rows, words.item(-1) >> key_shift, last_t2_rows)
