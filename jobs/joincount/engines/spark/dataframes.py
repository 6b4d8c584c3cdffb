"""A Spark DataFrame as a table."""

import re
from contextlib import suppress
from typing import Self
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sf

from joincount.engines.spark.schemas import arrow_schema, require_arrow_type
from joincount.engines.spark.session import context_of, jobs
from joincount.engines.spark.transfer import by_position, collected
from joincount.run import Run
from joincount.sources.frames import places_of_columns
from joincount.sources.tables import Shard, Table
from joincount_udfs.model.datatypes import CsvOptions, fold
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.report import TableReport
from joincount_udfs.model.units import TableShard
from joincount_udfs.spark.feeds import Feed

_COMPARABLE = (types.NumericType, types.StringType, types.BinaryType, types.BooleanType, types.DateType)
_ALSO_COMPARABLE = (types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType, types.NullType)
_ROW_IN_PARTITION = (1 << 33) - 1  # the low bits of monotonically_increasing_id


class SparkTable(Table):
    is_spark = True
    cost = 0.0

    def __init__(self, number: int, frame: DataFrame, run: Run) -> None:
        super().__init__(number)
        self.fields, self.run = frame.schema.fields, run
        self.frame = by_position(frame)
        self.places: dict[str, int] = {}
        self._sample: pa.Table | None = None
        self._rows = 0.0
        self._plan: str | None = None
        self._first: SparkTable | None = None  # if this is its second side

    def has_column(self, name: str, options: CsvOptions) -> bool:
        return name in (fold(field.name) for field in self.fields)

    def select(self, needed: list[str]) -> None:
        places = places_of_columns([field.name for field in self.fields], self.number, needed)
        self.places = dict(zip(needed, places, strict=True))
        for place in places:
            self._check(self.fields[place])

    def select_for_both(self, second: Self, needed: list[str], needed_of_second: list[str]) -> None:
        self.select(list(dict.fromkeys(needed + needed_of_second)))
        second.places, second._first = self.places, self

    def field(self, column: str) -> pa.Field:
        return self._without_rows().schema.field(column).with_name(self.fields[self.places[column]].name)

    def _without_rows(self) -> pa.Table:
        fields = [types.StructField(name, self.fields[place].dataType) for name, place in self.places.items()]
        return arrow_schema(types.StructType(fields)).append(pa.field("#", pa.null())).empty_table()

    def _check(self, field: types.StructField) -> None:
        name, kind = f"{self.name}.{field.name}", field.dataType
        declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", "")
        if getattr(kind, "collation", "UTF8_BINARY") != "UTF8_BINARY" or declared.startswith("char"):
            message = (
                f"{name} is {declared or kind.simpleString()}, and joincount compares text by code point"
            )
            raise InputError(
                f"{message}; in the DataFrame, cast it to a plain string, after lower() or rtrim()"
            )
        if not isinstance(kind, _COMPARABLE + _ALSO_COMPARABLE) and "time(" not in kind.simpleString():
            raise InputError(f"{name} is {kind.simpleString()}, which cannot be compared; convert it first")

    def describe(self) -> str:
        return "Spark DataFrame"

    def paths_read(self) -> list[str]:
        with jobs(self.frame.sparkSession, self.run, f"list {self.name}"):
            urls = map(urlsplit, self.frame.inputFiles())
        return [unquote(url.path) for url in urls if url.scheme == "file"]

    def column(self, name: str) -> Column:
        return sf.col(f"c{self.places[name]}")

    @property
    def size(self) -> float | None:
        """Spark's own guess at the bytes that the table is read from, if it has one. This runs no job."""
        found = re.search(r"sizeInBytes=([\d.]+) ([KMGT]?)i?B", self._described_plan().partition("\n")[0])
        return float(found[1]) * 1024 ** " KMGT".index(found[2] or " ") if found else None

    @property
    def may_run_python(self) -> bool:
        return not self._described_plan() or bool(re.search("Arrow|Pandas|Python", self._described_plan()))

    def _described_plan(self) -> str:
        """No public call returns it, so it is empty wherever these are gone or forbidden."""
        if self._plan is None:
            self._plan = ""
            with suppress(Exception):
                if context_of(self.frame.sparkSession):
                    text = self.frame._jdf.queryExecution().stringWithStats()
                else:
                    text = self.frame._explain_string(mode="cost")  # type: ignore[operator]
                self._plan = text.partition("Optimized Logical Plan ==\n")[2]
        return self._plan

    def probes(self, count: int) -> list[Shard]:
        """The rows with the least random numbers: one pass gives both a sample and the table's size."""
        if not self.is_sampled:
            return [TableShard(self._without_rows())]
        if self._sample is None and self._first:
            self._first.probes(count)
            self._sample, self._rows = self._first._sample, self._first._rows
        if self._sample is None:
            size = max(count * 512, 16384)
            place = sf.monotonically_increasing_id().bitwiseAND(_ROW_IN_PARTITION) + 1
            drawn = self.frame.select(
                *map(self.column, self.places), sf.rand(self.number).alias("u"), place.alias("n")
            )
            # The nth row of a partition cannot be among the least unless its number is under about size / n.
            likely = drawn.where(sf.col("u") * sf.col("n") < 1.2 * size).drop("n")
            with jobs(self.frame.sparkSession, self.run, f"sample {self.name}"):
                found = collected(likely.orderBy("u").limit(size))
            self._rows = found.num_rows if found.num_rows < size else (size - 1) / max(found["u"].to_pylist())
            self._sample = found.rename_columns([*self.places, "#"])
        if self._rows <= self._sample.num_rows:
            return [TableShard(self._sample)]
        # In a self join the sides take a half each, or every sampled row would seem to have a match.
        half = self._sample.num_rows // 2
        return [TableShard(self._sample.slice(half if self._first else 0, half))]

    def estimate_rows(self, sample: TableReport) -> float:
        return float(self._rows)

    def feeds(self, keeps_all_columns: bool) -> list[tuple[DataFrame, Feed]]:
        if keeps_all_columns:
            return [(self.frame, Feed("rows", self.number, self._unique_names()))]
        needed = (
            self.frame.select(*map(self.column, self.places)) if self.places else self.frame.select(sf.lit(0))
        )
        return [(needed, Feed("rows", self.number, list(self.places) or ["#"]))]

    def _unique_names(self) -> list[str]:
        named = {place: name for name, place in self.places.items()}
        return [named.get(place, f"#{place}") for place in range(len(self.fields))]

    def passed_through(self, columns: list[str] | None) -> dict[str, str]:
        for field in self.spark_fields(columns):
            require_arrow_type(field)
        names = self._unique_names()
        return {names[place]: self.fields[place].name for place in self._places_of(columns)}

    def spark_fields(self, columns: list[str] | None) -> list[types.StructField]:
        return [self.fields[place] for place in self._places_of(columns)]

    def _places_of(self, columns: list[str] | None) -> list[int]:
        return (
            list(range(len(self.fields))) if columns is None else [self.places[column] for column in columns]
        )
