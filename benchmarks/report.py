"""Results as short Markdown tables."""

from __future__ import annotations

from decimal import ROUND_DOWN, ROUND_HALF_UP, Context

from benchmarks import page
from benchmarks.results import Result, Results, Timing
from benchmarks.suites import SUITES, Case

Row = dict[str, str]  # by the column's heading


def markdown(suite: str, results: Results) -> str:
    """One table of the cases that have peers, and one of those that are compared with each other."""
    against_peers, in_groups = [], []
    for case in SUITES[suite]:
        if result := results.cases.get(case.name):
            if case.group:
                first = next(other for other in SUITES[suite] if other.group == case.group)
                in_groups.append(_in_group(case, result, results.cases.get(first.name)))
            else:
                against_peers.append(_against_peer(case, result))
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    caption = f"<sub>`python -m benchmarks.speed --suite {suite}` on {results.machine}; {versions}.</sub>"
    return "\n\n".join([*(_table(rows) for rows in (against_peers, in_groups) if rows), caption])


def times(ratio: float) -> str:
    """Two digits, never rounded up: 0.999 is a loss, and reads 0.99x."""
    return f"{_two_digits(ratio, ROUND_DOWN)}x"


def _against_peer(case: Case, result: Result) -> Row:
    peer = result.peer or next(iter(result.peers), None)
    row = {"workload": case.name, "joincount, s": _seconds(result.ours)}
    if case.method == "limited":
        row["peak MB"] = _megabytes(result.ours)
    row["Arrow's parse, s"] = _seconds(result.parse)
    row["fastest peer"] = peer.label if peer else ""
    row["peer, s"] = _seconds(peer)
    row["ratio"] = ""
    if result.ratio:
        row["ratio"] = times(result.ratio) if result.ratio >= 1 else f"**{times(result.ratio)}**"
    return row


def _in_group(case: Case, result: Result, first: Result | None) -> Row:
    ours = result.ours
    row = {"workload": case.name, "joincount, s": _seconds(ours), "ns a byte": "", "peak MB": ""}
    if ours.ok and case.engine == "joincount" and not case.frames:
        row["ns a byte"] = _two_digits(ours.seconds * 1e9 / result.input_bytes)
        row["peak MB"] = _megabytes(ours)
    row["compared with"] = row["ratio"] = ""
    if first and first is not result and first.ours.ok and ours.ok:
        row["compared with"], row["ratio"] = first.name, times(first.ours.seconds / ours.seconds)
    return row


def _seconds(timing: Timing | None) -> str:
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
