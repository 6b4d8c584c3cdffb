"""From the rows that Spark hands a task to units that the one reader reads."""

import io
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.computed import with_steps
from joincount_udfs.encode.keys import find_keys
from joincount_udfs.encode.rows import encode_batch
from joincount_udfs.model.arrays import Column, flags_of, numbers_of, parts_of, pc, to_arrow
from joincount_udfs.model.errors import EngineError
from joincount_udfs.model.plan import T1, Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import FileShard, TableShard, Unit
from joincount_udfs.read.reader import Batch, read
from joincount_udfs.spark.layout import Slots
from joincount_udfs.steps.shown import shows_originals


class Feed(NamedTuple):
    """What the rows of one DataFrame are."""

    form: Literal[
        "numbers", "pickles", "rows", "whole", "lines"
    ]  # units; the table's rows; files or their lines
    table: int = 0
    detail: Any = None  # the units, the rows' Layout, or the files by path
    place: int = 0  # among all the feeds, which keeps the numbers of their units apart
    feeds: int = 1


class Work(NamedTuple):
    plan: Plan
    output: Output | None = None
    hot_keys: tuple[Column, ...] = ()  # if there are any, take either them or the rest
    takes_hot_keys: bool = False
    fragment_bytes: int = 0  # if set, no row of the shuffle is larger
    is_first_reading: bool = False  # no scan has tried the plan on this input

    def __reduce__(self) -> tuple[Callable[..., "Work"], tuple[object, ...]]:
        return _on_executor, tuple(self)


def _on_executor(plan: Plan, *others: Any) -> Work:
    """Unless the user names a scratch folder, it is on one of the executor's own disks: /tmp may be small."""
    disks = [folder for folder in os.environ.get("SPARK_LOCAL_DIRS", "").split(",") if folder]
    scratch = plan.limits.scratch or (disks[os.getpid() % len(disks)] if disks else None)
    return Work(plan._replace(limits=plan.limits._replace(scratch=scratch)), *others)


def file_key(uri: str) -> str:
    return urlsplit(unquote(uri).replace("#", "%23").replace("?", "%3F")).path


def read_units(
    rows: Iterable[pa.RecordBatch], feed: Feed, work: Work
) -> Iterator[tuple[Unit, Iterator[Batch], Report]]:
    for unit in _units(rows, feed):
        report = Report()
        originals = unit.table == T1 and work.output is not None and shows_originals(work.plan, work.output)
        batches = read(
            unit, work.plan, report, originals, originals and bool(work.output and work.output.verbatim)
        )
        yield (
            unit,
            (_chosen(batch, unit.table, work) for batch in batches) if work.hot_keys else batches,
            report,
        )


def _chosen(batch: Batch, table: int, work: Work) -> Batch:
    rows, flags = encode_batch(with_steps(batch, work.plan.sides[table].steps), work.plan, table)
    is_hot = find_keys(rows.keys, work.hot_keys) >= 0
    if flags.has_key is not None:
        is_hot &= flags.has_key
    keep = is_hot == work.takes_hot_keys
    columns = {name: column.filter(to_arrow(keep)) for name, column in batch.columns.items()}
    return Batch(
        int(keep.sum()), columns, [(name, column.filter(to_arrow(keep))) for name, column in batch.originals]
    )


def _units(rows: Iterable[pa.RecordBatch], feed: Feed) -> Iterator[Unit]:
    if feed.form in ("numbers", "pickles"):
        for cell in (cell for batch in rows for cell in batch.column(0).to_pylist()):
            yield from feed.detail[cell] if feed.form == "numbers" else [pickle.loads(cell)]
        return
    readers: dict[str, Any] = {"rows": _table_shards, "whole": _whole_files, "lines": _line_runs}
    shards = readers[feed.form](rows, feed.detail)
    yield Unit(task_number(feed), feed.table, shards)


def task_number(feed: Feed) -> int:
    """The same for every attempt at a task, and for no other task."""
    from pyspark import TaskContext

    task = TaskContext.get()
    assert task
    return int(task.partitionId() * feed.feeds + feed.place)


def _table_shards(rows: Iterable[pa.RecordBatch], layout: Slots) -> Iterator[TableShard]:
    return (TableShard(table) for _, table in layout.tables(rows))


def _whole_files(rows: Iterable[pa.RecordBatch], files: dict[str, FileShard]) -> Iterator[FileShard]:
    for batch in rows:
        for path, content in zip(*batch.columns, strict=True):
            yield files[file_key(path.as_py())]._replace(content=io.BytesIO(content.as_py()))


def _line_runs(rows: Iterable[pa.RecordBatch], files: dict[str, FileShard]) -> Iterator[FileShard]:
    """A shard for each of Spark's splits; or for the whole file, if it has no `stop`."""

    def shard_of(piece: tuple[str, int, bytes]) -> tuple[str, int]:
        return piece[0], 0 if files[piece[0]].stop is None else piece[1]

    for (path, start), pieces in groupby(_joined_lines(rows), shard_of):
        head = files[path].head if start else None
        yield files[path]._replace(start=start, head=head, content=_Pieces(pieces))


def _joined_lines(rows: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, int, bytes]]:
    for batch in rows:
        paths, starts, lines = batch.columns
        changes = flags_of(pc.not_equal(paths[1:], paths[:-1])) | (np.diff(numbers_of(starts)) != 0)
        newline, nothing = (pa.scalar(text, pa.large_binary()) for text in (b"\n", b""))
        lines = pc.binary_join_element_wise(lines.cast(pa.large_binary()), nothing, newline)
        for first, stop in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(lines)]):
            yield (
                file_key(paths[first].as_py()),
                starts[first].as_py(),
                parts_of(lines[first:stop])[1].tobytes(),
            )


class _Pieces:
    def __init__(self, pieces: Iterator[tuple[str, int, bytes]]) -> None:
        self.pieces, self.start = pieces, 0

    def read(self, size: int) -> bytes:
        _, start, data = next(self.pieces, ("", self.start, b""))
        if start < self.start:
            raise EngineError(
                "Spark read the parts of a file out of order; copy it to a path that Python can open"
            )
        self.start = start
        return data
