"""What lazy tables and streams share: their rows come in batches, and are asked for once."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TypeAlias

import pyarrow as pa

from joincount.running.run import Run
from joincount.sources import frames
from joincount.sources.frames import Frame
from joincount.sources.host import Host
from joincount.sources.spool import Spool
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import InputError, JoinCountError

Needed: TypeAlias = Sequence[str] | None  # folded names, or None for every column
Batches: TypeAlias = Generator[Frame, None, None]


class BatchSource:
    """A new kind of source sets `kind`, and writes `names` and `batches`."""

    kind = ""

    def __init__(self, number: int, host: Host) -> None:
        self.number, self.name, self.host = number, TABLES[number], host

    def names(self) -> list[str]:
        raise NotImplementedError

    def batches(self, needed: Needed) -> Batches:
        """The first has no rows, so that even an empty table tells its types."""
        raise NotImplementedError

    def require_comparable(self, needed: Sequence[str]) -> None:
        """Refuse those of the query's columns whose meaning would be lost on the way to Arrow."""

    def spooled(self, needed: Needed) -> Spool:
        """Every row, with at least the needed columns."""
        spool = self.new_spool()
        self.host.stack.callback(spool.close)
        for batch in self.pulled(needed):
            spool.add(frames.in_arrow(batch, self.number))
        spool.seal()
        return spool

    def whole(self) -> Frame:
        return frames.concatenated(list(self.pulled(None)))

    def own_kind(self, table: pa.Table) -> Frame:
        """An answer as the kind of table that this source stands for."""
        return table

    def with_own_types(self, columns: pa.Table, spool: Spool) -> Frame:
        """Some of the spool's columns, as the source gave them."""
        return frames.with_views(columns, spool.schema, spool.original_schema)

    def new_spool(self) -> Spool:
        limits = self.host.limits
        return Spool(limits.store_bytes // 4, limits.scratch)

    def places(self, names: list[str], needed: Needed) -> list[int]:
        if needed is None:
            return list(range(len(names)))
        places = frames.places_of_columns(names, self.number, needed)
        if not names:
            raise InputError(f"{self.name} has no columns")
        return places or [0]  # the rows of no columns could not be counted

    def pulled(self, needed: Needed) -> Iterator[Frame]:
        with self.blaming(), closing(self.batches(needed)) as batches:
            yield from self.host.run.checking(batches)

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """The block runs the user's query or generator, which may raise anything."""
        try:
            yield
        except (JoinCountError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # a panic in Polars is no Exception
            reason = str(error).strip() or type(error).__name__
            raise InputError(
                f"{self.name} is a {self.kind} that could not be read to its end: {reason}"
            ) from None


def tables_of(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """One with no rows, and then one for each batch."""
    schema = reader.schema
    yield pa.Table.from_batches([], schema)
    for batch in reader:
        yield pa.Table.from_batches([batch], schema)


@contextmanager
def holding(lock: threading.Lock, run: Run) -> Iterator[None]:
    """A run that waits for another's turn at a source can still be stopped."""
    while not lock.acquire(timeout=0.1):
        run.check()
    try:
        yield
    finally:
        lock.release()
