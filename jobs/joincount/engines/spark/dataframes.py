"""A Spark DataFrame as a table."""

from collections.abc import Iterable, Sequence
from typing import Self
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sf

from joincount.engines.spark import analysis
from joincount.engines.spark.schemas import arrow_schema, require_arrow_type
from joincount.engines.spark.session import jobs
from joincount.engines.spark.transfer import by_position, collected
from joincount.running.run import Run
from joincount.sources.frames import places_of_columns
from joincount.sources.tables import Shard, Table
from joincount_udfs.model.datatypes import CsvOptions, caseless
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.report import TableReport
from joincount_udfs.model.units import TableShard

HIDDEN = "joincount name"  # in the metadata of a column that stands for a user's Column: how it is shown
_COMPARABLE = (types.NumericType, types.StringType, types.BinaryType, types.BooleanType, types.DateType)
_ALSO_COMPARABLE = (types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType, types.NullType)
_ROW_IN_PARTITION = (1 << 33) - 1  # the low bits of monotonically_increasing_id


class SparkTable(Table):
    """The columns of `frame` are called c0, c1...: the user's first, and then those that Spark computes."""

    is_spark = True
    is_sampled = True  # a sample costs a pass over the table, so some strategies do without
    cost = 0.0

    def __init__(self, number: int, original: DataFrame, run: Run) -> None:
        super().__init__(number)
        self.original, self.frame, self.run = original, by_position(original), run
        fields = original.schema.fields
        self._stored_names = [field.name for field in fields]
        self._names = [field.metadata.get(HIDDEN, field.name) for field in fields]  # as they are shown
        self._shown = [place for place, field in enumerate(fields) if HIDDEN not in field.metadata]
        self._fields = fields  # which are asked for again when columns have been added
        self.places: dict[str, int] = {}  # by the query's names
        self._sample: pa.Table | None = None
        self._rows = 0.0
        self._described: analysis.Described | None = None
        self._first: SparkTable | None = None  # if this is its second side

    def has_column(self, name: str, options: CsvOptions) -> bool:
        return name in map(caseless, self._stored_names) or self._is_path(name)

    def _is_path(self, name: str) -> bool:
        """Whether it leads to a struct's field, or to a column by way of the DataFrame's alias."""
        is_dotted = "." in name and name not in map(caseless, self._stored_names)
        return is_dotted and analysis.resolves(self.original, _path(name))

    def show(self, names: Sequence[str]) -> None:
        """Narrow the columns of an answer per row."""
        self._shown = places_of_columns(self._stored_names, self.number, names)

    def find(self, needed: list[str]) -> None:
        """The stored columns that a query names. This comes before any is added."""
        paths = list(filter(self._is_path, dict.fromkeys(needed)))
        plain = [name for name in dict.fromkeys(needed) if name not in paths]
        self.places = dict(zip(plain, places_of_columns(self._stored_names, self.number, plain), strict=True))
        if paths:
            widened = self.original.select("*", *map(_path, paths))
            self.places |= {name: len(self._names) + place for place, name in enumerate(paths)}
            self.frame, self._names = by_position(widened), self._names + widened.columns[len(self._names) :]

    def add(self, column: Column, name: str | None = None, shown_as: str = "") -> str:
        """Returns what `frame` calls it."""
        own_name = f"c{len(self._names)}"
        with analysis.refusing(self.name, self._names):
            self.frame = self.frame.select("*", column.alias(own_name))
        if name:
            self.places = self.places | {name: len(self._names)}
        self._names = [*self._names, shown_as]
        return own_name

    def keep_rows(self, test: Column) -> None:
        with analysis.refusing(self.name, self._names):
            self.frame = self.frame.where(test)
            self.type_of(sf.lit(0))  # Connect looks only now

    def type_of(self, column: Column) -> types.DataType:
        with analysis.refusing(self.name, self._names):
            return self.frame.select(column).schema[0].dataType

    def follow(self, first: "SparkTable") -> None:
        """Be the second side of a self join."""
        self.frame, self.places, self._names, self._first = first.frame, first.places, first._names, first

    def is_read_with(self, first: Table) -> bool:
        return self._first is first

    def select(self, needed: list[str]) -> None:
        self.places = {name: self.places[name] for name in needed}
        for name in needed:
            self._check(self.spark_field(name))

    def select_for_both(self, second: Self, needed: list[str], needed_of_second: list[str]) -> None:
        self.select(list(dict.fromkeys(needed + needed_of_second)))
        second.follow(self)

    def column(self, name: str) -> Column:
        return sf.col(f"c{self.places[name]}")

    def spark_field(self, name: str) -> types.StructField:
        return self._field_at(self.places[name])

    def _field_at(self, place: int) -> types.StructField:
        if place >= len(self._fields):
            with analysis.refusing(self.name, self._names):
                self._fields = self._fields + self.frame.schema.fields[len(self._fields) :]
        field = self._fields[place]
        metadata = {key: value for key, value in field.metadata.items() if key != HIDDEN}
        return types.StructField(self._names[place], field.dataType, field.nullable, metadata)

    def field(self, column: str) -> pa.Field:
        return arrow_schema(types.StructType([self.spark_field(column)])).field(0)

    def _without_rows(self) -> pa.Table:
        fields = [self.field(name).with_name(name) for name in self.places]
        return pa.schema([*fields, pa.field("#", pa.null())]).empty_table()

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
        return [unquote(url.path) for url in map(urlsplit, self.files_read()) if url.scheme == "file"]

    def files_read(self) -> list[str]:
        with jobs(self.frame.sparkSession, self.run, f"list {self.name}"):
            return analysis.sources_of(self.original)

    @property
    def described(self) -> analysis.Described:
        self._described = self._described or analysis.described(self.frame)
        return self._described

    def probes(self, count: int) -> list[Shard]:
        """The rows with the least random numbers: one pass gives both a sample and the table's size."""
        if not self.is_sampled:
            return [TableShard(self._without_rows())]
        if self._sample is None and self._first:
            self._first.probes(count)
            self._sample, self._rows = self._first._sample, self._first._rows
        if self._sample is None:
            size = count * 512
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

    def sent(self, shows_rows: bool) -> dict[str, int]:
        """The places of the columns that go to the workers, by what those call them."""
        shown = self._shown if shows_rows else []
        return self.places | {f"#{place}": place for place in shown if place not in self.places.values()}

    def kinds(self, places: Iterable[int]) -> list[types.DataType]:
        return [self._field_at(place).dataType for place in places]

    def passed_through(self, columns: list[str] | None) -> dict[str, str]:
        for field in self.spark_fields(columns):
            require_arrow_type(field)
        names = {place: name for name, place in self.sent(shows_rows=columns is None).items()}
        return {names[place]: self._names[place] for place in self._places_of(columns)}

    def spark_fields(self, columns: list[str] | None) -> list[types.StructField]:
        return list(map(self._field_at, self._places_of(columns)))

    def _places_of(self, columns: list[str] | None) -> list[int]:
        return self._shown if columns is None else [self.places[column] for column in columns]


def _path(name: str) -> Column:
    return sf.col(analysis.quoted_path(name.split(".")))
