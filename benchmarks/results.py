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
from typing import Literal

from benchmarks.contenders import cores
from benchmarks.peers import PACKAGES

FOLDER = Path(__file__).resolve().parent / "results"
LIBRARIES = [
    "joincount",
    "numpy",
    "pyarrow",
    "pandas",
    *PACKAGES.values(),
    "pyspark",
    "distributed",
    "celery",
]


@dataclass
class Timing:
    label: str
    status: Literal["ok", "over cap", "refused", "failed", "hopeless"] = "ok"
    runs: list[float] = field(default_factory=list)
    cap: float | None = None  # the limit that stopped it
    start: float | None = None  # interpreter, imports and session
    to_first_answer: float | None = None  # start and first run together
    peak_bytes: int | None = None  # up to the first answer
    answer: str | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def seconds(self) -> float:
        return statistics.median(self.runs)


@dataclass
class Result:
    name: str
    rows: int
    input_bytes: int
    ours: Timing
    floor: Timing | None = None
    peers: list[Timing] = field(default_factory=list)
    strategies: list[Timing] = field(default_factory=list)  # forced ones, on Spark
    expected: str | None = None  # the answer of `benchmarks.reference`

    def answers(self) -> dict[str, str]:
        found = {timing.label: timing.answer for timing in [self.ours, *self.peers, *self.strategies]}
        return {label: answer for label, answer in (found | {"NumPy": self.expected}).items() if answer}


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    cases: dict[str, Result] = field(default_factory=dict)


def fastest(timings: list[Timing]) -> Timing | None:
    return min((timing for timing in timings if timing.ok), key=lambda timing: timing.seconds, default=None)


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
        case["ours"] = Timing(**case["ours"])
        case["floor"] = case["floor"] and Timing(**case["floor"])
        for group in ("peers", "strategies"):
            case[group] = [Timing(**timing) for timing in case[group]]
    stored["cases"] = {name: Result(**case) for name, case in stored["cases"].items()}
    return Results(**stored)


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
