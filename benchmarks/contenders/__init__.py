"""Everything that gets timed: one module an engine, imported only in the process that runs it."""

from __future__ import annotations

import os
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from benchmarks.job import Job

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Frame: TypeAlias = "pa.Table | pd.DataFrame | pl.DataFrame"
Answer: TypeAlias = "int | Frame | Path"  # or a folder of Parquet

ENGINES = {
    "joincount": "ours.Local",
    "joincount on Dask": "schedulers.OnDask",
    "joincount on Celery": "schedulers.OnCelery",
    "joincount on Spark": "spark.Spark",
    "Spark SQL": "spark.Spark",
    "idle mapInArrow": "spark.Spark",
    "Arrow parse": "arrow.Parse",
    "DuckDB": "duckdb.DuckDB",
    "Polars": "polars.Polars",
    "polars-bio": "bio.PolarsBio",
    "SciPy": "scipy.SciPy",
    "Hyper": "hyper.Hyper",
    "chDB": "chdb.ChDB",
    "DataFusion": "datafusion.DataFusion",
}


class Contender:
    """Constructing one starts its session; `cleanup` takes whatever has to be stopped afterwards."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.frames: dict[str, Frame] = {}

    def prepare(self, job: Job) -> None:
        """Untimed work before a job's first run."""
        if job.question.per != "total":
            import_module("pyarrow")
        if job.frames in ("arrow", "pandas", "polars"):
            from benchmarks.contenders.arrow import load_frame

            self.frames = {name: load_frame(files, job.frames) for name, files in job.tables.items()}

    def run(self, job: Job, cap: float | None) -> Answer:
        """Go from the input to an integer or a table. One that ignores `cap` is killed at it."""
        raise NotImplementedError


def start(engine: str, cleanup: ExitStack) -> Contender:
    module, name = ENGINES[engine].split(".")
    contender: Contender = getattr(import_module(f"{__name__}.{module}"), name)(cleanup)
    return contender


def cores() -> int:
    return len(os.sched_getaffinity(0))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
