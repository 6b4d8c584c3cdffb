"""Measure one case: joincount first, then whatever it is compared with."""

from __future__ import annotations

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks import datasets, peers
from benchmarks.job import Job
from benchmarks.reference import expected_count
from benchmarks.results import Result, Timing, fastest
from benchmarks.suites import Case
from benchmarks.timing import Budget, Session, in_process, race, whole_process
from benchmarks.workloads import WARM_UP, Workload

PEER_CAP = 120.0  # seconds, until some peer has finished
STRATEGIES = ["rank", "shuffle-hash", "broadcast", "grouped"]


class Bench:
    def __init__(self, data: Path, scale: float, repeat: int, ours_only: bool) -> None:
        self.data, self.scale, self.ours_only = data, scale, ours_only
        self.budget = Budget(repeat)
        self._spark: Session | None = None

    def measure(self, case: Case, stored: Result | None) -> Result:
        workload = case.workload.scaled(self.scale)
        job = self._job(case, workload)
        size = sum(map(datasets.warm_page_cache, job.tables.values()))
        result = Result(case.name, workload.rows, size, ours=Timing(job.label))
        if case.method in ("race", "whole process"):
            self._race(case, workload, job, result, stored)
        else:
            result.expected = str(expected_count(workload, self.data))
            {"alone": self._alone, "spark": self._on_spark, "limited": self._limited}[case.method](
                case, job, result
            )
        if self.ours_only and stored and (stored.rows, stored.input_bytes) == (result.rows, size):
            result.peers = stored.peers
        return result

    def close(self) -> None:
        if self._spark:
            self._spark.close()

    def _job(self, case: Case, workload: Workload) -> Job:
        t1, t2 = datasets.on_disk(workload.t1, 1, self.data), datasets.on_disk(workload.t2, 2, self.data)
        return Job(case.engine, "", t1, t2, case.question, case.frames, case.options)

    def _race(self, case: Case, workload: Workload, job: Job, result: Result, stored: Result | None) -> None:
        timer = in_process if case.method == "race" else whole_process
        result.ours = timer(job, self.budget)
        if case.method == "race" and not case.frames:
            result.floor = timer(replace(job, engine="Arrow parse"), self.budget)
        if self.ours_only:
            return
        entries = peers.formulations(workload, case.question, case.frames)
        jobs = [replace(job, engine=engine, form=form) for engine, form in entries]
        if last_winner := stored and fastest(stored.peers):
            jobs.sort(key=lambda job: job.label != last_winner.label)
        if workload.pairs_per_row(case.question.keys) > peers.HOPELESS_PAIRS:
            result.peers = [Timing(job.label, "hopeless") for job in jobs if job.form == "plain"]
            jobs = [job for job in jobs if job.form != "plain"]
        result.peers[:0] = race(jobs, timer, replace(self.budget, cap=PEER_CAP))

    def _alone(self, case: Case, job: Job, result: Result) -> None:
        warm_up = [] if case.engine == "joincount" else [self._job(case, WARM_UP.scaled(self.scale))]
        with closing(Session(warm_up)) as session:
            result.ours = session.time(job, self.budget)

    def _limited(self, case: Case, job: Job, result: Result) -> None:
        def spilling(engine: str, form: str, budget: Budget) -> Timing:
            with tempfile.TemporaryDirectory(dir=self.data) as scratch:  # the system's may be in memory
                options = job.options | {"scratch": scratch}
                return in_process(replace(job, engine=engine, form=form, options=options), budget)

        result.ours = spilling("joincount", "", Budget(repeat=1))
        if not self.ours_only:
            result.peers = [spilling("DuckDB", "window", Budget(repeat=1, cap=PEER_CAP))]

    def _on_spark(self, case: Case, job: Job, result: Result) -> None:
        self._spark = self._spark or Session(self._spark_warm_up(case))
        timer = self._spark.time
        job = replace(job, engine="joincount on Spark", form="auto")
        result.ours = timer(job, self.budget)
        if self.ours_only or not result.ours.ok:
            return
        hopeless = case.workload.pairs_per_row(case.question.keys) > peers.HOPELESS_PAIRS
        forms = ["window", "plain"] if hopeless else ["plain", "window"]
        # Past this cap the target is met with room to spare, and a lower bound says enough.
        budget = replace(self.budget, cap=max(1.5 * case.target * result.ours.seconds, 20.0))
        result.peers = race([replace(job, engine="Spark SQL", form=form) for form in forms], timer, budget)
        forced = [replace(job, form=strategy) for strategy in STRATEGIES]
        result.strategies = race(forced, timer, self.budget, margin=1.5, leader=result.ours)

    def _spark_warm_up(self, case: Case) -> list[Job]:
        """Run everything once from CSV and once from DataFrames, so that the JVM has compiled it."""
        entries = [("joincount on Spark", "auto")]
        if not self.ours_only:
            entries += [("joincount on Spark", strategy) for strategy in STRATEGIES]
            entries += [("Spark SQL", "plain"), ("Spark SQL", "window")]
        workload = WARM_UP.scaled(self.scale)
        jobs = [
            self._job(replace(case, frames=None), workload),
            self._job(replace(case, frames="spark"), workload.as_parquet()),
        ]
        return [replace(job, engine=engine, form=form) for job in jobs for engine, form in entries]
