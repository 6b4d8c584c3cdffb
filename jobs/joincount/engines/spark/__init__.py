"""The Spark engine, on the DataFrame API alone, so that it also runs on Spark Connect."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import cast

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from joincount.engines import Engine, Job, Reduced, Remainder, Render, Rendered, Scanned
from joincount.engines.spark import carried, choice, inputs, parquet, session, transfer
from joincount.engines.spark.analysis import quoted_path
from joincount.engines.spark.answers import SparkAnswers
from joincount.engines.spark.choice import Choice
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.delegation import delegated
from joincount.engines.spark.stages import Stages
from joincount.options.declared import Options
from joincount.planning.estimates import Sample
from joincount.planning.planner import Planner
from joincount.query.query import Query
from joincount.running.run import Run
from joincount.sources import opening
from joincount.sources.frames import library_of
from joincount.sources.tables import SessionTable, Table
from joincount_udfs.model.arrays import table_from_bytes
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2, Output
from joincount_udfs.spark.feeds import Work
from joincount_udfs.steps.partial import Partial, merge
from joincount_udfs.steps.shown import require_unchanged


class SparkEngine(Engine[Partial | None]):
    """A total is scanned and reduced in one Spark job, so what `scan` hands to `reduce` is the result."""

    name = "spark"
    max_partitions = 4096
    keeps_order = False
    lazy_tables: SparkAnswers

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[object]) -> None:
        super().__init__(options, run, stack, values)
        self.spark = session.find_session(self.options, values, self.stack)
        with self._jobs("look at the cluster"):
            session.require_working_arrow(self.spark)
            self.workers = session.parallelism_of(self.spark)
        self.lazy_tables = SparkAnswers(self.spark, self.workers, run)
        context = session.context_of(self.spark)
        self.is_on_this_machine = context is not None and str(context.master).startswith("local")
        is_in_memory = any(library_of(value) != "pyspark" and not opening.paths_of(value) for value in values)
        self.max_unit_bytes = transfer.task_bytes(self.spark) if is_in_memory else inputs.TASK_BYTES // 4
        if any(library_of(value) == "pyspark" or isinstance(value, SessionTable) for value in values):
            with self._jobs("look at the session"):
                self.semantics = session.semantics_of(self.spark)

    def _jobs(self, description: str) -> AbstractContextManager[None]:
        return session.jobs(self.spark, self.run, description)

    def own_table(self, value: object, paths: list[str] | None, number: int) -> Table | None:
        if isinstance(value, SessionTable):
            return SparkTable(number, self._session_table(value), self.run)
        if library_of(value) == "pyspark":
            return SparkTable(number, cast(DataFrame, value), self.run)
        if paths is None or not any(inputs.is_sparks_path(self.spark, path) for path in paths):
            return None
        files = carried.list_files(self.spark, paths, self.run)
        if files[0].is_parquet and (table := parquet.open_parquet(number, self.spark, files, self.run)):
            return table
        return carried.CarriedTable(number, files, self.options.csv[number].encoding, self.spark, self.run)

    def _session_table(self, named: SessionTable) -> DataFrame:
        with self._jobs("look up the table"):
            try:
                frame = self.spark.table(quoted_path(named.parts))
                is_streaming = frame.isStreaming  # Connect looks the name up only now
            except AnalysisException:
                problem = "which was not given as NAME=TABLE, and is no table or view of the Spark session"
                raise InputError(
                    f"the query names the table {quoted('.'.join(named.parts))}, {problem}"
                ) from None
        if is_streaming:
            raise InputError(
                f"a Spark table must be a batch DataFrame; {quoted('.'.join(named.parts))} is a stream"
            )
        return frame

    def remainder_of(self, query: Query, tables: Sequence[Table], is_self_join: bool) -> Remainder:
        frames = {table.number: table for table in tables if isinstance(table, SparkTable)}
        if query.keep and T1 in frames:
            frames[T1].show(query.keep)
        with self._jobs("plan the expressions") if frames else nullcontext():
            for number, frame in frames.items():
                frame.find(query.columns(T1) + query.columns(T2) if is_self_join else query.columns(number))
            frames = {n: frame for n, frame in frames.items() if not isinstance(frame, parquet.ParquetTable)}
            query = delegated(query, frames, is_self_join) if frames else query
        return Remainder(query, choice.is_lazy(query, tables, self.options))

    def choose(self, planner: Planner) -> tuple[Sample, Choice]:
        return choice.choose(self.spark, planner, self.workers)

    def scan(self, job: Job) -> Scanned[Partial | None]:
        stages = Stages(self.spark, self.workers, job)
        plan, strategy = job.plan, stages.choice
        if not (plan.numbers_rows or strategy.is_hash_join or plan.survey):
            with self.run.phase("scan+count"), self._jobs(f"scan and count ({strategy.name})"):
                return Scanned(*stages.reduce_blocks(Work(plan), by_groups=strategy.name == "grouped"))
        if ((strategy.is_plain and strategy.is_hash_join) or strategy.is_lazy) and not plan.survey:
            return Scanned(None, None)
        # The other queries have no way to report, so the plan is first tried on a scan that only reads.
        with self.run.phase("scan"), self._jobs("check the input"):
            return Scanned(stages.survey(), None)

    def reduce(self, job: Job, held: Partial | None) -> Reduced[Partial | None]:
        if held or job.plan.numbers_rows:
            return Reduced(held, None)
        stages = Stages(self.spark, self.workers, job)
        work = Work(job.plan, None, stages.choice.hot_keys)
        with self.run.phase("scan+count"), self._jobs(f"{job.strategy.name} join"):
            partial = Partial(stages.join_query(work).collect()[0][0])
            if work.hot_keys:
                report, of_hot_keys = stages.reduce_blocks(work._replace(takes_hot_keys=True), by_groups=True)
                require_unchanged(report)
                partial = merge([partial, of_hot_keys])
        return Reduced(partial, None)

    def finish(
        self, job: Job, reduced: Reduced[Partial | None], output: Output, render: Render
    ) -> Iterator[Rendered]:
        frame = self.lazy_tables.answer(job, output)
        with self._jobs(f"count per {job.plan.per} ({job.strategy.name})"):
            names = frame.columns
            # The driver fetches a whole partition at a time, so Spark is asked for even ones.
            for row in transfer.as_messages(frame).hint("rebalance").toLocalIterator():
                self.run.check()
                yield render(table_from_bytes(bytes(row.body)).rename_columns(names))
