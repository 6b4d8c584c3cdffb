"""Holds blocks until their partitions are wanted: in memory up to a limit, and in a scratch file beyond."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, Column, binary_of, parts_of, run_starts
from joincount_udfs.model.columns import Columns, concatenate
from joincount_udfs.model.errors import scratch_error
from joincount_udfs.shuffle.blocks import Block, Role

_ROWS_WORTH_A_READ = 512  # of one column


class _SpilledNumbers:
    """An array in the scratch file, which is sliced as one in memory is."""

    def __init__(self, file: int, offset: int, like: Array) -> None:
        self.file, self.offset, self.row = file, offset, np.dtype((like.dtype, like.shape[1:]))

    def read(self, start: int, stop: int) -> bytes:
        size = self.row.itemsize
        return os.pread(self.file, (stop - start) * size, self.offset + start * size)

    def __getitem__(self, rows: slice) -> Array:
        return np.frombuffer(self.read(rows.start, rows.stop), self.row)


class _SpilledText:
    def __init__(self, offsets: _SpilledNumbers, content: _SpilledNumbers) -> None:
        self.offsets, self.content = offsets, content

    def __getitem__(self, rows: slice) -> Column:
        offsets = self.offsets[rows.start : rows.stop + 1]
        return binary_of(offsets - offsets[0], self.content[offsets[0] : offsets[-1]])


class _Held(NamedTuple):
    block: Block  # whose columns may have been spilled
    row_bytes: float  # without the content of byte strings
    text_before: Array | None  # those bytes, before each of the block's bounds
    records: _SpilledNumbers | None = None  # in place of the columns, if it was spilled row by row
    layout: str = ""  # of those records; quicker to compare than their dtype


class _Segment(NamedTuple):
    """What one block has for one address."""

    held: _Held
    start: int
    stop: int

    @property
    def nbytes(self) -> float:
        """Of a whole one."""
        held, start, stop = self
        if held.text_before is None:
            return (stop - start) * held.row_bytes
        place = held.block.bounds.searchsorted(start)
        return (stop - start) * held.row_bytes + int(held.text_before[place + 1] - held.text_before[place])

    def bytes_before_rows(self) -> Array:
        """From its start, and for its stop too."""
        held, start, stop = self
        total = np.arange(stop - start + 1) * held.row_bytes
        for column in held.block.columns.values():
            if isinstance(column, _SpilledText):
                offsets = column.offsets[start : stop + 1]
                total += offsets - offsets[0]
            elif isinstance(column, pa.Array):
                total += parts_of(column[start:stop])[0]
        return total


class Partition:
    """All that a store has for one address."""

    def __init__(self, segments: Sequence[_Segment]) -> None:
        self._segments: dict[Role, list[_Segment]] = {}
        for segment in segments:
            self._segments.setdefault(segment.held.block.role, []).append(segment)
        self.length = sum(stop - start for _, start, stop in segments)
        self.nbytes = sum(segment.nbytes for segment in segments)

    def has(self, role: Role) -> bool:
        return role in self._segments

    def gather(self, role: Role, only: str = "") -> Columns:
        return _gathered(_pieces(self._segments[role]), lambda name: name.startswith(only))

    def gather_together(self, first: Role, second: Role, shared: str) -> tuple[Columns, Columns, Columns]:
        """The rows of two roles; and, as one, their columns whose names start with `shared`."""
        firsts, seconds = _pieces(self._segments[first]), _pieces(self._segments[second])
        together = _gathered(firsts + seconds, lambda name: name.startswith(shared))
        length = sum(stop - start for _, start, stop in self._segments[first])
        own = [_gathered(pieces, lambda name: name not in together) for pieces in (firsts, seconds)]
        own[0] |= {name: column[:length] for name, column in together.items()}
        own[1] |= {name: column[length:] for name, column in together.items()}
        return own[0], own[1], together

    def groups(self, role: Role, most_rows: int) -> Iterator[Columns]:
        """The same rows, a few at a time: fewer where they are much longer than the partition's mean."""
        most_bytes = 2 * most_rows * self.nbytes / max(self.length, 1)
        group: list[_Segment] = []
        rows, nbytes = 0, 0.0
        for segment in self._segments.get(role, ()):
            held, start, stop = segment
            before = None if held.text_before is None else segment.bytes_before_rows()
            while start < stop:
                taken = min(stop - start, most_rows - rows)
                if before is not None:
                    ahead = before[start - segment.start :]
                    fitting = int(ahead.searchsorted(ahead[0] + most_bytes - nbytes))
                    taken = min(taken, max(fitting, 1))
                    nbytes += ahead[taken] - ahead[0]
                group.append(_Segment(held, start, start + taken))
                start, rows = start + taken, rows + taken
                if rows == most_rows or nbytes >= most_bytes:
                    yield _gathered(_pieces(group))
                    group, rows, nbytes = [], 0, 0.0
        if group:
            yield _gathered(_pieces(group))


def _pieces(segments: Sequence[_Segment]) -> list[tuple[Columns, slice]]:
    """Columns that have the segments' rows, and where. Records of one layout are read into one piece."""
    pieces: list[tuple[Columns, slice]] = []
    by_layout: dict[str, tuple[_SpilledNumbers, list[bytes]]] = {}
    for held, start, stop in segments:
        if held.records:
            by_layout.setdefault(held.layout, (held.records, []))[1].append(held.records.read(start, stop))
        else:
            pieces.append((held.block.columns, slice(start, stop)))
    for example, parts in by_layout.values():
        records = np.frombuffer(b"".join(parts), example.row)
        pieces.append(({name: records[name] for name in records.dtype.names or ()}, slice(0, len(records))))
    return pieces


