"""Text keys as rows of 64-bit words, which NumPy moves and hashes faster than Arrow does strings.

A row is the text's length in one byte, then its bytes, then zeros; so it is exact, at any width.
"""

from functools import cache

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, Column, binary_of, parts_of

MAX_WORDS = 16
MAX_BYTES = 8 * MAX_WORDS - 1


def shortened(key: Column) -> Column:
    """Text as words, unless padding it to its longest value would cost more than that gains."""
    if isinstance(key, np.ndarray):
        return key
    offsets, content = parts_of(key)
    lengths = np.diff(offsets)
    longest = int(lengths.max(initial=0))
    if longest > MAX_BYTES or longest * len(key) > 2 * len(content) + 16 * len(key):
        return key
    return to_words(padded(content), offsets[:-1], lengths)


def padded(content: Array) -> Array:
    """With room for a length before the first text, and for a whole row after the last."""
    return np.concatenate([np.zeros(1, np.uint8), content, np.zeros(8 * MAX_WORDS, np.uint8)])


def to_words(padded_content: Array, starts: Array, lengths: Array) -> Array:
    """No length may be above MAX_BYTES."""
    shortest, longest = int(lengths.min(initial=MAX_BYTES)), int(lengths.max(initial=0))
    width = longest // 8 + 1
    row_at_each_byte = np.ndarray(
        len(padded_content) - 8 * MAX_WORDS, f"V{8 * width}", padded_content, strides=(1,)
    )
    words: Array = row_at_each_byte[starts].view(np.uint64).reshape(-1, width)
    if shortest // 8 + 1 == width:  # only the last word can hold bytes of the next text
        words[:, -1] &= _masks(width)[:, -1].take(lengths, mode="wrap")
    else:
        words &= _masks(width).take(lengths, 0, mode="wrap")
    words.view(np.uint8)[:, 0] = lengths
    return words


@cache
def _masks(width: int) -> Array:
    """By length, the bytes of a row that are text."""
    places = np.arange(8 * width)
    is_text = (places > 0) & (places <= places[:, None])
    return np.where(is_text, 255, 0).astype(np.uint8).view(np.uint64)


def from_words(words: Array) -> pa.LargeBinaryArray:
    cells = np.ascontiguousarray(words).view(np.uint8)
    lengths = cells[:, 0]
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return binary_of(offsets, cells[_masks(words.shape[1]).view(bool).take(lengths, 0)])
