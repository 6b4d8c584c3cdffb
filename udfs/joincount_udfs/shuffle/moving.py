"""Columns into the order of their rows' partitions, and the pieces of many columns into one."""

import os
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from joincount_udfs.encode.keys import Groups
from joincount_udfs.loops import moving
from joincount_udfs.match.sorting import put_back
from joincount_udfs.model.arrays import Array, Column, binary_of, bytes_of, empty, parts_of
from joincount_udfs.model.columns import Columns, length_of


class Spilled(NamedTuple):
    """An array in a scratch file."""

    file: int
    offset: int
    row: np.dtype[np.generic]


Numbers = TypeVar("Numbers", bound=Array | Spilled, covariant=True)


class Text(NamedTuple, Generic[Numbers]):
    offsets: Numbers
    content: Numbers


Kept: TypeAlias = Array | Spilled | Text[Array | Spilled]  # a column in a store


def in_order(columns: Columns, groups: Groups) -> tuple[Columns, Array]:
    """The rows in order of group, and where each group starts."""
    starts = groups.starts()
    places = groups.places(starts)
    return {name: _scattered(column, groups, places) for name, column in columns.items()}, starts


def _scattered(column: Column, groups: Groups, places: Array) -> Column:
    if isinstance(column, np.ndarray):
        return put_back(column, places)
    offsets, content = parts_of(column)
    sizes = np.zeros(groups.size, np.int64)
    moving.count_text(offsets, groups.ids, sizes)
    moved_offsets, moved = empty(offsets.shape, np.int64), empty(content.shape, np.uint8)
    moving.scatter_texts(offsets, content, groups.ids, places, sizes.cumsum() - sizes, moved_offsets, moved)
    moved_offsets[-1] = len(moved)
    return binary_of(moved_offsets, moved)


def joined(columns: Sequence[Any], starts: Array, stops: Array) -> Column:
    """Of each column, the rows from its start to its stop. They are all `Kept` in one way."""
    first = columns[0]
    if isinstance(first, Text):
        all_offsets, contents = zip(*columns, strict=True)
        offsets, byte_starts, byte_stops = joined(all_offsets, starts, stops + 1), starts.copy(), stops.copy()
        moving.join_offsets(offsets, stops - starts, byte_starts, byte_stops)
        return binary_of(
            offsets[: len(offsets) - len(columns) + 1], joined(contents, byte_starts, byte_stops)
        )
    row = first.row if isinstance(first, Spilled) else np.dtype((first.dtype, first.shape[1:]))
    together = np.empty(int((stops - starts).sum()), row)
    target = bytes_of(together)
    if not isinstance(first, Spilled):
        moving.join(list(columns), starts, stops, row.itemsize, np.empty(len(columns), np.uint64), target)
        return together
    rest = target.data
    for (file, offset, _), start, stop in zip(columns, starts.tolist(), stops.tolist(), strict=True):
        offset, end = offset + start * row.itemsize, offset + stop * row.itemsize
        while offset < end:  # one read gives 2 GB at most
            taken = os.preadv(file, [rest[: end - offset]], offset)
            assert taken
            offset, rest = offset + taken, rest[taken:]
    return together


def to_records(columns: dict[str, Array]) -> Array:
    records = np.empty(length_of(columns), [(name, c.dtype, c.shape[1:]) for name, c in columns.items()])
    _transpose(columns, records, to_records=True)
    return records


def from_records(records: Array) -> Columns:
    columns = {name: np.empty(len(records), records.dtype[name]) for name in records.dtype.names or ()}
    _transpose(columns, records, to_records=False)
    return columns


def _transpose(columns: dict[str, Array], records: Array, to_records: bool) -> None:
    widths = np.array([column[:1].nbytes for column in columns.values()])
    room = np.empty(len(columns), np.uint64)
    moving.transpose(list(columns.values()), widths, room, bytes_of(records), to_records)
