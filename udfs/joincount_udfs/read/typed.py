"""Input that brings its own types: Parquet files and tables in memory."""

import math
from collections.abc import Iterable

import pyarrow as pa

from joincount_udfs.model.arrays import pc, whole
from joincount_udfs.model.datatypes import Family, Kind, fold
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv.layout import unknown_column

BATCH_ROWS = 1 << 17
_BATCH_BYTES = 4 << 20
_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
# An unsigned integer counts as the next signed one, which Spark reads it as.
_DIGITS = {pa.int8(): 3, pa.int16(): 5, pa.int32(): 10, pa.int64(): 19}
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


def kind_of(arrow_type: pa.DataType) -> Kind:
    if pa.types.is_dictionary(arrow_type) or pa.types.is_run_end_encoded(arrow_type):
        return kind_of(arrow_type.value_type)
    if getattr(arrow_type, "extension_name", None) == "arrow.uuid":
        return Kind(Family.UUID, 0, "uuid")
    for family, tests in _FAMILIES.items():
        if any(getattr(pa.types, f"is_{test}")(arrow_type) for test in tests):
            scale = getattr(arrow_type, "scale", _SCALES.get(getattr(arrow_type, "unit", "s"), 0))
            zone = getattr(arrow_type, "tz", None) or ""
            digits = getattr(arrow_type, "precision", _DIGITS[arrow_type] if family == Family.INTEGER else 0)
            return Kind(Family.INSTANT if zone else family, scale, str(arrow_type), zone, digits)
    return Kind(Family.OTHER, 0, str(arrow_type))


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array with no encoding, and text in the one layout that the workers use."""
    if isinstance(array, pa.ChunkedArray) and array.num_chunks > 1:
        chunks = [plain(chunk) for chunk in array.chunks if len(chunk)] or [plain(array.chunk(0))]
        return pa.concat_arrays(chunks) if len(chunks) > 1 else chunks[0]
    array = whole(array)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return plain(pc.run_end_decode(array))
    wide = _WIDE_TYPES.get(kind_of(array.type).family)
    return array if wide in (None, array.type) else getattr(array, "storage", array).cast(wide)


def batch_rows(row_bytes: float) -> int:
    return int(min(max(_BATCH_BYTES / max(row_bytes, 1), 256), BATCH_ROWS))


def batch_bounds(table: pa.Table) -> list[int]:
    """Batches end where the table's own chunks do, if those are large enough, so that none is copied."""
    bounds, end, most = [0], 0, batch_rows(table.nbytes / max(table.num_rows, 1))
    for chunk in table.column(0).chunks:
        end += len(chunk)
        start = bounds[-1]
        if end - start >= most // 4 or start < end == table.num_rows:
            batches = math.ceil((end - start) / most)
            bounds += [start + (end - start) * (batch + 1) // batches for batch in range(batches)]
    return bounds


def find_columns(table: str, names: list[str], needed: Iterable[str]) -> dict[str, str]:
    """The real name of each needed column."""
    found = {}
    for column in needed:
        matching = [name for name in names if fold(name) == column]
        if not matching:
            raise BadDataError(unknown_column(table, {column}, names))
        if len(matching) > 1:
            raise BadDataError(
                f"{table} has {len(matching)} columns named {quoted(column)}; rename all but one"
            )
        found[column] = matching[0]
    return found
