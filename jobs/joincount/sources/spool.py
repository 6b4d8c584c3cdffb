"""Rows that arrive once and are read several times: in memory if they are few, and otherwise on disk."""

import math
import os
import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa

from joincount.sources import frames
from joincount_udfs.model.arrays import Array, pc
from joincount_udfs.model.errors import scratch_error
from joincount_udfs.read.sizes import held_bytes

PIECE_BYTES = 2 << 20
_CHUNK_BYTES = 512  # what Arrow spends on an array, however short it is
_SMALL_DICTIONARY_BYTES = 1 << 18


class Spool:
    """Add tables of one schema, `seal` it, and read it from any thread.

    The rows are kept in pieces of about equal bytes. On disk each column of a piece is an Arrow IPC stream of
    its own, so that it can be read alone. The file has no name, so it goes even if the process is killed, and
    it is not mapped, since mapped pages count as memory.
    """

    def __init__(self, memory_bytes: int, scratch: str | None) -> None:
        self._room, self._scratch = memory_bytes, scratch
        self.original_schema = pa.schema([])
        self.schema = pa.schema([])  # without views, of which a slice would be written with all the text
        self.starts = [0]  # the first row of each piece, and then the end
        self.null_counts = Counter[int]()  # by the column's place
        self._sizes: list[Array] = []  # of each column, for each piece
        self._pieces: list[pa.Table | Array] = []  # the rows, or where their columns start in the file
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0
        self._file: IO[bytes] | None = None

    @property
    def rows(self) -> int:
        return self.starts[-1]

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def sizes(self, places: Sequence[int]) -> list[int]:
        """The bytes that these columns have in each piece."""
        return [int(sizes[list(places)].sum()) for sizes in self._sizes]

    def add(self, table: pa.Table) -> None:
        self.original_schema = table.schema
        table = with_used_values(frames.without_views(table))
        self.schema = table.schema
        if not table.num_rows:
            return
        nbytes = held_bytes(table)
        if nbytes < 2 * PIECE_BYTES or table.num_rows == 1:
            self._waiting.append(table)
            self._waiting_bytes += nbytes + _CHUNK_BYTES * table.num_columns
            if self._waiting_bytes >= PIECE_BYTES:
                self.seal()
            return
        self.seal()
        step = math.ceil(table.num_rows * PIECE_BYTES / nbytes)
        for start in range(0, table.num_rows, step):
            self._keep(with_used_values(table.slice(start, step)))

    def seal(self) -> None:
        """Make a piece of the rows that are waiting for more."""
        if not self._waiting:
            return
        piece = pa.concat_tables(self._waiting)
        self._waiting, self._waiting_bytes = [], 0
        with suppress(pa.ArrowException):  # dictionaries may not fit in one
            piece = piece.combine_chunks()
        self._keep(piece)

    def _keep(self, piece: pa.Table) -> None:
        sizes = np.array([held_bytes(column) for column in piece.columns])
        self._sizes.append(sizes)
        self.null_counts.update(dict(enumerate(column.null_count for column in piece.columns)))
        self.starts.append(self.rows + piece.num_rows)
        self._room -= int(sizes.sum())
        if self._room >= 0:
            self._pieces.append(piece)
            return
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
                weakref.finalize(self, _close, self._file)
                self._pieces = [_write(earlier, self._file) for earlier in self._pieces]
            self._pieces.append(_write(piece, self._file))
        except OSError as error:
            raise scratch_error(self._scratch, error) from None

    def read(self, places: Sequence[int], start: int, stop: int) -> pa.Table:
        """These columns of the rows from `start` up to `stop`."""
        first, last = bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop)
        pieces = [self._piece(number, places) for number in range(first, last)]
        if not pieces:
            return pa.Table.from_batches([], self.schema).select(places)
        return pa.concat_tables(pieces).slice(start - self.starts[first], stop - start)

    def rows_at(self, places: Sequence[int], positions: Array) -> Iterator[pa.Table]:
        """These columns of the rows at `positions`, which ascend, a piece at a time."""
        while len(positions):
            number = bisect_right(self.starts, positions[0]) - 1
            length = int(positions.searchsorted(self.starts[number + 1]))
            here, positions = positions[:length] - self.starts[number], positions[length:]
            piece = self._piece(number, places)
            if here[-1] - here[0] + 1 == length:
                yield piece.slice(int(here[0]), length)
            else:
                yield frames.take_arrow_rows(piece, here)

    def _piece(self, number: int, places: Sequence[int]) -> pa.Table:
        piece = self._pieces[number]
        if isinstance(piece, pa.Table):
            return piece.select(places)
        assert self._file
        columns = []
        for place in places:
            start, stop = piece[place : place + 2].tolist()
            columns.append(
                pa.ipc.open_stream(os.pread(self._file.fileno(), stop - start, start)).read_all()[0]
            )
        schema = pa.schema([self.schema.field(place) for place in places], self.schema.metadata)
        return pa.Table.from_arrays(columns, schema=schema)

    def close(self) -> None:
        if self._file:
            _close(self._file)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk it would try again to write what is left
        file.close()


def _write(piece: pa.Table, file: IO[bytes]) -> Array:
    """Returns where each column starts, and then the end."""
    offsets = [file.tell()]
    for place in range(piece.num_columns):
        column, sink = piece.select([place]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, column.schema.remove_metadata()) as writer:
            writer.write(column)
        offsets.append(offsets[-1] + file.write(sink.getvalue()))
    file.flush()
    return np.array(offsets)


def with_used_values(table: pa.Table, small_bytes: int = _SMALL_DICTIONARY_BYTES) -> pa.Table:
    """Some rows of a column carry its whole dictionary. One above `small_bytes` is cut to what they use."""

    def trimmed(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
        if len(chunk.dictionary) <= len(chunk) or chunk.dictionary.get_total_buffer_size() <= small_bytes:
            return chunk
        used = chunk.indices.unique().drop_null().sort()
        indices = pc.index_in(chunk.indices, used).cast(chunk.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, chunk.dictionary.take(used))

    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and not field.type.ordered:  # whose order needs all of it
            chunks = [trimmed(chunk) for chunk in table.column(place).chunks]
            table = table.set_column(place, field, pa.chunked_array(chunks, field.type))
    return table
