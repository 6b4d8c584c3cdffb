"""Holds blocks until their partitions are wanted: in memory up to a limit, and in a scratch file beyond."""

import os
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from joincount_udfs.model.arrays import Array, Column, bytes_of, parts_of, run_starts
from joincount_udfs.model.columns import Columns, concatenate_columns, length_of, spelled_out, take
from joincount_udfs.model.errors import scratch_error
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.moving import Kept, Spilled, Text, from_records, joined, to_records

_ROWS_WORTH_A_READ = 512  # of one column
_RECORDS = "records"  # the one column of a block that was spilled row by row
_FEWEST_SAMPLED = 4  # enough to tell a hot key


class _Held(NamedTuple):
    """A block."""

    role: Role
    columns: Mapping[str, Kept]
    layout: int  # equal for those whose columns can be joined as they are
    row_bytes: int  # without the content of byte strings


class _Segment(NamedTuple):
    """Some rows of a block."""

    held: _Held
    start: int
    stop: int

    def bytes_before_rows(self) -> Array:
        """From its start, and for its stop too."""
        held, start, stop = self
        total = np.arange(stop - start + 1) * held.row_bytes
        for column in held.columns.values():
            if isinstance(column, Text):
                offsets = joined([column.offsets], np.array([start]), np.array([stop + 1]))
                total += offsets - offsets[0]
        return total


class Partition:
    """All that a store has for one address: of each of some blocks, the rows from a start to a stop."""

    def __init__(self, blocks: Sequence[_Held], starts: Array, stops: Array, nbytes: float) -> None:
        self._blocks, self._starts, self._stops, self.nbytes = blocks, starts, stops, nbytes
        self.lengths = Counter[Role]()
        for held, length in zip(blocks, (stops - starts).tolist(), strict=True):
            self.lengths[held.role] += length
        self.length = self.lengths.total()

    def has(self, role: Role) -> bool:
        return role in self.lengths

    def gather(self, role: Role) -> Columns:
        theirs = [place for place, held in enumerate(self._blocks) if held.role is role]
        return _gathered([self._blocks[place] for place in theirs], self._starts[theirs], self._stops[theirs])

    def groups(self, role: Role, most_rows: int) -> Iterator[Columns]:
        """The same rows, a few at a time: fewer where they are much longer than the partition's mean."""
        for group in self._segment_groups(role, most_rows):
            blocks, starts, stops = zip(*group, strict=True)
            yield _gathered(blocks, np.array(starts), np.array(stops))

    def _segment_groups(self, role: Role, most_rows: int) -> Iterator[list[_Segment]]:
        most_bytes = 2 * most_rows * self.nbytes / max(self.length, 1)
        group: list[_Segment] = []
        rows, nbytes = 0, 0.0
        for segment in map(_Segment, self._blocks, self._starts.tolist(), self._stops.tolist()):
            held, start, stop = segment
            has_text = held.role is role and any(isinstance(column, Text) for column in held.columns.values())
            before = segment.bytes_before_rows() if has_text else None
            while held.role is role and start < stop:
                taken = min(stop - start, most_rows - rows)
                if before is not None:
                    ahead = before[start - segment.start :]
                    fitting = int(ahead.searchsorted(ahead[0] + most_bytes - nbytes))
                    taken = min(taken, max(fitting, 1))
                    nbytes += ahead[taken] - ahead[0]
                group.append(_Segment(held, start, start + taken))
                start, rows = start + taken, rows + taken
                if rows == most_rows or nbytes >= most_bytes:
                    yield group
                    group, rows, nbytes = [], 0, 0.0
        if group:
            yield group

    def sample(self, role: Role, wanted: int, at_once: int) -> Iterator[Columns]:
        """No more rows than are read `at_once`, and none of them twice, since it may be a long one."""
        random = np.random.default_rng(self.length)
        size, owed = min(wanted, max(at_once, _FEWEST_SAMPLED), self.length), 1.0
        for columns in self.groups(role, at_once):
            length = length_of(columns)
            owed += length * size / self.length
            places = random.choice(length, min(int(owed), length), replace=False)
            yield {name: take(column, places) for name, column in columns.items()}
            owed -= len(places)


