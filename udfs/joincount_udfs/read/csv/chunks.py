"""From a shard of a CSV file to chunks of whole records."""

import codecs
import io
import os
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple, cast

import pyarrow as pa

from joincount_udfs.model.datatypes import Source, fold
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard, Readable
from joincount_udfs.read.csv.layout import Layout, find_layout
from joincount_udfs.read.csv.records import (
    LINE_END,
    MAX_LINE_BYTES,
    TOO_LONG,
    UNCLOSED,
    closed_length,
    count_lines,
    highest_byte,
    last_line_end,
)

CHUNK_BYTES = 2 << 20
HEAD_BYTES = 16 << 10
_FOOTER = re.compile(rb"(?<![^\r\n])\(\d+ rows?(?: affected)?\)\s*\Z")  # as database shells end a result


class Chunk(NamedTuple):
    shard: FileShard
    data: bytes
    layout: Layout | None = None
    start: int = 0  # the byte of the file from which lines are counted
    lines: int = 0  # between there and the chunk
    is_regular: bool = True  # see closed_length


class ChunkError(Exception):
    def __init__(self, chunk: Chunk, error: BadDataError) -> None:
        super().__init__(error.message)
        self.chunk, self.error = chunk, error


class CutInQuotesError(Exception):
    """A cut fell inside quotes, or after what may be the last line, so the file is read from its start."""


@contextmanager
def blaming(chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except BadDataError as error:
        raise ChunkError(chunk, error) from None


@contextmanager
def opened(shard: FileShard, scratch: str | None) -> Iterator[IO[bytes]]:
    if shard.content is not None:
        yield cast(IO[bytes], shard.content)  # lines cannot seek, but only Parquet and zip need to
    elif shard.is_remote:
        from joincount_udfs.read.remote import fetched

        with fetched(shard, scratch) as file:
            yield file
    else:
        with open(shard.path, "rb", buffering=0) as file:
            try:
                yield file
            finally:  # a change also explains any other fault
                status = os.fstat(file.fileno())
                if shard.modified and (status.st_size, status.st_mtime_ns) != (shard.size, shard.modified):
                    raise BadDataError("the file changed during the run; count again when it is complete")


def chunks(shard: FileShard, file: IO[bytes], source: Source) -> Generator[Chunk, None, None]:
    is_plain = not shard.compression and source.options.encoding == "utf-8"
    if is_plain and shard.stop is not None and shard.content is None and not shard.is_remote:
        yield from _byte_range(shard, file, source)
        return
    with ExitStack() as stack:
        text: Readable = file
        if shard.compression:
            text = stack.enter_context(_decompressed(file, shard.compression))
        if source.options.encoding != "utf-8":
            text = _Transcoded(text, source.options.encoding)
        yield from _stream(shard, text, source)


def check_text(data: bytes, encoding: str) -> None:
    if highest_byte(data) > 127:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            found = data[max(error.start - 12, data.rfind(b"\n", 0, error.start) + 1) : error.end + 12]
            message = f"{quoted(found.decode(errors='replace'))} is not {encoding.upper()} text"
            raise BadDataError(
                f"{message}; --encoding names another, such as cp1252 or utf-16", error.start
            ) from None


@contextmanager
def _decompressed(file: IO[bytes], compression: str) -> Iterator[Readable]:
    if compression != "zip":
        with pa.CompressedInputStream(pa.PythonFile(_Unclosed(file), "r"), compression) as stream:
            yield stream
        return
    import zipfile
    import zlib

    try:
        archive = zipfile.ZipFile(file)
        members = [n for n in archive.namelist() if not n.startswith("__MACOSX/") and not n.endswith("/")]
        if len(members) != 1:
            raise BadDataError(f"the archive holds {len(members)} files; unpack it and name the table")
        with archive.open(members[0]) as stream:
            yield stream
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError) as error:
        raise OSError(str(error)) from None


class _Unclosed(io.RawIOBase):
    """Arrow closes the file under a stream, and ours is checked for changes afterwards."""

    def __init__(self, file: Readable) -> None:
        self.file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self.file.read(size)


class _Transcoded:
    def __init__(self, file: Readable, encoding: str) -> None:
        self.file, self.decoder = file, codecs.getincrementaldecoder(encoding)("joincount-mark")

    def read(self, size: int) -> bytes:
        while True:
            data = self.file.read(size)
            try:
                text = self.decoder.decode(data, final=not data)
            except UnicodeError as error:  # UTF-16 with no byte order mark
                raise BadDataError(f"{error}; --encoding names another encoding") from None
            if text or not data:
                return text.encode(errors="surrogatepass")


# A lone surrogate is not UTF-8, so check_text reports the bad byte with its line.
codecs.register_error("joincount-mark", lambda error: ("\udfff", getattr(error, "end", 0)))


