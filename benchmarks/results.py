"""What a suite measured, and its JSON file."""

from __future__ import annotations

import json
import platform
import re
import statistics
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from benchmarks.checksum import Digest
from benchmarks.contenders import cores
from benchmarks.peers import PACKAGES, SPECIALISTS

FOLDER = Path(__file__).resolve().parent / "results"
LIBRARIES = [
    "joincount",
    "numpy",
    "pyarrow",
    "pandas",
    *PACKAGES.values(),
    *SPECIALISTS.values(),
    "pyspark",
    "distributed",
    "celery",
]


@dataclass
class Timing:
    label: str
    status: Literal["ok", "over cap", "refused", "failed"] = "ok"
    trials: list[float] = field(default_factory=list)  # runs that race or warm up, and count in no figure
    runs: list[float] = field(default_factory=list)
    cap: float | None = None  # the limit that stopped it
    peak_bytes: int | None = None  # up to the first answer
    answer: Digest | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def seconds(self) -> float:
        """The median. A slow peer has only two runs, and gets the better one."""
        return statistics.median_low(self.runs)


@dataclass
class Result:
    name: str
    rows: int
    input_bytes: int
    ours: Timing
    floor: Timing | None = None  # Arrow's parse of the files, or on Spark an idle mapInArrow
    peers: list[Timing] = field(default_factory=list)  # all that raced; only the winner has runs
    strategies: list[Timing] = field(default_factory=list)  # forced ones, on Spark
    as_written: Timing | None = None  # the plain join on DuckDB
    expected: str | None = None  # the answer of `benchmarks.reference`

    @property
    def peer(self) -> Timing | None:
        return next((peer for peer in self.peers if peer.ok and peer.runs), None)

    @property
    def ratio(self) -> float | None:
        """How many times as fast joincount is as the fastest peer."""
        return self.peer.seconds / self.ours.seconds if self.peer and self.ours.ok else None

    @property
    def ratio_as_written(self) -> float | None:
        plain = self.as_written
        return plain.seconds / self.ours.seconds if plain and plain.ok and self.ours.ok else None

    def answers(self) -> dict[str, Digest]:
        timings = [self.ours, *self.peers, *self.strategies, self.as_written]
        found = {timing.label: timing.answer for timing in timings if timing and timing.answer}
        if self.expected:
            found["NumPy"] = Digest(self.expected)
        return found

    def agrees(self) -> bool:
        answers = list(self.answers().values())
        return all(answer.agrees_with(answers[0]) for answer in answers)


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    cases: dict[str, Result] = field(default_factory=dict)


def fresh() -> Results:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {"Python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return Results(f"{model[1] if model else platform.machine()}, {cores()} cores", versions)


def load(suite: str) -> Results | None:
    path = FOLDER / f"{suite}.json"
    if not path.exists():
        return None
    stored = json.loads(path.read_text())
    for case in stored["cases"].values():
        case["ours"] = _timing(case["ours"])
        for single in ("floor", "as_written"):
            case[single] = case.get(single) and _timing(case[single])
        for group in ("peers", "strategies"):
            case[group] = [_timing(timing) for timing in case[group]]
    stored["cases"] = {name: Result(**case) for name, case in stored["cases"].items()}
    return Results(**stored)


def _timing(stored: dict[str, Any]) -> Timing:
    if stored["answer"]:
        stored["answer"] = Digest(**stored["answer"])
    return Timing(**stored)


def store(suite: str, result: Result) -> None:
    """Merge one case into its suite's file. Figures from another kind of machine are dropped."""
    results, earlier = fresh(), load(suite)
    if earlier and earlier.machine == results.machine:
        results.cases = earlier.cases
    results.cases[result.name] = result
    FOLDER.mkdir(exist_ok=True)
    unfinished = FOLDER / f"{suite}.json.tmp"
    unfinished.write_text(json.dumps(asdict(results), indent=1) + "\n")
    unfinished.replace(FOLDER / f"{suite}.json")