def _gathered(pieces: list[tuple[Columns, slice]], is_wanted: Callable[[str], bool] = bool) -> Columns:
    gathered = {}
    for name in filter(is_wanted, dict.fromkeys(name for columns, _ in pieces for name in columns)):
        found = [columns[name][rows] for columns, rows in pieces if name in columns]
        if len(found) < len(pieces):  # a column of numbers that some blocks lack is zero there
            row, present = np.zeros((1, *found[0].shape[1:]), found[0].dtype), iter(found)
            found = [
                next(present) if name in columns else row.repeat(rows.stop - rows.start, 0)
                for columns, rows in pieces
            ]
        column = concatenate(found)
        gathered[name] = np.ascontiguousarray(column) if isinstance(column, np.ndarray) else column
    return gathered


class Store:
    """Many threads may put blocks, and then many may read them.

    Its file has no name, so nobody else can open it and no crash leaves it behind.
    """

    def __init__(self, memory_bytes: int, scratch: str | None) -> None:
        self._room, self._scratch = memory_bytes, scratch
        self._held: list[_Held] = []
        self._lock = threading.Lock()
        self.file: IO[bytes] | None = None
        self.spilled_bytes = 0

    def put(self, block: Block) -> None:
        nbytes = sum(column.nbytes for column in block.columns.values())
        with self._lock:
            fits = nbytes <= self._room
            if fits:
                self._room -= nbytes
        texts = [column for column in block.columns.values() if not isinstance(column, np.ndarray)]
        text_before = None
        if texts:
            text_before = np.sum([parts_of(text)[0].take(block.bounds) for text in texts], axis=0)
            nbytes -= text_before[-1]
        held = _Held(block, nbytes / block.bounds.item(-1), text_before)
        self._held.append(held if fits else self._spilled(held))
        self.__dict__.pop("_index", None)

    def _spilled(self, held: _Held) -> _Held:
        """Where each address has few rows, they are kept together, so that one read gets every column."""
        block, length = held.block, held.block.bounds.item(-1)
        are_numbers = all(isinstance(column, np.ndarray) for column in block.columns.values())
        if are_numbers and len(block.columns) > 1 and length < _ROWS_WORTH_A_READ * len(block.addresses):
            records = np.empty(length, [(name, c.dtype, c.shape[1:]) for name, c in block.columns.items()])
            for name, column in block.columns.items():
                records[name] = column
            emptied = block._replace(columns={})
            return held._replace(block=emptied, records=self._write(records), layout=str(records.dtype))
        columns: Columns = {name: self._spill(column) for name, column in block.columns.items()}
        return held._replace(block=block._replace(columns=columns))

    def _spill(self, column: Column) -> _SpilledNumbers | _SpilledText:
        if not isinstance(column, np.ndarray):
            offsets, content = parts_of(column)
            return _SpilledText(self._write(offsets), self._write(content))
        return self._write(column)

    def _write(self, numbers: Array) -> _SpilledNumbers:
        data = np.ascontiguousarray(numbers).reshape(-1).view(np.uint8)
        try:
            with self._lock:
                self.file = self.file or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
                file, offset = self.file.fileno(), self.spilled_bytes
                self.spilled_bytes += len(data)
            written = 0
            while written < len(data):  # a write is short just before a disk is full
                written += os.pwrite(file, data[written:].data, offset + written)
        except OSError as error:
            raise scratch_error(self._scratch, error) from None
        return _SpilledNumbers(file, offset, numbers)

    @cached_property
    def _index(self) -> dict[int, Array]:
        """For each address, a row for each of its segments: the block's place, the start and the stop."""
        if not self._held:
            return {}
        blocks = [held.block for held in self._held]
        addresses = np.concatenate([block.addresses for block in blocks])
        segments = np.empty((len(addresses), 3), np.int32)
        segments[:, 0] = np.repeat(np.arange(len(blocks)), [len(block.addresses) for block in blocks])
        segments[:, 1] = np.concatenate([block.bounds[:-1] for block in blocks])
        segments[:, 2] = np.concatenate([block.bounds[1:] for block in blocks])
        order = addresses.argsort(kind="stable")
        addresses, segments = addresses.take(order), segments.take(order, 0)
        starts = [*run_starts(addresses).tolist(), len(addresses)]
        return {addresses.item(start): segments[start:stop] for start, stop in pairwise(starts)}

    def addresses(self) -> list[int]:
        """Those that have rows, the ones with the most first."""
        lengths = {address: int((found[:, 2] - found[:, 1]).sum()) for address, found in self._index.items()}
        return sorted(lengths, key=lengths.__getitem__, reverse=True)

    def __contains__(self, address: int) -> bool:
        return address in self._index

    def __iter__(self) -> Iterator[int]:
        return iter(self._index)

    def __getitem__(self, address: int) -> Partition:
        found = self._index[address].tolist() if address in self._index else []
        return Partition([_Segment(self._held[place], start, stop) for place, start, stop in found])

    def close(self) -> None:
        self._held.clear()
        if self.file:
            self.file.close()
