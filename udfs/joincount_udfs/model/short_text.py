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
    return to_words(content, offsets[:-1], lengths)


def to_words(content: Array, starts: Array, lengths: Array) -> Array:
    """The starts ascend, and no length is above MAX_BYTES."""
    shortest, longest = int(lengths.min(initial=MAX_BYTES)), int(lengths.max(initial=0))
    width = longest // 8 + 1
    # A row begins with the byte before its text. The few that would reach out of `content` are put right.
    first, stop = starts.searchsorted([1, len(content) - 8 * width + 2]).tolist()
    if first < stop:
        places = starts - 1
        places[:first] = places[stop:] = 0
        rows = _rows_at(content, places, width)
        rows[:first] = _padded_rows(content[: 8 * width], starts[:first], width)
        if stop < len(starts):
            rows[stop:] = _padded_rows(content[starts[stop] :], starts[stop:] - starts[stop], width)
    else:
        rows = _padded_rows(content, starts, width)
    words: Array = rows.view(np.uint64).reshape(-1, width)
    full = (shortest + 1) // 8  # these words hold nothing of the next text
    if width - full > 3:
        words &= _masks(width).take(lengths, 0, mode="wrap")
    else:
        for place in range(full, width):
            masks = _masks(width)[:, place]
            words[:, place] &= masks[shortest] if shortest == longest else masks.take(lengths, mode="wrap")
    words.view(np.uint8)[:, 0] = lengths
    return words


def _rows_at(content: Array, places: Array, width: int) -> Array:
    row_at_each_byte = np.ndarray(len(content) - 8 * width + 1, f"V{8 * width}", content, strides=(1,))
    rows: Array = row_at_each_byte[places]
    return rows


def _padded_rows(content: Array, starts: Array, width: int) -> Array:
    return _rows_at(
        np.concatenate([np.zeros(1, np.uint8), content, np.zeros(8 * width, np.uint8)]), starts, width
    )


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