def _gathered(blocks: Sequence[_Held], starts: Array, stops: Array) -> Columns:
    parts = []
    for layout in dict.fromkeys(held.layout for held in blocks):
        places = [place for place, held in enumerate(blocks) if held.layout == layout]
        alike, ends = [blocks[place].columns for place in places], (starts[places], stops[places])
        part = {name: joined([columns[name] for columns in alike], *ends) for name in alike[0]}
        parts.append(from_records(part[_RECORDS]) if _RECORDS in part else part)
    return parts[0] if len(parts) == 1 else concatenate_columns(parts)


class Store:
    """Many threads may put blocks, and then many may read them.

    Its file has no name, so nobody else can open it and no crash leaves it behind.
    """

    def __init__(self, memory_bytes: int, scratch: str | None) -> None:
        self._room, self._scratch = memory_bytes, scratch
        self._held: list[_Held] = []
        self._segments: list[Array] = []  # of each block: their addresses, starts, stops and bytes
        self._layouts: dict[object, int] = {}
        self._lock = threading.Lock()
        self.file: IO[bytes] | None = None
        self.spilled_bytes = 0

    def put(self, block: Block) -> None:
        columns = {name: _plain(column) for name, column in block.columns.items()}
        row_bytes = sum(8 if isinstance(column, Text) else column[:1].nbytes for column in columns.values())
        before = block.bounds.astype(np.int64) * row_bytes
        for column in columns.values():
            if isinstance(column, Text):
                before += column.offsets.take(block.bounds)
        with self._lock:
            fits = before[-1] <= self._room
            self._room -= before.item(-1) if fits else 0
        forms = [(name, getattr(column, "dtype", None)) for name, column in columns.items()]
        kept = columns if fits else self._spilled(columns, block)
        segments = np.array([block.addresses, block.bounds[:-1], block.bounds[1:], before[1:] - before[:-1]])
        with self._lock:
            layout = self._layouts.setdefault((fits, len(kept), *forms), len(self._layouts))
            self._held.append(_Held(block.role, kept, layout, row_bytes))
            self._segments.append(segments)
        self.__dict__.pop("_index", None)

    def _spilled(self, columns: dict[str, Array | Text[Array]], block: Block) -> Mapping[str, Kept]:
        """Where each address has few rows, they are kept together, so that one read gets every column."""
        length = length_of(block.columns)
        numbers = {name: column for name, column in columns.items() if not isinstance(column, Text)}
        if len(numbers) == len(columns) > 1 and length < _ROWS_WORTH_A_READ * len(block.addresses):
            return {_RECORDS: self._write(to_records(numbers))}
        return {
            name: Text(*map(self._write, column)) if isinstance(column, Text) else self._write(column)
            for name, column in columns.items()
        }

    def _write(self, numbers: Array) -> Spilled:
        data = bytes_of(numbers)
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
        return Spilled(file, offset, np.dtype((numbers.dtype, numbers.shape[1:])))

    @cached_property
    def _index(self) -> dict[int, Array]:
        """For each address, its segments: their blocks' places, starts, stops and bytes."""
        if not self._held:
            return {}
        segments = np.concatenate(self._segments, axis=1)
        order = segments[0].argsort(kind="stable")
        addresses = segments[0].take(order)
        segments[0] = np.repeat(np.arange(len(self._held)), [found.shape[1] for found in self._segments])
        for line in segments:
            line[:] = line.take(order)
        starts = [*run_starts(addresses).tolist(), len(addresses)]
        return {addresses.item(start): segments[:, start:stop] for start, stop in pairwise(starts)}

    def addresses(self) -> list[int]:
        """Those that have rows, the ones with the most first."""
        lengths = {address: int((found[2] - found[1]).sum()) for address, found in self._index.items()}
        return sorted(lengths, key=lengths.__getitem__, reverse=True)

    def __contains__(self, address: int) -> bool:
        return address in self._index

    def __iter__(self) -> Iterator[int]:
        return iter(self._index)

    def __getitem__(self, address: int) -> Partition:
        places, starts, stops, nbytes = self._index.get(address, np.empty((4, 0), np.int64))
        return Partition([self._held[place] for place in places.tolist()], starts, stops, int(nbytes.sum()))

    def close(self) -> None:
        self._held.clear()
        if self.file:
            self.file.close()


def _plain(column: Column) -> Array | Text[Array]:
    return (
        np.ascontiguousarray(column)
        if isinstance(column, np.ndarray)
        else Text(*parts_of(spelled_out(column)))
    )
