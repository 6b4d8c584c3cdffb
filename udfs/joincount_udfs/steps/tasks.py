"""The steps as tasks, for engines whose workers share no memory: blocks travel between them as parcels.

A task is called with the parcels addressed to it, a way to send its own, and a check for cancellation.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import reduce
from typing import Any, NamedTuple

from joincount_udfs.model.arrays import table_to_bytes
from joincount_udfs.model.plan import Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import read
from joincount_udfs.read.remote import stopped_by
from joincount_udfs.shuffle.blocks import Block, to_parcel
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.count import Partial, count, merge, split_key_pages
from joincount_udfs.steps.finish import finish, unit_of_page
from joincount_udfs.steps.scan import Check, scan

Send = Callable[[int, bytes], None]  # a parcel to the next step's task with that number


class ScanTask(NamedTuple):
    unit: Unit
    plan: Plan
    counters: int

    def __call__(self, parcels: Iterable[bytes], send: Send, check: Check) -> Report:
        report, started = Report(), time.thread_time()
        with stopped_by(check):
            for blocks in scan(read(self.unit, self.plan, report), self.unit, self.plan, report, check):
                send_blocks(blocks, self.counters, send)
        report.cpu_seconds = time.thread_time() - started
        return report


class CountTask(NamedTuple):
    plan: Plan
    finishers: int

    def __call__(self, parcels: Iterable[bytes], send: Send, check: Check) -> Partial:
        def emit(pages: dict[int, Block]) -> None:
            send_pages(pages, self.finishers, send)

        with gather(parcels, self.plan) as store:
            return merge(
                count(store.pop(number), number, self.plan, emit, check) for number in [*store.partitions]
            )


class FinishTask(NamedTuple):
    """Sends its part of the answer, as Arrow streams, to receiver 0: the driver."""

    unit: Unit
    plan: Plan
    output: Output
    merged: Partial

    def __call__(self, parcels: Iterable[bytes], send: Send, check: Check) -> None:
        with gather(parcels, self.plan) as answers, stopped_by(check):
            answers.put(split_key_pages(self.merged.split_keys).items())
            for table in finish(self.unit, self.plan, self.output, answers, check):
                send(0, table_to_bytes(table))


def merge_outcomes(outcomes: Sequence[Any]) -> Any:
    """The reports of some scans, or the partials of some counts, as one."""
    return merge(outcomes) if isinstance(outcomes[0], Partial) else reduce(Report.add, outcomes, Report())


def send_blocks(blocks: dict[int, Block], receivers: int, send: Send) -> None:
    _send(blocks, lambda partition: partition % receivers, send)


def send_pages(pages: dict[int, Block], receivers: int, send: Send) -> None:
    _send(pages, lambda page: unit_of_page(page) % receivers, send)


def _send(blocks: dict[int, Block], receiver_of: Callable[[int], int], send: Send) -> None:
    by_receiver = defaultdict(list)
    for number, block in blocks.items():
        by_receiver[receiver_of(number)].append((number, block))
    for receiver, theirs in by_receiver.items():
        send(receiver, to_parcel(theirs))


def gather(parcels: Iterable[bytes], plan: Plan) -> "closing[Store]":
    store = Store(plan.limits.store_bytes, plan.limits.scratch)
    for parcel in parcels:
        store.put_parcel(parcel)
    return closing(store)
