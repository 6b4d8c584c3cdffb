"""The generated parts of docs/study-approaches.md."""

from typing import Any

from benchmarks.page import Page, rounded, short, table
from benchmarks.study.charts import colour_scale, heat_map, panels


def render(result: dict[str, Any], page: Page) -> None:
    workloads = result["workloads"]
    names = list(next(iter(workloads.values()))["runs"])

    def grid(field: str, factor: float) -> list[list[float | None]]:
        runs = [[workload["runs"][name] for workload in workloads.values()] for name in names]
        return [[run and run[field] * factor for run in row] for row in runs]

    header = ["workload", "fastest", "t1 rows", "t2 rows", "keys", "values of b", "Zipf", "equal-key pairs"]
    fields = "t1_rows", "t2_rows", "keys", "values", "zipf", "pairs"
    rows = [
        [name, fastest(workload["runs"]), *(short(workload[field]) for field in fields)]
        for name, workload in workloads.items()
    ]
    page.fill("workloads", table(header, rows, labels=2))

    milliseconds = grid("seconds", 1e3)
    figure, [axes] = panels(1, 1, 9.5, 5.5)
    heat_map(axes, milliseconds, names, list(workloads), colour_scale(milliseconds))
    axes.set_title("Milliseconds on one thread, tables already in memory")
    limits = [f"{name} above {short(limit)} {unit}" for name, (limit, unit) in result["limits"].items()]
    page.fill(
        "times",
        page.plot("approaches", figure, "Time of each approach on each workload"),
        f"Skipped as hopeless, from the work counted beforehand: {'; '.join(limits)}.",
    )

    megabytes = [
        [name, *("skipped" if size is None else rounded(size) for size in row)]
        for name, row in zip(names, grid("peak_bytes", 1e-6), strict=True)
    ]
    page.fill("memory", table(["MB", *workloads], megabytes))


def fastest(runs: dict[str, Any]) -> str:
    return min((name for name in runs if runs[name]), key=lambda name: runs[name]["seconds"])
