"""The README's summary and chart: the ratio of every stored case that has a peer."""

from __future__ import annotations

import statistics
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks import results
from benchmarks.page import Page
from benchmarks.report import times
from benchmarks.suites import SUITES

CHART = "docs/plots/headline.png"
TITLES = {
    "csv": "CSV files",
    "frames": "frames in memory",
    "parquet": "Parquet files",
    "measures": "sums, means and maxima",
    "ranges": "overlaps and concordance",
    "shapes": "odd shapes of CSV",
    "memory": "larger than memory",
    "spark": "Spark, against Spark SQL",
}
WIN, LOSS = "#3b75af", "#c5392b"

Ratios = dict[str, float]  # by the name of the case


def write(root: Path) -> None:
    by_suite: dict[str, Ratios] = {}
    machines = set()
    for suite in TITLES:
        if stored := results.load(suite):
            measured = [stored.cases[case.name] for case in SUITES[suite] if case.name in stored.cases]
            if ratios := {result.name: result.ratio for result in measured if result.ratio}:
                by_suite[suite] = ratios
                machines.add(stored.machine)
    if by_suite:
        _chart(by_suite).savefig(root / CHART, dpi=110)
        chart = f"![How many times as fast joincount is as the fastest peer, in each case]({CHART})"
        text = f"{_summary(by_suite)} Measured on {' and '.join(sorted(machines))}."
        Page(root / "README.md").fill("headline", chart, text)


def _summary(by_suite: dict[str, Ratios]) -> str:
    cases = sorted(
        (ratio, name, suite) for suite, ratios in by_suite.items() for name, ratio in ratios.items()
    )
    median = statistics.median(ratio for ratio, _, _ in cases)
    best, name, suite = cases[-1]
    text = (
        f"Over all {len(cases)} measured cases, the median ratio to the fastest peer is {times(median)}, "
        f"and the best is {times(best)} ({_named(name, suite)})."
    )
    losses = [f"{_named(name, suite)} ({times(ratio)})" for ratio, name, suite in cases if ratio < 1]
    if not losses:
        return f"{text} joincount loses none."
    return f"{text} joincount loses {len(losses)}: {', '.join(losses)}."


def _named(case: str, suite: str) -> str:
    return f"`{case}`" + {"spark": " on Spark", "parquet": " from Parquet"}.get(suite, "")


def _chart(by_suite: dict[str, Ratios]) -> Figure:
    """A line for each suite and a dot for each case, so that more cases make it no larger."""
    figure = Figure(figsize=(8, 1 + 0.45 * len(by_suite)), layout="constrained")
    axes = figure.subplots()
    for line, cases in enumerate(by_suite.values()):
        ratios = sorted(cases.values())
        heights = [line + 0.12 * (number % 3 - 1) for number in range(len(ratios))]  # so that none hides
        axes.scatter(ratios, heights, c=[LOSS if ratio < 1 else WIN for ratio in ratios], s=28, alpha=0.8)
        median = statistics.median(ratios)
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
