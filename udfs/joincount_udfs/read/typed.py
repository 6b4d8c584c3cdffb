"""Input that brings its own types: Parquet files and tables in memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from joincount_udfs.model import categories
from joincount_udfs.model.arrays import numbers_of, pc, present, to_arrow, whole, without_nulls
from joincount_udfs.model.datatypes import TIME_UNITS, TIMES, Family, Kind, caseless
from joincount_udfs.model.errors import quoted, unknown_column
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.sizes import VIEWS, views_of

_FROM_DUCKDB = {b"written by": b"DuckDB"}
_SCALES = {unit: scale for scale, unit in TIME_UNITS.items()}
INTEGERS = {3: pa.int8(), 5: pa.int16(), 10: pa.int32(), 19: pa.int64()}  # by their digits
# An unsigned integer counts as the next signed one, which Spark reads it as.
_DIGITS = {kind: digits for digits, kind in INTEGERS.items()}
_DIGITS |= {pa.uint8(): 5, pa.uint16(): 10, pa.uint32(): 19, pa.uint64(): 20}
_WIDE_TYPES = {
    Family.TEXT: pa.large_string(),
    Family.BINARY: pa.large_binary(),
    Family.UUID: pa.large_binary(),
}
_FAMILIES = {
    Family.INTEGER: ("integer",),
    Family.DOUBLE: ("float64",),
    Family.FLOAT: ("floating",),
    Family.TEXT: ("string", "large_string", "string_view"),
    Family.BINARY: ("binary", "large_binary", "binary_view", "fixed_size_binary"),
    Family.BOOLEAN: ("boolean",),
    Family.DATE: ("date",),
    Family.DECIMAL: ("decimal",),
    Family.TIMESTAMP: ("timestamp",),
    Family.DURATION: ("duration",),
    Family.TIME_OF_DAY: ("time",),
    Family.NULL: ("null",),
}
_kinds: dict[str, Kind] = {}  # by the names of the types, since not all of them can be hashed


def kind_of(arrow_type: pa.DataType) -> Kind:
    if pa.types.is_dictionary(arrow_type) or pa.types.is_run_end_encoded(arrow_type):
        return kind_of(arrow_type.value_type)
    if getattr(arrow_type, "extension_name", None) == "arrow.uuid":
        return Kind(Family.UUID, 0, "uuid")
    if (label := str(arrow_type)) not in _kinds:
        _kinds[label] = _kind_of_plain(arrow_type)
    return _kinds[label]


def _kind_of_plain(arrow_type: pa.DataType) -> Kind:
    for family, tests in _FAMILIES.items():
        if any(getattr(pa.types, f"is_{test}")(arrow_type) for test in tests):
            scale = getattr(arrow_type, "scale", _SCALES.get(getattr(arrow_type, "unit", "s"), 0))
            zone = getattr(arrow_type, "tz", None) or ""
            digits = getattr(arrow_type, "precision", _DIGITS[arrow_type] if family == Family.INTEGER else 0)
            return Kind(Family.INSTANT if zone else family, scale, str(arrow_type), zone, digits)
    return Kind(Family.OTHER, 0, str(arrow_type))


def with_infinities(schema: pa.Schema) -> pa.Schema:
    """For DuckDB's dates and times, whose greatest value and its opposite stand for infinity."""
    return pa.schema(
        [f.with_metadata(_FROM_DUCKDB) if kind_of(f.type).family in TIMES else f for f in schema]
    )


def kinds_in_values(field: pa.Field, column: pa.ChunkedArray, is_ordered: bool) -> Iterator[Kind]:
    """What its type does not tell of a column: the order of its categories, or that it holds infinity."""
    if is_ordered and pa.types.is_dictionary(column.type) and column.type.ordered:
        for chunk in column.chunks:
            if len(chunk.dictionary):
                yield kind_of(column.type)._replace(categories=categories.to_bytes(plain(chunk.dictionary)))
    elif field.metadata == _FROM_DUCKDB and has_extreme_ticks(column):
        if (kind := kind_of(column.type)).scale == 9:
            raise BadDataError(f"{quoted(field.name)} has infinity among nanoseconds; cast it to timestamp")
        yield kind._replace(has_far_times=True)


def has_extreme_ticks(times: pa.Array | pa.ChunkedArray) -> bool:
    ticks = numbers_of(without_nulls(whole(times)))
    return max(int(ticks.max(initial=0)), -int(ticks.min(initial=0))) == np.iinfo(ticks.dtype).max


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array with no encoding, and text in the one layout that the workers use."""
    if isinstance(array, pa.ChunkedArray) and array.num_chunks > 1:
        chunks = [plain(chunk) for chunk in array.chunks if len(chunk)] or [plain(array.chunk(0))]
        return pa.concat_arrays(chunks) if len(chunks) > 1 else chunks[0]
    array = whole(array)
    if pa.types.is_dictionary(array.type):
        return looked_up(array.dictionary, array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return plain(pc.run_end_decode(array))
    wide = _WIDE_TYPES.get(kind_of(array.type).family)
    return array if wide in (None, array.type) else getattr(array, "storage", array).cast(wide)


def looked_up(dictionary: pa.Array, indices: pa.Array) -> pa.Array:
    """Many chunks may share a large dictionary, so only the entries that are used are converted."""
    if len(dictionary) <= len(indices):
        return plain(dictionary).take(indices)
    if dictionary.type not in VIEWS:
        return plain(dictionary.take(indices))
    # Arrow has no take for views.
    places = numbers_of(indices).astype(np.intp)
    views = views_of(dictionary).take(places, 0, mode="clip")
    is_filled = present(indices)
    if dictionary.null_count:
        is_filled = is_filled & present(dictionary).take(places, mode="clip")
    views[~is_filled] = 0
    buffers = [to_arrow(is_filled).buffers()[1], pa.py_buffer(views), *dictionary.buffers()[2:]]
    try:
        return plain(pa.Array.from_buffers(dictionary.type, len(indices), buffers))
    except ValueError:  # pyarrow 18 cannot make views from buffers
        entries = [None if place is None else dictionary[place].as_py() for place in indices.to_pylist()]
        return plain(pa.array(entries, dictionary.type))


def find_columns(table: str, names: list[str], needed: Iterable[str]) -> dict[str, str]:
    """The real name of each needed column."""
    found = {}
    for column in needed:
        matching = [name for name in names if caseless(name) == column]
        if not matching:
            raise BadDataError(unknown_column(table, {column}, names))
        if len(matching) > 1:
            raise BadDataError(
                f"{table} has {len(matching)} columns named {quoted(column)}; rename all but one"
            )
        found[column] = matching[0]
    return found
