"""Run one job again and again, race several to find the fastest, and time several in turns."""

from __future__ import annotations

import hashlib
import math
import pickle
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.checksum import Digest
from benchmarks.job import Job, OverCap, Refused
from benchmarks.process import BIO_PYTHON, CHILD, Crashed, Process
from benchmarks.results import Timing

PATIENCE = 600.0  # seconds, for anything without a cap
SPARK_GRACE = 20.0  # Spark cancels its own jobs at the cap; only if that hangs is the session killed
MARGIN, SLACK = 1.25, 0.15  # a first run is stopped at MARGIN times the leader's, plus SLACK seconds
SLOW, SLOW_RUNS = 10.0, 2  # a peer that needs over SLOW seconds is timed only SLOW_RUNS times


class Runner:
    """One job in a warm process: its own, or the session that it is given. Once stopped, it does nothing."""

    def __init__(self, job: Job, session: Process | None = None) -> None:
        self.job, self.timing = job, Timing(job.label)
        self._process, self._shared = session, session is not None
        self._prepared = self._finished = False

    def trial(self, cap: float = PATIENCE) -> None:
        self._run_into(self.timing.trials, cap)

    def run(self) -> None:
        self._run_into(self.timing.runs, PATIENCE)

    def finish(self) -> None:
        """Take the answer, end the process, and say how it went."""
        if self.timing.ok and not self._finished:
            with self._recording(PATIENCE):
                self.timing.answer = self._answer()
                seconds = self.timing.seconds if self.timing.runs else min(self.timing.trials)
                self._say(f"{seconds:.3f} s" if self.timing.runs else f"{seconds:.3f} s in a trial")
        self.close()

    def close(self) -> None:
        if self._process and not (self._shared or self._finished):
            self._process.close(patience=10 if self.job.engine.startswith("joincount on") else 0)
        self._finished = True

    def _run_into(self, times: list[float], cap: float) -> None:
        if self.timing.ok:
            with self._recording(cap):
                times.append(round(self._once(cap), 6))

    def _once(self, cap: float) -> float:
        if not self._process:
            self._process = Process(
                [str(BIO_PYTHON), *CHILD[1:]] if self.job.engine == "polars-bio" else CHILD
            )
            self._process.call("start", self.job.engine, timeout=PATIENCE)
        if not self._prepared:
            self._process.call("prepare", self.job, timeout=PATIENCE)
            self._prepared = True
        timeout = cap + SPARK_GRACE if self._shared else cap
        seconds: float = self._process.call("run", self.job, cap, timeout=timeout)
        if self.timing.peak_bytes is None and not self._shared:
            self.timing.peak_bytes = self._process.peak_bytes()
        return seconds

    def _answer(self) -> Digest:
        assert self._process
        answer: Digest = self._process.call("digest", self.job, timeout=PATIENCE)
        return answer

    @contextmanager
    def _recording(self, cap: float) -> Iterator[None]:
        """Turn the way a run ends into the status. Messages hold paths, so they are only printed."""
        try:
            yield
        except OverCap:
            self.timing.status, self.timing.cap = "over cap", round(cap, 3)
            self._say(f"stopped at {cap:.2f} s")
        except Refused as error:
            self.timing.status = "refused"
            self._say(f"refused: {error}")
        except Crashed as error:
            self.timing.status = "failed"
            self._say(f"FAILED: {error}")

    def _say(self, outcome: str) -> None:
        print(f"  {self.timing.label}: {outcome}", file=sys.stderr)


class Command(Runner):
    """From launch to exit, in a new process each time: `joincount count`, bedtools, or a peer's one query."""

    def _once(self, cap: float) -> float:
        began = time.perf_counter()
        with closing(Process(self._command())) as process:
            self._printed = process.output(pickle.dumps(self.job), cap)
            return time.perf_counter() - began

    def _command(self) -> list[str]:
        job, program = self.job, str(Path(sys.executable).with_name("joincount"))
        if job.engine == "bedtools":
            return ["bedtools", *job.form.split(), "-a", *job.t1.paths, "-b", *job.t2.paths]
        if job.engine != "joincount":
            return [*CHILD, "--once"]
        per_row = ["--per", "row", "--columns", "a,b,e", "--on", job.question.condition]
        return [program, "count", job.t1.folder, job.t2.folder, *(per_row if job.question.ranges else [])]

    def _answer(self) -> Digest:
        if not self.job.question.ranges:
            return Digest(self._printed)
        rows = self._printed.removeprefix("a,b,e,matches\n").replace("\t", ",")
        return Digest(hashlib.sha256(rows.encode()).hexdigest()[:16])


def race(runners: Iterable[Runner]) -> Runner | None:
    """The fastest runner, warm and still open. Each other one is ended as soon as it has lost."""
    leader = None
    for runner in runners:
        runner.trial(MARGIN * leader.timing.trials[0] + SLACK if leader else PATIENCE)
        if leader and runner.timing.ok:
            _rematch(leader, runner)
        if _best_trial(runner) < _best_trial(leader):
            if leader:
                leader.finish()
            leader = runner
        else:
            runner.finish()
    return leader


def _best_trial(runner: Runner | None) -> float:
    return min(runner.timing.trials) if runner and runner.timing.ok else math.inf


def _rematch(*runners: Runner) -> None:
    """A first run is cold and noisy, so whoever gets under the cap is judged on more."""
    for runner in runners:
        wanted = 5 if runner.timing.trials[0] < SLACK else 2
        for _ in range(wanted - len(runner.timing.trials)):
            runner.trial()


def take_turns(runners: Sequence[Runner], repeat: int, *peers: Runner | None) -> None:
    """Time each in turn, so that a slow spell of the machine falls on all alike.

    Each first has one untimed run. The peers have had theirs already.
    """
    for runner in runners:
        runner.trial()
    for turn in range(repeat):
        for runner in runners:
            runner.run()
        for peer in peers:
            if peer and turn < (SLOW_RUNS if _best_trial(peer) > SLOW else repeat):
                peer.run()
