"""pandas, Polars and Arrow tables. Neither library is imported unless the caller has."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from joincount.sources.conversion import from_pandas, from_polars, to_pandas, to_polars
from joincount_udfs.model.arrays import Array, pc, to_arrow
from joincount_udfs.model.datatypes import TABLES, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.typed import find_columns, kind_of, looked_up, plain

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from typing_extensions import TypeIs

Frame: TypeAlias = "pd.DataFrame | pl.DataFrame | pa.Table"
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
                columns.append(from_polars(frame.to_series(place), has_views))
            else:
                columns.append(from_pandas(frame.iloc[:, place]))
        except _CONVERSION_ERRORS as error:
            message = f"{TABLES[table]}'s column {quoted(names[place])} does not have one type"
            raise InputError(f"{message} that Arrow can hold ({error}); convert it first") from None
    return pa.table(columns, names=[names[place] for place in places])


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
        return frame.with_columns(to_polars(added).get_columns())
    if library_of(frame) == "pandas":
        return _with_pandas_columns(frame, added)
    schema = pa.schema([*frame.schema, *added.schema], frame.schema.metadata)
    return pa.Table.from_arrays([*frame.columns, *added.columns], schema=schema)


def _with_pandas_columns(frame: "pd.DataFrame", added: pa.Table) -> "pd.DataFrame":
    """All at once, since each single column would cost as much as all those before it."""
    import pandas as pd

    new = to_pandas(added)
    new.index = frame.index
    if frame.columns.nlevels > 1:
        new.columns = pd.MultiIndex.from_tuples([(name, *[""] * (frame.columns.nlevels - 1)) for name in new])
    new.columns.names = frame.columns.names
    return pd.concat([frame, new], axis=1).__finalize__(frame)


def of_same_kind(frame: Frame, table: pa.Table) -> Frame:
    if _is_polars(frame):
        return to_polars(table)
    return to_pandas(table) if library_of(frame) == "pandas" else table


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
