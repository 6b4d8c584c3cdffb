"""What a finished run tells besides its answer: notes, --stats and --json."""

import sys
from typing import Any

from joincount.engines import Engine, Job, Reduced
from joincount.options.declared import Options
from joincount.running import resources
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import printable
from joincount_udfs.model.report import Report


def facts(engine: Engine[Any], job: Job, report: Report, reduced: Reduced[Any]) -> dict[str, Any]:
    tables, run = dict(zip(TABLES, report.tables, strict=True)), engine.run
    wall = sum(phase.wall_seconds for phase in run.phases)
    cpu = sum(phase.cpu_seconds for phase in run.phases) + report.cpu_seconds
    return {
        "count": reduced.partial.join_size if reduced.partial else None,
        "rows_read": {name: seen.rows for name, seen in tables.items()},
        "rows_skipped": {name: seen.skipped for name, seen in tables.items()},
        "bytes_read": sum(file.size for table in job.tables for file in table.files),
        "engine": engine.name,
        "strategy": job.strategy.name,
        "workers": engine.workers,
        "wall_seconds": wall,
        "cpu_seconds": cpu,
        "peak_memory_bytes": resources.peak_memory(),
        "spilled_bytes": reduced.spilled_bytes,
        "phases": [phase._asdict() for phase in run.phases],
    }


def tell(found: dict[str, Any], options: Options) -> None:
    lines = []
    if any(found["rows_skipped"].values()):
        counts = [
            f"1 row of {name}" if rows == 1 else f"{rows:,} rows of {name}"
            for name, rows in found["rows_skipped"].items()
            if rows
        ]
        lines.append(f"joincount: skipped {' and '.join(counts)} with a null, which matches nothing")
    if options.stats:
        lines += _stats(found)
    if lines and sys.stderr:  # without one, print would write to standard output
        print(printable("\n".join(lines)), file=sys.stderr)


def _stats(found: dict[str, Any]) -> list[str]:
    def row(name: str, times: dict[str, Any]) -> str:
        wall, cpu = times["wall_seconds"], times["cpu_seconds"]
        return f"{name:<12}{wall:>9.3f}{cpu:>9.3f}{cpu / max(wall, 1e-9):>7.1f}"

    wall, rows = max(found["wall_seconds"], 1e-9), sum(found["rows_read"].values())
    megabytes = found["bytes_read"] / 1e6
    lines = [f"{'phase':<12}{'wall s':>9}{'CPU s':>9}{'cores':>7}"]
    lines += [row(phase["name"], phase) for phase in found["phases"]] + [row("total", found)]
    lines += [
        f"{found['engine']} engine, strategy {found['strategy']}, {found['workers']} at a time",
        f"read {rows:,} rows ({rows / wall:,.0f} a second) "
        f"and {megabytes:,.1f} MB ({megabytes / wall:,.1f} MB a second)",
        f"peak memory {found['peak_memory_bytes'] / 1e6:,.0f} MB; "
        f"spilled {found['spilled_bytes'] / 1e6:,.0f} MB",
    ]
    if found["engine"] != "local":
        added = "" if found["engine"] == "spark" else "; the total CPU adds the workers' scans"
        lines.append(f"phases and memory are the driver's{added}")
    return lines
