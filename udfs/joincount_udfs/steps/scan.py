"""Step 1: turn a unit's batches into encoded rows, and route those to their partitions."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from joincount_udfs.encode.rows import encode_rows
from joincount_udfs.encode.values import TooWideError, rounds_to_double
from joincount_udfs.model.plan import T1, Plan
from joincount_udfs.model.report import Fault, Report
from joincount_udfs.model.rows import UNIT_SHIFT, Rows
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import Batch
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.routing import route

Check: TypeAlias = Callable[[], None]  # raises when the run has been stopped
Sift: TypeAlias = Callable[[Rows], Rows]
# Python handles each partition's part of a block, so a block should bring each this many rows.
_ROWS_FOR_A_PARTITION = 768
_FEWEST_ROWS = 1 << 16


def never_stop() -> None:
    pass


def scan(
    batches: Iterable[Batch],
    unit: Unit,
    plan: Plan,
    report: Report,
    check: Check = never_stop,
    sift: Sift | None = None,
) -> Iterator[Block]:
    """`batches` are what a Reader makes of the unit."""
    role = Role.T1 if unit.table == T1 else Role.T2
    wanted_rows = max(_ROWS_FOR_A_PARTITION * plan.cuts.partitions, _FEWEST_ROWS)
    gathered: list[Rows] = []
    length = nbytes = 0
    for rows in encoded_rows(batches, unit, plan, report, check):
        rows = sift(rows) if sift else rows
        if plan.survey or not rows.length:
            continue
        gathered.append(rows)
        length, nbytes = length + rows.length, nbytes + rows.nbytes
        if length >= wanted_rows or nbytes >= plan.limits.block_bytes:
            yield from route(Rows.concatenate(gathered), role, plan, plan.cuts)
            gathered, length, nbytes = [], 0, 0
    if gathered and report.fits:
        yield from route(Rows.concatenate(gathered), role, plan, plan.cuts)


def encoded_rows(
    batches: Iterable[Batch], unit: Unit, plan: Plan, report: Report, check: Check = never_stop
) -> Iterator[Rows]:
    side, first_row = plan.sides[unit.table], unit.number << UNIT_SHIFT
    for batch in batches:
        check()
        if not plan.windows:  # the types are not settled yet
            continue
        try:
            rows, skipped = encode_rows(batch, plan, unit.table, first_row)
        except TooWideError as error:
            report.overflows.add(error.group)
            continue
        for term in (*side.keys, *side.values):
            if term.if_rounded and rounds_to_double(batch.columns[term.column], term):
                report.fault = Fault(unit.number, "", 0, 0, term.if_rounded)
        report.tables[unit.table].skipped += skipped
        first_row += batch.rows
        if rows.length:
            yield rows
