"""Arrow tables to and from DataFrames, on Spark 3.5 too, which has no calls for that."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql import functions as sf

from joincount.engines.spark import session
from joincount.engines.spark.schemas import arrow_schema, for_spark
from joincount.engines.spark.shipping import shipped
from joincount_udfs.model.arrays import table_from_bytes, table_to_bytes
from joincount_udfs.spark import rank
from joincount_udfs.spark.messages import MESSAGE_SCHEMA

_TAKES_ARROW = hasattr(DataFrame, "toArrow")


def task_bytes(spark: SparkSession) -> int:
    """How much data may be put in one task, well within Spark's limit on a message."""
    return min(int(session.setting(spark, "spark.rpc.message.maxSize", "128")), 128) << 18


def by_position(frame: DataFrame) -> DataFrame:
    """So that no name of the user's is ever parsed."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


def unnamed(fields: Sequence[types.StructField]) -> types.StructType:
    """As `by_position` names them."""
    return types.StructType(
        [types.StructField(f"c{n}", f.dataType, f.nullable) for n, f in enumerate(fields)]
    )


def as_messages(frame: DataFrame) -> DataFrame:
    return by_position(frame).mapInArrow(shipped(rank.to_bytes_udf), MESSAGE_SCHEMA)


def collected(frame: DataFrame) -> pa.Table:
    if _TAKES_ARROW:
        return frame.toArrow()
    parts = [table_from_bytes(bytes(row.body)) for row in as_messages(frame).collect()]
    return (
        pa.concat_tables(parts).rename_columns(frame.columns)
        if parts
        else arrow_schema(frame.schema).empty_table()
    )


def parallelized(spark: SparkSession, blobs: Sequence[bytes]) -> DataFrame:
    """One binary column. Each row is a task of its own, unless they are all small."""
    if _TAKES_ARROW:  # each chunk becomes a partition
        return spark.createDataFrame(
            pa.table({"blob": pa.chunked_array([[blob] for blob in blobs], pa.binary())})
        )
    rows, context = [(blob,) for blob in blobs], session.context_of(spark)
    return spark.createDataFrame(context.parallelize(rows, len(rows)) if context else rows, "blob binary")


def as_dataframe(spark: SparkSession, table: pa.Table) -> DataFrame:
    schema, fields = for_spark(table.schema)
    table, most = table.cast(schema), task_bytes(spark)
    if _TAKES_ARROW and table.nbytes < most:
        return spark.createDataFrame(table, types.StructType(fields))
    step = max(table.num_rows * most // max(table.nbytes, most), 1)
    blobs = [table_to_bytes(table.slice(start, step)) for start in range(0, table.num_rows or 1, step)]
    frame = parallelized(spark, blobs).mapInArrow(shipped(rank.from_bytes_udf), unnamed(fields))
    return frame.select(*(sf.col(f"c{place}").alias(field.name) for place, field in enumerate(fields)))
