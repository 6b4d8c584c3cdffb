"""Which peers and formulations enter a race, and in what order."""

from __future__ import annotations

from importlib.util import find_spec

from benchmarks.job import FrameKind, Question
from benchmarks.workloads import Workload

PACKAGES = {
    "DuckDB": "duckdb",
    "Polars": "polars",
    "Hyper": "tableauhyperapi",
    "chDB": "chdb",
    "DataFusion": "datafusion",
}
FEW_PAIRS = 5  # a row; up to here a plain join is likely to win
HOPELESS_PAIRS = 10_000  # a row; a plain join would need minutes at the least


def formulations(workload: Workload, question: Question, frames: FrameKind | None) -> list[tuple[str, str]]:
    """(engine, form) for every installed peer, the likely winner first: its time caps the others."""
    packs = workload.t1.b in ("int", "time")
    grouped = ("Polars", "grouped" if packs else "grouped, unpacked")
    sql_engines = ["Hyper", "DuckDB", "chDB", "DataFusion"]
    forms = ["range", "window"] if question.window else ["window"]
    sorting = [(engine, form) for engine in sql_engines for form in forms]
    sorting.insert(0 if packs and workload.rows <= 10_000_000 else 1, grouped)
    sorting.append(("DuckDB", "as-of"))
    plain = [(engine, "plain") for engine in PACKAGES]
    ordered = plain + sorting if workload.pairs_per_row(question.keys) <= FEW_PAIRS else sorting + plain
    return [
        (engine, form)
        for engine, form in ordered
        if find_spec(PACKAGES[engine]) and not (frames and engine == "Hyper")  # Hyper reads only files
    ]
