from __future__ import annotations

from scipy.stats import kendalltau

from benchmarks.contenders import Answer, Contender
from benchmarks.job import Job


class SciPy(Contender):
    def prepare(self, job: Job) -> None:
        super().prepare(job)
        self.columns = [self.frames["t1"][name].to_numpy() for name in ("b", "e")]

    def run(self, job: Job, cap: float | None) -> Answer:
        """Without ties, tau tells how many of the pairs are concordant."""
        rows = len(self.columns[0])
        return round((float(kendalltau(*self.columns).statistic) + 1) / 2 * (rows * (rows - 1) // 2))
