"""Time joincount against other engines, check that the answers agree, and print the ratios.

Peers are raced: once one has finished, each later one gets a single run, capped a little above the best
time so far, and is repeated only if it comes close. Plain joins that would visit more than 10,000 pairs a
row are not run, except on Spark. Full runs at scale 1 are stored in benchmarks/results. Needs Linux.
"""

from __future__ import annotations

import argparse
import math
import signal
import sys
from contextlib import closing
from pathlib import Path

from benchmarks import headline, report, results
from benchmarks.measure import Bench
from benchmarks.page import Page
from benchmarks.process import ROOT
from benchmarks.suites import SUITES, Case

PAGE = Page(ROOT / "docs" / "speed.md")


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if not (0 < args.scale < math.inf and args.repeat > 0):
        parser.error("--scale and --repeat must be above 0")
    suites = {suite: SUITES[suite] for suite in args.suite or SUITES}
    if args.report:
        return _write_page(list(suites))
    if args.only:
        known = {name for cases in suites.values() for case in cases for name in _names(case)}
        if unknown := set(args.only) - known:
            parser.error(f"no workload {', '.join(sorted(unknown))}; there are {', '.join(sorted(known))}")
        suites = {suite: [c for c in cases if _names(c) & set(args.only)] for suite, cases in suites.items()}

    problems = []
    for suite, cases in suites.items():
        if cases:
            with closing(Bench(args.data.resolve(), args.scale, args.repeat, args.ours_only)) as bench:
                problems += _run_suite(suite, cases, bench)
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


def _names(case: Case) -> set[str]:
    return {case.name, case.workload.name}


def _run_suite(suite: str, cases: list[Case], bench: Bench) -> list[str]:
    """Print the suite's tables and return what went wrong. Each case is stored as soon as it is done."""
    measured, stored = results.fresh(), results.load(suite)
    problems = []
    for case in cases:
        print(f"{suite}: {case.name}", file=sys.stderr)
        result = bench.measure(case, stored.cases.get(case.name) if stored else None)
        if len(set(result.answers().values())) > 1:
            problems.append(f"{suite}, {case.name}: the answers disagree: {result.answers()}")
            continue
        measured.cases[case.name] = result
        if not result.ours.ok or any(timing.status == "failed" for timing in result.strategies):
            problems.append(f"{suite}, {case.name}: joincount gave no answer")
        elif bench.scale == 1 and not bench.ours_only:
            results.store(suite, result)
    note = "Peer times, where shown, are from the stored run.\n\n" if bench.ours_only else ""
    print(f"## {suite}\n\n{note}{report.markdown(suite, measured)}\n", flush=True)
    return problems


def _write_page(suites: list[str]) -> int:
    for suite in suites:
        if stored := results.load(suite):
            PAGE.fill(suite, report.markdown(suite, stored))
        else:
            print(f"{suite}: no stored results", file=sys.stderr)
    headline.write()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", action="extend", choices=list(SUITES), help="default: all")
    add("--only", nargs="+", action="extend", metavar="WORKLOAD", help="such as large, or events/per-row")
    add("--scale", type=float, default=1.0, help="multiply the row counts; stores nothing unless 1")
    add("--repeat", type=int, default=3, help="runs to take the median of (default: %(default)s)")
    add("--ours-only", action="store_true", help="skip the peers and show their stored times; stores nothing")
    add("--data", type=Path, default=ROOT / "benchmarks" / "data", metavar="DIR", help="where data is cached")
    add("--report", action="store_true", help="run nothing; copy the stored results into the docs")
    return parser


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that the children are stopped
    sys.exit(main())
