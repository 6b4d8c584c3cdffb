"""Results as Markdown tables, each figure beside its target."""

from __future__ import annotations

from collections.abc import Iterable

from benchmarks.results import Result, Results, Timing, fastest
from benchmarks.suites import MEMORY_LIMIT_MB, SUITES

NEAR_FLOOR = 1.25
LARGE_PEAK_MB = 600
SCHEDULER_TARGETS = {"large/dask": 2, "large/celery": 3}

Row = list[str]
Cases = dict[str, Result]


def markdown(suite: str, results: Results) -> str:
    cases = {case.name: results.cases[case.name] for case in SUITES[suite] if case.name in results.cases}
    targets = {case.name: case.target for case in SUITES[suite]}
    if suite == "spark":
        tables = [_ratios(cases, targets), _every_peer(cases), _strategies(cases)]
    elif suite in ("local", "questions", "shapes"):
        tables = [_ratios(cases, targets), _resources(cases), _every_peer(cases)]
        tables.append(_checks(_large_peak(cases)))
    else:
        checks = {"scaling": _scaling, "schedulers": _schedulers, "memory": _memory}[suite]
        finished = {name: result for name, result in cases.items() if result.ours.ok}
        tables = [_rates(cases), _every_peer(cases), _checks(checks(finished))]
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    caption = f"`python -m benchmarks.speed --suite {suite}` on {results.machine}; {versions}."
    return "\n\n".join([*filter(None, tables), caption])


def _ratios(cases: Cases, targets: dict[str, float]) -> str:
    rows = []
    for name, result in cases.items():
        peer = strongest(result)
        against = [peer.label, _time(peer)] if peer else ["", ""]
        ratio, verdict = _judge(result, peer, targets[name])
        rows.append(
            [name, _time(result.ours), _time(result.floor), *against, ratio, f"{targets[name]:g}x", verdict]
        )
    return _table(
        [
            "workload",
            "joincount, s",
            "Arrow parse, s",
            "fastest peer",
            "peer, s",
            "ratio",
            "target",
            "verdict",
        ],
        rows,
    )


def strongest(result: Result) -> Timing | None:
    """The fastest peer or, if none finished, the one with the lowest cap."""
    capped = [peer for peer in result.peers if peer.cap]
    return fastest(result.peers) or min(capped, key=lambda peer: peer.cap or 0, default=None)


def _judge(result: Result, peer: Timing | None, target: float) -> tuple[str, str]:
    if not (peer and result.ours.ok):
        return "", ""
    ours = result.ours.seconds
    if peer.cap:
        return f"over {peer.cap / ours:.2f}x", "met" if peer.cap / ours >= target else "unknown"
    ratio = peer.seconds / ours
    if ratio < target and result.floor and result.floor.ok:
        floor = result.floor.seconds
        if peer.seconds / floor < target:  # parsing alone puts the target out of reach
            return f"{ratio:.2f}x", f"{_met(ours <= NEAR_FLOOR * floor)} ({ours / floor:.2f}x the parse)"
    return f"{ratio:.2f}x", _met(ratio >= target)


def _resources(cases: Cases) -> str:
    def cells(timing: Timing | None) -> Row:
        if not (timing and timing.peak_bytes):
            return ["", "", ""]
        return [f"{timing.start:.2f}", f"{timing.to_first_answer:.2f}", _megabytes(timing)]

    header = ["start, s", "launch to answer, s", "peak MB"]
    return _table(
        ["workload", *header, *(f"fastest peer's {title}" for title in header)],
        [[name, *cells(r.ours), *cells(fastest(r.peers))] for name, r in cases.items() if r.ours.peak_bytes],
    )


def _every_peer(cases: Cases) -> str:
    labels = sorted({peer.label for result in cases.values() for peer in result.peers})
    times = {name: {peer.label: _time(peer) for peer in result.peers} for name, result in cases.items()}
    rows = [[name, *(found.get(label, "") for label in labels)] for name, found in times.items() if found]
    return _table(["seconds", *labels], rows)


