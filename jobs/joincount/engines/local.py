"""The local engine: threads, since Arrow and NumPy release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa

from joincount import resources
from joincount.engines import Engine
from joincount.planning.planner import Planner
from joincount.results.destination import Render
from joincount.run import result_of
from joincount.sources.tables import FileTable
from joincount_udfs.model.plan import Limits, Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import Batch, read
from joincount_udfs.shuffle.sieve import MAX_EVENTS, Sieve
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.count import Partial, count, merge, split_key_pages
from joincount_udfs.steps.finish import finish
from joincount_udfs.steps.scan import scan

T = TypeVar("T")
_THREAD_BYTES = 48 << 20  # the least that a thread works in
_LIBRARY_BYTES = 60 << 20  # for code that is yet to be loaded, and what the allocators hold back


class LocalEngine(Engine):
    name = "local"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        limit = self.options.memory_limit or resources.usable_memory() * 3 // 4
        budget = max(limit - resources.memory_in_use() - _LIBRARY_BYTES, limit // 4)
        self.workers = max(
            1, min(self.options.threads or resources.usable_cores(), budget // 2 // _THREAD_BYTES)
        )
        share = budget // 2 // self.workers
        # Python handles each block under the GIL, so more threads need fewer, larger ones.
        block_bytes = min(share // 6, max(self.workers, 8) << 21)
        self.limits = Limits(block_bytes, min(share // 4, 4 * block_bytes), budget // 4, self.options.scratch)
        self.max_unit_bytes = self.limits.block_bytes
        self.max_partitions = max(512, 8 * self.workers)
        self.pool = self.stack.enter_context(ThreadPoolExecutor(self.workers, "joincount"))
        self.stack.enter_context(self.run.stopping_on_error())

    def count(self, plan: Plan, planner: Planner) -> bool:
        self.work = self.units(planner.tables)
        for_answers = self.limits.store_bytes // 3 if plan.per else 0
        with closing(Store(self.limits.store_bytes - for_answers, self.limits.scratch)) as blocks:
            if not planner.accept(plan, self._scan(plan, blocks)):
                return False
            self.answers = answers = Store(for_answers, self.limits.scratch)
            self.stack.callback(answers.close)

            def count_partition(number: int) -> Partial:
                return count(
                    blocks.pop(number), number, plan, lambda pages: answers.put(pages.items()), self.run.check
                )

            largest_first = sorted(blocks.partitions, key=lambda number: -blocks.partitions[number].nbytes)
            with self.run.phase("count", len(largest_first)):
                self.total, split_keys = merge(self._map(count_partition, largest_first))
            if split_keys:
                answers.put(split_key_pages(split_keys).items())
            self.spilled_bytes = blocks.spilled_bytes + answers.spilled_bytes
        return True

    def _scan(self, plan: Plan, blocks: Store) -> Report:
        total, first_fault, sieve = Report(), len(self.work), None
        # An answer that is returned whole holds all of t1 anyway, so t1 need not be read twice.
        is_returned = not (self.options.output or self.options.is_command)
        keeps_rows = plan.per == "row" and is_returned and isinstance(self.tables[0], FileTable)
        self.kept: dict[int, list[Batch]] = {}

        def scan_unit(unit: Unit) -> Report:
            nonlocal first_fault
            report, is_kept = Report(), keeps_rows and unit.table == 0
            if unit.number < first_fault:  # earlier units go on, so that the first fault is the one told
                batches: Iterable[Batch] = self.run.checking(read(unit, plan, report, is_kept))
                if is_kept:
                    batches = self.kept[unit.number] = list(batches)
                for found in scan(batches, unit, plan, report, self.run.check, sieve):
                    blocks.put(found.items())
            if report.fault:
                first_fault = min(first_fault, unit.number)
            return report

        small = self._small_table(plan)
        with self.run.phase("scan", len(self.work)):
            for report in self._map(scan_unit, [unit for unit in self.work if unit.table == small]):
                total.add(report)
            if small is not None and total.tables[small].rows <= MAX_EVENTS:
                sieve = Sieve(block for partition in blocks.partitions.values() for block in partition)
            for report in self._map(scan_unit, [unit for unit in self.work if unit.table != small]):
                total.add(report)
        return total

    def _small_table(self, plan: Plan) -> int | None:
        """One whose keys are worth sifting the other by. A count per key needs all the keys of t1."""
        small, large = sorted(self.tables, key=lambda table: table.cost)
        is_lopsided = small.cost * 16 < large.cost and small.cost < 64 * MAX_EVENTS
        can_sift = plan.sides[0].keys and not (plan.per == "key" and large.number == 0)
        return small.number if is_lopsided and can_sift else None

    def parts(self, plan: Plan, output: Output, render: Render) -> Iterator[Any]:
        def finish_unit(unit: Unit) -> Iterable[Any]:
            kept = self.kept.pop(unit.number, None)
            parts = map(render, finish(unit, plan, output, self.answers, self.run.check, kept))
            ready, nbytes = [], 0
            for part in parts:
                ready.append(part)
                nbytes += part.nbytes if isinstance(part, pa.Table) else len(part)
                if nbytes > 2 * self.limits.block_bytes:  # the rest is made as it is written
                    break
            return chain(ready, parts)

        units = [unit for unit in self.work if unit.table == 0]
        self.run.steps = len(units)
        for parts in self._map(finish_unit, units, ahead=self.workers + 1):
            yield from parts

    def _map(self, task: Callable[[Any], T], items: list[Any], ahead: int | None = None) -> Iterator[T]:
        """Results in order, with at most `ahead` of them waiting."""

        def run_task(item: Any) -> T:
            self.run.check()
            with self.run.stopping_on_error():
                outcome = task(item)
            self.run.advance()
            return outcome

        pending: deque[Future[T]] = deque()
        try:
            with self.run.stopping_on_error():
                for item in items:
                    pending.append(self.pool.submit(run_task, item))
                    if len(pending) == ahead:
                        yield _take_first(pending)
                while pending:
                    yield _take_first(pending)
        finally:  # no store may close its file under a thread that writes to it
            wait([future for future in pending if not future.cancel()])


def _take_first(pending: deque[Future[T]]) -> T:
    result = result_of(pending[0])
    pending.popleft()
    return result
