"""An ordered category, or an enum, is compared as its place in its own order.

Types are hashed and compared, so they hold the categories as bytes.
"""

import pyarrow as pa

from joincount_udfs.model.arrays import pc, table_from_bytes, table_to_bytes, whole
from joincount_udfs.model.errors import NoValueError, quoted


def to_bytes(categories: pa.Array) -> bytes:
    """Equal lists give equal bytes, whatever their widths and buffers."""
    is_integer = pa.types.is_integer(categories.type)
    fresh = pa.array(categories.to_pylist(), pa.decimal128(20) if is_integer else categories.type)
    return table_to_bytes(pa.table([fresh], names=["category"]))


def from_bytes(categories: bytes) -> pa.Array:
    return whole(table_from_bytes(categories).column(0))


def are_ascending(categories: bytes) -> bool:
    known = from_bytes(categories)
    return bool(known.sort().equals(known))


def spelled(categories: bytes) -> str:
    return quoted(" < ".join(map(str, from_bytes(categories)[:40].to_pylist())))


def places_in(categories: bytes, values: pa.Array | pa.ChunkedArray) -> pa.Array:
    known = from_bytes(categories)
    try:
        places = pc.index_in(values.cast(known.type), known)
    except pa.ArrowInvalid:  # as for 1.5 against whole numbers
        places = pa.nulls(len(values))
    if places.null_count > values.null_count:
        stranger = values.filter(places.is_null()).drop_null()[0].as_py()
        raise NoValueError(
            f"{quoted(stranger)} has no place in the order {spelled(categories)}; add it to the categories, "
            "or compare their values, as with cast(... as string)"
        )
    return places
