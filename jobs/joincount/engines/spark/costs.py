"""What each Spark strategy costs, and the choice that `auto` makes from it."""

from typing import NamedTuple


class Cost(NamedTuple):
    """Seconds on two cores."""

    fixed: float
    per_row: float
    per_pair: float


# From files, rounded from the fit of `python -m benchmarks.study distinct`. Rank and grouped are level
# there within the noise; rank is put first because it also survives an unlucky sample.
COSTS = {
    "rank": Cost(0.14, 5e-8, 0.0),
    "grouped": Cost(0.16, 5e-8, 0.0),
    "broadcast": Cost(0.15, 3.4e-7, 7e-9),
    "shuffle-hash": Cost(0.21, 2.6e-7, 6.5e-9),
}
# From DataFrames, where rank pays to bring every row to Python and a hash join need not.
# These are read off the Spark suite of `python -m benchmarks.speed`.
DATAFRAME_COSTS = {
    "rank": Cost(0.2, 1.3e-7, 0.0),
    "broadcast": Cost(0.1, 5e-8, 7e-9),
    "shuffle-hash": Cost(0.1, 2.8e-7, 6.5e-9),
}
_BROADCAST_ROW_SECONDS = 6e-7  # the driver builds the table alone


class Estimates(NamedTuple):
    rows: tuple[float, float]
    pairs: float
    hottest_key_pairs: float
    stays_in_spark: bool  # a hash join could take both tables' columns as they are
    can_broadcast: bool


def predict_seconds(
    strategy: str, rows: float, pairs: float, cores: int = 2, costs: dict[str, Cost] = COSTS
) -> float:
    cost = costs[strategy]
    return cost.fixed + (rows * cost.per_row + pairs * cost.per_pair) * 2 / cores


def choose_strategy(estimates: Estimates, has_key: bool, cores: int) -> tuple[str, str]:
    """The strategy that is predicted to be fastest, and why."""
    if not has_key:
        return "rank", "without an equality there is nothing to hash"
    costs = DATAFRAME_COSTS if estimates.stays_in_spark else COSTS
    # One task visits all the pairs of a key, so the hottest key can take as long as all of them would.
    pairs = max(estimates.pairs, estimates.hottest_key_pairs * cores)
    seconds = {name: predict_seconds(name, sum(estimates.rows), pairs, cores, costs) for name in costs}
    seconds["broadcast"] += min(estimates.rows) * _BROADCAST_ROW_SECONDS
    if not estimates.can_broadcast:
        del seconds["broadcast"]
    ranking = sorted(seconds, key=seconds.__getitem__)
    predictions = ", ".join(f"{name} {seconds[name]:,.1f} s" for name in ranking)
    return ranking[0], f"predicted to be fastest for about {estimates.pairs:,.0f} pairs ({predictions})"
