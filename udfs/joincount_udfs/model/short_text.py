"""Short text keys as rows of 64-bit words, which NumPy moves and hashes faster than Arrow does strings.

A row is the text's length in one byte, then its bytes, then zeros; so it is exact, at any width.
"""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

Words = np.ndarray[Any, Any]
MAX_WORDS = 5  # enough for a UUID
MAX_BYTES = 8 * MAX_WORDS - 1


def to_words(offsets: Words, content: Words) -> Words:
    """Of longer text, its first MAX_BYTES."""
    lengths = np.diff(offsets)
    shortest, longest = int(lengths.min(initial=MAX_BYTES)), int(lengths.max(initial=0))
    if longest > MAX_BYTES:
        lengths = lengths.clip(None, MAX_BYTES)
    width = min(longest, MAX_BYTES) // 8 + 1
    padded = np.concatenate([np.zeros(1, np.uint8), content, np.zeros(8 * width, np.uint8)])
    row_at = np.ndarray(len(content) + 1, f"V{8 * width}", padded, strides=(1,))
    words = row_at[offsets[:-1]].view(np.uint64).reshape(-1, width)
    words &= _masks(width)[shortest] if shortest == longest else _masks(width).take(lengths, 0, mode="wrap")
    words.view(np.uint8)[:, 0] = lengths
    return words


@cache
def _masks(width: int) -> Words:
    """By length, the bytes of a row that are text."""
    places = np.arange(8 * width)
    return (((places > 0) & (places <= places[:, None])) * np.uint8(255)).view(np.uint64)


def from_words(words: Words) -> Any:
    cells = np.ascontiguousarray(words).view(np.uint8)
    offsets = np.concatenate([[0], np.cumsum(cells[:, 0], dtype=np.int64)])
    content = cells[_masks(words.shape[1]).view(bool).take(cells[:, 0], 0)]
    return pa.Array.from_buffers(
        pa.large_binary(), len(words), [None, *map(pa.py_buffer, (offsets, content))]
    )
