"""pandas, Polars and Arrow tables. Neither library is imported unless the caller has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.arrays import Array, pc, to_arrow
from joincount_udfs.errors import InputError, quoted
from joincount_udfs.finish import MATCHES
from joincount_udfs.plan import TABLES
from joincount_udfs.reading.typed import find_columns, plain
from joincount_udfs.report import BadDataError


def library_of(value: Any) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next(
        (name for name in ("pyspark", "pandas", "polars", "distributed", "celery") if name in libraries), ""
    )


def as_frame(value: Any, table: int) -> Any:
    library = library_of(value)
    if library in ("pandas", "polars") and type(value).__name__ != "Series" and hasattr(value, "head"):
        return value.collect() if library == "polars" and hasattr(value, "collect") else value
    if not library and hasattr(value, "__arrow_c_stream__") and not isinstance(value, pa.ChunkedArray):
        return value if isinstance(value, pa.Table) else pa.table(value)
    wanted = "a path, a list of paths, or a Spark, pandas, Polars or Arrow table"
    raise InputError(f"{TABLES[table]} must be {wanted}, not {type(value).__name__}")


def column_names(frame: Any) -> list[str]:
    return [str(name) for name in (frame.schema.names if isinstance(frame, pa.Table) else frame.columns)]


def places_of_columns(names: list[str], table: int, needed: Sequence[str]) -> list[int]:
    try:
        return [names.index(name) for name in find_columns(TABLES[table], names, needed).values()]
    except BadDataError as error:
        raise InputError(error.message) from None


def needed_columns(frame: Any, table: int, needed: Sequence[str]) -> Any:
    names, library = column_names(frame), library_of(frame)
    places = places_of_columns(names, table, needed)
    if not places:  # Arrow loses count of the rows of a table with no columns
        return pa.table({"": pa.nulls(len(frame))})
    if not library:
        return frame.select(places)
    columns = []
    for place in places:
        try:
            columns.append(
                _from_pandas(frame.iloc[:, place]) if library == "pandas" else _from_polars(frame[:, place])
            )
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            message = f"{TABLES[table]}'s column {quoted(names[place])} does not have one type ({error})"
            raise InputError(f"{message}; convert it first") from None
    return pa.table(columns, names=[names[place] for place in places])


def _from_pandas(series: Any) -> Any:
    column = pa.array(series, from_pandas=True)
    if isinstance(column.type, pa.BaseExtensionType):  # a period or an interval, whose storage is no value
        return column
    if pa.types.is_floating(column.type) and not isinstance(series.dtype, np.dtype):
        column = pc.if_else(pc.is_nan(column), pa.scalar(None, column.type), column)
    return column


def _from_polars(series: Any) -> Any:
    import polars

    if str(series.dtype) in ("Int128", "UInt128"):
        return series.cast(polars.String).to_arrow().cast(pa.decimal256(39, 0))
    return pa.nulls(len(series), pa.list_(pa.null())) if series.dtype == polars.Object else series.to_arrow()


def take_arrow_rows(table: Any, places: Array) -> Any:
    """`places` ascend. Arrow's own take would first join the table's chunks, copying all of it."""
    taken, start = [], 0
    for batch in table.to_batches():
        first, stop = places.searchsorted([start, start + batch.num_rows])
        if stop > first:
            here = to_arrow(places[first:stop] - start)
            views = [str(column.type).endswith("_view") for column in batch.columns]  # which have no take
            columns = [
                plain(column).take(here).cast(column.type) if is_view else column.take(here)
                for column, is_view in zip(batch.columns, views, strict=True)
            ]
            taken.append(pa.RecordBatch.from_arrays(columns, schema=batch.schema))
        start += batch.num_rows
    return pa.Table.from_batches(taken, table.schema)


def with_matches(frame: Any, matches: Array) -> Any:
    if (library := library_of(frame)) == "pandas":
        frame = frame.copy(deep=True)
        frame[MATCHES] = matches
        return frame
    if library == "polars":
        import polars

        return frame.with_columns(polars.Series(MATCHES, matches))
    return frame.append_column(MATCHES, to_arrow(matches))


def first_rows(frame: Any, keys: Sequence[str], positions: Array) -> Any:
    places = places_of_columns(column_names(frame), 0, keys)
    if (library := library_of(frame)) == "pandas":
        return frame.iloc[positions, places].reset_index(drop=True)
    return (
        frame[:, places][positions]
        if library == "polars"
        else take_arrow_rows(frame.select(places), positions)
    )
