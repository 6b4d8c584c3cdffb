"""The Spark engine, on the DataFrame API alone, so that it also runs on Spark Connect."""

import importlib.util
import os
import pickle
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as sf

from joincount import costs, listing
from joincount.condition import Condition
from joincount.engines import Engine
from joincount.engines.spark import carried, queries, session
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.schemas import for_spark
from joincount.engines.spark.shipping import shipped
from joincount.frames import library_of
from joincount.output import Destination, Render, answer_schema
from joincount.planner import Planner
from joincount.sampling import Sample
from joincount.tables import MemoryTable, Table
from joincount_udfs.arrays import table_from_bytes
from joincount_udfs.count import merge
from joincount_udfs.errors import InputError
from joincount_udfs.finish import MATCHES, require_unchanged
from joincount_udfs.plan import Output, Plan
from joincount_udfs.report import Report
from joincount_udfs.shards import Unit
from joincount_udfs.spark import rank
from joincount_udfs.spark.feeds import Feed, Work
from joincount_udfs.tasks import merge_outcomes

HASH_JOINS = ("broadcast", "shuffle-hash")
_TASK_BYTES = 256 << 20  # of input for a scan, and of events for a count
_BROADCAST_BYTES, _BROADCAST_ROWS = 8 << 30, 340_000_000  # Spark's own limits


class SparkEngine(Engine):
    name = "spark"
    max_partitions = 4096
    max_unit_bytes = _TASK_BYTES // 4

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
        if paths is not None and any(map(self._is_sparks_path, paths)):
            files = carried.list_files(self.spark, paths, self.run)
            if not files[0].is_parquet:
                return carried.CarriedTable(
                    number, files, self.options.csv[number].encoding, self.spark, self.run
                )
            with self._jobs("read the Parquet schema"):
                return SparkTable(
                    number,
                    carried.read_parquet(self.spark, paths, files),
                    condition.columns(number),
                    self.run,
                )
        return (
            SparkTable(number, value, condition.columns(number), self.run)
            if library_of(value) == "pyspark"
            else None
        )

    def _is_sparks_path(self, path: str) -> bool:
        if listing.is_url(path):
            is_pythons = path.startswith("s3:") and importlib.util.find_spec("s3fs")
            return not (is_pythons or path.startswith(("http:", "https:", "file:")))
        # Under Connect, a path that is not here may be on the far side.
        is_here = os.path.exists(os.path.expanduser(re.split(r"[^/]*[*?[]", path)[0] or "."))
        return not is_here and session.context_of(self.spark) is None

    def complete(self, sample: Sample) -> Plan:
        plan, options = super().complete(sample), self.options
        rows = (sample.tables[0].rows, sample.tables[1].rows)
        by_size = sample.event_count * sample.event_bytes / _TASK_BYTES
        self.tasks = min(plan.partitions, self.workers * max(1, round(by_size / self.workers + 0.5)))
        self.strategy, self.reason, self.hot_keys = "rank", "", ()
        if plan.survey:
            return plan
        # A left join, which keeps t1's rows, can only broadcast t2.
        self.built = 1 if plan.per else int(rows[1] <= rows[0])
        fits = self._can_broadcast(rows[self.built], sample)
        has_key = bool(plan.sides[0].keys)
        self.is_plain = all(isinstance(table, SparkTable) for table in self.tables) and _is_plain(plan)
        if options.strategy == "auto":
            estimates = costs.Estimates(rows, *sample.pairs(), self.is_plain and not plan.per, fits)
            self.strategy, self.reason = costs.choose_strategy(estimates, has_key, self.workers)
        else:
            self.strategy, self.reason = options.strategy, "as asked"
        if self.strategy in HASH_JOINS and not has_key:
            raise InputError(
                f"--strategy {self.strategy} needs an equality in --on to hash; use rank or auto"
            )
        if self.strategy == "broadcast" and not fits:
            size = f"t{self.built + 1} has about {rows[self.built]:,.0f} rows"
            raise InputError(f"{size}, too many for the driver to broadcast; {session.BROADCAST_WAY_OUT}")
        if self.strategy in HASH_JOINS and options.hot_key_rows is not None:
            self.hot_keys = sample.keys_with_more_rows(options.hot_key_rows)
            self.reason += f"; hot keys for the grouped counter: {sum(map(len, self.hot_keys[:1])):,}"
        return plan

    def _can_broadcast(self, rows: float, sample: Sample) -> bool:
        number, unit = re.findall(
            r"(\d+)\s*([kmgt]?)", session.setting(self.spark, "spark.driver.memory", "1g").lower()
        )[0]
        nbytes = rows * (max(sample.event_bytes, 16) + 48)  # the rows as collected, and then the hash table
        return bool(
            rows < _BROADCAST_ROWS
            and nbytes < min(_BROADCAST_BYTES, int(number) * 1024 ** " kmgt".index(unit or "m") / 2)
        )

    def _feeds(self, tables: Sequence[Table], keeps_all_columns: bool = False) -> queries.Feeds:
        feeds = [
            feed
            for table in tables
            if table.is_spark
            for feed in table.feeds(keeps_all_columns and not table.number)
        ]
        units = self.units(tables)
        in_memory = {table.number for table in tables if isinstance(table, MemoryTable)}
        if pickles := [pickle.dumps(unit) for unit in units if unit.table in in_memory]:
            rows = self.spark.createDataFrame(pa.table({"unit": pa.array(pickles, pa.binary())}))
            feeds.append((rows, Feed("pickles")))
        on_disk: list[Unit] = [unit for unit in units if unit.table not in in_memory]
        if on_disk or not feeds:  # a task costs Spark a tenth of a second, so each takes several units
            cost = sum(table.cost for table in tables if not table.is_spark)
            tasks = max(1, min(len(on_disk), self.workers * round(cost / _TASK_BYTES / self.workers + 0.5)))
            shares = [on_disk[task::tasks] for task in range(tasks)]
            feeds.append((self.spark.range(0, tasks, 1, tasks), Feed("numbers", detail=shares)))
        return [
            (rows, feed._replace(place=place, feeds=len(feeds))) for place, (rows, feed) in enumerate(feeds)
        ]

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
        messages = queries.counted(self._feeds(self.tables), work, self.tasks, by_groups).collect()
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


def _is_plain(plan: Plan) -> bool:
    """Whether columns meet only columns of their own type, as they are, so that no value can overflow."""
    kinds: dict[int, set[tuple[str, int]]] = {}
    for side in plan.sides:
        for term in (*side.keys, *side.values):
            kinds.setdefault(term.group, set()).update(kind[:2] for kind in side.source.kinds[term.column])
    has_arithmetic = any(side.filters or any(term.offset for term in side.values) for side in plan.sides)
    return not has_arithmetic and all(
        len(found) == 1 and min(found)[0] != "decimal" for found in kinds.values()
    )
