"""The Spark engine, on the DataFrame API alone, so that it also runs on Spark Connect."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import cast

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, types
from pyspark.sql import functions as sf

from joincount.engines import Engine, Job, Reduced, Remainder, Render, Rendered, Scanned, WriteFolder
from joincount.engines.spark import carried, choice, inputs, parquet, queries, session, transfer, writing
from joincount.engines.spark.analysis import quoted_path
from joincount.engines.spark.choice import Choice
from joincount.engines.spark.crossing import Crossing
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.delegation import delegated
from joincount.engines.spark.schemas import arrow_schema, for_spark
from joincount.options.declared import Options
from joincount.planning.estimates import Sample
from joincount.planning.outputs import shown_columns
from joincount.planning.planner import Planner
from joincount.query.query import Presentation, Query
from joincount.running.run import Run
from joincount.sources import opening
from joincount.sources.frames import library_of
from joincount.sources.tables import SessionTable, Table
from joincount_udfs.model.arrays import table_from_bytes
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2, Output
from joincount_udfs.model.report import Report
from joincount_udfs.spark.feeds import Work
from joincount_udfs.spark.messages import Content
from joincount_udfs.steps.partial import Partial, merge
from joincount_udfs.steps.shown import require_unchanged


class SparkEngine(Engine[Partial | None]):
    """A total is scanned and reduced in one Spark job, so what `scan` hands to `reduce` is the result."""

    name = "spark"
    max_partitions = 4096
    keeps_order = False
    has_lazy_answers = True

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[object]) -> None:
        super().__init__(options, run, stack, values)
        self.spark = session.find_session(self.options, values, self.stack)
        with self._jobs("look at the cluster"):
            session.require_working_arrow(self.spark)
            self.workers = session.parallelism_of(self.spark)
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
        plan, strategy = job.plan, _choice(job)
        if not (plan.numbers_rows or strategy.is_hash_join or plan.survey):
            with self.run.phase("scan+count"), self._jobs(f"scan and count ({strategy.name})"):
                return Scanned(*self._reduce_blocks(job, Work(plan), by_groups=strategy.name == "grouped"))
        if ((strategy.is_plain and strategy.is_hash_join) or strategy.is_lazy) and not plan.survey:
            return Scanned(None, None)
        # The other queries have no way to report, so the plan is first tried on a scan that only reads.
        plan = plan._replace(survey=True)
        with self.run.phase("scan"), self._jobs("check the input"):
            messages = queries.scanned(self._feeds(job._replace(plan=plan)), Work(plan), 1).collect()
        return Scanned(_report_in(messages), None)

    def reduce(self, job: Job, held: Partial | None) -> Reduced[Partial | None]:
        if held or job.plan.numbers_rows:
            return Reduced(held, None)
        work = Work(job.plan, None, _choice(job).hot_keys)
        with self.run.phase("scan+count"), self._jobs(f"{job.strategy.name} join"):
            partial = Partial(self._join_query(job, work).collect()[0][0])
            if work.hot_keys:
                report, of_hot_keys = self._reduce_blocks(
                    job, work._replace(takes_hot_keys=True), by_groups=True
                )
                require_unchanged(report)
                partial = merge([partial, of_hot_keys])
        return Reduced(partial, None)

    def lazy_answer(
        self, job: Job, reduced: Reduced[Partial | None], output: Output, presentation: Presentation | None
    ) -> DataFrame:
        frame = self._answer(job, output)
        with self._jobs("plan the answer"):
            return queries.presented(frame, presentation) if presentation else frame

    def own_kind(self, table: pa.Table) -> DataFrame:
        with self._jobs("return the answer"):
            return transfer.as_dataframe(self.spark, table)

    def folder_writer(self, path: str, tables: Sequence[Table]) -> WriteFolder | None:
        if not writing.is_for_executors(self.spark, path):
            return None
        return writing.FolderWriter(self.spark, self.run, path, self.options.overwrite, tables)

    def _answer(self, job: Job, output: Output) -> DataFrame:
        with self._jobs("plan the answer"):
            t1 = job.tables[T1]
            measured, measured_fields = for_spark(output.measured)
            output = output._replace(measured=measured)
            if output.labelled is not None:
                labelled, shown_fields = for_spark(output.labelled)
                output = output._replace(labelled=labelled)
                for place, label in enumerate(job.plan.grouping.labels):
                    if isinstance(t1, SparkTable) and label.column in t1.places:
                        shown_fields[place] = t1.spark_field(label.column)
                        shown_fields[place].name = labelled.names[place]
            elif isinstance(t1, SparkTable):
                shown_fields = t1.spark_fields(None if job.plan.shows_rows else shown_columns(job.plan))
            else:
                shown, shown_fields = for_spark(output.shown)
                output = output._replace(shown=shown)
            work = Work(job.plan, output, _choice(job).hot_keys, is_first_reading=_choice(job).is_lazy)
            fields, frames = shown_fields + measured_fields, []
            if _choice(job).is_in_place:
                crossing = Crossing(cast(Sequence[SparkTable], job.tables_read), job.plan.shows_rows)
                frames.append(queries.answered_in_place(crossing, work, self.workers, fields))
            elif _choice(job).is_hash_join:
                frames.append(self._join_query(job, work, [field.dataType for field in shown_fields]))
            if work.hot_keys or not frames:
                work, tasks = work._replace(takes_hot_keys=True), self._tasks(job)
                messages = queries.reduced(self._feeds(job), work, tasks, job.strategy.name != "rank")
                frames.append(queries.finished(messages, work, tasks, fields))
            frame = queries.union(frames).toDF(*(f"c{place}" for place in range(len(fields))))
            return frame.select(
                *(sf.col(f"c{n}").alias(f.name, metadata=f.metadata or None) for n, f in enumerate(fields))
            )

    def schema_of_parts(self, job: Job, reduced: Reduced[Partial | None], output: Output) -> pa.Schema:
        if not isinstance(job.tables[T1], SparkTable):
            return output.schema
        with self._jobs("plan the answer"):
            return arrow_schema(self._answer(job, output).schema)

    def finish(
        self, job: Job, reduced: Reduced[Partial | None], output: Output, render: Render
    ) -> Iterator[Rendered]:
        frame = self._answer(job, output)
        with self._jobs(f"count per {job.plan.per} ({job.strategy.name})"):
            names = frame.columns
            # The driver fetches a whole partition at a time, so Spark is asked for even ones.
            for row in transfer.as_messages(frame).hint("rebalance").toLocalIterator():
                self.run.check()
                yield render(table_from_bytes(bytes(row.body)).rename_columns(names))

    def _tasks(self, job: Job) -> int:
        return min(job.plan.cuts.partitions, inputs.tasks_for(job.shuffled_bytes, self.workers))

    def _feeds(self, job: Job, only: Table | None = None) -> queries.Feeds:
        tables = [only] if only else job.tables_read
        units = [unit for unit in job.units if not only or unit.table == only.number]
        shows_rows = job.plan.shows_rows and not job.plan.survey
        return inputs.feeds_of(self.spark, tables, units, self.workers, shows_rows)

    def _reduce_blocks(self, job: Job, work: Work, by_groups: bool) -> tuple[Report, Partial]:
        feeds = self._feeds(job)
        terms = [term for side in work.plan.sides for term in side.terms]
        has_small_rows = all(feed.form == "rows" for _, feed in feeds) and all(
            t.domain.is_word for t in terms
        )
        # The user's own Arrow UDFs upstream would be uncapped too.
        has_udfs = any(
            isinstance(table, SparkTable) and table.described.may_run_python for table in job.tables
        )
        is_unweighed = has_small_rows and not (by_groups or has_udfs)
        with session.unweighed_batches(self.spark) if is_unweighed else nullcontext(0) as size:
            work = work._replace(fragment_bytes=size)
            messages = queries.reduced(feeds, work, self._tasks(job), by_groups).collect()
        partials = (pickle.loads(row.body) for row in messages if row.content == Content.PARTIAL)
        return _report_in(messages), merge(partials)

    def _join_query(self, job: Job, work: Work, shown: Sequence[types.DataType] = ()) -> DataFrame:
        sides = []
        for table in job.tables:
            if isinstance(table, SparkTable) and _choice(job).is_plain and not (work.output or work.hot_keys):
                sides.append(queries.as_they_are(table, work.plan))
            else:
                sides.append(queries.encoded(self._feeds(job, table), work, table.number, shown))
        t1, t2 = sides
        return queries.hash_joined(t1, t2, work.plan, job.strategy.name, _choice(job).built)


def _choice(job: Job) -> Choice:
    return cast(Choice, job.strategy)


def _report_in(messages: list[Row]) -> Report:
    report = Report()
    for row in messages:
        if row.content == Content.REPORT:
            report.add(pickle.loads(row.body))
    return report
