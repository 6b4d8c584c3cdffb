"""One count from start to end: open the tables, plan, let an engine run the plan, deliver the answer."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from joincount.engines import Engine, open_engine
from joincount.options import Options
from joincount.planning.evidence import Evidence
from joincount.planning.planner import Planner
from joincount.query.condition import Condition, parse_condition
from joincount.results import notes
from joincount.results.delivery import deliver
from joincount.results.destination import Destination
from joincount.run import Run
from joincount.sources import frames, listing
from joincount.sources.tables import FileTable, MemoryTable, Table
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import InputError


class Result(NamedTuple):
    answer: Any  # the count, a table, or None if the table was written
    facts: dict[str, Any]  # what --json prints


def execute(t1: Any, t2: Any, options: Options, run: Run) -> Result:
    if options.output and not options.per:
        raise InputError("--output goes with --per key or --per row; a total is printed")
    if options.is_command and options.json and options.per and not options.output:
        raise InputError("--json with --per needs --output, since both would go to standard output")
    with opened(t1, t2, options, run) as (engine, planner):
        destination = None
        if options.per and (options.output or options.is_command):
            destination = Destination(
                options.output, planner.tables, [p for t in (t1, t2) for p in _paths(t) or ()]
            )
        while True:
            with run.phase("plan"):
                plan = engine.complete(planner.sample())
            if engine.count(plan, planner):
                break
        answer = deliver(engine, plan, planner, destination) if options.per else engine.total
        facts = notes.facts(engine, planner, run)
    notes.tell(facts, plan, planner.report, options)
    return Result(answer, facts)


@contextmanager
def opened(t1: Any, t2: Any, options: Options, run: Run) -> Iterator[tuple[Engine, Planner]]:
    with run.running(options.timeout), ExitStack() as stack:
        condition = parse_condition(options.on)
        if options.per == "key" and not condition.equalities:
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
        engine.tables = tables
        evidence = Evidence(condition, options, engine.semantics)
        yield engine, Planner(tables, evidence, run, engine.probes(sum(table.cost for table in tables)))


def _paths(value: Any) -> list[str] | None:
    items = value if isinstance(value, list | tuple) else [value]
    return (
        [os.fsdecode(item) for item in items]
        if all(isinstance(i, str | os.PathLike) for i in items)
        else None
    )


def _table(value: Any, number: int, condition: Condition, engine: Engine) -> Table:
    paths, options = _paths(value), engine.options
    if paths is not None and not (paths and all(paths)):
        raise InputError(f"{TABLES[number]} is empty; give a file, a folder, a glob or a URL")
    if table := engine.own_table(value, paths, number, condition):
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