def _top(
    shard: FileShard, file: Readable, source: Source, size: int
) -> tuple[bytes, bool, Layout | None, int]:
    """The first bytes of a file, whether they are all of it, its layout and where its data starts."""
    data, options, given = b"", source.options, frozenset(fold(name) for name, _ in shard.folders)
    while True:
        more = file.read(size - len(data) if len(data) < size else len(data))
        data, at_end = data + more, not more
        is_last_try = at_end or len(data) > MAX_LINE_BYTES
        if not is_last_try and (len(data) < size or _rows_at_top(data) < options.skip_rows + 8):
            continue
        head = shard.head if shard.head is not None else data if at_end else data[: last_line_end(data)]
        with blaming(Chunk(shard, head)):
            if not head and not at_end:
                raise BadDataError(TOO_LONG, 0)
            try:
                layout, body = find_layout(head, source, given)
            except BadDataError:
                check_text(head, options.encoding)
                raise
            check_text(head[:body], options.encoding)
            if layout or at_end:
                return data, at_end, layout, 0 if shard.head is not None else body
            if is_last_try:
                raise BadDataError(f"there is no data in the first {MAX_LINE_BYTES >> 20} MiB")


def _rows_at_top(data: bytes) -> int:
    """Line breaks in quotes end no row. The quote may be a stray one, so it is believed only so far."""
    top = data[: 1 << 20]
    return count_lines(b"".join(top.split(b'"')[::2]) if top == data else top)


def _stream(shard: FileShard, file: Readable, source: Source) -> Iterator[Chunk]:
    size = max(shard.stop or 0, HEAD_BYTES) if shard.probe else CHUNK_BYTES
    if shard.modified and not shard.compression:  # a larger read would cost a small file dearly
        size = min(size, shard.size + 1)
    data, at_end, layout, body = _top(shard, file, source, size)
    if layout is None:
        return
    lines, data = (count_lines(data[:body]), data[body:]) if body else (0, data)
    while True:
        whole_lines = data if at_end else data[: last_line_end(data)]
        length, is_regular = closed_length(whole_lines, layout.delimiter)
        rows = _without_footer(whole_lines[:length])
        if len(rows) < length and _footer_could_be_data(layout) and not shard.probe:
            if not at_end:
                length = len(rows)  # what follows will tell
            elif shard.stop is not None:
                raise CutInQuotesError
        chunk = Chunk(shard, rows, layout, shard.start, lines, is_regular)
        yield chunk
        data = data[length:]
        if shard.probe or (at_end and not data):
            return
        lines += count_lines(whole_lines[:length])
        if at_end and shard.stop is not None:
            raise CutInQuotesError
        if at_end or len(data) > MAX_LINE_BYTES:
            problem = BadDataError(UNCLOSED if at_end else TOO_LONG, 0)
            raise ChunkError(chunk._replace(lines=lines), problem)
        more = file.read(max(size, len(data)))
        data, at_end = data + more, not more


def _byte_range(shard: FileShard, file: IO[bytes], source: Source) -> Iterator[Chunk]:
    """Assume that the range starts outside quotes. That holds for all if each also ends outside them."""
    assert shard.stop is not None
    head, _, layout, body = _top(shard, file, source, HEAD_BYTES)
    if layout is None:
        return
    start, stop = (
        body if place <= body else _line_start(shard, file, place) for place in (shard.start, shard.stop)
    )
    file.seek(start)
    data = file.read(max(stop - start, 0))
    length, is_regular = closed_length(data, layout.delimiter)
    if length < len(data) and not shard.probe:
        raise CutInQuotesError
    rows = _without_footer(data[:length])
    if len(rows) < length and _footer_could_be_data(layout) and stop < shard.size and not shard.probe:
        raise CutInQuotesError
    if shard.start == 0:
        yield Chunk(shard, rows, layout, 0, count_lines(head[:start]), is_regular)
    else:
        yield Chunk(shard, rows, layout, start, 0, is_regular)


def _without_footer(data: bytes) -> bytes:
    footer = _FOOTER.search(data, max(len(data) - 64, 0))
    return data[: footer.start()] if footer else data


def _footer_could_be_data(layout: Layout) -> bool:
    """In a file of one column, `(2 rows)` is a value unless it is the last line."""
    return len(layout.names) == 1


def _line_start(shard: FileShard, file: IO[bytes], place: int) -> int:
    if place >= shard.size:
        return shard.size
    for window in (512, 1 << 16, MAX_LINE_BYTES):
        file.seek(place - 1)
        data = file.read(window)
        end = LINE_END.search(data)
        if end and end.end() < window:
            return place - 1 + end.end()
        if len(data) < window:
            return shard.size
    raise CutInQuotesError  # reading from the start finds the line that is too long


def lines_before(path: str, stop: int) -> int:
    lines, carried = 0, b""
    with open(path, "rb") as file:
        while data := file.read(min(CHUNK_BYTES, stop - file.tell())):
            lines += count_lines(data) - (carried == b"\r" and data[:1] == b"\n")
            carried = data[-1:]
    return lines
