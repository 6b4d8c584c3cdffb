"""From encoded columns back to typed values, for the measures that show one."""

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.times import DAY
from joincount_udfs.loops import rounding
from joincount_udfs.model.arrays import Array, Column, as_int64, empty, numbers_of, parts_of, to_arrow
from joincount_udfs.model.datatypes import TIME_UNITS


def to_doubles(encoded: Array) -> Array:
    bits = empty(encoded.shape, np.int64)
    rounding.flip(as_int64(encoded), bits)
    return bits.view(np.float64)


def decode(encoded: Column, scale: int, as_type: pa.DataType) -> pa.Array:
    """`scale` is the decimal places at which exact numbers and times were encoded."""
    types = pa.types
    if not len(encoded):
        return pa.nulls(0, as_type)
    if isinstance(as_type, pa.BaseExtensionType):
        return as_type.wrap_array(decode(encoded, scale, as_type.storage_type))
    if types.is_floating(as_type):
        return to_arrow(to_doubles(encoded)).cast(as_type)
    if types.is_decimal(as_type):
        return with_scale(_integers(encoded), scale).cast(as_type)
    if types.is_integer(as_type) or types.is_boolean(as_type):
        return _integers(encoded).cast(as_type)
    if not types.is_temporal(as_type):
        return encoded.cast(as_type)  # type: ignore[union-attr]
    ticks = _integers(encoded).cast(pa.int64())
    if types.is_date(as_type):
        return to_arrow((numbers_of(ticks) // (DAY * 10**scale)).astype(np.int32), None, pa.date32()).cast(
            as_type
        )
    if types.is_timestamp(as_type):
        return ticks.view(pa.timestamp(TIME_UNITS[scale], as_type.tz)).cast(as_type)
    in_unit = ticks.view(pa.duration(TIME_UNITS[scale])).cast(pa.duration(as_type.unit)).view(pa.int64())
    return in_unit.cast(f"int{as_type.bit_width}").view(as_type)


def with_scale(integers: pa.Array, scale: int) -> pa.Array:
    """Integers, or decimals without a fraction, as that many hundredths, thousandths..."""
    return integers.cast(pa.decimal256(76)).view(pa.decimal256(76, scale))


def _integers(encoded: Column) -> pa.Array:
    if isinstance(encoded, np.ndarray):
        return to_arrow(encoded)
    content = parts_of(encoded)[1].reshape(-1, 32)[:, ::-1].copy()  # little-endian again
    content[:, -1] ^= 0x80
    return pa.Array.from_buffers(pa.decimal256(76), len(content), [None, pa.py_buffer(content)])
