"""One run from start to end. Only this module plans again; engines take a job and return what came of it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from joincount.engines import Engine, Job, open_engine
from joincount.options import wording
from joincount.options.declared import Options, with_aliases
from joincount.planning import self_join, sizing
from joincount.planning.estimates import Sample
from joincount.planning.facts import Facts
from joincount.planning.planner import Planner
from joincount.query.query import Query
from joincount.request import Request
from joincount.results import notes
from joincount.results.delivery import deliver
from joincount.results.destination import Destination, Folder
from joincount.running.run import Run
from joincount.sources import opening
from joincount.sources.tables import FileTable, Table, make_units
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, T2
from joincount_udfs.model.report import Report

if TYPE_CHECKING:
    from joincount.results.explanation import Explanation


class Result(NamedTuple):
    answer: Any  # the count, a table, or None if the table was written
    facts: dict[str, Any]  # what --json prints


def execute(request: Request, options: Options, run: Run) -> Result:
    with run.running(options.timeout), ExitStack() as stack:
        inputs = _Inputs(request, options, run, stack)
        query = stack.enter_context(_asking(request, inputs))
        if query.is_number:
            inputs.may_return_table = False
        destination = _destination(query, options, inputs)
        if query.shows_rows:
            inputs.show_rows(query, is_streamed=isinstance(destination, Destination))
        driver = _Driver(query, inputs)
        engine, planner = driver.engine, driver.planner
        while True:
            with run.phase("plan"):
                sample, job = driver.planned(is_returned=not destination)
            report, held = engine.scan(job)
            if driver.accepts(sample, job, report):
                break
            engine.discard(held)
        reduced = engine.reduce(job, held)
        answer = deliver(driver.query, engine, job, reduced, planner.report, destination)
        facts = notes.facts(engine, job, planner.report, reduced)
    notes.tell(facts, options)
    return Result(answer, facts)


def explain(request: Request, options: Options, run: Run) -> "Explanation":
    from joincount.results.explanation import describe

    with run.running(options.timeout), ExitStack() as stack:
        inputs = _Inputs(request, options, run, stack)
        driver = _Driver(stack.enter_context(_asking(request, inputs)), inputs)
        engine, planner = driver.engine, driver.planner
        planner.make_thorough()
        sample, job = driver.planned()
        while sample.plan.survey or planner.sample_has_faults:  # only the whole input can tell
            report, held = engine.scan(job._replace(plan=job.plan._replace(survey=True)))
            engine.discard(held)
            if driver.accepts(sample, job, report):
                break
            sample, job = driver.planned()
        return describe(driver.query, job, sample, engine.name, engine.workers)


class _Inputs:
    """Starts the engine and opens the tables on first use, so that a faulty query is told at once."""

    def __init__(self, request: Request, options: Options, run: Run, stack: ExitStack) -> None:
        self.values, self.run, self.stack = (request.t1, request.t2), run, stack
        self.options = with_aliases(options, request.aliases)
        self.is_self_join = opening.are_one(*self.values) and options.csv[T1] == options.csv[T2]
        # Not cached_property: in Python 3.11 all runs share its lock, and would wait for one another.
        self._engine: Engine[Any] | None = None
        self._tables: list[Table] = []
        self._download_folder = ""
        self._failed_downloads: Mapping[str, str] = {}
        self.may_return_table = not (options.output or options.is_command)  # until the query is known

    def has_column(self, table: int, name: str) -> bool:
        opened = self.tables()[table]
        if opened.has_column(name, self.options.csv[table]):
            return True
        for file in opened.files:  # a file that never arrived may well have the column
            if failure := self._failed_downloads.get(file.path):
                raise InputError(f"{file.label}: {failure}")
        return False

    def engine(self) -> Engine[Any]:
        if not self._engine:
            with self.run.phase("start"):
                self._engine = self.stack.enter_context(open_engine(self.options, self.run, self.values))
        return self._engine

    def tables(self) -> list[Table]:
        self._tables = self._tables or self._open_tables()
        at_urls = [table for table in self._tables if _is_at_urls(table)]
        if at_urls and self._downloads_for_workers():
            for copy in opening.downloaded(at_urls, self._download_folder, self.run):
                self._tables[copy.number] = copy
        return self._tables

    def _downloads_for_workers(self) -> bool:
        """The copies end with the run, so an answer that reads its input later cannot use them."""
        engine = self.engine()
        return engine.is_on_this_machine and not (engine.lazy_tables and self.may_return_table)

    def show_rows(self, query: Query, is_streamed: bool) -> None:
        tables = self.tables()
        needed = query.columns(T1) + (query.columns(T2) if self.is_self_join else [])
        with self.run.phase("list"):
            self._tables = opening.showing_rows(tables, needed, self.is_self_join, is_streamed)

    def _open_tables(self) -> list[Table]:
        engine, run = self.engine(), self.run
        opener = opening.Opener(self.values, engine)

        def opened(number: int) -> Table:
            return opener.open(number, self.options.csv[number].encoding)

        with run.phase("list"):
            t1 = opened(T1)
            tables = [t1, t1.as_second() if self.is_self_join else opened(T2)]
        if any(map(_is_at_urls, tables)):
            from joincount_udfs.read import remote

            self._download_folder = engine.download_folder()
            self.stack.enter_context(remote.stopped_by(run.check))
            # The planner reads its sample several times.
            self._failed_downloads = self.stack.enter_context(remote.keeping_in(self._download_folder))
        return tables


@contextmanager
def _asking(request: Request, inputs: _Inputs) -> Iterator[Query]:
    """Within the block, an error calls the tables what the request does."""
    query = None
    try:
        yield (query := request.query(inputs.has_column))
    except InputError as error:
        columns = query.columns(T1) + query.columns(T2) if query else []
        paths = opening.paths_among(*inputs.values, inputs.options.output)
        error.args = (wording.in_aliases(str(error), request.aliases, columns, paths),)
        raise


def _is_at_urls(table: Table) -> bool:
    return not table.is_spark and any(file.is_remote for file in table.files)


def _destination(query: Query, options: Options, inputs: _Inputs) -> Destination | Folder | None:
    """Where a table is written, unless it is returned."""
    if query.is_number and not options.output:
        return None
    if options.is_command and options.json and not options.output:
        raise InputError(
            "--json with a table for an answer needs --output, since both would go to standard output"
        )
    if not (options.output or options.is_command):
        return None
    paths = opening.paths_among(*inputs.values)
    lazy, tables = inputs.engine().lazy_tables, inputs.tables()
    if lazy and options.output and (write := lazy.folder_writer(options.output, options.overwrite, tables)):
        return Folder(options.output, write, paths)
    return Destination(options.output, tables, paths)


class _Driver:
    def __init__(self, query: Query, inputs: _Inputs) -> None:
        self.options, self.engine, self.tables = inputs.options, inputs.engine(), inputs.tables()
        t1, t2 = self.tables
        with inputs.run.phase("list"):
            query, is_lazy = self.engine.remainder_of(query, self.tables, inputs.is_self_join)
            self.query = query
            self.is_self_join = inputs.is_self_join and t2.is_read_with(t1)
            if self.is_self_join:
                t1.select_for_both(t2, query.columns(T1), query.columns(T2))
            else:
                for table in self.tables:
                    table.select(query.columns(table.number))
            for table in self.tables:
                table.forget_types_if_empty(query.only_compared)
        probes = sizing.probe_count(t1.cost + t2.cost, self.engine.capacity)
        facts = Facts(query, self.options, self.engine.semantics, for_any_values=is_lazy)
        self.planner = Planner(self.tables, facts, inputs.run, probes)

    def planned(self, is_returned: bool = False) -> tuple[Sample, Job]:
        sample, strategy = self.engine.choose(self.planner)
        capacity = self.engine.capacity
        plan = sizing.with_cuts(sample, capacity)
        shows_files = plan.shows_rows and isinstance(self.tables[T1], FileTable)
        # A column that is read for t2's sake would be shown typed, and count_per_row keeps it as text.
        would_type_more = self.options.select is None and not set(self.query.columns(T2)) <= set(
            self.query.columns(T1)
        )
        if self.is_self_join and not strategy.reads_each_side and not (shows_files and would_type_more):
            plan = self_join.reading_once(plan)
        read = [table for table in self.tables[: 1 if plan.reads_once else 2] if not table.is_spark]
        units = make_units(read, sizing.unit_bytes(sum(table.cost for table in read), capacity))
        shuffled_bytes = sample.routed_rows * sample.row_bytes
        return sample, Job(plan, self.tables, units, strategy, shuffled_bytes, is_returned and shows_files)

    def accepts(self, sample: Sample, job: Job, report: Report | None) -> bool:
        if report is None:
            return True
        if job.plan.reads_once:
            report = self_join.as_if_read_twice(report, sample.plan)
        return self.planner.accept(sample.plan, report)
