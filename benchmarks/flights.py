"""The README's example: one query on New York's flights of 2013, as written, on joincount and on DuckDB.

python -m benchmarks.flights
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import write_table

import joincount
from benchmarks import report, results
from benchmarks.contenders import cores
from benchmarks.datasets import flights_path
from benchmarks.page import Page, table
from benchmarks.process import ROOT
from benchmarks.results import Result, Timing
from benchmarks.speed import LEAST_RUNS
from benchmarks.timing import SLOW, SLOW_RUNS

QUERY = """select a.id, count(*) as in_the_air
from flights a join flights b
  on a.origin = b.origin and b.departs <= a.departs and a.departs < b.lands
group by a.id"""
QUERIES = {"from the same airport": QUERY, "from any airport": QUERY.replace("a.origin = b.origin and ", "")}


def flown() -> pa.Table:
    """The data have no time of take-off, so a flight starts at the gate and lasts for its time in the air."""
    flights = pd.read_csv(flights_path(), parse_dates=["time_hour"]).dropna(subset="air_time")
    departs = flights.time_hour + pd.to_timedelta(flights.minute + flights.dep_delay, unit="min")
    lands = departs + pd.to_timedelta(flights.air_time, unit="min")
    times = {"departs": departs.dt.tz_localize(None), "lands": lands.dt.tz_localize(None)}
    return pa.table(
        {"id": flights.index, "origin": flights.origin} | {n: t.astype("M8[us]") for n, t in times.items()}
    )


def measure(name: str, query: str, path: Path) -> Result:
    connection = duckdb.connect(config={"threads": cores(), "preserve_insertion_order": False})
    connection.read_parquet(str(path)).create_view("flights")
    ours, theirs = Timing("joincount"), Timing("DuckDB plain")
    joincount.sql(query, {"flights": path})  # untimed, for its imports
    for turn in range(LEAST_RUNS):
        answer = _timed(ours, lambda: joincount.sql(query, {"flights": path}))
        if turn < SLOW_RUNS or theirs.seconds < SLOW:
            expected = _timed(theirs, lambda: connection.sql(query).to_arrow_table())
            if answer.sort_by("id").to_pydict() != expected.sort_by("id").to_pydict():
                raise RuntimeError(f"the answers for flights {name} disagree")
    return Result(name, 2 * len(answer), path.stat().st_size, ours, as_written=theirs)


def _timed(timing: Timing, run: Callable[[], pa.Table]) -> pa.Table:
    started = time.perf_counter()
    answer = run()
    timing.runs.append(round(time.perf_counter() - started, 6))
    return answer


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        write_table(flown(), path := Path(folder, "flights.parquet"))
        for name, query in QUERIES.items():
            results.store("flights", result := measure(name, query, path))
            ratio = report.times(result.ratio_as_written or 0)
            rows.append([name, report.seconds(result.ours), report.seconds(result.as_written), ratio])
    Page(ROOT / "docs" / "speed.md").fill(
        "flights", table(["flights in the air", "joincount, s", "DuckDB as written, s", "ratio"], rows)
    )
    _, ours, theirs, _ = rows[0]
    Page(ROOT / "README.md").fill(
        "flights",
        f"On two cores, joincount takes **{ours} s**. DuckDB takes **{theirs} s** for the same query.",
    )
    print(rows)


if __name__ == "__main__":
    main()
