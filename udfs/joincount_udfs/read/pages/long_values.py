"""Text whose pages are too large for Arrow to hold, read a value at a time.

Many writers look at a page's size only once in a thousand rows, so values of 100 kB make pages of 100 MB.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, binary_from
from joincount_udfs.model.errors import scratch_error
from joincount_udfs.read.pages.content import STREAMED_CODECS, Pieces, content_of
from joincount_udfs.read.pages.headers import Encoding, Page, pages_of, read_varint

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData

MOST_HELD_BYTES = 32 << 20  # of one column's pages, by Arrow
_LONG_BYTES = 512  # shorter values would take Python too long


def has_large_pages(file: IO[bytes], chunk: "ColumnChunkMetaData", is_optional: bool) -> bool:
    """Whether the chunk, which is not nested, both should and can be read here."""
    if 2 * chunk.total_uncompressed_size <= MOST_HELD_BYTES or chunk.compression not in STREAMED_CODECS:
        return False
    try:
        pages = list(pages_of(file, chunk))
    except ValueError:
        return False
    for page in pages:
        is_known = page.is_dictionary or page.has_indices or page.encoding == Encoding.PLAIN
        if not is_known or (is_optional and page.level_encoding != Encoding.RLE):
            return False
    long = [page for page in pages if page.nbytes >= _LONG_BYTES * page.values]
    dictionary = sum(page.nbytes for page in long if page.is_dictionary)  # of which Arrow makes a copy
    return dictionary + max((page.nbytes for page in long), default=0) > MOST_HELD_BYTES


def long_values(
    file: IO[bytes], chunk: "ColumnChunkMetaData", is_optional: bool, batch_bytes: int, scratch: str | None
) -> Iterator[pa.LargeBinaryArray]:
    values: list[bytes | None] = []
    nbytes = 0
    for value in _values(file, chunk, is_optional, scratch):
        values.append(value)
        nbytes += 8 + len(value or b"")
        if nbytes >= batch_bytes:
            yield binary_from(values)
            values, nbytes = [], 0
    if values:
        yield binary_from(values)


def _values(
    file: IO[bytes], chunk: "ColumnChunkMetaData", is_optional: bool, scratch: str | None
) -> Iterator[bytes | None]:
    with ExitStack() as stack:
        dictionary = None
        for page in pages_of(file, chunk):
            content = Pieces(content_of(file, page, chunk.compression))
            if page.is_dictionary:
                with _blaming(scratch):
                    spill = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                dictionary = _Dictionary(content, spill, scratch)
                continue
            is_filled = _filled(content, page) if is_optional else np.ones(page.values, bool)
            filled = int(is_filled.sum())
            values = (content.counted() for _ in range(filled))
            if page.has_indices and filled:
                if dictionary is None:
                    raise EOFError("a dictionary page is missing")
                width = content.exactly(1)[0]
                indices = _unpacked(content.read(page.nbytes), width, filled)
                values = (dictionary.entry(index) for index in indices.tolist())
            for has_value in is_filled.tolist():
                yield next(values) if has_value else None


def _filled(content: Pieces, page: Page) -> Array:
    levels = content.counted() if page.level_bytes is None else content.exactly(page.level_bytes)
    return _unpacked(levels, 1, page.values).astype(bool)


def _unpacked(data: bytes, width: int, count: int) -> Array:
    """Numbers of `width` bits. Parquet stores them as runs of one value, and groups of eight packed ones."""
    numbers, done, place = np.empty(count, np.int64), 0, 0
    while done < count:
        try:
            header, place = read_varint(data, place)
        except IndexError:
            raise EOFError("a page ends early") from None
        is_packed, length = header & 1, header >> 1
        size = length * width if is_packed else (width + 7) // 8
        run = data[place : place + size]
        wanted = min(8 * length if is_packed else length, count - done)
        if width > 32 or 8 * len(run) < width * (wanted if is_packed else 1):
            raise EOFError("a page ends early")
        if is_packed and width:
            bits = np.unpackbits(np.frombuffer(run, np.uint8), count=wanted * width, bitorder="little")
            numbers[done : done + wanted] = bits.reshape(wanted, width) @ (1 << np.arange(width))
        else:
            numbers[done : done + wanted] = int.from_bytes(run, "little")
        done, place = done + wanted, place + size
    return numbers


class _Dictionary:
    """Its entries move to a scratch file as they are first wanted, so that a sample reads only a few."""

    def __init__(self, content: Pieces, spill: IO[bytes], scratch: str | None) -> None:
        self.content, self.spill, self.scratch = content, spill, scratch
        self.starts = [0]

    def entry(self, index: int) -> bytes:
        while len(self.starts) <= index + 1:
            value = self.content.counted()
            with _blaming(self.scratch):
                self.spill.seek(self.starts[-1])
                self.spill.write(value)
                self.spill.flush()
            self.starts.append(self.starts[-1] + len(value))
        self.spill.seek(self.starts[index])
        return self.spill.read(self.starts[index + 1] - self.starts[index])


@contextmanager
def _blaming(scratch: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise scratch_error(scratch, error) from None
