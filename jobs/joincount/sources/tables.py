"""A table as the planner sees it: something to sample, and to cut into units of work."""

import copy
import math
import random
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from joincount.sources import frames
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.datatypes import TABLES, CsvOptions, Family, Reading, Source, caseless
from joincount_udfs.model.plan import T2
from joincount_udfs.model.report import Fault, Report, TableReport
from joincount_udfs.model.units import USUAL_COMPRESSION, FileShard, SpooledShard, TableShard, Unit
from joincount_udfs.read.csv.chunks import CHUNK_BYTES, lines_before
from joincount_udfs.read.reader import Reader
from joincount_udfs.read.sizes import PROBE_ROW_BYTES, plain_bytes, stored_bytes

PROBE_BYTES = 4 << 10
_FILE_COST = 2 << 10  # opening a file takes as long as parsing this many bytes
_SLOW_PROBES = 8  # of files that can only be read from their start
_FEWEST_SAMPLED = 8  # rows of an Arrow table, however long they are
Shard = FileShard | TableShard | SpooledShard


class SessionTable(NamedTuple):
    """A name in a query for which no table was given. A Spark session may know it."""

    parts: tuple[str, ...]


class Table:
    is_spark = False  # whether only Spark can read it
    files: Sequence[FileShard] = ()

    def __init__(self, number: int) -> None:
        self.number, self.name = number, TABLES[number]

    @property
    def cost(self) -> float:
        """The work of reading it, in bytes of CSV."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def paths_read(self) -> list[str]:
        """Of the files that an answer must not replace."""
        return [file.path for file in self.files]

    def as_second(self) -> Self:
        """The same table, as t2."""
        second = copy.copy(self)
        second.number, second.name = T2, TABLES[T2]
        return second

    def has_column(self, name: str, options: CsvOptions) -> bool:
        raise NotImplementedError

    def select(self, needed: list[str]) -> None:
        """Say which columns the query uses. This comes before the table is sampled or read."""

    def select_for_both(self, second: Self, needed: list[str], needed_of_second: list[str]) -> None:
        """The same, for a table that is joined with itself: each side can then be read for both."""

    def is_read_with(self, first: "Table") -> bool:
        """For the second side of a self join: whether it still has the rows of the first."""
        return True

    def forget_types_if_empty(self, columns: Collection[str]) -> None:
        """For selected columns that are only compared."""

    def field(self, column: str) -> pa.Field:
        """Of a selected column, in a table that brings its own types."""
        raise NotImplementedError

    def passed_through(self, columns: list[str] | None) -> dict[str, str]:
        """For a Spark DataFrame: what the workers call these columns, or all, and their own names."""
        raise NotImplementedError

    def probes(self, count: int) -> list[Shard]:
        """About `count` small pieces from all over the table."""
        raise NotImplementedError

    def estimate_rows(self, sample: TableReport) -> float:
        raise NotImplementedError

    def pieces(self, cost: float) -> Iterator[tuple[Shard, float]]:
        """The table as shards, with their costs, none dearer than `cost` where that can be helped."""
        return iter(())


class FileTable(Table):
    def __init__(self, number: int, files: Sequence[FileShard], encoding: str) -> None:
        super().__init__(number)
        self.files, self.encoding = files, encoding
        self.uncuttable: set[str] = set()
        self.nbytes = sum(file.size for file in files)
        self._cost = sum(map(self._cost_of, files))

    @property
    def cost(self) -> float:
        return self._cost

    def describe(self) -> str:
        form = "Parquet" if any(file.is_parquet for file in self.files) else "CSV"
        noun = "file" if len(self.files) == 1 else "files"
        return f"{len(self.files):,} {form} {noun}, {self.nbytes / 1e6:,.1f} MB"

    def has_column(self, name: str, options: CsvOptions) -> bool:
        """By the top of the first file with rows, where the header is the row that has the name."""
        names = self._names_at_top({name: Reading(Family.TEXT, declared=True)}, options)
        if name in map(caseless, names):
            # A row of data may have the name too. Then it has figures, below a row of as many words.
            first_words = self._names_at_top({}, options._replace(header=True))
            is_of_figures = any(re.fullmatch(r"[\d.:/ +-]+", other) for other in names)
            return name in map(caseless, first_words) or len(first_words) != len(names) or not is_of_figures
        return name in (caseless(folder) for file in self.files for folder, _ in file.folders)

    def _names_at_top(self, readings: dict[str, Reading], options: CsvOptions) -> list[str]:
        report, source = Report(), Source(self.name, readings, {}, options)
        tops = [
            probe._replace(start=0, stop=PROBE_BYTES)
            for probe in self.probes(1)[:1]
            if isinstance(probe, FileShard)
        ]
        for _ in Reader(Unit(0, self.number, self.heads()[:1] + tops), source, report).batches():
            pass
        seen = report.tables[self.number]
        names = [name for layout in seen.headers | seen.bare for name in layout]
        return names + [
            name for schema in seen.schemas for name in pa.ipc.read_schema(pa.py_buffer(schema)).names
        ]

    def _cost_of(self, file: FileShard) -> float:
        return file.size * (USUAL_COMPRESSION if file.compression else 1) + _FILE_COST

    def _can_cut(self, file: FileShard) -> bool:
        is_plain = not file.compression and self.encoding == "utf-8" and file.path not in self.uncuttable
        return not file.is_remote and (file.is_parquet or is_plain)

    def probes(self, count: int) -> list[Shard]:
        files = [file for file in self.files if file.size]
        if self.cost <= count * PROBE_BYTES or not files:
            return [file._replace(probe=True, stop=count * PROBE_BYTES) for file in files]
        ends, chance = list(accumulate(file.size for file in files)), random.Random(self.number)
        if files[0].is_parquet:  # each probe decodes a page of every column
            count, size = max(count // 8, 3), 2048
        else:
            size = PROBE_BYTES
        found: dict[tuple[str, int], FileShard] = {}
        slow = []
        for step in range(count):
            place = int((step + chance.random()) * self.nbytes / count)
            file = files[index := bisect_right(ends, place)]
            start = (place - ends[index] + file.size) // size * size if file.size > 2 * size else 0
            if self._can_cut(file):
                found[file.path, start] = file._replace(probe=True, start=start, stop=start + size)
            else:
                slow.append(file)
        if slow:
            stride = math.ceil(len(slow) / (2 if files[0].is_remote else _SLOW_PROBES))
            stop = size * len(slow) // min(len(set(slow)), _SLOW_PROBES)
            for file in slow[::stride]:
                found[file.path, 0] = file._replace(probe=True, stop=stop)
        return list(found.values())

    def heads(self) -> list[FileShard]:
        return [
            file._replace(probe=True, stop=PROBE_BYTES) for file in self.files[:2000] if not file.is_remote
        ]

    def estimate_rows(self, sample: TableReport) -> float:
        if sample.rows and self.files[0].is_parquet:  # the smallest file may hold more than a probe takes
            return round(sample.rows * self.nbytes / sample.stored_bytes)
        is_whole = all(file.size < 8 * PROBE_BYTES for file in self.files) and self.cost <= 16 * PROBE_BYTES
        return sample.rows if is_whole or not sample.rows else sample.rows * self.nbytes / sample.stored_bytes

    def pieces(self, cost: float) -> Iterator[tuple[Shard, float]]:
        for file in self.files:
            limit = int(cost) if file.is_parquet else min(int(cost), CHUNK_BYTES)
            if file.size <= limit or not self._can_cut(file):
                if file.size or file.is_parquet:
                    yield file, self._cost_of(file)
                continue
            parts = math.ceil(file.size / limit)
            step = math.ceil(file.size / parts)
            for start in range(0, file.size, step):
                yield file._replace(start=start, stop=min(start + step, file.size)), step

    def line_of(self, fault: Fault) -> int | None:
        """The line in the whole file; None if the file first has to be read from its start."""
        path = next(file.path for file in self.files if file.label == fault.path)
        return lines_before(path, fault.start) + fault.line


class ArrowTable(Table):
    """Typed rows that the driver holds, in memory or in a scratch file."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self._samples: dict[int, pa.Table] = {}  # by the count of probes

    @property
    def rows(self) -> int:
        raise NotImplementedError

    def rows_at(self, positions: Array) -> pa.Table:
        """The selected columns of some rows. The positions ascend."""
        raise NotImplementedError

    def as_second(self) -> Self:
        second = super().as_second()
        second._samples = {}
        return second

    def field(self, column: str) -> pa.Field:
        return next(field for field in self.rows_at(np.arange(0)).schema if caseless(field.name) == column)

    def probes(self, count: int) -> list[Shard]:
        if count not in self._samples:
            most_rows = count * 128
            most_bytes = most_rows * PROBE_ROW_BYTES
            fitting = int(most_bytes * self.rows / max(self.cost, 1))
            sample = self.rows_at(self._spread(self.rows, min(most_rows, fitting)))
            if (nbytes := plain_bytes(sample)) > most_bytes:  # the cost leaves out a dictionary's text
                fewer = self._spread(sample.num_rows, most_bytes * sample.num_rows // nbytes)
                sample = frames.take_arrow_rows(sample, fewer)
            self._samples[count] = sample
        return [TableShard(self._samples[count])]

    def _spread(self, rows: int, wanted: int) -> Array:
        """One position from each of `wanted` equal stretches of the rows, and not in step with any period."""
        wanted = max(wanted, _FEWEST_SAMPLED)
        if rows <= wanted:
            return np.arange(rows)
        jitter = np.arange(wanted) * (0.618034 + 0.1 * self.number) % 1
        positions: Array = ((np.arange(wanted) + jitter) * rows / wanted).astype(int)
        return positions

    def estimate_rows(self, sample: TableReport) -> float:
        return float(self.rows)


class MemoryTable(ArrowTable):
    """A pandas, Polars or Arrow table. `columns` are the ones that the query uses, in Arrow."""

    def __init__(self, number: int, original: frames.Frame, keeps_views: bool = False) -> None:
        """Views of text are best spelled out by the workers, but a slice would travel with all the text."""
        super().__init__(number)
        self.original, self._keeps_views = original, keeps_views
        self.columns = pa.table({})
        self._cost = 0.0

    @property
    def rows(self) -> int:
        return int(self.columns.num_rows)

    def rows_at(self, positions: Array) -> pa.Table:
        if len(positions) == self.rows:
            return self.columns
        return frames.take_arrow_rows(self.columns, positions)

    def has_column(self, name: str, options: CsvOptions) -> bool:
        return name in map(caseless, frames.column_names(self.original) + frames.index_names(self.original))

    def select(self, needed: list[str]) -> None:
        columns = frames.needed_columns(self.original, self.number, needed)
        self.columns = columns if self._keeps_views else frames.without_views(columns)
        self._cost = float(stored_bytes(self.columns) + self.columns.num_rows)

    def select_for_both(self, second: Self, needed: list[str], needed_of_second: list[str]) -> None:
        if not all(self.has_column(name, CsvOptions()) for name in needed_of_second):
            second.select(needed_of_second)  # so that the error names t2
        self.select(list(dict.fromkeys(needed + needed_of_second)))
        second.columns, second._cost = self.columns, self._cost

    def forget_types_if_empty(self, columns: Collection[str]) -> None:
        """pandas makes a column without values one of floats, though it may be meant for dates."""
        for place, (name, values) in enumerate(
            zip(self.columns.column_names, self.columns.columns, strict=True)
        ):
            if (
                caseless(name) in columns
                and values.type == pa.float64()
                and 0 < len(values) == values.null_count
            ):
                self.columns = self.columns.set_column(place, name, pa.nulls(len(values)))

    @property
    def cost(self) -> float:
        return self._cost

    def describe(self) -> str:
        return f"{type(self.original).__module__.partition('.')[0]} table in memory"

    def pieces(self, cost: float) -> Iterator[tuple[Shard, float]]:
        rows = self.columns.num_rows
        parts = max(1, round(self.cost / cost))
        step = max(1, math.ceil(rows / parts))
        for start in range(0, rows, step):
            yield TableShard(self.columns.slice(start, min(step, rows - start)), start), cost


def make_units(tables: Sequence[Table], cost: float) -> list[Unit]:
    """Runs of shards of about equal cost, in the tables' order."""
    units: list[Unit] = []
    for table in tables:
        share = table.cost / max(1, round(table.cost / cost))
        shards: list[Shard] = []
        spent = 0.0
        for shard, its_cost in table.pieces(cost):
            if shards and spent + its_cost / 2 > share:
                units.append(Unit(len(units), table.number, shards))
                shards, spent = [], min(spent - share, share / 2)
            shards.append(shard)
            spent += its_cost
        if shards:
            units.append(Unit(len(units), table.number, shards))
    return units
