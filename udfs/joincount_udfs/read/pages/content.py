"""The bytes of a page, decompressed a piece at a time."""

import io
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

from joincount_udfs.read.pages.headers import Page, read_varint

STREAMED_CODECS = ("UNCOMPRESSED", "SNAPPY", "ZSTD", "GZIP", "BROTLI")
_PIECE_BYTES = 1 << 20  # a whole number of Snappy's blocks
_WHOLE_BYTES = 8 << 20  # a page up to this size is decompressed at once


class Pieces(io.RawIOBase):
    """Pieces of bytes as one stream."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._rest = iter(pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        """Fewer than `size` bytes only at the end."""
        parts = []
        while len(self._rest) < size and (piece := next(self._pieces, None)) is not None:
            parts.append(self._rest)
            size, self._rest = size - len(self._rest), memoryview(piece)
        parts.append(self._rest[:size])
        self._rest = self._rest[size:]
        return b"".join(parts)

    def exactly(self, size: int) -> bytes:
        if len(data := self.read(size)) < size:
            raise EOFError("a page ends early")
        return data

    def counted(self) -> bytes:
        """Bytes that have their length before them."""
        return self.exactly(int.from_bytes(self.exactly(4), "little"))


def content_of(file: IO[bytes], page: Page, codec: str) -> Iterator[bytes]:
    levels, stop = page.level_bytes or 0, page.start + page.stored_bytes
    yield from _stored(file, page.start, page.start + levels)
    start, nbytes = page.start + levels, page.nbytes - levels
    if codec == "UNCOMPRESSED" or not page.is_compressed:
        yield from _stored(file, start, stop)
    elif nbytes <= _WHOLE_BYTES:
        yield _decompressed(b"".join(_stored(file, start, stop)), nbytes, codec)
    elif codec == "SNAPPY":
        yield from _snappy(file, start, stop, nbytes)
    else:
        compressed = pa.PythonFile(Pieces(_stored(file, start, stop)), "r")
        with pa.CompressedInputStream(compressed, codec.lower()) as stream:
            while piece := stream.read(_PIECE_BYTES):
                yield piece


def _stored(file: IO[bytes], start: int, stop: int) -> Iterator[bytes]:
    for place in range(start, stop, _PIECE_BYTES):
        file.seek(place)  # others read the file in between
        yield file.read(min(_PIECE_BYTES, stop - place))


def _decompressed(data: bytes, nbytes: int, codec: str) -> bytes:
    if not nbytes:
        return b""
    return bytes(pa.decompress(data, nbytes, "lz4_raw" if "LZ4" in codec else codec.lower(), asbytes=True))


def _snappy(file: IO[bytes], start: int, stop: int, nbytes: int) -> Iterator[bytes]:
    """Snappy has no streams, but its usual writers compress each 64 KiB apart from the rest."""
    file.seek(start)
    place, done = start + read_varint(file.read(5), 0)[1], 0
    while done < nbytes:
        file.seek(place)
        data = file.read(min(2 * _PIECE_BYTES, stop - place))
        size = min(_PIECE_BYTES, nbytes - done)
        try:
            length = _snappy_length(data, size)
            # A length goes first, here always in three bytes of seven bits.
            header = bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
            piece = _decompressed(header + data[:length], size, "SNAPPY")
        except (IndexError, OSError):  # this writer's blocks depend on each other
            yield _decompressed(b"".join(_stored(file, start, stop)), nbytes, "SNAPPY")[done:]
            return
        yield piece
        place, done = place + length, done + size


def _snappy_length(data: bytes, size: int) -> int:
    """How much of the data makes `size` bytes. Each element is a tag, and then literal bytes or an offset."""
    place = 0
    while size > 0:
        tag = data[place]
        kind, count = tag & 3, (tag >> 2) + 1
        if kind == 2:
            place += 3
        elif kind == 1:
            place, count = place + 2, (tag >> 2 & 7) + 4
        elif kind == 3:
            place += 5
        elif count <= 60:
            place += 1 + count
        else:  # a long literal, whose count has bytes of its own
            first = place + 1 + count - 60
            count = int.from_bytes(data[place + 1 : first], "little") + 1
            place = first + count
        size -= count
    return place
