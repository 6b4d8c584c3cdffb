"""Spark SQL and joincount, side by side on one local session."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from benchmarks.contenders import Answer, Contender
from benchmarks.contenders.ours import ask
from benchmarks.formulations import sql
from benchmarks.job import ColumnType, Files, Job, OverCap, Refused
from joincount_udfs.model.errors import JoinCountError

SLOTS = 2
TYPES: dict[ColumnType, str] = {"int8": "tinyint", "int16": "smallint", "int32": "int", "int": "bigint"}
TYPES |= {"float": "double", "text": "string", "time-s": "timestamp_ntz"}


class Spark(Contender):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        self.session = (
            SparkSession.builder.master(f"local[{SLOTS}]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.memory", "6g")  # the window form sorts 40M rows without spilling
            .config("spark.sql.shuffle.partitions", 4 * SLOTS)  # the default of 200 is meant for a cluster
            .config("spark.local.dir", os.getcwd())
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .getOrCreate()
        )
        cleanup.callback(self.session.stop)

    def run(self, job: Job, cap: float | None) -> Answer:
        if job.engine == "idle mapInArrow":
            return self._idle(job)
        try:
            return self._sql(job, cap) if job.engine == "Spark SQL" else self._joincount(job, cap)
        except OverCap:
            # Wait for the cancelled tasks to end: a barrier stage needs every slot at once.
            self.session.sparkContext.parallelize(range(SLOTS), SLOTS).barrier().mapPartitions(list).collect()
            raise

    def _joincount(self, job: Job, cap: float | None) -> Answer:
        frames = {name: self._read(files) for name, files in job.tables.items()} if job.frames else {}
        try:
            answer = ask(job, frames, engine=self.session, strategy=job.form, timeout=cap)
            return _written(answer, job) if isinstance(answer, DataFrame) else answer
        except TimeoutError as error:
            raise OverCap from error
        except JoinCountError as error:
            if job.form == "auto":
                raise
            raise Refused(str(error)) from error

    def _idle(self, job: Job) -> int:
        """The rows only reach Python; or for an answer per row, are also shuffled and written."""
        question, frames = job.question, [self._read(files) for files in job.tables.values()]
        if question.per == "total":
            rows = frames[0].union(frames[-1]).select(*question.columns)
            return rows.mapInArrow(lambda batches: (batch[:0] for batch in batches), rows.schema).count()
        rows = frames[0].select(*dict.fromkeys(question.columns + question.t1_columns))
        _written(rows.repartition(*question.keys).mapInArrow(lambda batches: batches, rows.schema), job)
        return 0

    def _sql(self, job: Job, cap: float | None) -> Answer:
        context = self.session.sparkContext
        done, expired = threading.Event(), threading.Event()

        def cancel_at_cap() -> None:
            # A query runs several jobs in turn, and a single cancellation could fall between two.
            while not done.wait(0.2 if expired.is_set() else cap):
                expired.set()
                context.cancelAllJobs()

        watchdog = threading.Thread(target=cancel_at_cap)
        watchdog.start()
        try:
            for name, files in job.tables.items():
                self._read(files).createOrReplaceTempView(name)
            answer = self.session.sql(sql(job.form, job.question))
            return int(answer.collect()[0][0]) if job.question.per == "total" else _written(answer, job)
        except Exception as error:
            if expired.is_set():
                raise OverCap from error
            raise
        finally:
            done.set()
            watchdog.join()

    def _read(self, files: Files) -> DataFrame:
        reader = self.session.read.schema(files.declared(TYPES))
        if files.parquet:
            return reader.parquet(files.folder)
        return reader.csv(files.folder, sep=files.delimiter, header=files.header)


def _written(answer: DataFrame, job: Job) -> Path:
    folder = Path(job.label).resolve()
    answer.write.parquet(str(folder), mode="overwrite")
    return folder
