"""Step 1: read a unit of input, and turn its rows into blocks of events."""

from collections.abc import Callable, Iterable, Iterator

from joincount_udfs.blocks import Block
from joincount_udfs.encode import TooWideError, rounds_to_double
from joincount_udfs.events import Events, encode_rows, events_of
from joincount_udfs.plan import Plan
from joincount_udfs.reading.reader import Batch, Reader
from joincount_udfs.report import Fault, Report
from joincount_udfs.routing import route
from joincount_udfs.shards import Unit

UNIT_SHIFT = 40  # a row's number is its unit's, then its own place in the unit
Check = Callable[[], None]  # raises when the run has been stopped


def never_stop() -> None:
    pass


def scan(unit: Unit, plan: Plan, report: Report, check: Check = never_stop) -> Iterator[dict[int, Block]]:
    batches = Reader(unit, plan.sides[unit.table].source, report, plan.limits.scratch).batches()
    return scan_batches(batches, unit, plan, report, check)


def scan_batches(
    batches: Iterable[Batch], unit: Unit, plan: Plan, report: Report, check: Check = never_stop
) -> Iterator[dict[int, Block]]:
    gathered: list[Events] = []
    nbytes = 0
    for events in unit_events(batches, unit, plan, report, check):
        if plan.survey:
            continue
        gathered.append(events)
        nbytes += events.nbytes
        if nbytes >= plan.limits.block_bytes:
            blocks, gathered, nbytes = route(gathered, unit.table, plan, plan.cuts), [], 0
            yield blocks
    if gathered and report.fits:
        yield route(gathered, unit.table, plan, plan.cuts)


def unit_events(
    batches: Iterable[Batch], unit: Unit, plan: Plan, report: Report, check: Check = never_stop
) -> Iterator[Events]:
    side, first_row = plan.sides[unit.table], unit.number << UNIT_SHIFT
    for batch in batches:
        check()
        if not plan.asks:  # the types are not settled yet
            continue
        try:
            rows = encode_rows(batch, side)
            events = events_of(batch, rows, plan, unit.table, first_row)
        except TooWideError as error:
            report.overflows.add(error.group)
            continue
        for key in side.keys if plan.per == "key" and unit.table == 0 else ():
            if rounds_to_double(batch.columns[key.column], key):
                message = f"t1.{key.column} has keys that t2's floating-point keys cannot tell apart"
                report.fault = Fault(unit.number, "", 0, 0, f"{message}; cast one side, or count per row")
        report.tables[unit.table].skipped += rows.skipped
        first_row += batch.rows
        yield from events
