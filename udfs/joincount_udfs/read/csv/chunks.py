"""From a shard of a CSV file to chunks of whole records."""

import codecs
import io
import os
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple, cast

import pyarrow as pa

from joincount_udfs.model.datatypes import Sign, Source, caseless
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard, Readable
from joincount_udfs.read.csv.escaping import BACKSLASH, Verdict, choose_escape, dialect_of
from joincount_udfs.read.csv.header import Layout, Top
from joincount_udfs.read.csv.layout import find_layout
from joincount_udfs.read.csv.quotes import first_record_start
from joincount_udfs.read.csv.records import MAX_LINE_BYTES, TOO_LONG, unclosed
from joincount_udfs.read.csv.text_arrays import count_lines, last_line_end, line_at, line_offsets

CHUNK_BYTES = 2 << 20
HEAD_BYTES = 16 << 10
_GUESS_BYTES = 16 << 10  # in which to look for a sign that a cut is inside quotes
_LONGEST_CUT_LINE = 2 << 20  # a file with a longer one is read from its start, by one thread
_LINE_AND_END = MAX_LINE_BYTES + len(b"\r\n")
# As database shells end a result: (2 rows), \. or +---+
_FOOTER = re.compile(rb"\(\d+\srows?(?:\saffected)?\)|\\{1,2}\.|\+-[-+]*-\+")
_FOOTER_BYTES = 4 << 10


class Chunk(NamedTuple):
    shard: FileShard
    data: bytes  # in the standard form (see quotes.py), if there is a layout
    layout: Layout | None = None
    start: int = 0  # the byte of the file from which lines are counted
    lines: int = 0  # between there and the chunk
    rival: bytes | None = (
        None  # the data as the other way of escaping quotes reads it, if that is well formed
    )
    signs: frozenset[Sign] = frozenset()


class ChunkError(Exception):
    def __init__(self, chunk: Chunk, error: BadDataError) -> None:
        super().__init__(error.message)
        self.chunk, self.error = chunk, error


class CutInQuotesError(Exception):
    """A cut fell inside quotes or a very long line, or after what may be the last line.

    The file is then read from its start.
    """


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
        try:
            yield from _byte_range(shard, file, source)
        except CutInQuotesError:
            if not shard.probe:
                raise
        return
    with ExitStack() as stack:
        text: Readable = file
        if shard.compression:
            text = stack.enter_context(_decompressed(file, shard.compression))
        if source.options.encoding != "utf-8":
            text = _Transcoded(text, source.options.encoding)
        yield from _stream(shard, text, source)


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


# A lone surrogate is not UTF-8, so a column that is used reports the bad byte with its line.
codecs.register_error("joincount-mark", lambda error: ("\udfff", getattr(error, "end", 0)))


def _top(shard: FileShard, file: Readable, source: Source, size: int) -> tuple[bytes, bool, Top | None]:
    """The first bytes of a file, whether they are all of it, and what they show unless it is blank."""
    data, at_end, length = b"", False, HEAD_BYTES
    given = frozenset(caseless(name) for name, _ in shard.folders)
    while True:
        while not at_end and len(data) <= length:
            more = file.read(max(size, length + 1) - len(data))
            data, at_end = data + more, not more
        is_whole = at_end and len(data) <= length
        is_last_try = is_whole or length >= _LINE_AND_END
        head = (
            shard.head
            if shard.head is not None
            else data
            if is_whole
            else data[: last_line_end(data[:length])]
        )
        if is_last_try or shard.head is not None or _rows_at_top(head) >= source.options.skip_rows + 8:
            with blaming(Chunk(shard, head)):
                if not head and not is_whole:
                    raise BadDataError(TOO_LONG, 0)
                top = find_layout(head, source, given)
                if top or is_whole:
                    return data, at_end, top._replace(body=0) if top and shard.head is not None else top
                if is_last_try:
                    raise BadDataError(f"there is no data in the first {MAX_LINE_BYTES >> 20} MiB")
        if shard.start and shard.head is None and length > _LONGEST_CUT_LINE:
            raise CutInQuotesError
        length = min(4 * length, _LINE_AND_END)


def _rows_at_top(head: bytes) -> int:
    """Comments and line breaks in quotes make no rows. Both may be mistaken, so a long head is enough."""
    if len(head) < 1 << 19:
        head = b"".join(head.split(b'"')[::2]) if b'"' in head else head
        return count_lines(head) - (head.count(b"\n#") if b"#" in head else 0)
    return 8 * count_lines(head[: 1 << 20]) or 8 * bool(head)


def _chunk(shard: FileShard, choice: Verdict, top: Top, start: int, lines: int) -> Chunk:
    rival = _without_footer(choice.rival.standard()) if choice.rival else None
    signs = frozenset(filter(None, (choice.sign, Sign.COMMENTS if top.has_comments else None)))
    return Chunk(shard, _without_footer(choice.best.standard()), top.layout, start, lines, rival, signs)


