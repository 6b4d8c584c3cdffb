"""Time joincount against other engines, check that the answers agree, and print the ratios.

A race picks the fastest peer, which then takes turns with joincount in warm processes. docs/speed.md has the
method. Full runs at scale 1 are stored in benchmarks/results. Needs Linux.
"""

from __future__ import annotations

import argparse
import math
import signal
import sys
from contextlib import closing
from itertools import groupby
from pathlib import Path

from benchmarks import headline, report, results
from benchmarks.measure import Bench
from benchmarks.page import Page
from benchmarks.process import ROOT
from benchmarks.suites import SUITES, Case

LEAST_RUNS = 5  # for a result to be stored


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if not (0 < args.scale < math.inf and args.repeat > 0):
        parser.error("--scale and --repeat must be above 0")
    suites = {suite: SUITES[suite] for suite in args.suite or SUITES}
    if args.report:
        _write_pages()
        return 0
    if args.only:
        known = {name for cases in suites.values() for case in cases for name in _names(case)}
        if unknown := set(args.only) - known:
            parser.error(f"no workload {', '.join(sorted(unknown))}; there are {', '.join(sorted(known))}")
        suites = {suite: [c for c in cases if _names(c) & set(args.only)] for suite, cases in suites.items()}

    problems = []
    for suite, cases in suites.items():
        if cases:
            bench = Bench(
                args.data.resolve(), args.scale, args.repeat, args.ours_only, args.every_peer, args.strategies
            )
            with closing(bench):
                problems += _run_suite(suite, cases, bench)
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


def _names(case: Case) -> set[str]:
    return {case.name, case.workload.name}


def _run_suite(suite: str, cases: list[Case], bench: Bench) -> list[str]:
    """Print the suite's tables and return what went wrong. Each case is stored as soon as it is done."""
    measured, stored = results.fresh(), results.load(suite)
    if stored and stored.versions.get("polars") != measured.versions.get("polars"):
        stored = None  # its checksums come from another version's hash
    keep = bench.scale == 1 and bench.repeat >= LEAST_RUNS and not bench.ours_only
    problems = []
    for _, grouped in groupby(cases, key=lambda case: case.group or case.name):
        group = list(grouped)
        print(f"{suite}: {', '.join(case.name for case in group)}", file=sys.stderr)
        for case, result in zip(group, bench.measure(group, stored.cases if stored else {}), strict=True):
            where = f"{suite}, {case.name}"
            if not result.agrees():
                problems.append(f"{where}: the answers disagree: {result.answers()}")
                continue
            measured.cases[case.name] = result
            if not result.ours.ok or any(timing.status == "failed" for timing in result.strategies):
                problems.append(f"{where}: joincount gave no answer")
            elif keep:
                results.store(suite, result)
            if case.method != "limited":  # there, running out of memory is a result
                others = filter(None, [result.floor, result.as_written, *result.peers])
                problems += [f"{where}: {other.label} failed" for other in others if other.status == "failed"]
    note = "Peer times, where shown, are from the stored run.\n\n" if bench.ours_only else ""
    print(f"## {suite}\n\n{note}{report.markdown(suite, measured, shows_parse=True)}\n", flush=True)
    return problems


def _write_pages() -> None:
    page = Page(ROOT / "docs" / "speed.md")
    stored = {suite: found for suite in SUITES if (found := results.load(suite))}
    for suite, found in stored.items():
        page.fill(suite, report.markdown(suite, found))
    page.fill("machine", report.machines(stored.values()))
    headline.write(ROOT, stored)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", action="extend", choices=list(SUITES), help="default: all")
    add("--only", nargs="+", action="extend", metavar="WORKLOAD", help="such as large, or ids/per-row/pandas")
    add("--scale", type=float, default=1.0, help="multiply the row counts; stores nothing unless 1")
    add("--repeat", type=int, default=LEAST_RUNS, help="timed runs; stores nothing if under %(default)s")
    add("--ours-only", action="store_true", help="skip the peers and show their stored times; stores nothing")
    add("--every-peer", action="store_true", help="also race the forms that are not expected to come close")
    add("--strategies", action="store_true", help="on Spark, also time each forced strategy once")
    add("--data", type=Path, default=ROOT / "benchmarks" / "data", metavar="DIR", help="where data is cached")
    add("--report", action="store_true", help="run nothing; copy the stored results into the docs")
    return parser


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that the children are stopped
    sys.exit(main())
