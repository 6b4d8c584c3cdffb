"""Arrow streams, which may give their rows only once."""

import threading
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import pyarrow as pa

from joincount.sources import frames
from joincount.sources.batches import Batches, BatchSource, Needed, holding, tables_of
from joincount.sources.frames import Frame
from joincount.sources.host import Host
from joincount.sources.lazy import is_instance
from joincount.sources.spool import Spool
from joincount_udfs.model.errors import InputError

_ADVICE = "read it into a table as soon as it is made, with pyarrow.table(stream), and pass that table"


@runtime_checkable
class Stream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def source_of(value: object, number: int, host: Host) -> BatchSource | None:
    if isinstance(value, pa.RecordBatchReader):
        return _Reader(value, number, host)
    if is_instance(value, "pyarrow.dataset", "Scanner"):
        return _Scanner(value, number, host)
    if isinstance(value, Stream) and not frames.library_of(value) and not isinstance(value, pa.ChunkedArray):
        return _Stream(value, number, host)
    return None


class _Stream(BatchSource):
    """It is pulled on the caller's thread, to which its feed may belong, as a SQLite cursor does."""

    kind = "stream"

    def __init__(self, stream: object, number: int, host: Host) -> None:
        super().__init__(number, host)
        self.stream = stream
        self.spool: Spool | None = None

    @property
    def may_be_empty(self) -> bool:
        """A drained stream looks just like an empty one. What has a length is a table or a query."""
        return isinstance(self.stream, Sized)

    def open(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_stream(self.stream)

    def names(self) -> list[str]:
        """Only an open stream tells them, and opening the other table's might close it. So it is drained."""
        return list(self.spooled(None).schema.names)

    def batches(self, needed: Needed) -> Batches:
        with self.open() as reader:
            places = self.places(reader.schema.names, needed)
            for table in tables_of(reader):
                yield table.select(places)

    def spooled(self, needed: Needed) -> Spool:
        if not self.spool:
            self.spool = self.host.run.guard.on_callers_thread(lambda: self.drained(needed))
        if not (self.spool.rows or self.may_be_empty):
            raise InputError(
                f"{self.name} is a stream with no rows left: it is empty, or was already read, or a later "
                f"query on its connection closed it; {_ADVICE}"
            )
        return self.spool

    def drained(self, needed: Needed) -> Spool:
        return super().spooled(needed)

    def whole(self) -> Frame:
        spool = self.spooled(None)
        return self.with_own_types(spool.read(range(len(spool.schema)), 0, spool.rows), spool)


class _Scanner(_Stream):
    may_be_empty = True  # one that cannot scan again says so

    def open(self) -> pa.RecordBatchReader:
        scanner: pa.dataset.Scanner = self.stream
        return scanner.to_reader()


@dataclass
class _Kept:
    spool: Spool
    lock: threading.Lock = field(default_factory=threading.Lock)  # two futures may share a reader
    is_complete: bool = False
    has_gap: bool = False  # the reader may have given rows that the spool lacks


_readers: WeakKeyDictionary[pa.RecordBatchReader, _Kept] = WeakKeyDictionary()


class _Reader(_Stream):
    """All of its columns are kept for as long as it lives, so that it can be passed again."""

    def __init__(self, reader: pa.RecordBatchReader, number: int, host: Host) -> None:
        super().__init__(reader, number, host)
        self.reader = reader
        self.spooled(None)  # now, since the other table's query might close it

    def drained(self, needed: Needed) -> Spool:
        kept = _readers.setdefault(self.reader, _Kept(self.new_spool()))
        with holding(kept.lock, self.host.run):
            if kept.has_gap:
                raise InputError(
                    f"{self.name} is a stream that an earlier call could not read whole; {_ADVICE}"
                )
            tables = tables_of(self.reader)
            while not kept.is_complete:
                self.host.run.check()  # between batches, so that a later call can go on from here
                kept.has_gap = True
                with self.blaming():
                    table = next(tables, None)
                if table is None:
                    kept.spool.seal()
                    kept.is_complete = True
                else:
                    kept.spool.add(table)
                kept.has_gap = False
        return kept.spool
