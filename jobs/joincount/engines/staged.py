"""What Dask and Celery share: three stages of tasks, each fed by the parcels of the one before."""

from collections.abc import Iterator, Sequence

from joincount.engines import Engine, Held, Job, Reduced, Render, Rendered, Scanned
from joincount_udfs.model.plan import T1, Output
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import Unit
from joincount_udfs.steps.answer import assembled, part_from_bytes, rendered
from joincount_udfs.steps.partial import Partial
from joincount_udfs.steps.tasks import FinishTask, ReduceTask, ScanTask, Task

_MAX_PARCELS = 50_000  # scans times reducers; each costs the scheduler a task, or a worker a read


class StagedEngine(Engine[Held]):
    """What it holds is a stage, in whatever form the scheduler has one."""

    is_on_this_machine = False

    def start(self, step: str, tasks: Sequence[Task], senders: Held | None) -> Held:
        """Start a stage. Its task n gets what the stage `senders` sent to n."""
        raise NotImplementedError

    def merged(self, stage: Held) -> Report | Partial:
        """Wait for a stage, and merge the outcomes of its tasks."""
        raise NotImplementedError

    def sent_to_driver(self, stage: Held) -> Iterator[bytes]:
        raise NotImplementedError

    def scan(self, job: Job) -> Scanned[Held]:
        tasks = [ScanTask(unit, job.plan, self._reducers(job)) for unit in job.units or [Unit(0, T1, [])]]
        with self.run.phase("scan", len(tasks)):
            stage = self.start("scan", tasks, None)
            report = self.merged(stage)
        assert isinstance(report, Report)
        return Scanned(report, stage)

    def reduce(self, job: Job, held: Held) -> Reduced[Held]:
        tasks = [ReduceTask(job.plan, len(_t1_units(job)))] * self._reducers(job)
        with self.run.phase("count", len(tasks)):
            stage = self.start("count", tasks, held)
            partial = self.merged(stage)
        assert isinstance(partial, Partial)
        return Reduced(partial, stage)

    def finish(self, job: Job, reduced: Reduced[Held], output: Output, render: Render) -> Iterator[Rendered]:
        assert reduced.partial
        tasks = [FinishTask(unit, job.plan, output, reduced.partial) for unit in _t1_units(job)]
        self.run.steps = len(tasks)
        sent = self.sent_to_driver(self.start("finish", tasks, reduced.held)) if tasks else ()
        parts = (rendered(part_from_bytes(data, job.plan), render) for data in sent)
        yield from assembled(parts, job.plan, output, render, self.run.check)

    def _reducers(self, job: Job) -> int:
        units = max(len(job.units), 1)
        return max(1, min(job.plan.cuts.partitions, max(self.workers, units // 2), _MAX_PARCELS // units))


def _t1_units(job: Job) -> list[Unit]:
    return [unit for unit in job.units if unit.table == T1]
