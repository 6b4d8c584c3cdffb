"""The generated parts of docs/study-resources.md."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.page import Page, rounded, short, table
from benchmarks.study.charts import panels

Run = dict[str, Any]


def render(result: dict[str, Any], page: Page) -> None:
    engines = result["engines"]
    page.fill(
        "timeline",
        f"{result['rows']:,} rows a side, {result['keys']:,} keys, {result['bytes'] / 1e6:,.0f} MB of CSV.",
        page.plot("resources", timeline(engines, result["machine"]["cores"]), "Resource use over time"),
    )
    rows = []
    for engine, run in engines.items():
        phases = [(each["name"], each["start"], each["start"] + each["seconds"]) for each in run["phases"]]
        spans = [("start-up", 0, phases[0][1]), *phases, ("**whole command**", 0, run["samples"]["time"][-1])]
        rows += [[engine, name, *usage(run["samples"], start, end)] for name, start, end in spans]
    header = ["engine", "phase", "seconds", "cores busy", "peak MB", "read MB", "written MB", "processes"]
    page.fill("phases", table(header, rows, labels=2))
    render_scaling(result["by_threads"], result["by_rows"], page)
    render_floors(result, page)


def usage(samples: dict[str, list[float]], start: float, end: float) -> list[str]:
    times = np.array(samples["time"])

    def grown(total: str) -> float:
        return float(np.ptp(np.interp([start, end], times, samples[total])))

    def peak(level: str) -> float:
        moments = [start, *times[(times > start) & (times < end)], end]
        return float(np.interp(moments, times, samples[level]).max())

    sampled = end - start >= 0.1  # the kernel counts CPU time in hundredths of a second
    sizes = peak("resident_bytes"), grown("read_bytes"), grown("written_bytes")
    return [
        rounded(end - start),
        f"{grown('cpu_seconds') / (end - start):.1f}" if sampled else "",
        *(f"{size / 1e6:,.0f}" for size in sizes),
        f"{peak('processes'):.0f}",
    ]


def timeline(engines: dict[str, Run], cores: int) -> Figure:
    names = dict.fromkeys(phase["name"] for run in engines.values() for phase in run["phases"])
    colours = {name: f"C{number}" for number, name in enumerate(names)}
    figure, all_axes = panels(3, len(engines), 12, 7)
    for column, (engine, run) in enumerate(engines.items()):
        cpu, memory, io = stack = all_axes[column :: len(engines)]
        draw(run["samples"], cpu, memory, io)
        cpu.set(title=engine, ylim=(0, cores * 1.15))
        for axes in stack:
            axes.set_xlim(0, run["samples"]["time"][-1])
            axes.set_ylim(bottom=0)
            for phase in run["phases"]:
                end = phase["start"] + phase["seconds"]
                axes.axvspan(phase["start"], end, color=colours[phase["name"]], alpha=0.25, linewidth=0)
    labels = "cores busy", "resident MB", "MB so far"
    for axes, label in zip(all_axes[:: len(engines)], labels, strict=True):
        axes.set_ylabel(label)
    keys = [Patch(color=colour, alpha=0.25, label=name) for name, colour in colours.items()]
    figure.legend(handles=[*keys, *all_axes[-1].get_lines()], loc="outside upper center", ncols=8)
    return figure


def draw(samples: dict[str, list[float]], cpu: Axes, memory: Axes, io: Axes) -> None:
    times = samples["time"]
    steps = np.linspace(0, times[-1], int(np.clip(times[-1] / 0.1, 2, 60)))
    busy = np.diff(np.interp(steps, times, samples["cpu_seconds"])) / np.diff(steps)
    cpu.stairs(busy, steps, baseline=None, color="black", linewidth=1.5)
    memory.plot(times, np.divide(samples["resident_bytes"], 1e6), "k")
    io.plot(times, np.divide(samples["read_bytes"], 1e6), "k", label="read")
    io.plot(times, np.divide(samples["written_bytes"], 1e6), "k:", label="written")
    io.set_xlabel("seconds since launch")


def render_scaling(by_threads: list[Run], by_rows: list[Run], page: Page) -> None:
    def common(run: Run) -> list[str]:
        return [rounded(run["seconds"]), rounded(run["process_seconds"]), f"{run['peak_bytes'] / 1e6:,.0f}"]

    header = ["seconds in phases", "whole command", "peak MB"]
    one = by_threads[0]["seconds"]
    threads = [[str(run["threads"]), *common(run), f"{one / run['seconds']:.2f}"] for run in by_threads]
    rows = [
        [short(run["rows"]), *common(run), rounded(1e9 * run["seconds"] / (2 * run["rows"]))]
        for run in by_rows
    ]
    page.fill(
        "scaling",
        table(["threads", *header, "speed-up"], threads),
        table(["rows a side", *header, "ns a row"], rows),
    )


def render_floors(result: dict[str, Any], page: Page) -> None:
    reading, parsing = result["floors"].values()
    times = {**result["floors"], "count, local engine": result["by_threads"][-1]["seconds"]}
    rows = [
        [name, rounded(seconds), rounded(result["bytes"] / 1e6 / seconds)]
        + [f"{seconds / floor:.2f}" for floor in (reading, parsing)]
        for name, seconds in times.items()
    ]
    page.fill("floors", table(["work", "seconds", "MB/s", "times reading", "times parsing"], rows))
