"""Differences of doubles, at values that small drawn tables do not reach."""

import numpy as np
import pyarrow as pa
import pytest

import joincount

pytestmark = pytest.mark.oldest


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize(
    "test",
    ["y - x <= c", "x - y < c", "abs(x - y) <= c", "abs(y - x) > c", "x + y >= c", "abs(y - x) / k < c"],
)
def test_differences_of_doubles_round_as_written(test, kind):
    """Tenths are where `y <= x + c` would differ; the others cancel, underflow or overflow."""
    chance = np.random.default_rng(0)
    edges = [0.0, 1e-30, -1e-30, np.finfo(kind).max, np.finfo(kind).min, np.finfo(kind).smallest_subnormal]
    x, y, c = (
        np.append(chance.integers(-30, 30, 300) / 10, chance.permutation(edges)).astype(kind)
        for _ in range(3)
    )
    k = np.abs(x.astype(np.float64)).clip(0.1, 7)
    with np.errstate(all="ignore"):
        expected = eval(test, {"abs": abs, "x": x[:, None], "c": c[:, None], "k": k[:, None], "y": y}).sum(
            axis=1
        )
    found = joincount.count_per_row(pa.table({"x": x, "c": c, "k": k}), pa.table({"y": y}), test)
    assert found["matches"].to_pylist() == expected.tolist()
