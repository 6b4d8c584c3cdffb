"""Reads the shards of a unit as batches of typed columns, and reports what it met."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import text_from, to_arrow
from joincount_udfs.model.datatypes import Kind, Reading, Source, caseless
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.plan import Plan
from joincount_udfs.model.report import BadDataError, Fault, Report
from joincount_udfs.model.units import POSITION, USUAL_COMPRESSION, FileShard, TableShard, Unit
from joincount_udfs.read import typed
from joincount_udfs.read.csv import cells
from joincount_udfs.read.csv.chunks import (
    CHUNK_BYTES,
    Chunk,
    ChunkError,
    CutInQuotesError,
    blaming,
    chunks,
    opened,
)
from joincount_udfs.read.csv.columns import ChunkParser
from joincount_udfs.read.csv.records import not_in_encoding
from joincount_udfs.read.csv.text_arrays import count_lines, empty_as_null
from joincount_udfs.read.parquet import ParquetShard
from joincount_udfs.read.sizes import batch_bounds
from joincount_udfs.read.text import tidied


class Batch(NamedTuple):
    rows: int
    columns: dict[str, pa.Array]  # those of the condition, typed; by folded name
    originals: list[tuple[str, pa.Array]]  # all of them as they came, if asked for


def read(
    unit: Unit, plan: Plan, report: Report, originals: bool = False, as_written: bool = False
) -> Iterator[Batch]:
    """`as_written` keeps the originals of CSV as text, even in the columns that are typed too."""
    source = plan.sides[unit.table].source._replace(keeps_text=as_written)
    return Reader(unit, source, report, plan.limits.scratch, originals).batches()


def _checksum(file: IO[bytes]) -> int:
    checksum = 0
    while data := file.read(CHUNK_BYTES):
        checksum = zlib.crc32(data, checksum)
    file.seek(0)
    return checksum


class Reader:
    """Bad input does not raise here. It goes to the report, and the driver tells the first of it."""

    def __init__(
        self, unit: Unit, source: Source, report: Report, scratch: str | None = None, originals: bool = False
    ) -> None:
        self.unit, self.source, self.report = unit, source, report
        self.scratch, self.wants_originals = scratch, originals
        self.seen = report.tables[unit.table]
        self.pending: list[Chunk] = []  # small files are parsed together
        self.pending_bytes = 0
        self.small = source.small  # until a chunk proves otherwise

    def batches(self) -> Iterator[Batch]:
        """After a misfit it reads on for the census alone, and yields nothing."""
        for batch in self._guarded():
            self.seen.rows += batch.rows
            if batch.rows and not self.report.misfit:
                yield batch

    def _guarded(self) -> Iterator[Batch]:
        shard, shards = None, iter(self.unit.shards)
        try:
            for shard in shards:
                if isinstance(shard, TableShard):
                    yield from self._table(shard)
                    continue
                try:
                    yield from self._file(shard)
                except (ChunkError, BadDataError) as error:
                    if isinstance(error, BadDataError):  # of the whole file, so it explains any bad row there
                        self.pending = [chunk for chunk in self.pending if chunk.shard.path != shard.path]
                    yield from self._flush()  # an earlier file's fault comes first
                    raise
            yield from self._flush()
        except CutInQuotesError:
            assert isinstance(shard, FileShard)
            self.report.uncuttable.add(shard.path)
            self._find_uncuttable(shards)
        except ChunkError as failure:
            self.report.fault = self._fault(failure.chunk, failure.error.message, failure.error.position)
            if failure.chunk.start and not failure.chunk.shard.probe:  # it may have started inside quotes
                self._find_uncuttable(shards)
        except BadDataError as error:
            label = shard.label if isinstance(shard, FileShard) else ""
            self.report.fault = Fault(self.unit.number, label, 0, 0, error.message)

    def _find_uncuttable(self, shards: Iterator[FileShard | TableShard]) -> None:
        """The scan is lost, but it can still find every such file, so that one more scan will do."""
        for shard in shards:
            if not isinstance(shard, FileShard) or shard.is_parquet or shard.stop is None:
                continue
            if shard.path in self.report.uncuttable:
                continue
            try:
                with suppress(ChunkError, BadDataError, OSError), opened(shard, self.scratch) as file:
                    for _ in chunks(shard, file, self.source):
                        pass
            except CutInQuotesError:
                self.report.uncuttable.add(shard.path)
        if self.report.uncuttable:
            self.report.fault = None  # it may be the cut's doing; if not, the next scan meets it again

    def _fault(self, chunk: Chunk, message: str, position: int | None) -> Fault:
        line = 0 if position is None else chunk.lines + count_lines(chunk.data[:position]) + 1
        return Fault(self.unit.number, chunk.shard.label, chunk.start, line, message)

    def _file(self, shard: FileShard) -> Iterator[Batch]:
        try:
            with opened(shard, self.scratch) as file:
                if shard.is_remote:
                    self.seen.checksums[shard.path] = _checksum(file)
                if shard.is_parquet:
                    yield from self._parquet(shard, file)
                    return
                with closing(chunks(shard, file, self.source)) as found:
                    for chunk in found:
                        yield from self._gather(chunk)
        except FileNotFoundError:
            raise BadDataError(
                "a worker cannot see this file. Either it was removed during the run, or it is not on "
                "storage that all workers share (on Spark, an hdfs://, s3a:// or dbfs:/ path always is)"
            ) from None
        except (OSError, EOFError, pa.ArrowInvalid) as error:
            if isinstance(error, OSError) and error.errno:
                raise BadDataError(f"cannot be read: {error.strerror}") from None
            form = "Parquet" if shard.is_parquet else shard.compression or "text"
            raise BadDataError(f"is truncated or damaged, or is not {form} ({str(error).strip()})") from None

    def _gather(self, chunk: Chunk) -> Iterator[Batch]:
        assert chunk.layout
        layouts = self.seen.headers if chunk.layout.headed else self.seen.bare
        layouts.setdefault(chunk.layout.names, (self.unit.number, chunk.layout.describe()))
        self.seen.signs |= chunk.signs
        self.seen.stored_bytes += len(chunk.data) / (USUAL_COMPRESSION if chunk.shard.compression else 1)
        if self.pending:
            last = self.pending[-1]
            if (last.layout, last.shard.folders) != (chunk.layout, chunk.shard.folders):
                yield from self._flush()
        if chunk.data:
            self.pending.append(chunk)
            self.pending_bytes += len(chunk.data)
        if self.pending_bytes >= CHUNK_BYTES // 4:
            yield from self._flush()

    def _flush(self) -> Iterator[Batch]:
        pending, self.pending, self.pending_bytes = self.pending, [], 0
        if len(pending) > 1 and all(chunk.rival is None for chunk in pending):
            parts = (chunk.data if chunk.data.endswith(b"\n") else chunk.data + b"\n" for chunk in pending)
            joined = pending[0]._replace(data=b"".join(parts))
            trial = Reader(
                self.unit, self.source, Report(misfit=self.report.misfit), None, self.wants_originals
            )
            try:
                batch = trial._csv(joined)
            except ChunkError:
                pass  # each chunk on its own tells which file is at fault
            else:
                is_unblamed = trial.report.misfit == self.report.misfit and not trial.seen.doubts
                if is_unblamed or joined.shard.probe:
                    self.report.add(trial.report)
                    yield batch
                    return
        for chunk in pending:
            yield self._csv(chunk)

    def _csv(self, chunk: Chunk) -> Batch:
        assert chunk.layout
        layout, readings = chunk.layout, self.source.readings
        typed_names = () if self.source.verbatim else readings
        places = {
            caseless(name): place for place, name in enumerate(layout.names) if caseless(name) in typed_names
        }
        wanted: dict[int, Reading | None] = {place: readings[name] for name, place in places.items()}
        shown = {place: name for place, name in enumerate(layout.names) if self._shows(name)}
        wanted = dict.fromkeys(shown) | wanted
        parser, small = (
            ChunkParser(chunk, self.source),
            {places[name] for name in self.small if name in places},
        )
        with blaming(chunk):
            parsed = parser.parse(wanted, small)
        self.seen.signs |= parsed.findings.signs
        for doubt, first in parsed.findings.doubts.items():
            self.seen.doubts.setdefault(doubt, self._fault(chunk, first.message, first.position))
        if any(parsed.columns[place].type != pa.uint32() for place in small):
            self.small = ()
        columns = {
            name: self._cells(chunk, name, parsed.columns[place], place) for name, place in places.items()
        }
        originals = []
        if self.wants_originals:
            if damaged := [name for name in shown.values() if "\ufffd" in name]:
                raise ChunkError(
                    chunk, BadDataError(not_in_encoding(damaged[0], self.source.options.encoding))
                )
            as_read = parser.as_text(parsed) if self.source.keeps_text else parsed.columns
            originals = [(name, empty_as_null(as_read[place])) for place, name in shown.items()]
        return self._with_folders(Batch(parsed.rows, columns, originals), chunk.shard, layout.names)

    def _shows(self, name: str) -> bool:
        return self.wants_originals and (not self.source.kept or caseless(name) in self.source.kept)

    def _cells(self, chunk: Chunk, name: str, column: pa.Array, place: int | None) -> pa.Array | None:
        delimiter = chunk.layout.delimiter if chunk.layout else b","
        reading, options = self.source.readings[name], self.source.options
        try:
            return cells.convert(column, reading, options, delimiter, self.seen.census(name))
        except cells.MisfitError as misfit:
            if not self.report.misfit:
                position = None
                if place is not None and not chunk.shard.probe:
                    position = ChunkParser(chunk, self.source).locate(place, misfit.cell)
                self.report.misfit = self._fault(chunk, misfit.describe(name), position)
            return None

    def _with_folders(self, batch: Batch, shard: FileShard, names: Sequence[str]) -> Batch:
        for name, text in shard.folders:
            if caseless(name) not in map(caseless, names):
                cell = text_from([text])
                everywhere = to_arrow(np.zeros(batch.rows, np.int32))
                if self.wants_originals:
                    batch.originals.append((name, empty_as_null(cell).take(everywhere)))
                if caseless(name) in self.source.readings:
                    if shard.is_parquet and (text == "\\N" or tidied(cell) != cell):
                        raise BadDataError(
                            f"its folder gives {quoted(name)} the value {quoted(text)}, which would "
                            "not be read exactly; pass spark.read.parquet(...) or another frame"
                        )
                    # One cell stands for all, and the census counts each file once.
                    value = self._cells(Chunk(shard, b""), caseless(name), cell, None)
                    batch.columns[caseless(name)] = None if value is None else value.take(everywhere)
        return batch

    def _parquet(self, shard: FileShard, file: IO[bytes]) -> Iterator[Batch]:
        parquet = ParquetShard(shard, file)
        schema = parquet.schema
        self.seen.schemas.setdefault(schema.serialize().to_pybytes(), self.unit.number)
        folders = [name for name, _ in shard.folders if caseless(name) not in map(caseless, schema.names)]
        found = typed.find_columns(self.source.name, schema.names + folders, self.source.readings)
        found = {column: name for column, name in found.items() if name not in folders}
        self._check_kinds(schema, found)
        names = list(dict.fromkeys([*found.values(), *filter(self._shows, schema.names)]))
        for table in parquet.batches(None if self.wants_originals and not self.source.kept else names):
            self.seen.stored_bytes += table.num_rows * shard.size / parquet.rows
            yield self._with_folders(self._typed(table, schema, found), shard, schema.names)

    def _table(self, shard: TableShard) -> Iterator[Batch]:
        found = typed.find_columns(self.source.name, shard.table.schema.names, self.source.readings)
        self._check_kinds(shard.table.schema, found)
        for start, stop in pairwise(batch_bounds(shard.table)):
            batch = self._typed(shard.table.slice(start, stop - start), shard.table.schema, found)
            if self.wants_originals:
                batch.originals.append((POSITION, to_arrow(np.arange(batch.rows) + shard.first_row + start)))
            yield batch

    def _check_kinds(self, schema: pa.Schema, found: dict[str, str]) -> None:
        for column, name in found.items():
            self._check_kind(column, typed.kind_of(schema.field(name).type))

    def _check_kind(self, column: str, kind: Kind) -> None:
        self.seen.kinds.setdefault(column, set()).add(kind)
        expected = (known._replace(zone=kind.zone) for known in self.source.kinds.get(column, ()))
        if not any(map(kind.compares_like, expected)) and not self.report.misfit:
            self.report.misfit = Fault(self.unit.number, "", 0, 0, f"the type of {column} changed in the run")

    def _typed(self, table: pa.Table, schema: pa.Schema, found: dict[str, str]) -> Batch:
        for column, name in found.items():
            for kind in typed.kinds_in_values(schema.field(name), table[name], column in self.source.ordered):
                self._check_kind(column, kind)
        columns = {column: typed.plain(table.column(name)) for column, name in found.items()}
        originals = list(zip(table.schema.names, table.columns, strict=True)) if self.wants_originals else []
        return Batch(table.num_rows, columns, originals)
