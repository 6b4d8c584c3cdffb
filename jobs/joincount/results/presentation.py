"""The last steps of a SELECT, on Arrow tables: its order, its limit, and its columns under their names."""

from collections.abc import Iterable

import pyarrow as pa

from joincount.query.query import Ordered, Presentation
from joincount_udfs.model.arrays import pc
from joincount_udfs.model.categories import places_in
from joincount_udfs.model.plan import Plan


def selected(table: pa.Table, presentation: Presentation) -> pa.Table:
    sources, names = zip(*presentation.columns, strict=True)
    return table.select(sources).rename_columns(names)


def ordered(parts: Iterable[pa.Table], schema: pa.Schema, presentation: Presentation, plan: Plan) -> pa.Table:
    """With a limit, no more than that many rows and one part are held at a time."""
    held = [pa.Table.from_batches([], schema)]
    for part in parts:
        held.append(part.cast(schema))
        if presentation.limit is not None:
            held = [_first(pa.concat_tables(held), presentation, plan)]
    return _first(pa.concat_tables(held), presentation, plan)


def _first(table: pa.Table, presentation: Presentation, plan: Plan) -> pa.Table:
    if presentation.order:
        keys = [key for item in presentation.order for key in _sort_keys(table, item, plan)]
        sortable = pa.table({str(place): column for place, (column, _) in enumerate(keys)})
        directions = [
            (str(place), "descending" if down else "ascending") for place, (_, down) in enumerate(keys)
        ]
        table = table.take(pc.sort_indices(sortable, directions)[: presentation.limit])
    return table.slice(0, presentation.limit)


def _sort_keys(table: pa.Table, item: Ordered, plan: Plan) -> list[tuple[pa.ChunkedArray, bool]]:
    """Columns, each with whether it descends. Arrow puts nulls and NaN at one end for all; SQL does not."""
    column = table.column(item.source)
    if categories := plan.sorted_categories.get(item.source):
        column = places_in(categories, column)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    keys = [(column.is_null(), item.nulls_first)]
    if pa.types.is_floating(column.type):
        keys.append((column.is_nan(), item.descending))
    return keys if pa.types.is_null(column.type) else [*keys, (column, item.descending)]
