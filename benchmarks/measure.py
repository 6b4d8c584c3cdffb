"""Measure one case against its peers, or a group of cases against each other."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import datasets, peers
from benchmarks.job import Job, Question
from benchmarks.process import CHILD, Process
from benchmarks.reference import expected_count
from benchmarks.results import Result
from benchmarks.suites import Case
from benchmarks.timing import PATIENCE, Command, Runner, race, take_turns
from benchmarks.workloads import WARM_UP, Workload

STRATEGIES = ["rank", "shuffle-hash", "broadcast", "grouped"]


@dataclass
class Bench:
    data: Path
    scale: float = 1.0
    repeat: int = 5
    ours_only: bool = False
    every_peer: bool = False
    strategies: bool = False

    def __post_init__(self) -> None:
        self._cleanup = ExitStack()  # of the case under way
        self._spark: Process | None = None

    def measure(self, cases: list[Case], stored: dict[str, Result]) -> list[Result]:
        """`cases` is one group, or one case that has peers."""
        with self._cleanup:
            if cases[0].group:
                return self._group(cases)
            (case,) = cases
            if case.method == "limited":
                return [self._limited(case)]
            return [self._against_peers(case, stored.get(case.name))]

    def close(self) -> None:
        if self._spark:
            self._spark.close(patience=10)

    def _against_peers(self, case: Case, stored: Result | None) -> Result:
        workload = case.workload.scaled(self.scale)
        job = self._job(case, workload)
        if case.method == "spark":
            self._start_spark(case)
            job = replace(job, engine="joincount on Spark", form="auto")
            entries = peers.on_spark(workload, case.question)
        else:
            entries = peers.entries(workload, case.question, case.frames, self.every_peer)
        ours = self._runner(case, job)
        result = self._result(case, ours)
        runners = [ours]
        if case.method == "race" and not case.frames:
            runners.append(self._runner(case, replace(job, engine="Arrow parse")))
        elif case.frames == "spark":
            runners.append(self._runner(case, replace(job, engine="idle mapInArrow", form="")))
        result.floor = runners[-1].timing if len(runners) > 1 else None

        winner = plain = None
        if not self.ours_only:
            rivals = [self._runner(case, replace(job, engine=e.engine, form=e.form)) for e in entries]
            if stored and (last_winner := stored.peer):
                rivals.sort(key=lambda rival: rival.job.label != last_winner.label)
            result.peers = [rival.timing for rival in rivals]
            winner = race(rivals)
            if case.as_written and workload.pairs_per_row(case.question.keys) <= peers.HOPELESS_PAIRS:
                plain = self._runner(case, replace(job, engine="DuckDB", form="plain"))
                result.as_written = plain.timing
                plain.trial()
        elif stored and (stored.rows, stored.input_bytes) == (result.rows, result.input_bytes):
            result.peers, result.as_written = stored.peers, stored.as_written
        take_turns(runners, self.repeat, winner, plain)
        for runner in filter(None, [*runners, winner, plain]):
            runner.finish()

        if case.method == "spark" and self.strategies and ours.timing.ok:
            for strategy in STRATEGIES:
                forced = self._runner(case, replace(job, form=strategy))
                forced.trial(cap=2 * ours.timing.seconds + 2)
                forced.run()
                forced.finish()
                result.strategies.append(forced.timing)
        return result

    def _group(self, cases: list[Case]) -> list[Result]:
        runners = [self._runner(case, self._job(case, case.workload.scaled(self.scale))) for case in cases]
        results = [self._result(case, runner) for case, runner in zip(cases, runners, strict=True)]
        take_turns(runners, self.repeat)
        for runner in runners:
            runner.finish()
        return results

    def _limited(self, case: Case) -> Result:
        """One run each: these take minutes, and are about memory first."""
        job = self._job(case, case.workload.scaled(self.scale))
        # The system's folder for temporary files may be in memory.
        scratch = self._cleanup.enter_context(tempfile.TemporaryDirectory(dir=self.data))
        job = replace(job, options=job.options | {"scratch": scratch})
        runners = [self._runner(case, job)]
        result = self._result(case, runners[0])
        if not self.ours_only:
            runners.append(self._runner(case, replace(job, engine="DuckDB", form="window")))
            result.peers = [runners[-1].timing]
        for runner in runners:
            runner.run()
            runner.finish()
        return result

    def _job(self, case: Case, workload: Workload) -> Job:
        t1 = datasets.on_disk(workload.t1, 1, self.data)
        t2 = t1 if case.question.self_join else datasets.on_disk(workload.t2, 2, self.data)
        return Job(case.engine, "", t1, t2, case.question, case.frames, case.options)

    def _runner(self, case: Case, job: Job) -> Runner:
        if case.method == "whole process":
            runner: Runner = Command(job)
        else:
            runner = Runner(job, self._spark if case.method == "spark" else None)
        self._cleanup.callback(runner.close)
        return runner

    def _result(self, case: Case, ours: Runner) -> Result:
        workload = case.workload.scaled(self.scale)
        size = sum(map(datasets.warm_page_cache, ours.job.tables.values()))
        result = Result(case.name, workload.rows, size, ours.timing)
        if (case.group or case.method in ("spark", "limited")) and case.question == Question():
            result.expected = str(expected_count(workload, self.data))
        return result

    def _start_spark(self, case: Case) -> None:
        """Run every form once from CSV and once from DataFrames, so that the JVM has compiled it."""
        if self._spark and self._spark.running:
            return
        self.close()
        self._spark = Process(CHILD)
        self._spark.call("start", "Spark SQL", timeout=PATIENCE)
        workload = WARM_UP.scaled(self.scale)
        entries = [peers.Entry("joincount on Spark", "auto")]
        if not self.ours_only:
            entries += peers.on_spark(workload, Question())
        case = replace(case, question=Question())
        from_files = self._job(replace(case, frames=None), workload)
        from_frames = self._job(replace(case, frames="spark"), workload.as_parquet())
        for job in from_files, from_frames:
            for entry in entries:
                Runner(replace(job, engine=entry.engine, form=entry.form), self._spark).trial()
