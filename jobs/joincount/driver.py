"""One count from start to end: open the tables, plan, let an engine run the plan, deliver the answer."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from joincount.engines import Engine, Job, open_engine
from joincount.options import Options
from joincount.planning import sizing
from joincount.planning.estimates import Sample
from joincount.planning.evidence import Evidence
from joincount.planning.planner import Planner
from joincount.query.condition import Condition, parse_condition
from joincount.results import notes
from joincount.results.delivery import deliver
from joincount.results.destination import Destination
from joincount.run import Run
from joincount.sources import frames, listing
from joincount.sources.tables import FileTable, MemoryTable, Table, make_units
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, Per

if TYPE_CHECKING:
    from joincount.results.explanation import Explanation


class Result(NamedTuple):
    answer: Any  # the count, a table, or None if the table was written
    facts: dict[str, Any]  # what --json prints


class _Opened(NamedTuple):
    engine: Engine[Any]
    planner: Planner


def execute(t1: object, t2: object, options: Options, run: Run) -> Result:
    if options.output and not options.per:
        raise InputError("--output goes with --per key or --per row; a total is printed")
    if options.is_command and options.json and options.per and not options.output:
        raise InputError("--json with --per needs --output, since both would go to standard output")
    with _opened(t1, t2, options, run) as (engine, planner):
        destination = None
        if options.per and (options.output or options.is_command):
            inputs = [path for value in (t1, t2) for path in _paths(value) or ()]
            destination = Destination(options.output, planner.tables, inputs)
        while True:
            with run.phase("plan"):
                job = _job(engine, planner, planner.sample(), is_returned=not destination)
            report, held = engine.scan(job)
            if report is None or planner.accept(job.plan, report):
                break
            engine.discard(held)
        reduced = engine.reduce(job, held)
        answer = deliver(engine, job, reduced, planner.report, destination)
        facts = notes.facts(engine, job, planner.report, reduced)
    notes.tell(facts, job.plan, planner.report, options)
    return Result(answer, facts)


def explain(t1: object, t2: object, options: Options) -> "Explanation":
    from joincount.results.explanation import describe

    with _opened(t1, t2, options, Run()) as (engine, planner):
        planner.probe_count = max(planner.probe_count, 128)
        sample = planner.sample()
        while sample.plan.survey or planner.sample_has_faults:  # only the whole input can tell
            job = _job(engine, planner, sample)
            report, held = engine.scan(job._replace(plan=job.plan._replace(survey=True)))
            engine.discard(held)
            if report is None or planner.accept(job.plan, report):
                break
            sample = planner.sample()
        job = _job(engine, planner, sample)
        return describe(planner.evidence.condition.text, job, sample, engine.name, engine.workers)


def _job(engine: Engine[Any], planner: Planner, sample: Sample, is_returned: bool = False) -> Job:
    plan, tables = sizing.with_cuts(sample, engine.capacity), planner.tables
    read_here = [table for table in tables if not table.is_spark]
    units = make_units(read_here, sizing.unit_bytes(sum(table.cost for table in read_here), engine.capacity))
    returns_rows = is_returned and plan.per == Per.ROW and isinstance(tables[T1], FileTable)
    shuffled_bytes = sample.routed_rows * sample.row_bytes
    return Job(plan, tables, units, engine.strategy(sample, tables), shuffled_bytes, returns_rows)


@contextmanager
def _opened(t1: object, t2: object, options: Options, run: Run) -> Iterator[_Opened]:
    with run.running(options.timeout), ExitStack() as stack:
        condition = parse_condition(options.on)
        if options.per == Per.KEY and not condition.equalities:
            raise InputError(
                "a count per key needs an equality in --on; without one, count per row or in all"
            )
        with run.phase("start"):
            engine = stack.enter_context(open_engine(options, run, (t1, t2)))
        with run.phase("list"):
            tables = [_table(value, number, condition, engine) for number, value in enumerate((t1, t2))]
        if any(file.is_remote for table in tables for file in table.files):
            from joincount_udfs.read.remote import stopped_by

            stack.enter_context(stopped_by(run.check))
            if engine.name == "local":
                tables = _downloaded(tables, stack.enter_context(engine.private_folder()), run)
        probes = sizing.probe_count(sum(table.cost for table in tables), engine.capacity)
        yield _Opened(engine, Planner(tables, Evidence(condition, options, engine.semantics), run, probes))


def _paths(value: object) -> list[str] | None:
    items = value if isinstance(value, list | tuple) else [value]
    return (
        [os.fsdecode(item) for item in items]
        if all(isinstance(i, str | os.PathLike) for i in items)
        else None
    )


def _table(value: object, number: int, condition: Condition, engine: Engine[Any]) -> Table:
    paths, options = _paths(value), engine.options
    if paths is not None and not (paths and all(paths)):
        raise InputError(f"{TABLES[number]} is empty; give a file, a folder, a glob or a URL")
    if table := engine.own_table(value, paths, number, condition.columns(number)):
        return table
    if paths is None:
        frame = frames.as_frame(value, number)
        return MemoryTable(number, frame, frames.needed_columns(frame, number, condition.columns(number)))
    files = []
    for path in paths:
        if not listing.is_url(path) or path.startswith("file:"):
            files += listing.list_local(path)
            continue
        from joincount.sources import urls

        if not path.startswith(urls.SCHEMES):
            message = f"{listing.without_secrets(path)}: only http, https and s3 URLs can be read"
            raise InputError(f"{message} here; --engine spark reads the paths that Spark can")
        files += urls.list_url(path, engine.run)
    return FileTable(number, listing.checked(files, TABLES[number]), options.csv[number].encoding)


def _downloaded(tables: list[Table], folder: str, run: Run) -> list[Table]:
    from joincount.sources import urls

    copies = urls.download_all(
        [file for table in tables for file in table.files if file.is_remote], folder, run
    )
    return [
        FileTable(table.number, [copies.get(file.path, file) for file in table.files], table.encoding)
        if isinstance(table, FileTable)
        else table
        for table in tables
    ]
