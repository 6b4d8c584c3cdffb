"""The local engine: threads, since Arrow and NumPy release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple, TypeVar

import pyarrow as pa

from joincount.engines import Engine, Job, Reduced, Render, Rendered, Scanned
from joincount.options.declared import Options
from joincount.running import resources
from joincount.running.run import Run, result_of
from joincount.running.threads import Threads
from joincount.sources.tables import MemoryTable
from joincount_udfs.model.plan import T1, Limits, Output
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import Batch, read
from joincount_udfs.shuffle import sieve
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.answer import assembled, parts_of_unit, rendered
from joincount_udfs.steps.partial import Partial, merge_as_they_come
from joincount_udfs.steps.reduce import reduce
from joincount_udfs.steps.scan import Sift, scan
from joincount_udfs.steps.shown import read_again, shown

Item = TypeVar("Item")
T = TypeVar("T")
_THREAD_BYTES = 48 << 20  # the least that a thread works in
_WORTH_A_THREAD = 1 << 18  # bytes of a frame
_ROOMY_BYTES = 1 << 30  # with this much, what the allocators hold back is not worth watching
_LIBRARY_BYTES = 60 << 20  # for code that is yet to be loaded, and what the allocators hold back


class _Stored(NamedTuple):
    blocks: Store  # rows after the scan, and answers after the reduce
    kept: dict[int, list[Batch]]  # the batches of t1, by unit


class LocalEngine(Engine[_Stored]):
    name = "local"
    shares_memory = True

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[object]) -> None:
        super().__init__(options, run, stack, values)
        limit = self.options.memory_limit or resources.usable_memory() * 3 // 4
        in_use = resources.memory_in_use()
        budget = max(limit - in_use - _LIBRARY_BYTES, limit // 4)
        self.tight_bytes = in_use + _LIBRARY_BYTES + budget // 2 if budget < _ROOMY_BYTES else None
        self.workers = max(
            1, min(self.options.threads or resources.usable_cores(), budget // 2 // _THREAD_BYTES)
        )
        share = budget // 2 // self.workers
        # Python handles each block under the GIL, so more threads need fewer, larger ones.
        block_bytes = min(share // 6, max(self.workers, 8) << 21)
        self.limits = Limits(block_bytes, share // 2, budget // 4, self.options.scratch)
        self.max_unit_bytes = self.limits.block_bytes
        self.max_partitions = max(512, 8 * self.workers)
        self.pool = self.stack.enter_context(Threads(self.workers))
        self.stack.enter_context(self.run.stopping_on_error())

    def scan(self, job: Job) -> Scanned[_Stored]:
        plan = job.plan
        if all(isinstance(table, MemoryTable) and table.cost < _WORTH_A_THREAD for table in job.tables):
            self.pool = Threads(0)
        stored = _Stored(self._store(2 / 3 if plan.numbers_rows else 1), {})
        total, first_fault = Report(), len(job.units)

        def scan_unit(unit: Unit, sift: Sift | None) -> Report:
            nonlocal first_fault
            report, is_kept = Report(), job.returns_rows and unit.table == T1
            if unit.number < first_fault:  # earlier units go on, so that the first fault is the one told
                batches: Iterable[Batch] = self.run.checking(read(unit, plan, report, is_kept))
                if is_kept:
                    batches = stored.kept[unit.number] = list(batches)
                for block in scan(batches, unit, plan, report, self._check, sift):
                    stored.blocks.put(block)
            if report.fault:
                first_fault = min(first_fault, unit.number)
            return report

        def scan_units(units: Sequence[Unit], sift: Sift | None = None) -> None:
            for report in self._map(lambda unit: scan_unit(unit, sift), units):
                total.add(report)

        with self.run.phase("scan", len(job.units)):
            if (small := _small_table(job)) is None:
                scan_units(job.units)
            else:
                keys = sieve.Sieve()
                scan_units([unit for unit in job.units if unit.table == small], keys.learn)
                sift = keys.sift if total.tables[small].rows <= sieve.MAX_ROWS else None
                scan_units([unit for unit in job.units if unit.table != small], sift)
        return Scanned(total, stored)

    def discard(self, held: _Stored) -> None:
        held.blocks.close()
        held.kept.clear()

    def reduce(self, job: Job, held: _Stored) -> Reduced[_Stored]:
        blocks, answers = held.blocks, self._store(1 / 3)

        def reduce_partition(number: int) -> Partial:
            return reduce(blocks[number], number, job.plan, answers.put, self._check)

        largest_first = blocks.addresses()
        with self.run.phase("count", len(largest_first)):
            partial = merge_as_they_come(self._map(reduce_partition, largest_first), job.plan)
        blocks.close()
        for block in partial.hot_key_answers(job.plan):
            answers.put(block)
        return Reduced(partial, _Stored(answers, held.kept), blocks.spilled_bytes + answers.spilled_bytes)

    def finish(
        self, job: Job, reduced: Reduced[_Stored], output: Output, render: Render
    ) -> Iterator[Rendered]:
        plan, (answers, kept) = job.plan, reduced.held
        units = [unit for unit in job.units if unit.table == T1]
        self.run.steps = len(units)

        def finish_unit(unit: Unit) -> Iterable[Rendered | Block]:
            if unit.number in kept:
                rows: Iterable[pa.Table] = (shown(batch, plan, output) for batch in kept.pop(unit.number))
            else:
                rows = read_again(unit, plan, output)
            parts = parts_of_unit(rows, unit.number, plan, output, answers, self._check)
            return self._begun(rendered(part, render) for part in parts)

        parts = chain.from_iterable(self._map(finish_unit, units, ahead=self.workers + 1))
        yield from assembled(parts, plan, output, render, self._check)

    def _check(self) -> None:
        """Allocators keep freed memory for reuse, which a tight limit does not allow."""
        self.run.check()
        if self.tight_bytes and resources.memory_in_use() > self.tight_bytes:
            pa.default_memory_pool().release_unused()
            pa.system_memory_pool().release_unused()  # NumPy's too

    def _begun(self, parts: Iterator[Rendered | Block]) -> Iterable[Rendered | Block]:
        """Make as many of the parts now as may wait in memory. The rest are made as they are taken."""
        ready, nbytes = [], 0
        for part in parts:
            ready.append(part)
            nbytes += _size_of(part)
            if nbytes > self.limits.partition_bytes // 4:
                break
        return chain(ready, parts)

    def _store(self, share: float) -> Store:
        store = Store(int(self.limits.store_bytes * share), self.limits.scratch)
        self.stack.callback(store.close)
        return store

    def _map(self, task: Callable[[Item], T], items: Sequence[Item], ahead: int | None = None) -> Iterator[T]:
        """Results in order, with at most `ahead` of them waiting."""

        def run_task(item: Item) -> T:
            self._check()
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


def _size_of(part: Rendered | Block) -> int:
    if isinstance(part, Block):
        return sum(column.nbytes for column in part.columns.values())
    return int(part.get_total_buffer_size() if isinstance(part, pa.Table) else len(part))


def _small_table(job: Job) -> int | None:
    """One whose keys are worth sifting the other by. An answer per key needs all the keys of t1."""
    small, large = sorted(job.tables, key=lambda table: table.cost)
    is_lopsided = small.cost * 16 < large.cost and small.cost < 64 * sieve.MAX_ROWS
    can_sift = job.plan.sides[T1].keys and not (job.plan.lists_every_key and large.number == T1)
    return small.number if is_lopsided and can_sift else None


def _take_first(pending: deque[Future[T]]) -> T:
    result = result_of(pending[0])
    pending.popleft()
    return result
