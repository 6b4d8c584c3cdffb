"""Columns as the kernel sees them, and copy-free bridges between Arrow and NumPy.

The bridges go through buffers because `pa.array` and `to_numpy` import pandas when it is installed.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from joincount_udfs.model import short_text

Array: TypeAlias = np.ndarray[Any, Any]
# Integers in NumPy, or byte strings in an Arrow large_binary array. Both order as the values they encode.
# A key, which needs no order, may also be short text in two dimensions; see short_text.
Column: TypeAlias = Any

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


class _Compute:
    """`pyarrow.compute` on first use: its import takes longer than a small count of integers."""

    def __getattr__(self, name: str) -> Any:
        import pyarrow.compute

        return getattr(pyarrow.compute, name)


pc = _Compute()


# Freeing one large array makes malloc keep arrays up to that size, instead of mapping each one afresh.
np.empty(16 << 20, np.uint8)


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """From Arrow's pool, which reuses freed memory; malloc returns it, and fresh pages are slow to touch."""
    length = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(pa.allocate_buffer(length), dtype).reshape(shape)


def whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def without_nulls(array: Any) -> Any:
    return array.drop_null() if array.null_count else array


def numbers_of(array: Any, dtype: Any = None) -> Array:
    """The values of a fixed-width Arrow array; those under a null are arbitrary."""
    array = whole(array)
    if dtype is None:
        letter = "u" if pa.types.is_unsigned_integer(array.type) else "i"
        dtype = f"{'f' if pa.types.is_floating(array.type) else letter}{array.type.byte_width}"
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def flags_of(booleans: Any) -> Array:
    """An Arrow boolean array in NumPy, null being false."""
    booleans = whole(booleans)
    if not len(booleans):
        return np.empty(0, bool)
    flags = _bits(booleans, 1)
    return flags & _bits(booleans, 0) if booleans.null_count else flags


def present(array: Any) -> Array:
    array = whole(array)
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array, 0)


def _bits(array: Any, buffer: int) -> Array:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def to_arrow(numbers: Array, valid: Array | None = None, as_type: Any = None) -> Any:
    def bitmap(flags: Array) -> Any:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    data = bitmap(numbers) if numbers.dtype == bool else pa.py_buffer(np.ascontiguousarray(numbers))
    buffers = [None if valid is None else bitmap(valid), data]
    return pa.Array.from_buffers(as_type or pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def spread(array: Any, places: Array, length: int) -> Any:
    """`length` values: those of `array` at `places`, and null elsewhere."""
    sources = np.full(length, -1)
    sources[places] = np.arange(len(places))
    return array.take(to_arrow(sources, sources >= 0))


def parts_of(text: Any) -> tuple[Array, Array]:
    """The offsets, from zero, and the bytes of a large_string or large_binary array."""
    if not len(text):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    _, offsets_buffer, data = text.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int64, len(text) + 1, text.offset * 8)
    content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), content


def binary_of(offsets: Array, content: Array) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray)


def take(column: Column, places: Array) -> Column:
    if is_numeric(column):
        target = empty((len(places), *column.shape[1:]), column.dtype)
        return column.take(places, 0, target, "wrap")  # the places are in range; this mode needs no copy
    return pc.take(column, to_arrow(places), boundscheck=False)


def concatenate(columns: Sequence[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    if not all(map(is_numeric, columns)):
        return pa.concat_arrays([short_text.from_words(c) if is_numeric(c) else c for c in columns])
    if columns[0].ndim == 2 and len(widths := {column.shape[1] for column in columns}) > 1:
        columns = [np.pad(column, ((0, 0), (0, max(widths) - column.shape[1]))) for column in columns]
    shape = (sum(map(len, columns)), *columns[0].shape[1:])
    return np.concatenate(columns, out=empty(shape, np.result_type(*{column.dtype for column in columns})))


def shortened(key: Column) -> Column:
    if is_numeric(key):
        return key
    offsets, content = parts_of(key)
    is_short = np.diff(offsets).max(initial=0) <= short_text.MAX_BYTES
    return short_text.to_words(offsets, content) if is_short else key


def compare(left: Column, operator: str, right: Column) -> Array:
    """Compare two columns row by row; `right` may also hold a single value."""
    names = {"=": "equal", "<>": "not_equal", "<": "less", ">": "greater"}
    name = (names | {"<=": "less_equal", ">=": "greater_equal"})[operator]
    if is_numeric(left):
        outcome: Array = getattr(np, name)(left, right)
        return outcome
    return flags_of(getattr(pc, name)(left, right[0] if len(right) == 1 else right))


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def table_to_bytes(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return bytes(sink.getvalue().to_pybytes())


def table_from_bytes(data: Any) -> Any:
    return pa.ipc.open_stream(data).read_all()
