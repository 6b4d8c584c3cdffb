"""The generated parts of docs/study-distinct.md: heat maps, skew and the cost model."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.page import Page, rounded, short, table
from benchmarks.study.charts import agreement, colour_scale, heat_map, panels
from benchmarks.study.fit import errors, fit

STRATEGIES = ("rank", "grouped", "broadcast", "shuffle-hash")
Cells = list[dict[str, Any]]


def render(result: dict[str, Any], page: Page) -> None:
    render_local(result["local"], page)
    render_spark(result["spark"], result["most_pairs"], page)
    render_model(result["spark"], page)


def render_local(cells: Cells, page: Page) -> None:
    grid = [cell for cell in cells if cell["group"] == "grid"]
    times = {
        "seconds": [cell["seconds"]["auto"] for cell in grid],
        "ns an input byte": [per_byte(cell) for cell in grid],
    }
    figure = heat_maps(grid, times, f"Local engine, {grid[0]['rows']:,} rows a side", shared_scale=False)
    spread = [
        [name, *map(rounded, (min(each), max(each), max(each) / min(each)))] for name, each in times.items()
    ]
    pairs = [cell["pairs"] for cell in grid]
    spread.append(["pairs with equal keys", short(min(pairs)), short(max(pairs)), ""])
    page.fill(
        "local",
        page.plot("distinct-local", figure, "Local time by distinct keys in each table"),
        table(["over the grid", "least", "most", "ratio"], spread),
    )
    skewed = [
        [f"{cell['zipf']:g}", short(cell["pairs"]), rounded(cell["seconds"]["auto"]), rounded(per_byte(cell))]
        for cell in [grid[-1], *(cell for cell in cells if cell["group"] == "skew")]
    ]
    page.fill("skew", table(["Zipf exponent", "pairs with equal keys", *times], skewed))


def per_byte(cell: dict[str, Any]) -> float:
    return float(1e9 * cell["seconds"]["auto"] / cell["bytes"])


def render_spark(cells: Cells, most_pairs: int, page: Page) -> None:
    grid = [cell for cell in cells if cell["group"] == "grid"]
    times = {name: [cell["seconds"][name] for cell in grid] for name in grid[0]["seconds"]}
    figure = heat_maps(grid, times, f"Spark, {grid[0]['rows']:,} rows a side: seconds", shared_scale=True)
    others = [
        [short(cell[field]) for field in ("rows", "t1", "zipf", "pairs")]
        + ["skipped" if seconds is None else rounded(seconds) for seconds in cell["seconds"].values()]
        for cell in cells
        if cell["group"] != "grid"
    ]
    page.fill(
        "spark",
        page.plot("distinct-spark", figure, "Time of each Spark strategy by distinct keys in each table"),
        f"Hash joins were skipped above {short(most_pairs)} pairs. Seconds with skew and with fewer rows:",
        table(["rows a side", "distinct", "Zipf", "pairs", *times], others, labels=0),
    )


def heat_maps(cells: Cells, series: dict[str, list[Any]], title: str, shared_scale: bool) -> Figure:
    """One map for each series. The cells run through t2's numbers of keys for each of t1's."""
    rows, columns = (
        [short(keys) for keys in sorted({cell[side] for cell in cells})] for side in ("t1", "t2")
    )
    grids = [np.array(values, object).reshape(len(rows), -1).tolist() for values in series.values()]
    figure, all_axes = panels(len(series) // 2, 2, 10, 2 + 1.2 * len(series))
    for axes, name, grid in zip(all_axes, series, grids, strict=True):
        heat_map(axes, grid, rows, columns, colour_scale(*grids) if shared_scale else colour_scale(grid))
        axes.set(title=name, xlabel="distinct in t2", ylabel="distinct in t1")
    figure.suptitle(title)
    return figure


def render_model(cells: Cells, page: Page) -> None:
    points, rows = {}, []
    for name in (name for name in cells[0]["seconds"] if name in STRATEGIES):
        measured = [cell for cell in cells if cell["seconds"][name] is not None]
        seconds = [cell["seconds"][name] for cell in measured]
        terms = np.array([[1, 2 * cell["rows"], cell["pairs"]] for cell in measured], float)
        fitted = fit(terms, seconds)
        points[name] = terms @ fitted, seconds
        rows.append([name, *in_units(*fitted), *errors(terms @ fitted, seconds)])

    figure, [axes] = panels(1, 1, 6, 4.6)
    agreement(axes, points)
    axes.set_title("The fitted costs against each Spark run")
    header = ["strategy", "fixed, s", "ns a row", "ns a pair", "median error", "worst error"]
    page.fill(
        "model", page.plot("distinct-model", figure, "Fitted against measured seconds"), table(header, rows)
    )


def in_units(fixed: float, per_row: float, per_pair: float) -> list[str]:
    return [rounded(fixed), rounded(1e9 * per_row), rounded(1e9 * per_pair)]
