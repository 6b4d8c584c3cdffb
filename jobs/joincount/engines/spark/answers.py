"""Answers as DataFrames, and as folders that the executors write."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from joincount.engines import Job, WriteFolder
from joincount.engines.spark import queries, session, transfer, writing
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.schemas import arrow_schema
from joincount.engines.spark.stages import Stages
from joincount.query.query import Presentation
from joincount.running.run import Run
from joincount.sources.tables import Table
from joincount_udfs.model.plan import T1, Output


class SparkAnswers:
    def __init__(self, spark: SparkSession, workers: int, run: Run) -> None:
        self.spark, self.workers, self.run = spark, workers, run

    def answer(self, job: Job, output: Output, presentation: Presentation | None = None) -> DataFrame:
        with session.jobs(self.spark, self.run, "plan the answer"):
            frame = Stages(self.spark, self.workers, job).answer(output)
            return queries.presented(frame, presentation) if presentation else frame

    def schema_of_parts(self, job: Job, output: Output) -> pa.Schema:
        if not isinstance(job.tables[T1], SparkTable):
            return output.schema
        with session.jobs(self.spark, self.run, "plan the answer"):
            return arrow_schema(Stages(self.spark, self.workers, job).answer(output).schema)

    def from_arrow(self, table: pa.Table) -> DataFrame:
        with session.jobs(self.spark, self.run, "return the answer"):
            return transfer.as_dataframe(self.spark, table)

    def folder_writer(self, path: str, overwrite: bool, tables: Sequence[Table]) -> WriteFolder | None:
        if not writing.is_for_executors(self.spark, path):
            return None
        return writing.FolderWriter(self.spark, self.run, path, overwrite, tables)
