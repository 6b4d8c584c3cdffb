"""Time one job, inside a process or as a whole process, and race several."""

from __future__ import annotations

import math
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.job import Job, OverCap, Refused
from benchmarks.process import CHILD, Crashed, Process
from benchmarks.results import Timing, fastest

PATIENCE = 600.0  # seconds, for anything without a cap
SPARK_GRACE = 20.0  # Spark cancels its own jobs at the cap; only if that hangs is the session killed


@dataclass(frozen=True)
class Budget:
    repeat: int
    cap: float = PATIENCE  # on the first run
    reach: float = math.inf  # a first run slower than this is not repeated

    def caps(self, runs: list[float]) -> Iterator[float]:
        """The cap of each run in turn, as the caller adds to `runs`."""
        yield self.cap
        while len(runs) < self.repeat and runs[0] <= self.reach:
            yield PATIENCE


Timer = Callable[[Job, Budget], Timing]


def race(
    jobs: Sequence[Job], timer: Timer, first: Budget, margin: float = 1.3, leader: Timing | None = None
) -> list[Timing]:
    """Time each job in turn, giving up on one as soon as it is clear that it cannot be the fastest."""
    timings: list[Timing] = []
    for job in jobs:
        budget = first
        if best := fastest([leader, *timings] if leader else timings):
            cold = max(best.seconds, best.runs[0])  # a first run is compared with a first run
            budget = Budget(first.repeat, cap=margin * cold + 0.3, reach=1.15 * cold + 0.1)
        timings.append(timer(job, budget))
    return timings


class Session:
    """A warm child process. It is started on first use, and again if it had to be killed."""

    def __init__(self, warm_up: Sequence[Job] = ()) -> None:
        self._warm_up = warm_up
        self._child: Process | None = None
        self._start = 0.0

    def time(self, job: Job, budget: Budget) -> Timing:
        with _recording(job) as timing:
            child = self._started(job.engine)
            timing.start = self._start
            child.call("prepare", job, timeout=PATIENCE)
            grace = SPARK_GRACE if "Spark" in job.engine else 0.0
            for cap in budget.caps(timing.runs):
                timing.cap = cap
                timing.runs.append(round(child.call("run", job, cap, timeout=cap + grace), 5))
                if len(timing.runs) == 1 and not self._warm_up:
                    timing.to_first_answer = round(self._start + timing.runs[0], 5)
                    timing.peak_bytes = child.peak_bytes()
            timing.answer = child.call("digest", job, timeout=PATIENCE)
        return timing

    def close(self) -> None:
        if self._child:
            self._child.close(patience=10 if self._warm_up else 0)

    def _started(self, engine: str) -> Process:
        if self._child and self._child.running:
            return self._child
        self.close()
        began = time.perf_counter()
        self._child = child = Process(CHILD)
        try:
            child.call("start", engine, timeout=PATIENCE)
            self._start = round(time.perf_counter() - began, 5)
            for job in self._warm_up:
                with suppress(Refused):
                    child.call("run", job, None, timeout=PATIENCE)
        except OverCap:
            raise Crashed(f"{engine} did not start in {PATIENCE:.0f} s") from None
        return child


def in_process(job: Job, budget: Budget) -> Timing:
    with closing(Session()) as session:
        return session.time(job, budget)


def whole_process(job: Job, budget: Budget) -> Timing:
    """From launch to exit: the `joincount count` command, or a peer's one query."""
    command, stdin = [*CHILD, "--once"], pickle.dumps(job)
    if job.engine == "joincount":
        program = str(Path(sys.executable).with_name("joincount"))
        command, stdin = [program, "count", job.t1.folder, job.t2.folder], b""
    with _recording(job) as timing:
        for cap in budget.caps(timing.runs):
            timing.cap = cap
            began = time.perf_counter()
            with closing(Process(command)) as process:
                timing.answer = process.output(stdin, cap)
                timing.runs.append(round(time.perf_counter() - began, 5))
    return timing


@contextmanager
def _recording(job: Job) -> Iterator[Timing]:
    """Turn the way a measurement ends into its status. Messages hold paths, so they are only printed."""
    timing = Timing(job.label)
    try:
        yield timing
        detail = f"{timing.seconds:.3f} s"
    except OverCap:
        timing.status, detail = "over cap", f"over cap ({timing.cap:.1f} s)"
    except Refused as error:
        timing.status, detail = "refused", f"refused: {error}"
    except Crashed as error:
        timing.status, detail = "failed", f"FAILED: {error}"
    if timing.status != "over cap":
        timing.cap = None
    print(f"  {job.label}: {detail}", file=sys.stderr)
