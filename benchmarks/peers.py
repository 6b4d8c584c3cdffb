"""Which peers and formulations enter a race, and in what order."""

from __future__ import annotations

from importlib.util import find_spec
from shutil import which
from typing import NamedTuple

from benchmarks.job import FrameKind, Question
from benchmarks.process import BIO_PYTHON
from benchmarks.workloads import Workload

PACKAGES = {
    "Polars": "polars",
    "Hyper": "tableauhyperapi",
    "DuckDB": "duckdb",
    "DataFusion": "datafusion",
    "chDB": "chdb",
}
SPECIALISTS = {"SciPy": "scipy"}
FEW_PAIRS = 10  # a row; up to here a plain join is likely to win
HOPELESS_PAIRS = 10_000  # a row; a plain join would need minutes at the least


class Entry(NamedTuple):
    engine: str
    form: str


_TWO_RANGES = {
    "overlapping": [Entry("Polars", "search_sorted"), Entry("polars-bio", "count_overlaps")],
    "concordant": [Entry("SciPy", "kendalltau")],
}


def entries(workload: Workload, question: Question, frames: FrameKind | None, every: bool) -> list[Entry]:
    """The installed peers, the likely winner first: its time caps the others.

    Forms that have never come close on such a workload are left out, unless `every` is set.
    """
    pairs = workload.pairs_per_row(question.keys)
    if workload.t1.suffix == ".bed":
        forms = ["intersect -c -sorted", "intersect -c"] if workload.t1.sort else ["intersect -c"]
        return [Entry("bedtools", form) for form in forms if which("bedtools")]
    if question.ranges:
        return [entry for entry in _TWO_RANGES[question.ranges] if _can_run(entry, workload, frames)]
    if question.windows:
        likely, unlikely = _window_forms(question), []
        plain = [Entry("DuckDB", "plain")]
    else:
        likely = _sorting_forms(workload)
        unlikely = [Entry("chDB", "window"), Entry("DataFusion", "window")]
        plain = [Entry(engine, "plain") for engine in PACKAGES]
    likely = [entry for entry in likely if _can_run(entry, workload, frames)]
    if pairs <= FEW_PAIRS:
        likely, unlikely = plain + likely[:2], likely[2:] + unlikely
    elif pairs <= HOPELESS_PAIRS:
        unlikely += plain
    return [entry for entry in (likely + unlikely if every else likely) if _can_run(entry, workload, frames)]


def on_spark(workload: Workload, question: Question) -> list[Entry]:
    if question.windows:
        return [Entry("Spark SQL", "range, in seconds")]
    if workload.pairs_per_row(question.keys) > HOPELESS_PAIRS:
        return [Entry("Spark SQL", "window")]
    return [Entry("Spark SQL", "plain"), Entry("Spark SQL", "window")]


def _sorting_forms(workload: Workload) -> list[Entry]:
    packs = workload.t1.b not in ("any-int64", "float")
    first = [Entry("Polars", "grouped" if packs else "grouped, unpacked"), Entry("Hyper", "window")]
    if workload.t1.b == "time-s" and workload.t1.suffix != ".parquet":
        first.reverse()  # Polars is slow to parse times
    return [*first, Entry("DuckDB", "window"), Entry("DuckDB", "as-of")]


def _window_forms(question: Question) -> list[Entry]:
    forms = ["rolling_by", "rolling", "rolling_by, in time order"]
    sliding = [*(Entry("Polars", form) for form in forms), Entry("DuckDB", "range")]
    if question.measures:
        return sliding
    return [Entry("Polars", "grouped"), Entry("DuckDB", "as-of"), *sliding]


def _can_run(entry: Entry, workload: Workload, frames: FrameKind | None) -> bool:
    if entry.engine == "Hyper" and (frames or workload.t1.b == "time-ns"):
        return False  # it reads only files, and its times end at microseconds
    if entry.engine == "polars-bio":
        return BIO_PYTHON.exists()
    return find_spec((PACKAGES | SPECIALISTS)[entry.engine]) is not None
