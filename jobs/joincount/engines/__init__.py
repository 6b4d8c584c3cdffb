"""An engine schedules scan, count, merge and finish. It has no counting logic of its own."""

import importlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from joincount.options import Options
from joincount.planning.domains import Semantics
from joincount.planning.estimates import Sample
from joincount.planning.planner import Planner
from joincount.planning.shown import answer_schema
from joincount.query.condition import Condition
from joincount.results.destination import Destination, Render
from joincount.run import Run
from joincount.sources.frames import library_of
from joincount.sources.tables import Table, make_units
from joincount_udfs.model.errors import EngineError, InputError
from joincount_udfs.model.plan import Limits, Output, Plan
from joincount_udfs.model.units import Unit

_ENGINE_OF_LIBRARY = {"pyspark": "spark", "distributed": "dask", "celery": "celery"}
_CLASSES = {"local": "LocalEngine", "spark": "SparkEngine", "dask": "DaskEngine", "celery": "CeleryEngine"}
_PACKED_PARTITION, _PLAIN_PARTITION = 1 << 20, 1 << 17  # events; each is quickest to sort at about this size
_SMALLEST_PARTITION = 1 << 15


class Engine:
    """A new engine sets `workers` and writes `count` and `parts`."""

    name = ""
    strategy, reason = "rank", "sorting costs the same however many pairs there are"
    workers = 1
    max_unit_bytes = 256 << 20
    max_partitions = 1024  # a larger input is cut a second time, where it is counted

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[Any]) -> None:
        """`stack` is unwound when the run ends, however it ends."""
        self.options, self.run, self.stack = options, run, stack
        self.semantics = Semantics()
        self.limits = limits_for(options.memory_limit or 1 << 30, options.scratch)
        self.tables: Sequence[Table] = ()  # set once they are listed
        self.total: int | None = None
        self.spilled_bytes = 0

    def count(self, plan: Plan, planner: Planner) -> bool:
        """Scan; and if the planner accepts the report, count and set `total`."""
        raise NotImplementedError

    def parts(self, plan: Plan, output: Output, render: Render) -> Iterator[Any]:
        """Finish the last count: its per-key or per-row answer, in pieces."""
        raise NotImplementedError

    def survey(self, plan: Plan, planner: Planner) -> bool:
        return self.count(plan._replace(survey=True, limits=self.limits), planner)

    def answer(self, plan: Plan, output: Output | None, destination: Destination | None) -> Any:
        assert output
        if destination:
            return destination.write(answer_schema(output), self.parts(plan, output, destination.render))
        parts = list(self.parts(plan, output, lambda part: part))
        return pa.concat_tables(parts) if parts else pa.Table.from_batches([], answer_schema(output))

    def own_table(
        self, value: Any, paths: list[str] | None, number: int, condition: Condition
    ) -> Table | None:
        """A table that only this engine can read."""
        return None

    def private_folder(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(
            prefix="joincount-", dir=self.options.scratch, ignore_cleanup_errors=True
        )

    @property
    def wanted_tasks(self) -> int:
        """Several for each worker even out the load, but the blocks grow as the square of their number."""
        return self.workers * min(max(32 // self.workers, 1), 4)

    def probes(self, cost: float) -> int:
        """About two for each partition, so that even sorted input is cut evenly."""
        return int(min(max(cost / (4 << 20), 2 * self.wanted_tasks, 16), 2 * self.max_partitions))

    def complete(self, sample: Sample) -> Plan:
        events, limits = sample.event_count, self.limits
        size = _PACKED_PARTITION if sample.packs else _PLAIN_PARTITION
        size = min(size, int(limits.partition_bytes / 2 / max(sample.event_bytes, 1)) + 1)
        partitions = max(events / size, min(self.wanted_tasks, events / _SMALLEST_PARTITION))
        return sample.plan._replace(
            cuts=sample.cuts(min(round(partitions), self.max_partitions)), limits=limits
        )

    def units(self, tables: Sequence[Table]) -> list[Unit]:
        cost = sum(table.cost for table in tables if not table.is_spark) / self.wanted_tasks
        return make_units(
            [table for table in tables if not table.is_spark], min(max(cost, 1 << 20), self.max_unit_bytes)
        )


def limits_for(task_bytes: int, scratch: str | None) -> Limits:
    """For a task that has this much memory to itself."""
    return Limits(min(task_bytes // 16, 32 << 20), min(task_bytes // 8, 256 << 20), task_bytes // 3, scratch)


@contextmanager
def open_engine(options: Options, run: Run, values: Sequence[Any]) -> Iterator[Engine]:
    has_dataframes = any(library_of(value) == "pyspark" for value in values)
    name = options.engine or ("spark" if has_dataframes else "local")
    if not isinstance(name, str) and not (name := _ENGINE_OF_LIBRARY.get(library_of(name))):
        raise InputError("engine is a name, or a live SparkSession, Dask Client or Celery app")
    if name != "spark" and has_dataframes:
        raise InputError(f"a Spark DataFrame is counted on its own session, not on the {name} engine")
    if name != "spark" and (options.strategy not in ("auto", "rank") or options.hot_key_rows is not None):
        raise InputError(
            "--strategy and --hot-key-rows, as flags or in --config, choose how Spark runs the count; "
            "drop them, or add --engine spark"
        )
    if name == "local" and options.address:
        raise InputError("--address goes with --engine spark, dask or celery")
    try:
        module = importlib.import_module(f"joincount.engines.{name}")
    except ModuleNotFoundError as error:
        install = f"pip install '.[{name}]' in joincount's folder"
        raise EngineError(f"the {name} engine needs {error.name}, from the {name} extra: {install}") from None
    with ExitStack() as stack:
        yield getattr(module, _CLASSES[name])(options, run, stack, values)
