"""The two kinds of chart that several studies draw."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.page import rounded

Grid = Sequence[Sequence[float | None]]


def panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def colour_scale(*grids: Grid) -> LogNorm:
    """One scale for all the grids. It spans at least a factor of ten, so that noise looks flat."""
    values = [value for grid in grids for row in grid for value in row if value is not None]
    return LogNorm(min(values), max(*values, 10 * min(values)))


def heat_map(axes: Axes, grid: Grid, rows: Sequence[str], columns: Sequence[str], scale: LogNorm) -> None:
    axes.set_facecolor("0.88")
    axes.imshow(np.array(grid, dtype=float), norm=scale, cmap="YlOrRd", aspect="auto")
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    for y, row in enumerate(grid):
        for x, value in enumerate(row):
            colour = "0.4" if value is None else "white" if scale(value) > 0.6 else "black"
            label = "skipped" if value is None else rounded(value)
            axes.text(x, y, label, ha="center", va="center", fontsize=9, color=colour)


def agreement(axes: Axes, series: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> None:
    """Plot each series' (predicted, measured) seconds around the line on which the two are equal."""
    for (name, (predicted, measured)), marker in zip(series.items(), "os^Dv", strict=False):
        axes.loglog(predicted, measured, marker, alpha=0.7, label=name)
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    axes.plot([min(ends), max(ends)], [min(ends), max(ends)], color="0.6", linewidth=1, zorder=0)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="predicted seconds", ylabel="measured seconds")
    axes.legend()
