"""Step 1: read a unit of input, and turn its rows into blocks of events."""

from collections.abc import Callable, Iterable, Iterator

from joincount_udfs.encode.events import Events, encode_rows, events_of
from joincount_udfs.encode.values import TooWideError, rounds_to_double
from joincount_udfs.model.plan import Plan
from joincount_udfs.model.report import Fault, Report
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import Batch
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.routing import route
from joincount_udfs.shuffle.sieve import Sieve

UNIT_SHIFT = 40  # a row's number is its unit's, then its own place in the unit
_SPLIT_EVENT_BYTES = 48  # sorting within a split key takes that much more memory
Check = Callable[[], None]  # raises when the run has been stopped


def never_stop() -> None:
    pass


def scan(
    batches: Iterable[Batch],
    unit: Unit,
    plan: Plan,
    report: Report,
    check: Check = never_stop,
    sieve: Sieve | None = None,
) -> Iterator[dict[int, Block]]:
    """`batches` are what a Reader makes of the unit."""
    gathered: list[Events] = []
    nbytes, limit = 0.0, plan.limits.block_bytes
    least_bytes = _SPLIT_EVENT_BYTES if plan.cuts and plan.cuts.split.any() and not plan.may_pack else 16
    for events in unit_events(batches, unit, plan, report, check):
        events = sieve.sift(events) if sieve else events
        event_bytes = max(events.nbytes / (events.length or 1), least_bytes)
        for start in range(0, 0 if plan.survey else events.length, step := int(limit / event_bytes) + 1):
            gathered.append(events.slice(start, start + step))
            nbytes += gathered[-1].length * event_bytes
            if nbytes >= limit:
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
        for term in (*side.keys, *side.values):
            if term.if_rounded and rounds_to_double(batch.columns[term.column], term):
                report.fault = Fault(unit.number, "", 0, 0, term.if_rounded)
        report.tables[unit.table].skipped += rows.skipped
        first_row += batch.rows
        yield from events
