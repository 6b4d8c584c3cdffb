"""The steps as tasks, for engines whose workers share no memory: blocks travel between them as parcels.

A task is called with the parcels addressed to it, a way to send its own, and a check for cancellation.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import reduce as fold_left
from typing import NamedTuple, TypeAlias

from joincount_udfs.model.plan import Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import read
from joincount_udfs.read.remote import stopped_by
from joincount_udfs.shuffle.blocks import Block, from_parcel, to_parcels
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.answer import part_to_bytes, parts_of_unit
from joincount_udfs.steps.finish import units_of_pages
from joincount_udfs.steps.partial import Partial, merge
from joincount_udfs.steps.reduce import reduce
from joincount_udfs.steps.scan import Check, never_stop, scan
from joincount_udfs.steps.shown import read_again

Send: TypeAlias = Callable[[int, bytes], None]  # a parcel to the next step's task with that number


class ScanTask(NamedTuple):
    unit: Unit
    plan: Plan
    reducers: int

    def __call__(self, parcels: Iterable[bytes], send: Send, check: Check) -> Report:
        report, started = Report(), time.thread_time()
        with stopped_by(check):
            for block in scan(read(self.unit, self.plan, report), self.unit, self.plan, report, check):
                for receiver, parcel in to_parcels(block, block.addresses % self.reducers):
                    send(receiver, parcel)
        report.cpu_seconds = time.thread_time() - started
        return report


class ReduceTask(NamedTuple):
    plan: Plan
    finishers: int

    def __call__(self, parcels: Iterable[bytes], send: Send, check: Check) -> Partial:
        with gather(parcels, self.plan) as store:
            return merge(self.each_partition(store, send, check))

    def each_partition(self, store: Store, send: Send, check: Check = never_stop) -> Iterator[Partial]:
        def emit(block: Block) -> None:
            for receiver, parcel in to_parcels(
                block, units_of_pages(block.addresses, self.plan) % self.finishers
            ):
                send(receiver, parcel)

        for number in store.addresses():
            yield reduce(store[number], number, self.plan, emit, check)


class FinishTask(NamedTuple):
    """Sends its parts of the answer to receiver 0, the driver."""

    unit: Unit
    plan: Plan
    output: Output
    merged: Partial

    def __call__(self, parcels: Iterable[bytes], send: Send, check: Check) -> None:
        unit, plan, output, merged = self
        with gather(parcels, plan) as answers, stopped_by(check):
            for block in merged.hot_key_answers(plan):
                answers.put(block)
            shown = read_again(unit, plan, output)
            for part in parts_of_unit(shown, unit.number, plan, output, answers, check):
                send(0, part_to_bytes(part))


Task: TypeAlias = ScanTask | ReduceTask | FinishTask


def merge_outcomes(outcomes: Sequence[Report | Partial]) -> Report | Partial:
    """The reports of some scans, or the partials of some reduces, as one."""
    if partials := [outcome for outcome in outcomes if isinstance(outcome, Partial)]:
        return merge(partials)
    return fold_left(Report.add, [outcome for outcome in outcomes if isinstance(outcome, Report)], Report())


def gather(parcels: Iterable[bytes], plan: Plan) -> "closing[Store]":
    store = Store(plan.limits.store_bytes, plan.limits.scratch)
    for parcel in parcels:
        store.put(from_parcel(parcel))
    return closing(store)
