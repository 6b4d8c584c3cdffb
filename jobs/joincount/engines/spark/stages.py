"""One job as Spark's queries: which of them its strategy needs, and how they are chained."""

import pickle
from collections.abc import Sequence
from contextlib import nullcontext
from typing import cast

from pyspark.sql import DataFrame, Row, SparkSession, types
from pyspark.sql import functions as sf

from joincount.engines import Job
from joincount.engines.spark import inputs, queries, session
from joincount.engines.spark.choice import Choice
from joincount.engines.spark.crossing import Crossing
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.schemas import for_spark
from joincount.planning.outputs import shown_columns
from joincount.sources.tables import Table
from joincount_udfs.model.plan import T1, Output
from joincount_udfs.model.report import Report
from joincount_udfs.spark.feeds import Work
from joincount_udfs.spark.messages import Content
from joincount_udfs.steps.partial import Partial, merge


class Stages:
    def __init__(self, spark: SparkSession, workers: int, job: Job) -> None:
        self.spark, self.workers, self.job, self.plan = spark, workers, job, job.plan
        self.choice = cast(Choice, job.strategy)

    def _tasks(self) -> int:
        return min(self.plan.cuts.partitions, inputs.tasks_for(self.job.shuffled_bytes, self.workers))

    def _feeds(self, shows_rows: bool, only: Table | None = None) -> queries.Feeds:
        tables = [only] if only else self.job.tables_read
        units = [unit for unit in self.job.units if not only or unit.table == only.number]
        return inputs.feeds_of(self.spark, tables, units, self.workers, shows_rows)

    def survey(self) -> Report:
        """A scan that only reads."""
        work = Work(self.plan._replace(survey=True))
        return _report_in(queries.scanned(self._feeds(shows_rows=False), work, 1).collect())

    def reduce_blocks(self, work: Work, by_groups: bool) -> tuple[Report, Partial]:
        feeds = self._feeds(shows_rows=False)
        terms = [term for side in work.plan.sides for term in side.terms]
        has_small_rows = all(feed.form == "rows" for _, feed in feeds) and all(
            t.domain.is_word for t in terms
        )
        # The user's own Arrow UDFs upstream would be uncapped too.
        has_udfs = any(
            isinstance(table, SparkTable) and table.described.may_run_python for table in self.job.tables
        )
        is_unweighed = has_small_rows and not (by_groups or has_udfs)
        with session.unweighed_batches(self.spark) if is_unweighed else nullcontext(0) as size:
            work = work._replace(fragment_bytes=size)
            messages = queries.reduced(feeds, work, self._tasks(), by_groups).collect()
        partials = (pickle.loads(row.body) for row in messages if row.content == Content.PARTIAL)
        return _report_in(messages), merge(partials)

    def join_query(self, work: Work, shown: Sequence[types.DataType] = ()) -> DataFrame:
        sides = []
        for table in self.job.tables:
            if isinstance(table, SparkTable) and self.choice.is_plain and not (work.output or work.hot_keys):
                sides.append(queries.as_they_are(table, work.plan))
            else:
                feeds = self._feeds(self.plan.shows_rows, table)
                sides.append(queries.encoded(feeds, work, table.number, shown))
        t1, t2 = sides
        return queries.hash_joined(t1, t2, work.plan, self.choice.name, self.choice.built)

    def answer(self, output: Output) -> DataFrame:
        t1 = self.job.tables[T1]
        measured, measured_fields = for_spark(output.measured)
        output = output._replace(measured=measured)
        if output.labelled is not None:
            labelled, shown_fields = for_spark(output.labelled)
            output = output._replace(labelled=labelled)
            for place, label in enumerate(self.plan.grouping.labels):
                if isinstance(t1, SparkTable) and label.column in t1.places:
                    shown_fields[place] = t1.spark_field(label.column)
                    shown_fields[place].name = labelled.names[place]
        elif isinstance(t1, SparkTable):
            shown_fields = t1.spark_fields(None if self.plan.shows_rows else shown_columns(self.plan))
        else:
            shown, shown_fields = for_spark(output.shown)
            output = output._replace(shown=shown)
        work = Work(self.plan, output, self.choice.hot_keys, is_first_reading=self.choice.is_lazy)
        fields, frames = shown_fields + measured_fields, []
        if self.choice.is_in_place:
            crossing = Crossing(cast(Sequence[SparkTable], self.job.tables_read), self.plan.shows_rows)
            frames.append(queries.answered_in_place(crossing, work, self.workers, fields))
        elif self.choice.is_hash_join:
            frames.append(self.join_query(work, [field.dataType for field in shown_fields]))
        if work.hot_keys or not frames:
            work, tasks = work._replace(takes_hot_keys=True), self._tasks()
            feeds = self._feeds(self.plan.shows_rows)
            messages = queries.reduced(feeds, work, tasks, self.choice.name != "rank")
            frames.append(queries.finished(messages, work, tasks, fields))
        frame = queries.union(frames).toDF(*(f"c{place}" for place in range(len(fields))))
        return frame.select(
            *(sf.col(f"c{n}").alias(f.name, metadata=f.metadata or None) for n, f in enumerate(fields))
        )


def _report_in(messages: list[Row]) -> Report:
    report = Report()
    for row in messages:
        if row.content == Content.REPORT:
            report.add(pickle.loads(row.body))
    return report