def _stream(shard: FileShard, file: Readable, source: Source) -> Iterator[Chunk]:
    size = max(shard.stop or 0, HEAD_BYTES) if shard.probe else CHUNK_BYTES
    if shard.modified and not shard.compression:  # a larger read would cost a small file dearly
        size = min(size, shard.size + 1)
    data, at_end, top = _top(shard, file, source, size)
    if top is None:
        return
    lines, data = (count_lines(data[: top.body]), data[top.body :]) if top.body else (0, data)
    while True:
        choice = choose_escape(data if at_end else data[: last_line_end(data)], top.layout.delimiter, source)
        length = choice.best.length
        if length > MAX_LINE_BYTES:
            with blaming(Chunk(shard, data, None, shard.start, lines)):
                _refuse_long_lines(choice.best.masked()[:length])
        if _footer_could_be_data(top.layout) and not shard.probe:
            footer = _footer_start(data, length)
            if footer < length and at_end and shard.stop is not None:
                raise CutInQuotesError
            length = length if at_end else footer  # what follows will tell
        chunk, dialect = _chunk(shard, choice, top, shard.start, lines), choice.best.dialect
        passed, data = data[:length], data[length:]
        del choice  # it may hold a very long line
        yield chunk
        if shard.probe or (at_end and not data):
            return
        if at_end and shard.stop is not None:
            raise CutInQuotesError
        if at_end or len(data) > _LINE_AND_END:
            problem = unclosed(data, dialect) if at_end else TOO_LONG
            raise ChunkError(chunk._replace(lines=lines + count_lines(passed)), BadDataError(problem, 0))
        more = file.read(max(size, min(len(data), _LINE_AND_END + 1 - len(data))))
        data, at_end = data + more, not more
        if not data:
            return
        lines += count_lines(passed)
        del passed


def _refuse_long_lines(masked: bytes) -> None:
    offsets = line_offsets(masked)
    longest = int((offsets[1:] - offsets[:-1]).argmax())
    start, stop = offsets[longest : longest + 2].tolist()
    if len(masked[start:stop].rstrip(b"\r\n")) > MAX_LINE_BYTES:
        raise BadDataError(TOO_LONG, start)


def _byte_range(shard: FileShard, file: IO[bytes], source: Source) -> Iterator[Chunk]:
    """Assume that the range starts outside quotes. That holds for all if each also ends outside them."""
    assert shard.stop is not None
    head, _, top = _top(shard, file, source, HEAD_BYTES)
    if top is None:
        return
    start, stop = (
        top.body if place <= top.body else _record_start(shard, file, place, top.layout, source)
        for place in (shard.start, shard.stop)
    )
    if not 0 <= stop - start <= MAX_LINE_BYTES // 2:  # reading from the start also measures a long line
        raise CutInQuotesError
    file.seek(start)
    data = file.read(stop - start)
    choice = choose_escape(data, top.layout.delimiter, source)
    has_footer = _footer_could_be_data(top.layout) and _footer_start(data, len(data)) < len(data)
    if (choice.best.length < len(data) or (has_footer and stop < shard.size)) and not shard.probe:
        raise CutInQuotesError
    if shard.start == 0:
        yield _chunk(shard, choice, top, 0, count_lines(head[:start]))
    else:
        yield _chunk(shard, choice, top, start, 0)


def _footer_start(data: bytes, length: int) -> int:
    """`length`, if the text up to there does not end in a footer."""
    start = max(length - _FOOTER_BYTES, 0)
    tail = data[start:length].rstrip()
    if not tail.endswith((b")", b".", b"+")):
        return length
    line = max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1
    return start + line if (line or not start) and _FOOTER.fullmatch(tail, line) else length


def _without_footer(data: bytes) -> bytes:
    return data[: _footer_start(data, len(data))]


def _footer_could_be_data(layout: Layout) -> bool:
    """In a file of one column, `(2 rows)` is a value unless it is the last line."""
    return len(layout.names) == 1


def _record_start(shard: FileShard, file: IO[bytes], place: int, layout: Layout, source: Source) -> int:
    """The likely start of the first record from `place` on. The ranges on both sides find the same."""
    dialect = dialect_of(layout.delimiter, source)
    if source.options.escape is None and dialect.quote:
        dialect = dialect._replace(escape=BACKSLASH)
    start = _line_start(shard, file, place)
    file.seek(start)
    return start + (first_record_start(file.read(_GUESS_BYTES), dialect) or 0)


def _line_start(shard: FileShard, file: IO[bytes], place: int) -> int:
    place, window = min(place - 1, shard.size), 512
    file.seek(place)
    for _ in range(_LONGEST_CUT_LINE >> 16):
        data = file.read(window)
        stop, end = line_at(data)
        if stop < end:
            is_half = data[stop:] == b"\r" and file.read(1) == b"\n"
            return place + end + is_half
        if not data:
            return shard.size
        place, window = place + len(data), 1 << 16
    raise CutInQuotesError


def lines_before(path: str, stop: int) -> int:
    lines, carried = 0, b""
    with open(path, "rb") as file:
        while data := file.read(min(CHUNK_BYTES, stop - file.tell())):
            lines += count_lines(data) - (carried == b"\r" and data[:1] == b"\n")
            carried = data[-1:]
    return lines
