"""Arrow streams, which may give their rows only once."""

import threading
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import pyarrow as pa

from joincount_udfs.model.errors import InputError

_ADVICE = "read it into a table as soon as it is made, with pyarrow.table(stream), and pass that table"


@runtime_checkable
class Stream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@dataclass
class _Loaded:
    lock: threading.Lock = field(default_factory=threading.Lock)  # two futures may share a reader
    was_started: bool = False
    table: pa.Table | None = None


_readers: WeakKeyDictionary[pa.RecordBatchReader, _Loaded] = WeakKeyDictionary()


def load(stream: Stream, name: str) -> pa.Table:
    """All of a stream's rows. A reader's are kept for as long as it lives, so that it can be passed again."""
    if not isinstance(stream, pa.RecordBatchReader):  # it may run a query anew, and have other rows next time
        return _read(stream, name)
    loaded = _readers.setdefault(stream, _Loaded())
    with loaded.lock:
        if not loaded.was_started:
            loaded.was_started = True
            loaded.table = _read(stream, name)
        if loaded.table is None:
            raise InputError(f"{name} is a stream that an earlier call could not read whole; {_ADVICE}")
        return loaded.table


def _read(stream: Stream, name: str) -> pa.Table:
    try:
        is_reader = isinstance(stream, pa.RecordBatchReader)
        reader: pa.RecordBatchReader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)
        table = reader.read_all()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a stream that could not be read to its end: {error}") from None
    # A drained stream looks just like an empty one. What has a length is a table or a query.
    if not table.num_rows and not isinstance(stream, Sized):
        raise InputError(
            f"{name} is a stream with no rows left: it is empty, or was already read, or a later query "
            f"on its connection closed it; {_ADVICE}"
        )
    return table
