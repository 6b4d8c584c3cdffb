"""The generated parts of docs/study-distinct.md that explain the original's table."""

from itertools import product
from typing import Any

import numpy as np

from benchmarks.page import Page, rounded, short, table
from benchmarks.study.charts import colour_scale, heat_map, panels
from benchmarks.study.fit import errors, fit
from benchmarks.study.slots import PUBLISHED_SECONDS, T1_DISTINCT, T2_DISTINCT, original_terms

CELLS = list(product(T1_DISTINCT, T2_DISTINCT))
SHAPE = len(T1_DISTINCT), len(T2_DISTINCT)
CONSTANTS = [
    "ns a comparison",
    "ns a pair, mixed slot",
    "ns a pair, one-key slot",
    "median error",
    "worst error",
]


def render(result: dict[str, Any], page: Page) -> None:
    render_original(page)
    render_ours(result, page)


def render_original(page: Page) -> None:
    terms = np.array([original_terms(*cell) for cell in CELLS], float)
    seconds = np.ravel(PUBLISHED_SECONDS)
    fitted = (terms @ fit(terms, seconds)).reshape(SHAPE)
    rows = [
        [f"{keys:,}", *(f"{real:.1f} ({model:.1f})" for real, model in zip(*row, strict=True))]
        for keys, *row in zip(T1_DISTINCT, PUBLISHED_SECONDS, fitted, strict=True)
    ]
    models = [
        ["comparisons alone", *constants(terms * [1, 0, 0], seconds)],
        ["all three terms", *constants(terms, seconds)],
    ]
    page.fill(
        "original",
        table(["distinct in t1", *(f"t2: {keys:,}" for keys in T2_DISTINCT)], rows),
        table(["model", *CONSTANTS], models),
    )


def render_ours(result: dict[str, Any], page: Page) -> None:
    by_cell = {(cell["t1"], cell["t2"]): cell for cell in result["cells"]}
    terms = np.array([by_cell[cell]["terms"] for cell in CELLS], float)
    loops = result["cells"][0]["seconds"]
    seconds = {loop: np.array([by_cell[cell]["seconds"][loop] for cell in CELLS]) for loop in loops}
    grids = {loop: (1e3 * times).reshape(SHAPE).tolist() for loop, times in seconds.items()}

    figure, all_axes = panels(1, len(grids), 11, 3.8)
    labels = [short(keys) for keys in T1_DISTINCT], [short(keys) for keys in T2_DISTINCT]
    for axes, (loop, grid) in zip(all_axes, grids.items(), strict=True):
        heat_map(axes, grid, *labels, colour_scale(*grids.values()))
        axes.set(title=loop, xlabel="distinct in t2", ylabel="distinct in t1")
    figure.suptitle(f"Milliseconds to match {result['t1_rows']:,} rows against {result['t2_rows']:,}")
    page.fill(
        "slots",
        page.plot("slots", figure, "Three versions of the slot hash on the original's grid"),
        table(["loop", *CONSTANTS], [[loop, *constants(terms, times)] for loop, times in seconds.items()]),
    )


def constants(terms: Any, seconds: Any) -> list[str]:
    fitted = fit(terms, seconds)
    return [*(rounded(1e9 * constant) for constant in fitted), *errors(terms @ fitted, seconds)]
