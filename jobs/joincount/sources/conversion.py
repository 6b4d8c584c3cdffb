"""Columns of pandas and Polars, to Arrow and back."""

from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from joincount_udfs.loops import strings
from joincount_udfs.model.arrays import INT64_MIN, Array, binary_of, empty, pc, to_arrow

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_WIDE_INTEGERS = ("Int128", "UInt128")  # of Polars, which Arrow holds as decimals
_STRINGS_AT_ONCE = 1 << 17


def from_pandas(series: "pd.Series") -> pa.Array:
    if series.dtype == object and type(next(iter(series.head(1000).dropna()), None)).__name__ == "UUID":
        ids = series.map(lambda value: getattr(value, "bytes", value), na_action="ignore")  # for pyarrow 21
        return pa.array(ids, pa.binary(16), from_pandas=True).cast(pa.uuid())
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "ifM" and series.dtype.isnative:
        numbers = series.to_numpy()  # Arrow looks for missing values several times as slowly
        least = numbers.view(np.int64).min(initial=0) if numbers.dtype.kind == "M" else 0
        if least != INT64_MIN and not (numbers.dtype.kind == "f" and np.isnan(numbers.min(initial=0))):
            return to_arrow(numbers.view(f"i{numbers.itemsize}"), as_type=pa.from_numpy_dtype(numbers.dtype))
    has_objects = series.dtype == object or getattr(series.dtype, "storage", None) == "python"
    if has_objects and (text := _from_strings(np.asarray(series))) is not None:
        return text
    column = pa.array(series, from_pandas=True)
    if isinstance(column.type, pa.BaseExtensionType):  # a period or an interval, whose storage is no value
        return column
    if series.dtype == object and pa.types.is_temporal(column.type):
        return _from_time_objects(series, column)
    if pa.types.is_floating(column.type) and not isinstance(series.dtype, np.dtype):
        column = pc.if_else(pc.is_nan(column), pa.scalar(None, column.type), column)
    return column


def _from_strings(objects: Array) -> pa.ChunkedArray | None:
    """If they are all text or missing. Arrow takes several times as long, since it expects any type."""
    import pandas as pd

    chunks, room = [], 1 << 16
    while len(some := np.ascontiguousarray(objects[:_STRINGS_AT_ONCE])):
        offsets, is_text = empty((len(some) + 1,), np.int64), np.empty(len(some), np.uint8)
        content = empty((room,), np.uint8)
        done = strings.spell_out(np.frombuffer(some, np.uintp), offsets, is_text, content)
        if not pd.isna(some[:done][is_text[:done] == 0]).all():
            return None
        chunks.append(
            binary_of(offsets[: done + 1], content[: offsets[done]], is_text[:done]).view(pa.large_string())
        )
        objects, room = objects[done:], 2 * room if done < len(some) else int(offsets[-1]) * 9 // 8 + 1024
    return pa.chunked_array(chunks) if any(chunk.null_count < len(chunk) for chunk in chunks) else None


def _from_time_objects(series: "pd.Series", column: pa.Array) -> pa.Array:
    """Arrow takes the type and the zone from the first value, and drops what the others have besides."""
    import pandas as pd

    values = series.dropna().to_numpy()
    zones = {str(getattr(value, "tzinfo", None)) for value in values}
    if pa.types.is_date(column.type) and any(isinstance(value, datetime) for value in values):
        raise ValueError("it has both dates and datetimes")
    if pa.types.is_time(column.type) and zones != {"None"}:
        raise ValueError("it has times of day with a zone")
    if "None" in zones and len(zones) > 1:
        raise ValueError("it has times with a zone and times without")
    if pa.types.is_duration(column.type) and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.array(pd.to_timedelta(series))
    if not pa.types.is_timestamp(column.type):
        return column
    zone = "UTC" if len(zones) > 1 else column.type.tz
    if any(getattr(value, "nanosecond", 0) for value in values):
        column = pa.array(pd.to_datetime(series, utc=bool(zone)))
    return column.cast(pa.timestamp(column.type.unit, zone))


def from_polars(series: "pl.Series", has_views: bool) -> pa.Array:
    import polars

    if has_views and series.dtype == polars.String:  # without a copy
        newest = polars.CompatLevel.newest()
        return pa.chunked_array([chunk.to_arrow(compat_level=newest) for chunk in series.get_chunks()])
    if str(series.dtype) in _WIDE_INTEGERS:
        return series.cast(polars.String).to_arrow().cast(pa.decimal256(39, 0))
    if series.dtype == polars.Enum:
        return as_ordered(pa.chunked_array([series.to_arrow()]))
    return pa.nulls(len(series), pa.list_(pa.null())) if series.dtype == polars.Object else series.to_arrow()


def as_ordered(enum: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB and Polars 1 do not tell Arrow that the values of an enum have an order."""
    return enum.cast(pa.dictionary(enum.type.index_type, enum.type.value_type, ordered=True))


def with_polars_types(columns: pa.Table, like: "pl.DataFrame") -> "pl.DataFrame":
    """Columns that came from Polars, with the types that they had there."""
    import polars

    restored = []
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        dtype = like.schema[name]
        if str(dtype) in _WIDE_INTEGERS or pa.types.is_dictionary(column.type):
            column = column.cast(pa.large_string())
        restored.append(polars.Series(name, column).cast(dtype))
    return polars.DataFrame(restored)


def to_polars(table: pa.Table) -> "pl.DataFrame":
    import polars

    return polars.DataFrame(polars.from_arrow(table, rechunk=False))


def to_pandas(table: pa.Table) -> "pd.DataFrame":
    """Integers and booleans with nulls take pandas' nullable types, since floats would round them."""
    import pandas as pd

    def convert(column: pa.ChunkedArray) -> "pd.Series":
        if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            nullable = pd.array(np.empty(0, column.type.to_pandas_dtype())).dtype
            return column.to_pandas(types_mapper=lambda _: nullable)
        return column.to_pandas().copy(deep=column.num_chunks == 1)  # or it would be a read-only view

    frame = pd.DataFrame(dict(enumerate(map(convert, table.columns))), copy=False)
    frame.columns = table.column_names  # of which two may be the same
    return frame
