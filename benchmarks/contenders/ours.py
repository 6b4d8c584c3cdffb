"""joincount through its public interface. Unlike the peers, it is told nothing about the files."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import joincount
import joincount.driver  # the API imports it on first use, which would count as running, not starting
from benchmarks.contenders import Contender
from benchmarks.job import Job


class Local(Contender):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.engine_options: dict[str, Any] = {}

    def run(self, job: Job, cap: float | None) -> Any:
        return ask(job, self.frames, **self.engine_options)


def ask(job: Job, frames: dict[str, Any], **options: Any) -> Any:
    function = {"total": "count", "key": "count_per_key", "row": "count_per_row"}[job.question.per]
    t1, t2 = frames.values() if frames else (job.t1.folder, job.t2.folder)
    return getattr(joincount, function)(t1, t2, on=job.question.condition, **job.options, **options)
