"""What each strategy costs for a total of two DataFrames, whose rows a hash join need not bring to Python.

In every other case the rows are in Python anyway, and `rank` has never been slower.
"""

from typing import NamedTuple


class Cost(NamedTuple):
    """Seconds on two cores."""

    fixed: float
    per_row: float
    per_pair: float


# Fitted to each strategy's time after the sample: on 100 rows, unique keys, a tiny table, and many pairs.
COSTS = {
    "rank": Cost(0.3, 2.1e-7, 0.0),
    "broadcast": Cost(0.15, 8e-8, 2e-8),
    "shuffle-hash": Cost(0.15, 3e-7, 1.1e-8),
}
_BROADCAST_ROW_SECONDS = 7e-7  # the driver builds the table alone


class Estimates(NamedTuple):
    rows: tuple[float, float]
    pairs: float
    hottest_key_pairs: float
    can_broadcast: bool


def most_pairs_a_row() -> float:
    """Up to this many, a broadcast of a tiny table is the faster however large the other is."""
    return (COSTS["rank"].per_row - COSTS["broadcast"].per_row) / COSTS["broadcast"].per_pair


def choose_strategy(estimates: Estimates, cores: int) -> tuple[str, str]:
    """The strategy that is predicted to be fastest, and why."""
    # One task visits all the pairs of a key, so the hottest key can take as long as all of them would.
    rows, pairs = sum(estimates.rows), max(estimates.pairs, estimates.hottest_key_pairs * cores)
    seconds = {
        name: cost.fixed + (rows * cost.per_row + pairs * cost.per_pair) * 2 / cores
        for name, cost in COSTS.items()
    }
    seconds["broadcast"] += min(estimates.rows) * _BROADCAST_ROW_SECONDS
    if not estimates.can_broadcast:
        del seconds["broadcast"]
    ranking = sorted(seconds, key=seconds.__getitem__)
    predictions = ", ".join(f"{name} {seconds[name]:,.1f} s" for name in ranking)
    return ranking[0], f"predicted to be fastest for about {estimates.pairs:,.0f} pairs ({predictions})"
