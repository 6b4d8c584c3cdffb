"""Copy-free bridges between Arrow and NumPy.

They go through buffers because `pa.array` and `to_numpy` import pandas when it is installed.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from joincount_udfs.model.errors import require_version

require_version("numpy", np.__version__, (1, 26))
require_version("pyarrow", pa.__version__, (18, 0))

Array: TypeAlias = np.ndarray[Any, Any]
# What the workers compute on: numbers in NumPy, or byte strings in an Arrow large_binary array. Both order
# as the values that they encode.
Column: TypeAlias = Array | pa.LargeBinaryArray
ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
LOWEST_VALUE, HIGHEST_VALUE = INT64_MIN + 2, INT64_MAX - 2  # beside open ends; see encode/open_ends.py
_WORTH_THE_POOL = 1 << 16  # bytes


class _Compute:
    """`pyarrow.compute` on first use: its import takes longer than a small count of integers."""

    def __getattr__(self, name: str) -> Any:
        import pyarrow.compute

        return getattr(pyarrow.compute, name)


pc = _Compute()


# Freeing one large array makes malloc keep arrays up to that size, instead of mapping each one afresh.
np.empty(31 << 20, np.uint8)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """From Arrow's pool, which reuses freed memory; malloc returns it, and fresh pages are slow to touch."""
    length = math.prod(shape) * np.dtype(dtype).itemsize
    if length < _WORTH_THE_POOL:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(length), dtype).reshape(shape)


def as_int64(numbers: Array) -> Array:
    """As the loops take them."""
    return np.ascontiguousarray(numbers, np.int64)


def bytes_of(numbers: Array) -> Array:
    return np.frombuffer(np.ascontiguousarray(numbers), np.uint8)


def whole(array: ArrowColumn) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def without_nulls(array: pa.Array) -> pa.Array:
    return array.drop_null() if array.null_count else array


def numbers_of(array: ArrowColumn, dtype: DTypeLike | None = None) -> Array:
    """The values of a fixed-width Arrow array; those under a null are arbitrary."""
    array = whole(array)
    if dtype is None:
        letter = "u" if pa.types.is_unsigned_integer(array.type) else "i"
        dtype = f"{'f' if pa.types.is_floating(array.type) else letter}{array.type.byte_width}"
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def flags_of(booleans: ArrowColumn) -> Array:
    """An Arrow boolean array in NumPy, null being false."""
    booleans = whole(booleans)
    if not len(booleans):
        return np.empty(0, bool)
    flags = _bits(booleans, 1)
    return flags & _bits(booleans, 0) if booleans.null_count else flags


def present(array: ArrowColumn) -> Array:
    array = whole(array)
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array, 0)


def _bits(array: pa.Array, buffer: int) -> Array:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def _bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(numbers: Array, valid: Array | None = None, as_type: pa.DataType | None = None) -> pa.Array:
    data = _bitmap(numbers) if numbers.dtype == bool else pa.py_buffer(np.ascontiguousarray(numbers))
    buffers = [None if valid is None else _bitmap(valid), data]
    return pa.Array.from_buffers(as_type or pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def spread(array: pa.Array, places: Array, length: int) -> pa.Array:
    """`length` values: those of `array` at `places`, and null elsewhere."""
    sources = np.full(length, -1)
    sources[places] = np.arange(len(places))
    return array.take(to_arrow(sources, sources >= 0))


def parts_of(text: pa.Array) -> tuple[Array, Array]:
    """The offsets, from zero, and the bytes of a large_string or large_binary array."""
    if not len(text):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    _, offsets_buffer, data = text.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int64, len(text) + 1, text.offset * 8)
    content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), content


def binary_of(offsets: Array, content: Array, valid: Array | None = None) -> pa.LargeBinaryArray:
    buffers = [None if valid is None else _bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def binary_from(values: Sequence[bytes | None]) -> pa.LargeBinaryArray:
    validity = to_arrow(np.array([value is not None for value in values], bool)).buffers()[1]
    offsets = np.cumsum([0, *(len(value or b"") for value in values)], dtype=np.int64)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(filter(None, values)))]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)


def text_from(words: Iterable[str | None]) -> pa.LargeStringArray:
    return binary_from([None if word is None else word.encode() for word in words]).view(pa.large_string())


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def table_to_bytes(table: pa.Table | pa.RecordBatch, header: bytes = b"") -> bytes:
    """`header` goes first, and is a multiple of 8 bytes long."""
    sink = pa.BufferOutputStream()
    sink.write(header)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return bytes(sink.getvalue().to_pybytes())


def table_from_bytes(data: bytes | memoryview) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
