"""pandas, Polars and Arrow tables. Neither library is imported unless the caller has."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, pc, to_arrow
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.typed import find_columns, kind_of, plain

MATCHES = "matches"
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def library_of(value: Any) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next(
        (name for name in ("pyspark", "pandas", "polars", "distributed", "celery") if name in libraries), ""
    )


def as_frame(value: Any, table: int) -> Any:
    library = library_of(value)
    is_frame = any(kind.__name__ in ("DataFrame", "LazyFrame") for kind in type(value).__mro__)
    if library in ("pandas", "polars") and is_frame:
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
    if library:
        return _as_arrow(frame, table, places)
    columns = [_without_views(frame.column(place)) for place in places]
    return pa.table(columns, names=[names[place] for place in places])


def _without_views(column: Any) -> Any:
    """pyarrow 21 cannot tell the size of a view."""
    if not kind_of(column.type).label.endswith("_view"):
        return column
    return pa.chunked_array([plain(chunk) for chunk in column.chunks] or [plain(column)])


def all_columns(frame: Any) -> Any:
    """An answer, to be written. A pandas index comes first if it has a name, and is left out if not."""
    if not (library := library_of(frame)):
        return frame
    if library == "pandas" and (levels := [n for n in frame.index.names if n is not None and n not in frame]):
        frame = frame.reset_index(levels)
    return _as_arrow(frame, 0, range(len(frame.columns)))


def _as_arrow(frame: Any, table: int, places: Sequence[int]) -> Any:
    names, library, columns = column_names(frame), library_of(frame), []
    for place in places:
        try:
            columns.append(
                _from_pandas(frame.iloc[:, place]) if library == "pandas" else _from_polars(frame[:, place])
            )
        except _CONVERSION_ERRORS as error:
            message = f"{TABLES[table]}'s column {quoted(names[place])} does not have one type"
            raise InputError(f"{message} that Arrow can hold ({error}); convert it first") from None
    return pa.table(columns, names=[names[place] for place in places])


def _from_pandas(series: Any) -> Any:
    column = pa.array(series, from_pandas=True)
    if isinstance(column.type, pa.BaseExtensionType):  # a period or an interval, whose storage is no value
        return column
    if pa.types.is_date(column.type) and series.dtype == object:  # Arrow would drop the times of day
        kinds = set(map(type, series.dropna().to_numpy()))
        if any(issubclass(kind, datetime) for kind in kinds):
            raise ValueError("it has both dates and datetimes")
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
            columns = [_take(column, here) for column in batch.columns]
            taken.append(pa.RecordBatch.from_arrays(columns, schema=batch.schema))
        start += batch.num_rows
    return pa.Table.from_batches(taken, table.schema)


def _take(column: Any, places: Any) -> Any:
    """Arrow has no take for views or runs."""
    if pa.types.is_run_end_encoded(column.type):
        return pc.run_end_encode(
            _take(pc.run_end_decode(column), places), run_end_type=column.type.run_end_type
        )
    if str(column.type).endswith("_view"):
        return plain(column).take(places).cast(column.type)
    return column.take(places)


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
