"""Parquet files, page by page, with times and dates as their writer meant them."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, numbers_of, present, to_arrow
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard
from joincount_udfs.read.typed import batch_rows

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_PAGE_BY_PAGE = {"buffer_size": 1 << 20, "pre_buffer": False}  # a row group may be larger than memory
_DAY_SECONDS = 86400
_FIRST_GREGORIAN_DAY = -141427  # 15 October 1582, in days since 1970
_FIRST_DAY_OF_1900 = -25567  # before it, Java's old and new time zone rules differ
_JULIAN_MARCH_OF_YEAR_0 = -719470
_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class ParquetShard:
    def __init__(self, shard: FileShard, file: IO[bytes]) -> None:
        self.shard, self.file = shard, file
        self.parquet = self._open("us")  # as nanoseconds, INT96 times would wrap round outside 1678-2261
        footer = self.parquet.metadata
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
        self.julian = {field.name for field in fields if self._is_julian(field)}

    def _open(self, int96_unit: str) -> "ParquetFile":
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self.file, coerce_int96_timestamp_unit=int96_unit, **_PAGE_BY_PAGE)

    def _int96_types(self) -> dict[str, pa.DataType]:
        """INT96 is an instant in UTC, unless Arrow or pandas noted that the column was something else."""
        leaves = self.parquet.schema
        names = [leaf.name for leaf in leaves if leaf.physical_type == "INT96" and leaf.path == leaf.name]
        noted = _noted_times(self.notes) if names else {}
        return {name: noted.get(name, pa.timestamp("us", "UTC")) for name in names}

    def _uuid_types(self) -> dict[str, pa.DataType]:
        """Before pyarrow 21 they come as plain bytes, which would not equal their text."""
        leaves = (leaf for leaf in self.parquet.schema if leaf.path == leaf.name)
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
        shard, groups = self.shard, self._groups()
        if not groups:
            return
        if shard.probe:
            size = max((shard.stop or 0) - shard.start, 256)
        else:
            size = batch_rows(self._row_bytes(groups[0], columns))
        tables = _tables(self.parquet, size, groups, columns)
        # Arrow reads all of a file's INT96 columns in one unit, so those in nanoseconds are read apart.
        for name, kind in self.int96.items():
            if kind.unit == "ns" and (columns is None or name in columns):
                tables = _with_column(tables, name, _tables(self._open("ns"), size, groups, [name]))
        for table in tables:
            yield self._as_meant(table)
            if shard.probe:
                return

    def _row_bytes(self, group: int, columns: list[str] | None) -> float:
        """Text in a dictionary takes little room until it is read, so its extremes are measured too."""
        footer, total = self.parquet.metadata.row_group(group), 0.0
        for chunk in map(footer.column, range(footer.num_columns)):
            if columns is None or chunk.path_in_schema in columns:
                sizes = [chunk.total_uncompressed_size / footer.num_rows, 4]
                if chunk.physical_type == "BYTE_ARRAY" and chunk.statistics and chunk.statistics.has_min_max:
                    sizes.append((len(chunk.statistics.min_raw) + len(chunk.statistics.max_raw)) / 2 + 8)
                total += max(sizes)
        return total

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
        footer = self.parquet.metadata.row_group(group)
        if footer.num_columns and footer.column(0).num_values:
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


def _tables(
    parquet: "ParquetFile", size: int, groups: list[int], columns: list[str] | None
) -> Iterator[pa.Table]:
    for batch in parquet.iter_batches(size, groups, columns, use_threads=False):
        yield pa.Table.from_batches([batch])


def _with_column(tables: Iterator[pa.Table], name: str, others: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The tables with one column taken from `others`, whose rows may be cut at other places."""
    unused = pa.chunked_array([], pa.timestamp("ns"))
    for table in tables:
        while len(unused) < table.num_rows:
            unused = pa.chunked_array(unused.chunks + next(others)[name].chunks)
        yield table.set_column(table.schema.names.index(name), name, unused[: table.num_rows])
        unused = unused[table.num_rows :]


def _days_to_gregorian(days: Array) -> Array:
    """How far each Julian day has to move to keep its year, month and day: 2 in year 1, -10 in 1582."""
    year = (4 * (days.astype(np.int64) - _JULIAN_MARCH_OF_YEAR_0) + 3) // 1461  # one that starts in March
    dropped_leap_days = year // 100 - year // 400
    return np.where(days < _FIRST_GREGORIAN_DAY, 2 - dropped_leap_days, 0)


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
