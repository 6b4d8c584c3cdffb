"""An engine schedules scan, reduce and finish. It takes values and returns values, and decides no answer."""

import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import pyarrow as pa

from joincount.options.declared import Options
from joincount.planning.estimates import Sample
from joincount.planning.planner import Planner
from joincount.planning.sizing import Capacity, limits_for
from joincount.query.query import Presentation, Query
from joincount.running.run import Run
from joincount.sources.frames import library_of
from joincount.sources.tables import SessionTable, Table
from joincount_udfs.model.datatypes import Semantics
from joincount_udfs.model.errors import EngineError, InputError, quoted
from joincount_udfs.model.plan import Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import Unit
from joincount_udfs.steps.partial import Partial

_ENGINE_OF_LIBRARY = {"pyspark": "spark", "distributed": "dask", "celery": "celery"}
_CLASSES = {"local": "LocalEngine", "spark": "SparkEngine", "dask": "DaskEngine", "celery": "CeleryEngine"}

Held = TypeVar("Held")  # what an engine keeps on its workers from one step to the next
Rendered: TypeAlias = pa.Table | pa.Buffer  # rows for Parquet, or bytes of CSV
Render: TypeAlias = Callable[[pa.Table], Rendered]  # the part of writing an answer that any thread may do
WriteFolder: TypeAlias = Callable[[object, str | None], None]  # takes an answer and a delimiter


@dataclass(frozen=True)
class Strategy:
    """How an engine will run a plan. Only Spark has more than one way."""

    name: str = "rank"
    reason: str = "sorting costs the same however many pairs there are"
    reads_each_side: bool = False  # even of a table that is joined with itself


class Remainder(NamedTuple):
    """What is left of a query, once the engine has taken on the expressions that it evaluates itself."""

    query: Query
    is_lazy: bool = False  # nothing is read until the answer is used, so the plan must hold for any values


class Job(NamedTuple):
    """One attempt at a query."""

    plan: Plan
    tables: Sequence[Table]
    units: Sequence[Unit]  # of the tables that Python reads
    strategy: Strategy
    shuffled_bytes: float = 0  # an estimate
    returns_rows: bool = False  # all of t1 is returned in memory, so it may be kept instead of read again

    @property
    def tables_read(self) -> Sequence[Table]:
        return self.tables[: 1 if self.plan.reads_once else 2]


class Scanned(NamedTuple, Generic[Held]):
    report: Report | None  # None if the plan cannot fail, and nothing had to be read yet
    held: Held


class Reduced(NamedTuple, Generic[Held]):
    partial: Partial | None  # None if the answer is lazy
    held: Held
    spilled_bytes: int = 0


class LazyTables(Protocol):
    """For an engine with its own kind of table, which may read its input after the run has ended."""

    def answer(self, job: Job, output: Output, presentation: Presentation | None) -> object:
        """In place of `Engine.finish`."""

    def schema_of_parts(self, job: Job, output: Output) -> pa.Schema:
        """That of the tables that `Engine.finish` gives."""

    def from_arrow(self, table: pa.Table) -> object: ...

    def folder_writer(self, path: str, overwrite: bool, tables: Sequence[Table]) -> WriteFolder | None:
        """If the engine's workers are to write this output, and not the driver."""


class Engine(Generic[Held]):
    """A new engine sets `workers`, and writes `scan`, `reduce` and `finish`."""

    name = ""
    workers = 1
    max_unit_bytes, max_partitions = Capacity._field_defaults.values()
    keeps_order = True  # whether `finish` gives its parts in the order of t1's rows
    shares_memory = False  # whether the workers read a frame where it lies
    is_on_this_machine = True  # whether the workers are, so that they can read what the driver downloads
    lazy_tables: LazyTables | None = None

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[object]) -> None:
        """`stack` is unwound when the run ends, however it ends. `values` are the tables as given."""
        self.options, self.run, self.stack = options, run, stack
        self.semantics = Semantics()
        self.limits = limits_for(options.memory_limit or 1 << 30, options.scratch)

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.workers, self.limits, self.max_unit_bytes, self.max_partitions)

    def own_table(self, value: object, paths: list[str] | None, number: int) -> Table | None:
        """A table that only this engine can read."""
        return None

    def remainder_of(self, query: Query, tables: Sequence[Table], is_self_join: bool) -> Remainder:
        return Remainder(query)

    def choose(self, planner: Planner) -> tuple[Sample, Strategy]:
        """Take a sample, and decide from it how to run its plan."""
        return planner.sample(), Strategy()

    def scan(self, job: Job) -> Scanned[Held]:
        raise NotImplementedError

    def discard(self, held: Held) -> None:
        """The driver did not accept that scan, and will plan again."""

    def reduce(self, job: Job, held: Held) -> Reduced[Held]:
        raise NotImplementedError

    def finish(self, job: Job, reduced: Reduced[Held], output: Output, render: Render) -> Iterator[Rendered]:
        """An answer per key, row or group, in parts."""
        raise NotImplementedError

    def download_folder(self) -> str:
        """Where the driver keeps what it downloads, until the run ends."""
        return self.private_folder()

    def private_folder(self) -> str:
        """A new folder under --scratch, which is removed when the run ends."""
        folder = self.stack.enter_context(
            tempfile.TemporaryDirectory(
                prefix="joincount-", dir=self.options.scratch, ignore_cleanup_errors=True
            )
        )
        self.run.guard.remove_if_left(folder)
        return folder


def _has_spark_session() -> bool:
    module = sys.modules.get("pyspark.sql")
    with suppress(Exception):  # there is none
        return bool(module and module.SparkSession.active())
    return False


@contextmanager
def open_engine(options: Options, run: Run, values: Sequence[object]) -> Iterator[Engine[Any]]:
    has_dataframes = any(library_of(value) == "pyspark" for value in values)
    unknown = [".".join(value.parts) for value in values if isinstance(value, SessionTable)]
    name = options.engine or ("spark" if has_dataframes or (unknown and _has_spark_session()) else "local")
    if not isinstance(name, str) and not (name := _ENGINE_OF_LIBRARY.get(library_of(name))):
        raise InputError("engine is a name, or a live SparkSession, Dask Client or Celery app")
    if name != "spark" and unknown:
        raise InputError(
            f"the query names the table {quoted(unknown[0])}, which was not given; pass it as NAME=TABLE, "
            "or in Python as {NAME: TABLE}. On Spark it may also be a table or view of the session"
        )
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
