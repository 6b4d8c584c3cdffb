"""What Arrow tables take once their dictionaries and runs are spelled out, and batches cut by that."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, numbers_of

BATCH_ROWS = 1 << 17
BATCH_BYTES = 4 << 20
PROBE_ROW_BYTES = 128  # a probe of wider rows has fewer of them
_OFFSETS = {
    pa.string(): np.int32,
    pa.binary(): np.int32,
    pa.large_string(): np.int64,
    pa.large_binary(): np.int64,
}
VIEWS = (pa.string_view(), pa.binary_view())
_SHORT_BYTES = 32  # as much as a row of a full batch has


def row_sizes(array: pa.Array, places: Array | None = None) -> Array:
    """About the bytes of each row, or of those at `places`. It takes no longer for a larger dictionary."""
    if places is None:
        places = np.arange(len(array))
    if not len(array):  # the dictionary of a column of nulls
        return np.full(len(places), 8)
    if pa.types.is_dictionary(array.type):
        indices = numbers_of(array.indices).take(places, mode="clip")
        return row_sizes(array.dictionary, indices.astype(np.intp))
    if pa.types.is_run_end_encoded(array.type):
        return row_sizes(
            array.values, numbers_of(array.run_ends).searchsorted(places + array.offset, "right")
        )
    lengths: Array
    if array.type in _OFFSETS:
        offsets: Array = np.frombuffer(
            array.buffers()[1], _OFFSETS[array.type], array.offset + len(array) + 1
        )
        offsets = offsets[array.offset :]
        lengths = offsets[1:].take(places, mode="clip") - offsets[:-1].take(places, mode="clip")
    elif array.type in VIEWS:
        lengths = views_of(array).take(places, 0, mode="clip")[:, 0]
    else:
        return np.full(len(places), array.nbytes // len(array) + 1)
    return lengths.astype(np.int64) + 8


def views_of(array: pa.Array) -> Array:
    """Four numbers for each row, of which the first is its length."""
    return np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset).reshape(-1, 4)


def stored_bytes(table: pa.Table) -> int:
    """Without dictionaries, which Arrow would count again for every chunk that shares one."""
    return sum(map(_stored_bytes, table.columns))


def _stored_bytes(column: pa.ChunkedArray) -> int:
    if pa.types.is_dictionary(column.type):
        return int(len(column) * column.type.index_type.byte_width)
    if column.type in VIEWS:  # they share their text in the same way
        return 16 * len(column)
    return held_bytes(column)


def held_bytes(rows: pa.Table | pa.ChunkedArray) -> int:
    try:
        return int(rows.nbytes)
    except pa.ArrowException:  # before pyarrow 22, of views inside a list or a struct
        return int(rows.get_total_buffer_size())


def plain_bytes(table: pa.Table) -> int:
    return sum(map(_plain_bytes, table.columns))


def _plain_bytes(column: pa.ChunkedArray) -> int:
    is_encoded = pa.types.is_dictionary(column.type) or pa.types.is_run_end_encoded(column.type)
    if is_encoded or column.type in VIEWS:
        return sum(map(_spelled_out_bytes, column.chunks))
    return _stored_bytes(column)


def _spelled_out_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and len(array.dictionary) < len(array):
        longest = int(row_sizes(array.dictionary).max(initial=0))
        if longest <= _SHORT_BYTES:  # then the rows need no look
            return longest * len(array)
    if array.type in VIEWS and len(array):
        return int(views_of(array)[:, 0].sum()) + 8 * len(array)
    return int(row_sizes(array).sum())


def batch_bounds(table: pa.Table, most_bytes: int = BATCH_BYTES) -> list[int]:
    """Batches end where the table's own chunks do, if those are large enough, so that none is copied."""
    row_bytes = max(stored_bytes(table) / max(table.num_rows, 1), 1)
    bounds, end, most = [0], 0, min(math.ceil(most_bytes / row_bytes), BATCH_ROWS)
    for chunk in table.column(0).chunks:
        end += len(chunk)
        start = bounds[-1]
        if end - start >= max(most // 4, 1) or start < end == table.num_rows:
            bounds += _even_stops(start, end, math.ceil((end - start) / most))
    uneven = table.select([place for place, field in enumerate(table.schema) if _is_uneven(field.type)])
    if not uneven.num_columns:
        return bounds
    return [0, *(stop for pair in pairwise(bounds) for stop in _fitting_stops(uneven, *pair, most_bytes))]


def in_batches(table: pa.Table, most_bytes: int = BATCH_BYTES) -> Iterator[pa.Table]:
    for start, stop in pairwise(batch_bounds(table, most_bytes)):
        yield table.slice(start, stop - start)


def _is_uneven(kind: pa.DataType) -> bool:
    return not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _even_stops(start: int, stop: int, parts: int) -> list[int]:
    return [start + (stop - start) * (part + 1) // parts for part in range(parts)]


def _fitting_stops(table: pa.Table, start: int, stop: int, most_bytes: int) -> Iterator[int]:
    """Rows that are far longer than the table's mean are cut again."""
    nbytes = plain_bytes(table.slice(start, stop - start))
    if nbytes <= 2 * most_bytes or stop - start == 1:
        yield stop
        return
    parts = min(math.ceil(nbytes / most_bytes), stop - start)
    for pair in pairwise([start, *_even_stops(start, stop, parts)]):
        yield from _fitting_stops(table, *pair, most_bytes)
