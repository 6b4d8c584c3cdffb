"""pandas, Polars and Arrow tables. Neither library is imported unless the caller has."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from joincount_udfs.loops import strings
from joincount_udfs.model.arrays import INT64_MIN, Array, binary_of, empty, pc, to_arrow
from joincount_udfs.model.datatypes import TABLES, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.typed import find_columns, kind_of, looked_up, plain

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from typing_extensions import TypeIs

Frame: TypeAlias = "pd.DataFrame | pl.DataFrame | pa.Table"
_WIDE_INTEGERS = ("Int128", "UInt128")  # of Polars, which Arrow holds as decimals
_STRINGS_AT_ONCE = 1 << 17
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def library_of(value: object) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next(
        (name for name in ("pyspark", "pandas", "polars", "distributed", "celery") if name in libraries), ""
    )


def _is_polars(frame: Frame) -> "TypeIs[pl.DataFrame]":
    return library_of(frame) == "polars"


def as_frame(value: object) -> "Frame | None":
    """If the value is a table whose rows are all in memory."""
    if isinstance(value, pa.RecordBatch):
        return pa.Table.from_batches([value])
    is_dataframe = any(kind.__name__ == "DataFrame" for kind in type(value).__mro__)
    if isinstance(value, pa.Table) or (is_dataframe and library_of(value) in ("pandas", "polars")):
        return value
    return None


def column_names(frame: Frame) -> list[str]:
    return [str(name) for name in (frame.schema.names if isinstance(frame, pa.Table) else frame.columns)]


def index_names(frame: Frame) -> list[str]:
    """The levels of a pandas index that can be named as columns. One without a name is `index`."""
    if library_of(frame) != "pandas":
        return []
    levels = ["index"] if frame.index.names == [None] else [str(name) for name in frame.index.names]  # type: ignore[union-attr]
    return [name for name in levels if caseless(name) not in map(caseless, column_names(frame))]


def _with_index_columns(frame: Frame, needed: Sequence[str]) -> Frame:
    wanted = [name for name in index_names(frame) if caseless(name) in needed]
    if not wanted:
        return frame
    copy: pd.DataFrame = frame.copy(deep=False)  # type: ignore[union-attr]
    levels = [str(name) for name in copy.index.names]
    for name in wanted:
        copy[name] = copy.index.get_level_values(levels.index(name) if name in levels else 0)
    return copy


def places_of_columns(names: list[str], table: int, needed: Sequence[str]) -> list[int]:
    try:
        return [names.index(name) for name in find_columns(TABLES[table], names, needed).values()]
    except BadDataError as error:
        raise InputError(error.message) from None


def needed_columns(frame: Frame, table: int, needed: Sequence[str]) -> pa.Table:
    frame = _with_index_columns(frame, needed)
    names = column_names(frame)
    places = places_of_columns(names, table, needed)
    if not places:  # Arrow loses count of the rows of a table with no columns
        return pa.table({"": pa.nulls(len(frame))})
    if _is_polars(frame) or library_of(frame) == "pandas":
        return _as_arrow(frame, table, places, has_views=True)
    return frame.select(places).replace_schema_metadata()


def without_views(table: pa.Table) -> pa.Table:
    """pyarrow 21 cannot tell the size of a view."""
    for place, field in enumerate(table.schema):
        if kind_of(field.type).label.endswith("_view"):
            column = table.column(place)
            column = pa.chunked_array([plain(chunk) for chunk in column.chunks] or [plain(column)])
            table = table.set_column(place, field.with_type(column.type), column)
    return table


def with_views(columns: pa.Table, stored: pa.Schema, original: pa.Schema) -> pa.Table:
    """For some columns of a table that `without_views` took from the `original` schema to the `stored`."""
    for now, before in zip(stored, original, strict=True):
        places = columns.schema.get_all_field_indices(now.name)
        if now.type != before.type and len(places) == 1:
            with suppress(pa.ArrowNotImplementedError):  # to a dictionary or to runs
                columns = columns.set_column(places[0], before, columns.column(places[0]).cast(before.type))
    return columns


def in_arrow(batch: Frame, table: int) -> pa.Table:
    """A Polars or Arrow table."""
    return _as_arrow(batch, table, range(batch.width)) if _is_polars(batch) else batch


def concatenated(batches: list[Frame]) -> Frame:
    """Of Polars or Arrow tables, without a copy."""
    if _is_polars(batches[0]):
        import polars

        return polars.concat(batches, rechunk=False)
    return pa.concat_tables(batches)


def all_columns(frame: Frame) -> pa.Table:
    """An answer, to be written. A pandas index comes first if it has a name, and is left out if not."""
    if _is_polars(frame) or library_of(frame) != "pandas":
        return in_arrow(frame, 0)
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    return _as_arrow(frame, 0, range(len(frame.columns)))


def _as_arrow(frame: Frame, table: int, places: Sequence[int], has_views: bool = False) -> pa.Table:
    names, columns = column_names(frame), []
    for place in places:
        try:
            if _is_polars(frame):
                columns.append(_from_polars(frame.to_series(place), has_views))
            else:
                columns.append(_from_pandas(frame.iloc[:, place]))
        except _CONVERSION_ERRORS as error:
            message = f"{TABLES[table]}'s column {quoted(names[place])} does not have one type"
            raise InputError(f"{message} that Arrow can hold ({error}); convert it first") from None
    return pa.table(columns, names=[names[place] for place in places])


def _from_pandas(series: "pd.Series") -> pa.Array:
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


def _from_polars(series: "pl.Series", has_views: bool) -> pa.Array:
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


def take_arrow_rows(table: pa.Table, places: Array) -> pa.Table:
    """`places` ascend. Arrow's own take would first join the table's chunks, copying all of it."""
    taken, start = [], 0
    for batch in table.to_batches():
        first, stop = places.searchsorted([start, start + batch.num_rows])
        if stop > first:
            here = to_arrow(places[first:stop] - start)
            columns = [_take(column, here) for column in batch.columns]
            taken.append(pa.RecordBatch.from_arrays(columns, schema=batch.schema))
        start += batch.num_rows
    return pa.Table.from_batches(taken, table.schema)


def _take(column: pa.Array, places: pa.Array) -> pa.Array:
    """Arrow has no take for views or runs."""
    if pa.types.is_run_end_encoded(column.type):
        return pc.run_end_encode(
            _take(pc.run_end_decode(column), places), run_end_type=column.type.run_end_type
        )
    if str(column.type).endswith("_view"):
        return looked_up(column, places).cast(column.type)
    return column.take(places)


def with_columns(frame: Frame, added: pa.Table) -> Frame:
    if _is_polars(frame):
        return frame.with_columns(_to_polars(added).get_columns())
    if library_of(frame) == "pandas":
        return _with_pandas_columns(frame, added)
    schema = pa.schema([*frame.schema, *added.schema], frame.schema.metadata)
    return pa.Table.from_arrays([*frame.columns, *added.columns], schema=schema)


def _with_pandas_columns(frame: "pd.DataFrame", added: pa.Table) -> "pd.DataFrame":
    """All at once, since each single column would cost as much as all those before it."""
    import pandas as pd

    new = _to_pandas(added)
    new.index = frame.index
    if frame.columns.nlevels > 1:
        new.columns = pd.MultiIndex.from_tuples([(name, *[""] * (frame.columns.nlevels - 1)) for name in new])
    new.columns.names = frame.columns.names
    return pd.concat([frame, new], axis=1).__finalize__(frame)


def of_same_kind(frame: Frame, table: pa.Table) -> Frame:
    if _is_polars(frame):
        return _to_polars(table)
    return _to_pandas(table) if library_of(frame) == "pandas" else table


def _to_polars(table: pa.Table) -> "pl.DataFrame":
    import polars

    return polars.DataFrame(polars.from_arrow(table, rechunk=False))


def _to_pandas(table: pa.Table) -> "pd.DataFrame":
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


def kept_columns(frame: Frame, names: Sequence[str]) -> Frame:
    """A pandas index stays, whether or not it is named."""
    levels = [caseless(level) for level in index_names(frame)]
    places = places_of_columns(column_names(frame), 0, [name for name in names if name not in levels])
    if _is_polars(frame):
        return frame[:, places]
    return frame.iloc[:, places] if library_of(frame) == "pandas" else frame.select(places)


def first_rows(frame: Frame, keys: Sequence[str], positions: Array) -> Frame:
    frame = kept_columns(_with_index_columns(frame, keys), keys)
    if _is_polars(frame):
        return frame[positions]
    if library_of(frame) == "pandas":
        return frame.iloc[positions].reset_index(drop=True)
    return take_arrow_rows(frame, positions)
