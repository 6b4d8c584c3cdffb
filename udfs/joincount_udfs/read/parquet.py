"""Parquet files in batches, with times and dates as their writer meant them."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, numbers_of, present, to_arrow
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard
from joincount_udfs.read.sizes import BATCH_BYTES, BATCH_ROWS, PROBE_ROW_BYTES, in_batches, stored_bytes
from joincount_udfs.read.typed import plain, with_infinities

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData, FileMetaData, ParquetFile

_BUFFER_BYTES = 1 << 20  # for each column, unless there are many
_ALL_BUFFERS_BYTES = 16 << 20
_DICTIONARY_BYTES = 1 << 19  # half of that at which writers give a dictionary up
_FEW_GROUPS = 16
_FIRST_ROWS = 64  # of a batch that shows how long the rows are
_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_DAY_SECONDS = 86400
_FIRST_GREGORIAN_DAY = -141427  # 15 October 1582, in days since 1970
_FIRST_DAY_OF_1900 = -25567  # before it, Java's old and new time zone rules differ
_JULIAN_MARCH_OF_YEAR_0 = -719470
_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class ParquetShard:
    def __init__(self, shard: FileShard, file: IO[bytes]) -> None:
        from pyarrow.parquet import ParquetSchema

        self.shard, self.file = shard, file
        self.parquet = self._open("us")  # as nanoseconds, INT96 times would wrap round outside 1678-2261
        self.footer = footer = self.parquet.metadata
        self.leaves = ParquetSchema(footer)  # `footer.schema` makes a cycle, which would keep every footer
        self.notes: Mapping[bytes, bytes] = footer.metadata or {}
        # Some writers leave the footer's own total at 0.
        self.group_rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        self.rows = sum(self.group_rows)
        self.int96 = self._int96_types()
        self.meant = self.int96 | _spark_durations(self.notes) | self._uuid_types()
        fields = [
            field.with_type(self.meant.get(field.name, field.type)) for field in self.parquet.schema_arrow
        ]
        self.schema = pa.schema(fields)
        if (footer.created_by or "").startswith("DuckDB"):
            self.schema = with_infinities(self.schema)
        self.julian = {field.name for field in fields if self._is_julian(field)}
        file.seek(-8, os.SEEK_END)  # a plain footer of an encrypted file is followed by its signature
        self.is_encrypted = int.from_bytes(file.read(4), "little") > footer.serialized_size

    def _open(
        self,
        int96_unit: str,
        footer: "FileMetaData | None" = None,
        columns: int = 1,
        as_dictionary: list[int] | None = None,
    ) -> "ParquetFile":
        """To be read page by page, since a row group may be larger than memory."""
        from pyarrow.parquet import ParquetFile

        return ParquetFile(
            self.file,
            metadata=footer,
            read_dictionary=as_dictionary,
            buffer_size=min(_BUFFER_BYTES, _ALL_BUFFERS_BYTES // columns + 1),
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
        )

    def _int96_types(self) -> dict[str, pa.DataType]:
        """INT96 is an instant in UTC, unless Arrow or pandas noted that the column was something else."""
        names = [
            leaf.name for leaf in self.leaves if leaf.physical_type == "INT96" and leaf.path == leaf.name
        ]
        noted = _noted_times(self.notes) if names else {}
        return {name: noted.get(name, pa.timestamp("us", "UTC")) for name in names}

    def _uuid_types(self) -> dict[str, pa.DataType]:
        """Before pyarrow 21 they come as plain bytes, which would not equal their text."""
        leaves = (leaf for leaf in self.leaves if leaf.path == leaf.name)
        return {leaf.name: pa.uuid() for leaf in leaves if leaf.logical_type.type == "UUID"}

    def _is_julian(self, field: pa.Field) -> bool:
        """Whether Spark wrote the column in its LEGACY calendar, as it always did before version 3."""
        version = self.notes.get(b"org.apache.spark.version")
        if version is None:
            return False
        if field.name in self.int96:
            return version < b"3.1.0" or b"org.apache.spark.legacyINT96" in self.notes
        if pa.types.is_date32(field.type) or getattr(field.type, "tz", None):
            return version < b"3.0.0" or b"org.apache.spark.legacyDateTime" in self.notes
        return False

    def batches(self, columns: list[str] | None) -> Iterator[pa.Table]:
        """Of about one size in bytes. A probe has one small batch."""
        most_rows, most_bytes = BATCH_ROWS, BATCH_BYTES
        if self.shard.probe:
            most_rows = max((self.shard.stop or 0) - self.shard.start, 256)
            most_bytes = min(most_rows * PROBE_ROW_BYTES, BATCH_BYTES)
        leaves = self._leaves(columns)
        self._require_readable(leaves)
        for as_dictionary, groups in groupby(self._groups(), partial(self._small_dictionaries, leaves)):
            for table in self._read(list(groups), leaves, as_dictionary, most_rows, most_bytes):
                for batch in in_batches(table, most_bytes) if table.num_columns else [table]:
                    yield self._as_meant(self._spelled_out(batch, as_dictionary))
                    if self.shard.probe:
                        return

    def _leaves(self, columns: list[str] | None) -> list[int]:
        """Parquet's own columns, of which a nested one has several."""
        if columns is None:
            return list(range(self.footer.num_columns))
        paths = self.parquet.reader.column_paths
        return [leaf for name in columns for leaf, path in enumerate(paths) if path[0] == name]

    def _require_readable(self, leaves: list[int]) -> None:
        """Reading an encrypted column raises an error, but asking for its metadata aborts the process."""
        for leaf in leaves if self.is_encrypted and self.group_rows else ():
            try:
                next(self.parquet.reader.iter_batches(1, [0], column_indices=[leaf], use_threads=False), None)
            except OSError:
                raise BadDataError(
                    f"the column {quoted(self._leaf_name(leaf))} is encrypted; pass a pyarrow dataset or a "
                    "Spark DataFrame that has the keys"
                ) from None

    def _leaf_name(self, leaf: int) -> str:
        return str(self.leaves.column(leaf).path)

    def _chunk(self, group: int, leaf: int) -> "ColumnChunkMetaData":
        return self.footer.row_group(group).column(leaf)

    def _has_entries(self, group: int, leaf: int) -> bool:
        """Whether it has a dictionary of text, so that the footer does not tell how long its rows are."""
        chunk = self._chunk(group, leaf)
        return chunk.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in name for name in chunk.encodings)

    def _small_dictionaries(self, leaves: list[int], group: int) -> list[int]:
        """These are read as they are stored, and measured before they are spelled out.

        A larger chunk may go on without its dictionary, and Arrow would be slow to make one. Such a batch
        also ends with its row group, which is slow if those are many and small.
        """
        if len(self.group_rows) > _FEW_GROUPS and self.group_rows[group] < BATCH_ROWS // 4:
            return []

        def is_small(leaf: int) -> bool:
            place = self.schema.get_field_index(self._leaf_name(leaf))  # -1 if nested, or if it has a twin
            if place < 0 or self.schema.types[place] not in _TEXT or not self._has_entries(group, leaf):
                return False
            chunk = self._chunk(group, leaf)
            return bool(chunk.total_uncompressed_size <= _DICTIONARY_BYTES + 2 * chunk.num_values)

        return list(filter(is_small, leaves))

    def _spelled_out(self, table: pa.Table, as_dictionary: list[int]) -> pa.Table:
        for field in (self.schema.field(self._leaf_name(leaf)) for leaf in as_dictionary):
            table = table.set_column(
                table.schema.get_field_index(field.name), field, plain(table[field.name]).cast(field.type)
            )
        return table

    def _read(
        self, groups: list[int], leaves: list[int], as_dictionary: list[int], most_rows: int, most_bytes: int
    ) -> Iterator[pa.Table]:
        if not leaves:
            rows = sum(self.group_rows[group] for group in groups)
            lengths = (min(most_rows, rows - start) for start in range(0, rows, most_rows))
            return (pa.table({"": pa.nulls(length)}).select([]) for length in lengths)
        stored_row_bytes = max(self._row_bytes(group, leaves) for group in groups)

        def rows_after(batch: pa.RecordBatch | None) -> int:
            row_bytes = stored_bytes(pa.Table.from_batches([batch])) / batch.num_rows if batch else 0
            return max(min(int(most_bytes / max(row_bytes, stored_row_bytes)), most_rows), 1)

        is_unknown = any(self._has_entries(groups[0], leaf) for leaf in leaves if leaf not in as_dictionary)
        first_rows = min(rows_after(None), _FIRST_ROWS if is_unknown else most_rows)
        needs_own = as_dictionary or len(leaves) * _BUFFER_BYTES > _ALL_BUFFERS_BYTES
        parquet = self._open("us", self.footer, len(leaves), as_dictionary) if needs_own else self.parquet
        batches = _batches(parquet, groups, leaves, first_rows, rows_after)
        tables: Iterator[pa.Table] = (pa.Table.from_batches([batch]) for batch in batches)
        # Arrow reads all of a file's INT96 columns in one unit, so those in nanoseconds are read apart.
        in_nanoseconds = [name for name, kind in self.int96.items() if kind.unit == "ns"]
        for leaf in self._leaves(in_nanoseconds) if in_nanoseconds else ():
            if leaf in leaves:
                times = _batches(self._open("ns", self.footer), groups, [leaf], first_rows, rows_after)
                tables = _with_column(tables, self._leaf_name(leaf), (batch.column(0) for batch in times))
        return tables

    def _row_bytes(self, group: int, leaves: list[int]) -> float:
        """However well they are packed, values take 8 bytes or so once they are read."""
        chunks = (self._chunk(group, leaf) for leaf in leaves)
        nbytes = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        return float(max(nbytes / self.group_rows[group], 1))

    def _groups(self) -> list[int]:
        """A shard has the row groups whose first row is as far through the file as one of its bytes."""
        shard, groups, first_row = self.shard, [], 0
        for group, rows in enumerate(self.group_rows):
            if not rows:
                self._require_empty(group)
                continue
            start = first_row * shard.size // self.rows
            first_row += rows
            stop = first_row * shard.size // self.rows
            if shard.probe:
                is_mine = start <= shard.start < max(stop, 1)
            else:
                is_mine = shard.stop is None or shard.start <= start < shard.stop
            if is_mine:
                groups.append(group)
        return groups

    def _require_empty(self, group: int) -> None:
        footer = self.footer.row_group(group)
        if footer.num_columns and not self.is_encrypted and footer.column(0).num_values:
            raise BadDataError("is damaged: its footer gives no rows to a row group that holds values")

    def _as_meant(self, table: pa.Table) -> pa.Table:
        for place, name in enumerate(table.schema.names):
            if name in self.meant:
                table = table.set_column(place, name, table.column(place).cast(self.meant[name]))
            if name in self.julian:
                table = table.set_column(place, name, self._gregorian(name, table.column(place)))
        return table

    def _gregorian(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_date = pa.types.is_date32(column.type)
        ticks_in_a_day = 1 if is_date else _DAY_SECONDS * _TICKS_IN_A_SECOND[column.type.unit]
        ticks, is_present = numbers_of(column), present(column)
        days = ticks // ticks_in_a_day
        if not (is_present & (days < _FIRST_DAY_OF_1900)).any():
            return column
        zone = self.notes.get(b"org.apache.spark.timeZone", b"")
        if not is_date and not re.fullmatch(rb"(Etc/)?(UTC|GMT)|Z|\+00:00", zone):
            raise BadDataError(
                f"{quoted(name)} has times before 1900 in Spark's LEGACY calendar, which only Spark can "
                "convert; read the table with spark.read.parquet(...) and pass the DataFrame"
            )
        moved = ticks + _days_to_gregorian(days) * ticks_in_a_day
        return pa.chunked_array([to_arrow(moved.astype(ticks.dtype), is_present, column.type)])


def _batches(
    parquet: "ParquetFile",
    groups: list[int],
    leaves: list[int],
    first_rows: int,
    rows_after: Callable[[pa.RecordBatch], int],
) -> Iterator[pa.RecordBatch]:
    for batch in parquet.reader.iter_batches(first_rows, groups, column_indices=leaves, use_threads=False):
        parquet.reader.set_batch_size(rows_after(batch))
        yield batch


def _with_column(tables: Iterator[pa.Table], name: str, arrays: Iterator[pa.Array]) -> Iterator[pa.Table]:
    """The tables with one column replaced. They are cut wherever one of its arrays ends."""
    unused = pa.nulls(0)
    for table in tables:
        start = 0
        while start < table.num_rows:
            if not len(unused) and (unused := next(arrays, None)) is None:
                raise EOFError(f"the column {quoted(name)} ends early")
            length = min(len(unused), table.num_rows - start)
            yield table.slice(start, length).set_column(table.schema.names.index(name), name, unused[:length])
            start, unused = start + length, unused[length:]


def _days_to_gregorian(days: Array) -> Array:
    """How far each Julian day has to move to keep its year, month and day: 2 in year 1, -10 in 1582."""
    year = (4 * (days.astype(np.int64) - _JULIAN_MARCH_OF_YEAR_0) + 3) // 1461  # one that starts in March
    dropped_leap_days = year // 100 - year // 400
    moves: Array = np.where(days < _FIRST_GREGORIAN_DAY, 2 - dropped_leap_days, 0)
    return moves


def _spark_durations(notes: Mapping[bytes, bytes]) -> dict[str, pa.DataType]:
    """Spark stores them as plain integers."""
    schema = notes.get(b"org.apache.spark.sql.parquet.row.metadata", b"")
    fields = json.loads(schema)["fields"] if b'"interval ' in schema else []
    day_time = re.compile("interval (day|hour|minute|second)")
    return {field["name"]: pa.duration("us") for field in fields if day_time.match(str(field["type"]))}


def _noted_times(notes: Mapping[bytes, bytes]) -> dict[str, pa.DataType]:
    """The types of the timestamp columns before they were written, to the micro- or nanosecond."""
    times = {}
    if b"ARROW:schema" in notes:
        for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(notes[b"ARROW:schema"]))):
            kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            if pa.types.is_timestamp(kind):
                times[field.name] = pa.timestamp("ns" if kind.unit == "ns" else "us", kind.tz)
    elif b"pandas" in notes:  # all that fastparquet notes
        for column in json.loads(notes[b"pandas"])["columns"]:
            unit = "ns" if "[ns" in str(column.get("numpy_type")) else "us"
            zone = (column.get("metadata") or {}).get("timezone")
            times[column.get("field_name", column["name"])] = pa.timestamp(unit, zone)
    return times