def _strategies(cases: Cases) -> str:
    rows, names = [], []
    for name, result in cases.items():
        if result.strategies:
            names = [timing.label.split()[-1] for timing in result.strategies]
            best = fastest(result.strategies)
            ratio = result.ours.seconds / best.seconds if best else 0.0
            times = map(_time, [result.ours, *result.strategies])
            rows.append([name, *times, f"{ratio:.2f}x" if best else "under 1x", "1.25x", _met(ratio <= 1.25)])
    return _table(["seconds", "auto", *names, "auto over the best", "at most", "verdict"], rows)


def _rates(cases: Cases) -> str:
    rows = []
    for name, result in cases.items():
        ours = result.ours
        rates = [
            f"{ours.seconds * 1e9 / n:.2f}" if ours.ok else "" for n in (result.rows, result.input_bytes)
        ]
        start = f"{ours.start:.2f}" if ours.start else ""
        rows.append([name, f"{result.rows // 2:,}", _time(ours), *rates, start, _megabytes(ours)])
    return _table(
        ["workload", "rows a side", "joincount, s", "ns a row", "ns a byte", "start, s", "peak MB"], rows
    )


def _large_peak(cases: Cases) -> Iterable[Row]:
    if "large" in cases and (peak := cases["large"].ours.peak_bytes):
        yield _at_most("peak memory on large", peak / 1e6, LARGE_PEAK_MB, " MB")


def _scaling(cases: Cases) -> Iterable[Row]:
    per_byte = [r.ours.seconds / r.input_bytes for name, r in cases.items() if name.startswith("distinct-")]
    if len(per_byte) > 1:
        yield _at_most("time a byte over distinct values, worst to best", max(per_byte) / min(per_byte), 1.5)
    if two := cases.get("large/2-threads"):
        if one := cases.get("large/1-thread"):
            gain = one.ours.seconds / two.ours.seconds
            yield ["two threads against one", f"{gain:.2f}x", "at least 1.7x", _met(gain >= 1.7)]
        if tenth := cases.get("tenth-of-large"):
            yield _at_most("time for ten times the rows", two.ours.seconds / tenth.ours.seconds, 12)


def _schedulers(cases: Cases) -> Iterable[Row]:
    for name, limit in SCHEDULER_TARGETS.items():
        if name in cases and "large/local" in cases:
            ratio = cases[name].ours.seconds / cases["large/local"].ours.seconds
            yield _at_most(f"{cases[name].ours.label} against local", ratio, limit)


def _memory(cases: Cases) -> Iterable[Row]:
    large = cases.get("large/in-memory")
    for name, result in cases.items():
        if result is large:
            continue
        yield _at_most(f"{name}: peak memory", (result.ours.peak_bytes or 0) / 1e6, MEMORY_LIMIT_MB, " MB")
        if large:
            ratio = (result.ours.seconds / result.rows) / (large.ours.seconds / large.rows)
            yield _at_most(f"{name}: time a row against large", ratio, 1.5)


def _checks(rows: Iterable[Row]) -> str:
    return _table(["what", "measured", "target", "verdict"], list(rows))


def _at_most(what: str, value: float, limit: float, unit: str = "x") -> Row:
    digits = 2 if unit == "x" else 0
    return [what, f"{value:.{digits}f}{unit}", f"at most {limit:g}{unit}", _met(value <= limit)]


def _met(met: bool) -> str:
    return "met" if met else "**missed**"


def _megabytes(timing: Timing) -> str:
    return f"{timing.peak_bytes / 1e6:,.0f}" if timing.peak_bytes else ""


def _time(timing: Timing | None) -> str:
    if timing is None:
        return ""
    if timing.status == "over cap":
        return f"over cap ({timing.cap:.1f})"
    if timing.status == "hopeless":
        return "not run"
    return f"{timing.seconds:.3g}" if timing.ok else timing.status


def _table(header: Row, rows: list[Row]) -> str:
    """A Markdown table without its empty columns, or nothing if it has no rows."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = ["| " + " | ".join(line) + " |" for line in zip(*columns, strict=True)]
    return "\n".join([lines[0], "|" + "---|" * len(columns), *lines[1:]]) if lines else ""
