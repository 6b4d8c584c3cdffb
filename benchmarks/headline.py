"""The README's summary and the chart: the ratio of every stored case that has a peer."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.page import Page, table
from benchmarks.report import times
from benchmarks.results import Result, Results
from benchmarks.suites import SUITES

TITLES = {
    "csv": "CSV files",
    "frames": "frames in memory",
    "parquet": "Parquet files",
    "measures": "sums, means and maxima",
    "everyday": "everyday frames",
    "ranges": "overlaps and concordance",
    "shapes": "other shapes of CSV",
    "memory": "larger than memory",
    "spark": "Spark, against Spark SQL",
}
WIN, LOSS = "#3b75af", "#c5392b"

Ratios = dict[str, float]  # by the name of the case


def write(root: Path, stored: Mapping[str, Results]) -> None:
    measured = {
        suite: [stored[suite].cases[case.name] for case in SUITES[suite] if case.name in stored[suite].cases]
        for suite in TITLES
        if suite in stored
    }
    by_suite = {suite: _ratios(found, lambda result: result.ratio) for suite, found in measured.items()}
    by_suite = {suite: ratios for suite, ratios in by_suite.items() if ratios}
    as_written = _ratios(chain(*measured.values()), lambda result: result.ratio_as_written)
    on_one_machine = [
        ratio for suite, ratios in by_suite.items() if suite != "spark" for ratio in ratios.values()
    ]
    comparisons = {
        "the join as written, on DuckDB": list(as_written.values()),
        "the fastest hand-tuned query, on one machine": on_one_machine,
        "the fastest Spark SQL query, on Spark": list(by_suite.get("spark", {}).values()),
    }
    rows = [_summary(name, ratios) for name, ratios in comparisons.items() if ratios]
    summary = table(["joincount's speed against", "cases", "typical", "best", "worst", "losses"], rows)
    Page(root / "README.md").fill("headline", summary)
    page = Page(root / "docs" / "speed.md")
    chart = page.plot("headline", _chart(by_suite), "How many times as fast joincount is as the fastest peer")
    page.fill("headline", chart)


def _ratios(measured: Iterable[Result], ratio_of: Callable[[Result], float | None]) -> Ratios:
    return {result.name: ratio for result in measured if (ratio := ratio_of(result))}


def _summary(name: str, ratios: list[float]) -> list[str]:
    figures = (statistics.median_low(ratios), max(ratios), min(ratios))
    return [name, str(len(ratios)), *map(times, figures), str(sum(ratio < 1 for ratio in ratios))]


def _chart(by_suite: dict[str, Ratios]) -> Figure:
    """A line for each suite and a dot for each case, so that more cases make it no larger."""
    figure = Figure(figsize=(8, 1 + 0.45 * len(by_suite)), layout="constrained")
    axes = figure.subplots()
    for line, cases in enumerate(by_suite.values()):
        ratios = sorted(cases.values())
        heights = [line + 0.12 * (number % 3 - 1) for number in range(len(ratios))]  # so that none hides
        axes.scatter(ratios, heights, c=[LOSS if ratio < 1 else WIN for ratio in ratios], s=28, alpha=0.8)
        median = statistics.median_low(ratios)
        axes.vlines(median, line - 0.3, line + 0.3, color="black")
        axes.text(1.02, line, f"median {times(median)}", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="0.3", linewidth=1, linestyle=":")
    axes.set(xscale="log", xlabel="times as fast as the fastest peer; a dot is one case, and red is a loss")
    low, high = axes.get_xlim()
    ticks = [tick for tick in (0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 50, 100) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(by_suite)), [TITLES[suite] for suite in by_suite])
    axes.invert_yaxis()
    return figure
