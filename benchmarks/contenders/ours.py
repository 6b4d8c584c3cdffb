"""joincount through its public interface. Unlike the peers, it is told nothing about the files."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import joincount
import joincount.driver  # the API imports it on first use, which would count as running, not starting
from benchmarks.contenders import Answer, Contender
from benchmarks.formulations import call, select_list
from benchmarks.job import MEASURE_NAMES, Job


class Local(Contender):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.engine_options: dict[str, Any] = {}

    def run(self, job: Job, cap: float | None) -> Answer:
        return ask(job, self.frames, **self.engine_options)


def ask(job: Job, frames: Mapping[str, object], **engine_options: object) -> Answer:
    question = job.question
    tables = list(frames.values()) or [files.folder for files in job.tables.values()]
    keywords: dict[str, object] = {**job.options, **engine_options}
    if question.self_join and question.windows:
        function = "rolling"
        keywords.update(
            by=list(question.keys),
            time="b",
            windows=[window.name for window in question.windows],
            closed="both",
            keep=question.kept or None,
            select=", ".join(f"{call(m, 'x')} as {MEASURE_NAMES[m]}" for m in question.measures),
        )
    elif question.measures:
        function = "aggregate"
        keywords.update(select=select_list(question), on=question.condition, per="row")
    else:
        function = {"total": "count", "key": "count_per_key", "row": "count_per_row"}[question.per]
        keywords.update(on=question.condition)
        tables *= 2 if question.self_join else 1
    return getattr(joincount, function)(*tables, **keywords)
