"""Step 1: turn a unit's batches into encoded rows, and route those to their partitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from joincount_udfs.encode import hazards
from joincount_udfs.encode.computed import with_computed
from joincount_udfs.encode.rows import encode_rows
from joincount_udfs.encode.values import TooWideError
from joincount_udfs.model.errors import NoValueError
from joincount_udfs.model.plan import T1, T2, Operation, Plan
from joincount_udfs.model.report import Fault, Report
from joincount_udfs.model.rows import LONG_ROW_BYTES, UNIT_SHIFT, Rows
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import Batch
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.routing import route

Check: TypeAlias = Callable[[], None]  # raises when the run has been stopped
Sift: TypeAlias = Callable[[Rows], Rows]
# Python handles each partition's part of a block, so a block should bring each this many rows.
_ROWS_FOR_A_PARTITION = 768
_FEWEST_ROWS, _FEWEST_COMPUTED = 1 << 15, 1 << 12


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
    if plan.reads_once:
        roles = [Role.BOTH] if plan.shares_rows else [Role.T1, Role.T2]
    else:
        roles = [Role.T1 if unit.table == T1 else Role.T2]
    gathered = {role: _Gathered(role, plan) for role in roles}
    for role, rows in encoded_rows(batches, unit.number, roles, plan, report, check):
        rows = sift(rows) if sift else rows
        if rows.length and not plan.survey and gathered[role].add(rows):
            yield from gathered[role].routed()
    for rest in gathered.values() if report.fits else ():
        yield from rest.routed()


class _Gathered:
    def __init__(self, role: Role, plan: Plan) -> None:
        self.role, self.plan = role, plan
        self.wanted_rows = max(_ROWS_FOR_A_PARTITION * plan.cuts.partitions, _FEWEST_ROWS)
        self.parts: list[Rows] = []
        self.length = self.nbytes = 0

    def add(self, rows: Rows) -> bool:
        """Whether there are now enough for a block."""
        self.parts.append(rows)
        self.length, self.nbytes = self.length + rows.length, self.nbytes + rows.nbytes
        most_bytes = self.plan.limits.block_bytes
        if self.nbytes > LONG_ROW_BYTES * self.length:
            most_bytes //= 3
        return self.length >= self.wanted_rows or self.nbytes >= most_bytes

    def routed(self) -> Iterable[Block]:
        parts, self.parts, self.length, self.nbytes = self.parts, [], 0, 0
        return route(Rows.concatenate(parts), self.role, self.plan, self.plan.cuts) if parts else ()


def encoded_rows(
    batches: Iterable[Batch],
    unit: int,
    roles: Sequence[Role],
    plan: Plan,
    report: Report,
    check: Check = never_stop,
) -> Iterator[tuple[Role, Rows]]:
    first_row = unit << UNIT_SHIFT
    for batch in _narrowed(batches, plan):
        check()
        for role in roles if plan.windows else ():  # without windows, the types are not settled yet
            table = T2 if role == Role.T2 else T1
            try:
                computed = with_computed(batch, plan, table)
                if role == Role.BOTH:
                    computed = with_computed(computed, plan, T2)
                rows, skipped = encode_rows(computed, plan, table, first_row)
            except TooWideError as error:
                report.overflows.add(error.group)
                continue
            except NoValueError as error:  # a misfit, since it may have a value once the types are known
                report.misfit = report.misfit or Fault(unit, "", 0, 0, str(error))
                continue
            for watch in plan.sides[table].watches:
                if hazards.is_met(watch, computed.columns[watch.term.column]):
                    report.fault = Fault(unit, "", 0, 0, watch.message)
            for seen in report.tables if role == Role.BOTH else [report.tables[table]]:
                seen.skipped += skipped
            if rows.length:
                _note_magnitudes(rows, plan, report)
                yield role, rows
        first_row += batch.rows


def _narrowed(batches: Iterable[Batch], plan: Plan) -> Iterator[Batch]:
    """Cut so that all that is computed from one fits in memory together."""
    columns = sum(len(side.steps) + len(side.inputs) for side in plan.sides)
    most = max(plan.limits.block_bytes // (8 * columns + 1), _FEWEST_COMPUTED)
    for batch in batches:
        if batch.rows <= most:
            yield batch
            continue
        for start in range(0, batch.rows, most):
            some = {name: column[start : start + most] for name, column in batch.columns.items()}
            yield Batch(min(most, batch.rows - start), some, [])


def _note_magnitudes(rows: Rows, plan: Plan, report: Report) -> None:
    """So that the driver can tell whether a sum of integers is sure to fit 64 bits."""
    for operation, place, of_doubles in plan.quantities if rows.inputs else ():
        if operation == Operation.SUM and place is not None and not of_doubles:
            values = rows.inputs[place]
            largest = max(int(values.max()), -int(values.min())) if isinstance(values, np.ndarray) else 2**63
            report.magnitudes[place] = max(largest, report.magnitudes.get(place, 0))
