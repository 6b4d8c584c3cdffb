"""What Dask and Celery share: three stages of tasks, each fed by the parcels of the one before."""

from collections.abc import Iterator, Sequence
from typing import Any

from joincount.engines import Engine
from joincount.planning.planner import Planner
from joincount.results.destination import Render
from joincount_udfs.model.arrays import table_from_bytes
from joincount_udfs.model.plan import Output, Plan
from joincount_udfs.model.units import Unit
from joincount_udfs.steps.tasks import CountTask, FinishTask, ScanTask

_MAX_PARCELS = 50_000  # scans times counters; each costs the scheduler a task, or a worker a read


class StagedEngine(Engine):
    def start(self, step: str, tasks: Sequence[Any], senders: Any) -> Any:
        """Start a stage. Its task n gets what the stage `senders` sent to n."""
        raise NotImplementedError

    def merged(self, stage: Any) -> Any:
        """Wait for a stage, and merge the outcomes of its tasks."""
        raise NotImplementedError

    def sent_to_driver(self, stage: Any) -> Iterator[bytes]:
        raise NotImplementedError

    def count(self, plan: Plan, planner: Planner) -> bool:
        units = self.units(planner.tables) or [Unit(0, 0, [])]
        self.t1_units = [unit for unit in units if unit.table == 0]
        counters = max(
            1, min(plan.partitions, max(self.workers, len(units) // 2), _MAX_PARCELS // len(units))
        )
        with self.run.phase("scan", len(units)):
            scans = self.start("scan", [ScanTask(unit, plan, counters) for unit in units], None)
            if not planner.accept(plan, self.merged(scans)):
                return False
        with self.run.phase("count", counters):
            self.counts = self.start("count", [CountTask(plan, len(self.t1_units))] * counters, scans)
            self.partial = self.merged(self.counts)
        self.total = self.partial.total
        return True

    def parts(self, plan: Plan, output: Output, render: Render) -> Iterator[Any]:
        self.run.steps = len(self.t1_units)
        if tasks := [FinishTask(unit, plan, output, self.partial) for unit in self.t1_units]:
            for data in self.sent_to_driver(self.start("finish", tasks, self.counts)):
                yield render(table_from_bytes(data))
