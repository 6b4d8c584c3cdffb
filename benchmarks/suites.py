"""The cases of each suite."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks import workloads as w
from benchmarks.job import FrameKind, Per, Question, Window
from benchmarks.workloads import M, Workload


@dataclass(frozen=True)
class Case:
    workload: Workload
    variant: str = ""
    method: Literal["race", "whole process", "spark", "limited"] = "race"
    question: Question = field(default_factory=Question)
    frames: FrameKind | None = None
    engine: str = "joincount"
    options: dict[str, str | int] = field(default_factory=dict)
    group: str = ""  # the cases of a group have no peers, and take turns with each other
    as_written: bool = False  # DuckDB also runs the plain join, unless that is hopeless

    @property
    def name(self) -> str:
        return f"{self.workload.name}/{self.variant}" if self.variant else self.workload.name


def _asked(workload: Workload, per: Per, frames: FrameKind | None = None) -> Case:
    variant = "total" if per == "total" else f"per-{per}"
    if frames:
        variant += f"/{frames}"
    return Case(workload, variant, question=Question(per=per), frames=frames)


def _busy(variant: str, window: Window) -> Case:
    question = replace(_FEATURES, windows=(window,))
    return Case(w.BUSY_KEYS, variant, question=question, frames="arrow", group="window")


def _spark_windows(workload: Workload, *windows: Window) -> list[Case]:
    one = Question(per="row", windows=windows[:1], measures=("count",), self_join=True)
    nine = replace(one, windows=windows, measures=("count", "sum", "max"))
    return [
        Case(workload, name, "spark", asked, "spark") for name, asked in (("one-count", one), ("nine", nine))
    ]


_MONTH = Question(per="row", windows=(Window(30),))
_NINE = Question(per="row", windows=(Window(30), Window(7), Window(1)), measures=("count", "sum", "max"))
_FEATURES = Question(
    per="row",
    windows=(Window(1, "hour"), Window(1), Window(30)),
    measures=("count", "sum", "avg", "max"),
    self_join=True,
)
_WIDE = replace(
    _MONTH, measures=("count",), self_join=True, carried=tuple(f"x{number}" for number in range(30))
)

SUITES: dict[str, list[Case]] = {
    "csv": [
        *(Case(data, as_written=True) for data in (w.SMALL, w.FEW_KEYS, w.LARGE, w.SKEWED, w.UNIQUE)),
        *(Case(data, as_written=True) for data in (w.WIDE, w.EVENTS, w.STRIDES, w.OUTLIERS, w.LOPSIDED)),
        Case(w.SMALL, "whole-process", "whole process"),
    ],
    "frames": [
        _asked(w.SHORT_TEXT, "total", "polars"),
        _asked(w.SHORT_TEXT, "key", "pandas"),
        _asked(w.LONG_TEXT, "total", "arrow"),
        _asked(w.LONG_TEXT, "row", "polars"),
        _asked(w.UUIDS, "total", "pandas"),
        _asked(w.UUIDS, "key", "polars"),
        _asked(w.IDS, "key", "arrow"),
        _asked(w.IDS, "row", "pandas"),
        _asked(w.ZIPF_IDS, "row", "polars"),
        _asked(w.UNIQUE_IDS, "total", "arrow"),
        _asked(w.UNIQUE_IDS, "key", "pandas"),
        _asked(w.UNIQUE_UUIDS, "row", "arrow"),
        Case(w.SHORT_TEXT, "30-days/arrow", question=_MONTH, frames="arrow"),
    ],
    "parquet": [
        _asked(w.SHORT_TEXT, "row"),
        _asked(w.LONG_TEXT, "key"),
        _asked(w.UUIDS, "total"),
        _asked(w.IDS, "total"),
        _asked(w.UNIQUE_IDS, "row"),
        _asked(w.UNIQUE_UUIDS, "key"),
    ],
    "measures": [
        Case(w.NINE_MEASURES, question=_NINE, frames="arrow"),
        Case(w.FEATURES, question=_FEATURES, frames="polars", as_written=True),
        Case(w.ZIPF_FEATURES, question=_FEATURES, frames="polars"),
        Case(w.HOT_FEATURES, question=_FEATURES, frames="polars"),
        _busy("40-in-a-window", Window(3)),
        _busy("400-in-a-window", Window(30)),
    ],
    "everyday": [
        *(Case(data, question=_FEATURES, frames="polars") for data in w.EVERYDAY),
        _asked(w.HUNDRED_ROWS.as_parquet(), "total", "polars"),
    ],
    "ranges": [
        Case(w.OVERLAPS, question=Question(per="row", ranges="overlapping"), frames="polars"),
        Case(w.CONCORDANCE, question=Question(keys=(), self_join=True, ranges="concordant"), frames="arrow"),
        *(
            Case(data, "whole-process", "whole process", Question(per="row", ranges="overlapping"))
            for data in (w.BED, w.SORTED_BED)
        ),
    ],
    "shapes": [
        Case(w.INTEGERS, "no-key", question=Question(keys=())),
        Case(w.SEVERAL_KEYS, question=Question(keys=("a", "c"))),
        *map(Case, w.SHAPES),
        Case(w.HUNDRED_ROWS, "whole-process", "whole process"),
    ],
    "spark": [
        *(Case(data, "csv", "spark") for data in (w.SMALL, w.FEW_KEYS, w.LARGE)),
        *(
            Case(data.as_parquet(), "dataframes", "spark", frames="spark")
            for data in (w.FEW_KEYS, w.LARGE, w.alike("unique-5M", 5 * M, 5 * M), w.LOPSIDED)
        ),
        *_spark_windows(w.SPARK_WINDOWS, Window(30), Window(7), Window(1)),
        *_spark_windows(w.SPARK_ZIPF_WINDOWS, Window(6, "hour"), Window(2, "hour"), Window(1, "hour")),
        Case(w.SPARK_WIDE, "all-columns", "spark", _WIDE, "spark"),
        Case(w.SPARK_WIDE, "two-kept", "spark", replace(_WIDE, kept=("a",)), "spark"),
    ],
    "schedulers": [
        Case(w.LARGE, "local", group="engines"),
        Case(w.LARGE, "dask", engine="joincount on Dask", group="engines"),
        Case(w.LARGE, "celery", engine="joincount on Celery", group="engines"),
    ],
    "memory": [
        Case(data, method="limited", options={"memory_limit": "512MB"})
        for data in (w.alike("huge", 200 * M, 2 * M), w.alike("huge-one-key", 200 * M, 1))
    ],
}
