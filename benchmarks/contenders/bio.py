"""polars-bio pins other versions of Polars and DataFusion, so this runs in an environment of its own."""

from __future__ import annotations

import polars_bio

from benchmarks.contenders import Answer, Contender, cores
from benchmarks.job import Job

_COLUMNS = ["a", "b", "e"]


class PolarsBio(Contender):
    def prepare(self, job: Job) -> None:
        super().prepare(job)
        polars_bio.set_option("datafusion.execution.target_partitions", str(cores()))
        for frame in self.frames.values():
            frame.config_meta.set(coordinate_system_zero_based=True)  # type: ignore[union-attr]

    def run(self, job: Job, cap: float | None) -> Answer:
        t1, t2 = self.frames.values()
        counted = polars_bio.count_overlaps(
            t1, t2, cols1=_COLUMNS, cols2=_COLUMNS, output_type="polars.DataFrame"
        )
        return counted.rename({"count": "matches"})
