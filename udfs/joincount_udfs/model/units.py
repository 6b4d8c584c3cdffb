"""The pieces of input that workers are given."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import pyarrow as pa

from joincount_udfs.model.arrays import table_from_bytes, table_to_bytes

COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bz2",
    ".zip": "zip",
}
USUAL_COMPRESSION = 3.0
POSITION = "position in t1"  # the column by which a frame's answer finds its way back


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class FileShard(NamedTuple):
    """A file, or its lines or row groups that start between two bytes."""

    path: str
    label: str  # for messages: as the user wrote it, less any credentials
    size: int
    modified: int | None = None
    start: int = 0
    stop: int | None = None
    is_parquet: bool = False
    compression: str | None = None
    folders: tuple[tuple[str, str], ...] = ()  # Hive-style name=value folders above it
    probe: bool = False  # a sample: any whole rows near `start` will do
    content: Readable | None = None  # an open file, when Spark carries the bytes
    head: bytes | None = None  # the top of the file, when `content` starts further down

    @property
    def is_remote(self) -> bool:
        return "://" in self.path and self.content is None


class TableShard(NamedTuple):
    """Some rows of a table in memory."""

    table: pa.Table
    first_row: int = 0

    def __reduce__(self) -> tuple[Callable[[bytes, int], "TableShard"], tuple[bytes, int]]:
        # Arrow's own pickle of a slice would carry the whole table.
        return _restore_table_shard, (table_to_bytes(self.table), self.first_row)


def _restore_table_shard(data: bytes, first_row: int) -> TableShard:
    return TableShard(table_from_bytes(data), first_row)


class SpooledShard(NamedTuple):
    """Some rows that wait on the driver's disk. Only its own threads can load them."""

    load: Callable[[], pa.Table]
    first_row: int

    def loaded(self) -> TableShard:
        return TableShard(self.load(), self.first_row)


class Unit(NamedTuple):
    """What one scan reads. Its rows are numbered in reading order."""

    number: int
    table: int
    pieces: Iterable[FileShard | TableShard | SpooledShard]

    @property
    def shards(self) -> Iterator[FileShard | TableShard]:
        """Spooled rows are loaded as their turn comes."""
        return (piece.loaded() if isinstance(piece, SpooledShard) else piece for piece in self.pieces)
