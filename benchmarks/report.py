"""Results as short Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context

from benchmarks import page
from benchmarks.results import Result, Results, Timing
from benchmarks.suites import SUITES, Case

Row = dict[str, str]  # by the column's heading


def markdown(suite: str, results: Results, shows_parse: bool = False) -> str:
    """One table of the cases that have peers, and one of those that are compared with each other."""
    against_peers, in_groups = [], []
    for case in SUITES[suite]:
        if result := results.cases.get(case.name):
            if case.group:
                first = next(other for other in SUITES[suite] if other.group == case.group)
                in_groups.append(_in_group(case, result, results.cases.get(first.name)))
            else:
                against_peers.append(_against_peer(case, result, shows_parse))
    return "\n\n".join(_table(rows) for rows in (against_peers, in_groups) if rows)


def machines(all_results: Iterable[Results]) -> str:
    versions: dict[str, dict[str, None]] = {}
    for results in all_results:
        found = versions.setdefault(results.machine, {})
        found |= dict.fromkeys(f"{name} {version}" for name, version in results.versions.items())
    return " ".join(f"Measured on {machine}, with {', '.join(found)}." for machine, found in versions.items())


def times(ratio: float) -> str:
    """Two digits, never rounded up: 0.999 is a loss, and reads 0.99x."""
    return f"{_two_digits(ratio, ROUND_DOWN)}x"


def _against_peer(case: Case, result: Result, shows_parse: bool) -> Row:
    peer = result.peer or next(iter(result.peers), None)
    return {
        "workload": case.name,
        "joincount, s": seconds(result.ours),
        "peak MB": _megabytes(result.ours) if case.method == "limited" else "",
        "Arrow's parse, s": seconds(result.floor) if shows_parse and case.method != "spark" else "",
        "idle mapInArrow, s": seconds(result.floor) if case.method == "spark" else "",
        "fastest peer": peer.label if peer else "",
        "peer, s": seconds(peer),
        "ratio": _ratio(result.ratio),
        "as written, s": seconds(result.as_written),
        "ratio to that": _ratio(result.ratio_as_written),
    }


def _ratio(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return times(ratio) if ratio >= 1 else f"**{times(ratio)}**"


def _in_group(case: Case, result: Result, first: Result | None) -> Row:
    row = {"workload": case.name, "joincount, s": seconds(result.ours), "speed against the first row": ""}
    if first and first is not result and first.ours.ok and result.ours.ok:
        row["speed against the first row"] = times(first.ours.seconds / result.ours.seconds)
    return row


def seconds(timing: Timing | None) -> str:
    if timing is None:
        return ""
    if timing.status == "over cap":
        return f"over {timing.cap:g}"
    return _two_digits(timing.seconds) if timing.ok else timing.status


def _megabytes(timing: Timing) -> str:
    return f"{timing.peak_bytes / 1e6:,.0f}" if timing.peak_bytes else ""


def _two_digits(number: float, rounding: str = ROUND_HALF_UP) -> str:
    return f"{Context(prec=2, rounding=rounding).create_decimal(f'{number:.9e}'):f}"


def _table(rows: list[Row]) -> str:
    header = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return page.table(header, [[row[heading] for heading in header] for row in rows])
