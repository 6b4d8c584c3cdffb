"""Parquet files, page by page."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from joincount_udfs.model.units import FileShard
from joincount_udfs.read.typed import BATCH_ROWS

_PAGE_BY_PAGE = {"buffer_size": 1 << 20, "pre_buffer": False}  # a row group may be larger than memory


def open_parquet(file: Any) -> Any:
    import pyarrow.parquet

    # Spark's INT96 times would wrap round as nanoseconds.
    return pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", **_PAGE_BY_PAGE)


def parquet_batches(parquet: Any, shard: FileShard, columns: list[str] | None) -> Iterator[Any]:
    """A shard has the row groups whose first row is as far through the file as one of its bytes."""
    metadata, groups, first_row = parquet.metadata, [], 0
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group).num_rows
        start, stop = (row * shard.size // max(metadata.num_rows, 1) for row in (first_row, first_row + rows))
        if shard.probe:
            is_mine = start <= shard.start < max(stop, 1)
        else:
            is_mine = shard.stop is None or shard.start <= start < shard.stop
        groups += [group] * (is_mine and rows > 0)
        first_row += rows
    size = max((shard.stop or 0) - shard.start, 256) if shard.probe else BATCH_ROWS
    for batch in parquet.iter_batches(size, groups, columns, use_threads=False) if groups else ():
        yield pa.Table.from_batches([batch])
        if shard.probe:
            return
