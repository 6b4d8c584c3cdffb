"""The Spark engine, on the DataFrame API alone, so that it also runs on Spark Connect."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from pyspark.sql import functions as sf

from joincount.engines import Engine
from joincount.engines.spark import carried, inputs, queries, session
from joincount.engines.spark.choice import HASH_JOINS, choose
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.schemas import for_spark
from joincount.engines.spark.shipping import shipped
from joincount.planning.estimates import Sample
from joincount.planning.planner import Planner
from joincount.planning.shown import answer_schema
from joincount.query.condition import Condition
from joincount.results.destination import Destination, Render
from joincount.sources.frames import library_of
from joincount.sources.tables import Table
from joincount_udfs.model.arrays import table_from_bytes
from joincount_udfs.model.plan import MATCHES, Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.spark import rank
from joincount_udfs.spark.feeds import Work
from joincount_udfs.steps.count import merge
from joincount_udfs.steps.finish import require_unchanged
from joincount_udfs.steps.tasks import merge_outcomes


class SparkEngine(Engine):
    name = "spark"
    max_partitions = 4096
    max_unit_bytes = inputs.TASK_BYTES // 4

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        values = arguments[-1]
        self.spark = session.find_session(self.options, values, self.stack)
        with self._jobs("look at the cluster"):
            self.workers = session.parallelism_of(self.spark)
        if any(library_of(value) == "pyspark" for value in values):
            self.semantics = session.semantics_of(self.spark)

    def _jobs(self, description: str) -> Any:
        return session.jobs(self.spark, self.run, description)

    def own_table(
        self, value: Any, paths: list[str] | None, number: int, condition: Condition
    ) -> Table | None:
        if library_of(value) == "pyspark":
            return SparkTable(number, value, condition.columns(number), self.run)
        if paths is None or not any(inputs.is_sparks_path(self.spark, path) for path in paths):
            return None
        files = carried.list_files(self.spark, paths, self.run)
        if not files[0].is_parquet:
            encoding = self.options.csv[number].encoding
            return carried.CarriedTable(number, files, encoding, self.spark, self.run)
        with self._jobs("read the Parquet schema"):
            frame = carried.read_parquet(self.spark, paths, files)
            return SparkTable(number, frame, condition.columns(number), self.run)

    def complete(self, sample: Sample) -> Plan:
        plan = super().complete(sample)
        by_size = sample.event_count * sample.event_bytes / inputs.TASK_BYTES
        self.tasks = min(plan.partitions, self.workers * max(1, round(by_size / self.workers + 0.5)))
        choice = choose(self.spark, self.options, self.tables, sample, self.workers)
        self.strategy, self.reason, self.built, self.is_plain, self.hot_keys = choice
        return plan

    def _feeds(self, tables: Sequence[Table], keeps_all_columns: bool = False) -> queries.Feeds:
        return inputs.feeds_of(self.spark, tables, self.units(tables), self.workers, keeps_all_columns)

    def _collect(self, messages: Any, kind: int) -> list[Any]:
        return [pickle.loads(row.body) for row in messages if row.kind == kind]

    def survey(self, plan: Plan, planner: Planner) -> bool:
        with self.run.phase("scan"), self._jobs("check the input"):
            work = Work(plan._replace(survey=True, limits=self.limits))
            messages = queries.scanned(self._feeds(self.tables), work, 1).collect()
        return planner.accept(plan, merge_outcomes([Report(), *self._collect(messages, rank.REPORT)]))

    def count(self, plan: Plan, planner: Planner) -> bool:
        if plan.survey:
            return self.survey(plan, planner)
        if not plan.per and self.strategy not in HASH_JOINS:
            with self.run.phase("scan+count"), self._jobs(f"scan and count ({self.strategy})"):
                report, self.total = self._count_blocks(Work(plan), self.strategy == "grouped")
            return planner.accept(plan, report)
        # These queries have no way to report, so the plan is first tried on a scan, unless it cannot fail.
        if not self.is_plain and not self.survey(plan, planner):
            return False
        if not plan.per:
            with self.run.phase("scan+count"), self._jobs(f"{self.strategy} join"):
                self.total = self.join_query(Work(plan, None, self.hot_keys)).collect()[0][0]
                if self.hot_keys:
                    report, hot_total = self._count_blocks(
                        Work(plan, None, self.hot_keys, True), by_groups=True
                    )
                    require_unchanged(report)
                    self.total += hot_total
        return True

    def _count_blocks(self, work: Work, by_groups: bool) -> tuple[Report, int]:
        feeds, side = self._feeds(self.tables), work.plan.sides[0]
        terms = (*side.keys, *side.values, *(f.term for side in work.plan.sides for f in side.filters))
        has_small_rows = all(feed.form == "rows" for _, feed in feeds) and all(
            t.domain.is_word for t in terms
        )
        is_unweighed = has_small_rows and not by_groups
        with session.unweighed_batches(self.spark) if is_unweighed else nullcontext(0) as size:
            messages = queries.counted(
                feeds, work._replace(fragment_bytes=size), self.tasks, by_groups
            ).collect()
        partials = self._collect(messages, rank.PARTIAL)
        return merge_outcomes([Report(), *self._collect(messages, rank.REPORT)]), merge(partials).total

    def join_query(self, work: Work, shown: Sequence[Any] = ()) -> Any:
        sides = []
        for table, side in zip(self.tables, work.plan.sides, strict=True):
            if isinstance(table, SparkTable) and self.is_plain and not (work.output or work.hot_keys):
                columns = [table.column(term.column) for term in (*side.keys, *side.values)]
                sides.append(table.frame.select(*columns).toDF(*queries.join_columns(side)))
            else:
                sides.append(
                    queries.encoded(self._feeds([table], work.plan.per == "row"), work, table.number, shown)
                )
        return queries.hash_joined(sides[0], sides[1], work.plan, self.strategy, self.built)

    def _answer_frame(self, plan: Plan, output: Output | None) -> Any:
        t1 = self.tables[0]
        output, fields = t1.output(plan) if isinstance(t1, SparkTable) else for_spark(output)
        shown, work = [field.dataType for field in fields], Work(plan, output, self.hot_keys)
        frames = [self.join_query(work, shown)] if self.strategy in HASH_JOINS else []
        if self.hot_keys or not frames:
            work = work._replace(takes_hot_keys=True)
            feeds = self._feeds(self.tables, plan.per == "row")
            messages = queries.counted(feeds, work, self.tasks, by_groups=self.strategy != "rank")
            frames.append(queries.finished(messages, work, self.tasks, shown))
        frame = queries.union(frames).toDF(*(f"c{place}" for place in range(len(fields) + 1)))
        named = (
            sf.col(f"c{n}").alias(field.name, metadata=field.metadata or None)
            for n, field in enumerate(fields)
        )
        return frame.select(*named, sf.col(f"c{len(fields)}").alias(MATCHES))

    def answer(self, plan: Plan, output: Output | None, destination: Destination | None) -> Any:
        with self._jobs("plan the answer"):
            frame = self._answer_frame(plan, output)
            if not destination:
                return frame
            schema = answer_schema(output) if output else frame.limit(0).toArrow().schema
        return destination.write(schema, map(destination.render, self._stream(frame, schema.names)))

    def parts(self, plan: Plan, output: Output, render: Render) -> Iterator[Any]:
        return map(render, self._stream(self._answer_frame(plan, output), answer_schema(output).names))

    def _stream(self, frame: Any, names: list[str]) -> Iterator[Any]:
        with self._jobs(f"count per {self.options.per} ({self.strategy})"):
            unnamed = frame.toDF(*(f"c{place}" for place in range(len(names))))
            for row in unnamed.mapInArrow(shipped(rank.to_bytes_udf), rank.MESSAGE_SCHEMA).toLocalIterator():
                self.run.check()
                yield table_from_bytes(bytes(row.body)).rename_columns(names)
