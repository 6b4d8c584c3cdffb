"""The cases of each suite, and their targets."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks import workloads as w
from benchmarks.job import FrameKind, Question
from benchmarks.workloads import M, Workload

MEMORY_LIMIT_MB = 512


@dataclass(frozen=True)
class Case:
    workload: Workload
    variant: str = ""
    target: float = 1.0  # the fastest peer's time over ours
    method: Literal["race", "whole process", "alone", "spark", "limited"] = "race"
    question: Question = field(default_factory=Question)
    frames: FrameKind | None = None
    engine: str = "joincount"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.workload.name}/{self.variant}" if self.variant else self.workload.name


_FRAMES: list[FrameKind] = ["arrow", "pandas", "polars"]
_STORED = [workload.as_parquet() for workload in (w.WIDE, w.EVENTS, w.INTEGERS)]
_UNIQUE_5M = w.alike("unique-5M", 5 * M, 5 * M)
_LIMIT = {"memory_limit": f"{MEMORY_LIMIT_MB}MB"}

SUITES: dict[str, list[Case]] = {
    "local": [
        *(Case(workload, target=3) for workload in (w.SMALL, w.FEW_KEYS, w.LARGE, w.SKEWED, w.ONE_KEY)),
        *(Case(workload, target=2) for workload in (w.UNIQUE, w.WIDE, w.EVENTS)),
        Case(w.SMALL, "whole-process", method="whole process"),
    ],
    "questions": [
        Case(w.EVENTS, "7-days", 2, question=Question(window=True)),
        *(Case(data, "per-key", 2, question=Question(per="key")) for data in (w.EVENTS, w.INTEGERS)),
        *(Case(data, "per-row", 2, question=Question(per="row")) for data in (w.EVENTS, w.INTEGERS)),
        *(Case(data, "parquet", 2) for data in _STORED),
        *(Case(data, kind, 2, frames=kind) for data in _STORED for kind in _FRAMES),
    ],
    "shapes": [
        Case(w.INTEGERS, "no-key", question=Question(keys=())),
        Case(w.SEVERAL_KEYS, question=Question(keys=("a", "c"))),
        *map(Case, w.SHAPES),
        Case(w.HUNDRED_ROWS, "whole-process", method="whole process"),
    ],
    "scaling": [
        *(
            Case(w.alike(f"distinct-{values}", 5 * M, values), method="alone")
            for values in (1, 50, 1_000, 50_000, M, 5 * M)
        ),
        Case(w.LARGE, "1-thread", method="alone", options={"threads": 1}),
        Case(w.LARGE, "2-threads", method="alone", options={"threads": 2}),
        Case(w.alike("tenth-of-large", 2 * M, 20_000), method="alone", options={"threads": 2}),
    ],
    "spark": [
        Case(w.SMALL, "csv", 2, "spark"),
        Case(w.FEW_KEYS, "csv", 8, "spark"),
        Case(w.LARGE, "csv", 8, "spark"),
        Case(w.FEW_KEYS.as_parquet(), "dataframes", 2.5, "spark", frames="spark"),
        Case(w.LARGE.as_parquet(), "dataframes", 2.5, "spark", frames="spark"),
        Case(_UNIQUE_5M.as_parquet(), "dataframes", 1 / 1.25, "spark", frames="spark"),
    ],
    "schedulers": [
        Case(w.LARGE, "local", method="alone"),
        Case(w.LARGE, "dask", method="alone", engine="joincount on Dask"),
        Case(w.LARGE, "celery", method="alone", engine="joincount on Celery"),
    ],
    "memory": [
        Case(w.LARGE, "in-memory", method="alone"),
        Case(w.alike("huge", 200 * M, 2 * M), method="limited", options=_LIMIT),
        Case(w.alike("huge-one-key", 200 * M, 1), method="limited", options=_LIMIT),
    ],
}
