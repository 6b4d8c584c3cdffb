"""Measure what a run takes from the machine, how it scales, and how far it is from the floors."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.contenders import cores
from benchmarks.study import floors
from benchmarks.study.counting import packed_sort
from benchmarks.study.files import write_tables
from benchmarks.study.sampler import watch
from benchmarks.study.services import engine_options
from benchmarks.study.tables import scaled
from benchmarks.study.timing import check

ROWS = 20_000_000
ENGINES = "local", "spark", "dask", "celery"


def measure(scale: float) -> dict[str, Any]:
    rows = scaled(ROWS, scale)
    by_rows = []
    for size in scaled(rows, 0.01), scaled(rows, 0.1), scaled(rows, 0.3):
        with tempfile.TemporaryDirectory() as folder:
            by_rows.append({"rows": size, **typical_run(folder, prepare(folder, size))})
    with tempfile.TemporaryDirectory() as folder:
        expected = prepare(folder, rows)
        paths = sorted(Path(folder).glob("*.csv"))
        threads = sorted({cores(), *(2**power for power in range(cores().bit_length()))})
        by_threads = [{"threads": n, **typical_run(folder, expected, "--threads", str(n))} for n in threads]
        return {
            "rows": rows,
            "keys": scaled(rows, 0.01),
            "bytes": sum(path.stat().st_size for path in paths),
            "floors": floors.measure(paths),
            "by_threads": by_threads,
            "by_rows": [*by_rows, {"rows": rows, **by_threads[-1]}],
            "engines": {engine: trace(engine, folder, expected) for engine in ENGINES},
        }


def prepare(folder: str, rows: int) -> int:
    t1, t2 = write_tables(Path(folder), rows, scaled(rows, 0.01))
    return packed_sort(t1.rows, t2.rows)


def trace(engine: str, folder: str, expected: int) -> dict[str, Any]:
    with engine_options(engine) as options:
        if "--address" in options:
            run(folder, expected, options)  # workers outlive a run, so show them warm
        return watched_run(folder, expected, options)


def typical_run(folder: str, expected: int, *options: str) -> dict[str, float]:
    """Memory from a watched local run; times from three unwatched ones, since the sampler takes CPU too."""
    peak = max(watched_run(folder, expected, options)["samples"]["resident_bytes"])
    in_phases, whole = [], []
    for _ in range(3):
        started = time.perf_counter()
        phases = run(folder, expected, options)
        whole.append(time.perf_counter() - started)
        in_phases.append(sum(phase["wall_seconds"] for phase in phases))
    return {"seconds": median(in_phases), "process_seconds": median(whole), "peak_bytes": peak}


def run(
    folder: str,
    expected: int,
    options: Sequence[str],
    meanwhile: Callable[[subprocess.Popen[bytes]], object] = subprocess.Popen.wait,
) -> list[dict[str, Any]]:
    """Run `joincount count` as a process, check its answer, and return its phases."""
    program = Path(sys.executable).with_name("joincount")
    command = [str(program), "count", folder, "--json", "--timeout", "300", *options]
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=output, stderr=log, env=environment) as process:
            meanwhile(process)
        output.seek(0)
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
        report = json.load(output)
    check(report["count"], expected, command)
    return list(report["phases"])


def watched_run(folder: str, expected: int, options: Sequence[str]) -> dict[str, Any]:
    """A run's phases and samples, with times and totals counted from its launch."""
    [before] = samples = watch(lambda: False)
    reported = run(folder, expected, options, lambda job: samples.extend(watch(lambda: job.poll() is None)))
    columns = dict(zip(before._fields, map(list, zip(*samples, strict=True)), strict=True))
    for total in "time", "cpu_seconds", "read_bytes", "written_bytes":
        columns[total] = [round(value - getattr(before, total), 3) for value in columns[total]]
    phases = [
        {"name": phase["name"], "start": phase["started"] - before.time, "seconds": phase["wall_seconds"]}
        for phase in reported
    ]
    return {"phases": phases, "samples": columns}
