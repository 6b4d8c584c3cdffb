"""A Spark DataFrame as a table."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sf

from joincount.engines.spark.schemas import require_arrow_type
from joincount.engines.spark.session import jobs
from joincount.planning.shown import key_columns, refuse_taken_names
from joincount.run import Run
from joincount.sources.frames import places_of_columns
from joincount.sources.tables import Shard, Table
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import Output, Per, Plan
from joincount_udfs.model.report import TableReport
from joincount_udfs.model.units import TableShard
from joincount_udfs.spark.feeds import Feed

_COMPARABLE = (types.NumericType, types.StringType, types.BinaryType, types.BooleanType, types.DateType)
_ALSO_COMPARABLE = (types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType, types.NullType)
_ROW_IN_PARTITION = (1 << 33) - 1  # the low bits of monotonically_increasing_id


class SparkTable(Table):
    is_spark = True
    cost = 0.0

    def __init__(self, number: int, frame: DataFrame, needed: list[str], run: Run) -> None:
        super().__init__(number)
        self.fields, self.run = frame.schema.fields, run
        self.places = dict(
            zip(needed, places_of_columns([f.name for f in self.fields], number, needed), strict=True)
        )
        # By position, so that no name of the user's is ever parsed.
        self.frame = frame.toDF(*(f"c{place}" for place in range(len(self.fields))))
        self._sample: pa.Table | None = None
        for place in self.places.values():
            self._check(self.fields[place])

    def _check(self, field: types.StructField) -> None:
        name, kind = f"{self.name}.{field.name}", field.dataType
        declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", "")
        if getattr(kind, "collation", "UTF8_BINARY") != "UTF8_BINARY" or declared.startswith("char"):
            message = (
                f"{name} is {declared or kind.simpleString()}, and joincount compares text by code point"
            )
            raise InputError(f"{message}; cast it to a plain string, after lower() or rtrim() as it needs")
        if not isinstance(kind, _COMPARABLE + _ALSO_COMPARABLE) and "time(" not in kind.simpleString():
            raise InputError(f"{name} is {kind.simpleString()}, which cannot be compared; cast it first")

    def describe(self) -> str:
        return "Spark DataFrame"

    def column(self, name: str) -> Column:
        return sf.col(f"c{self.places[name]}")

    def probes(self, count: int) -> list[Shard]:
        """The rows with the least random numbers: one pass gives both a sample and the table's size."""
        if self._sample is None:
            size = max(count * 256, 8192)
            place = sf.monotonically_increasing_id().bitwiseAND(_ROW_IN_PARTITION) + 1
            drawn = self.frame.select(
                *map(self.column, self.places), sf.rand(self.number).alias("u"), place.alias("n")
            )
            # The nth row of a partition cannot be among the least unless its number is under about size / n.
            likely = drawn.where(sf.col("u") * sf.col("n") < 1.2 * size).drop("n")
            with jobs(self.frame.sparkSession, self.run, f"sample {self.name}"):
                found = likely.orderBy("u").limit(size).toArrow()
            self._rows = found.num_rows if found.num_rows < size else (size - 1) / max(found["u"].to_pylist())
            self._sample = found.rename_columns([*self.places, "#"])
        return [TableShard(self._sample)]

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

    def output(self, plan: Plan, measured: pa.Schema) -> Output:
        """The columns to show go back to Spark as they came."""
        for field in self.shown_fields(plan):
            require_arrow_type(field)
        refuse_taken_names((field.name for field in self.shown_fields(plan)), plan)
        names = self._unique_names()
        return Output(
            pa.schema([(names[place], pa.null()) for place in self._shown(plan)]), measured, verbatim=True
        )

    def shown_fields(self, plan: Plan) -> list[types.StructField]:
        return [self.fields[place] for place in self._shown(plan)]

    def _shown(self, plan: Plan) -> list[int]:
        if plan.per == Per.KEY:
            return [self.places[key] for key in key_columns(plan)]
        return list(range(len(self.fields)))
