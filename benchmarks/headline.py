"""The README's chart: the main ratios, from the stored results."""

from __future__ import annotations

from matplotlib.figure import Figure

from benchmarks import report, results
from benchmarks.page import Page
from benchmarks.process import ROOT

CHART = "docs/plots/headline.png"
PANELS = {
    "One machine, against the fastest query on five engines": (
        "local",
        ["small", "few-keys", "large", "skewed", "one-key", "unique", "wide", "events"],
    ),
    "Spark, against the faster Spark SQL query": (
        "spark",
        ["small/csv", "few-keys/csv", "large/csv", "few-keys/dataframes", "large/dataframes"],
    ),
}


def write() -> None:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    machine, spans = "", []
    for axes, (title, (suite, names)) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        if not (stored := results.load(suite)) or not set(names) <= stored.cases.keys():
            return
        machine, ratios, labels = stored.machine, [], []
        for result in (stored.cases[name] for name in names):
            peer = report.strongest(result)
            assert peer
            ratios.append((peer.cap or peer.seconds) / result.ours.seconds)
            labels.append(f"{'over ' if peer.cap else ''}{ratios[-1]:.1f}x ({result.ours.seconds:.2g} s)")
        spans.append(f"{min(ratios):.1f} to {max(ratios):.1f}")
        axes.bar_label(axes.barh(names, ratios, color="#3b75af"), labels, padding=3, fontsize=9)
        axes.axvline(1, color="0.3", linewidth=1, linestyle=":")
        axes.invert_yaxis()
        axes.set(title=title, xlabel="times as fast (and joincount's seconds)", xlim=(0, max(ratios) * 1.4))
        axes.title.set_fontsize(10)
    figure.savefig(ROOT / CHART, dpi=110)
    chart = f"![How many times as fast joincount is, on each workload]({CHART})"
    summary = "joincount is {} times as fast on one machine, and {} times as fast on Spark.".format(*spans)
    Page(ROOT / "README.md").fill("headline", chart, f"{summary} Measured on {machine}.")
