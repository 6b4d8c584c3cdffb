"""How many bytes the rows of a column of text or lists will take, before Arrow reads them."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array
from joincount_udfs.read.growth import Stretch, of_numbers
from joincount_udfs.read.pages.content import content_of
from joincount_udfs.read.pages.headers import Page, pages_of
from joincount_udfs.read.sizes import BATCH_BYTES, row_sizes

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData

_SMALL_BYTES = 2 * BATCH_BYTES  # however these are spread over the rows, no batch gets too many
_SHORT_BYTES = 96  # a batch can take entries of this length in all its rows
_UNEVENNESS = 8  # allowed for, where the pages do not tell which rows are the long ones
_LONGEST_IN_A_LIST = 8 << 10  # to allow for more would let one outlier make every batch tiny
_FIRST_ROWS = 16
_MANY_ENTRIES = 4096
# So many of the chunk's first rows, in batches; as a dictionary, or not.
Peek: TypeAlias = Callable[[int, bool], Iterator[pa.Array]]


def of_lists(file: IO[bytes], chunk: "ColumnChunkMetaData", rows: int) -> Stretch:
    """For nested values, whose pages count values and not rows."""
    dictionary = _dictionary_of(file, chunk) if chunk.physical_type == "BYTE_ARRAY" else None
    nbytes = of_numbers(chunk, rows, max(_mean_bytes(dictionary), 8)).nbytes
    if nbytes > _SMALL_BYTES:
        nbytes *= _UNEVENNESS
    if dictionary:  # any of the values may be its longest entry
        longest = _longest(file, dictionary, chunk.compression) or 0
        nbytes = max(nbytes, min(longest, _LONGEST_IN_A_LIST) * chunk.num_values)
    return Stretch(rows, nbytes)


def of_text(file: IO[bytes], chunk: "ColumnChunkMetaData", rows: int, peek: Peek) -> list[Stretch]:
    if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat any length of the one before it
        least = int(max(row_sizes(first).mean() for first in peek(min(rows, _FIRST_ROWS), False)))
    else:
        least = 4
    dictionary = _dictionary_of(file, chunk)
    is_even = dictionary is None or _is_even(file, dictionary, chunk.compression)
    evenly = [of_numbers(chunk, rows, max(least, _mean_bytes(dictionary)))]
    if is_even and chunk.total_uncompressed_size <= _SMALL_BYTES:
        return evenly
    try:
        pages = [page for page in pages_of(file, chunk) if not page.is_dictionary]
    except ValueError:  # Arrow will tell if it is damaged
        return evenly
    stretches = []
    if not is_even:
        indexed = list(takewhile(lambda page: page.has_indices, pages))
        for values in peek(sum(page.values for page in indexed), True):
            stretches += _measured(row_sizes(values))
        pages = pages[len(indexed) :]
    for page in pages:
        width = _mean_bytes(dictionary) if page.has_indices else least
        stretches.append(Stretch(page.values, max(page.nbytes, width * page.values)))
    return stretches


def _dictionary_of(file: IO[bytes], chunk: "ColumnChunkMetaData") -> Page | None:
    if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
        return None
    try:
        first = next(pages_of(file, chunk), None)
    except ValueError:
        return None
    return first if first and first.is_dictionary and first.values else None


def _mean_bytes(dictionary: Page | None) -> int:
    """An entry is stored with four bytes of length, and is read with eight of offset."""
    return dictionary.nbytes // dictionary.values + 4 if dictionary else 0


def _is_even(file: IO[bytes], dictionary: Page, codec: str) -> bool:
    """Whether no entry is so much longer than the mean that it matters which rows have it."""
    allowed = max(3 * _mean_bytes(dictionary), _SHORT_BYTES)
    # Of so many entries, the mean is hardly ever a whole number unless they have one length, as ids do.
    have_one_length = dictionary.values >= _MANY_ENTRIES and dictionary.nbytes % dictionary.values == 0
    if have_one_length or dictionary.nbytes <= allowed:
        return True
    longest = _longest(file, dictionary, codec)
    return longest is not None and longest <= allowed


def _longest(file: IO[bytes], dictionary: Page, codec: str) -> int | None:
    """About the bytes of its longest entry, if a quick look can tell."""
    # The length before each entry ends in zeros, and text has none: so the gaps are the entries.
    zeros = longest = 0
    try:
        for piece in content_of(file, dictionary, codec):
            places = np.flatnonzero(np.frombuffer(piece, np.uint8) == 0)
            zeros += len(places)
            longest = max(longest, int(np.diff(places, prepend=0, append=len(piece)).max()))
    except (OSError, ValueError, IndexError, pa.ArrowException):  # a codec that only Arrow's reader has
        return None
    are_all_lengths = zeros <= 3 * dictionary.values + 1  # the length of an empty entry has four
    return longest if are_all_lengths else None


def _measured(sizes: Array) -> list[Stretch]:
    """Rows of known sizes, as stretches that are each a small part of a batch."""
    totals = np.cumsum(sizes)
    stops = np.append(np.flatnonzero(np.diff(totals // (BATCH_BYTES // 32))) + 1, len(sizes))
    rows, nbytes = np.diff(stops, prepend=0), np.diff(totals[stops - 1], prepend=0)
    return list(map(Stretch, rows.tolist(), nbytes.tolist()))
