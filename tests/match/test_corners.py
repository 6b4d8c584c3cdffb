"""The kernels behind two ranges and differences, at sizes and values that small tables do not reach."""

import numpy as np
import pyarrow as pa
import pytest

import joincount
from joincount_udfs.match.corners import add_up_below, count_in_corners
from joincount_udfs.match.slices import Slices, SortedValues

pytestmark = pytest.mark.oldest


@pytest.mark.parametrize("different_firsts", [3, 63, 64, 10**9])
@pytest.mark.parametrize("rows", [1, 63, 64, 65, 4095, 4096, 4097, 262_144, 300_000])
def test_corners_at_the_edges_of_every_digit(rows, different_firsts):
    chance = np.random.default_rng(rows)
    places, weights = chance.permutation(rows), chance.integers(-9, 9, rows)
    firsts = np.append(chance.integers(0, rows + 1, min(different_firsts - 1, 150)), rows).repeat(2)
    seconds = chance.choice([0, rows, rows // 64 * 64, *chance.integers(0, rows + 1, 50)], len(firsts))
    inside = [places[:q] < p for p, q in zip(firsts, seconds, strict=True)]

    assert count_in_corners(places, firsts, seconds).tolist() == [flags.sum() for flags in inside]
    (sums,) = add_up_below(places, [weights], Slices(seconds * 0, seconds), firsts)
    assert sums.tolist() == [weights[: len(flags)][flags].sum() for flags in inside]


@pytest.mark.parametrize("keys", [1, 3, 40])
@pytest.mark.parametrize("shape", ["doubles", "ties", "outliers"])
def test_searches_among_bunched_and_tied_values(shape, keys):
    chance = np.random.default_rng(keys)
    draws = {
        "doubles": lambda: np.abs(chance.normal(size=20_000)).view(np.int64) * chance.choice([-1, 1], 20_000),
        "ties": lambda: chance.integers(0, 9, 20_000) * 10**6 + (chance.random(20_000) < 0.001),
        "outliers": lambda: chance.integers(0, 99, 20_000) << chance.choice([0, 0, 0, 55], 20_000),
    }
    ids, values, wanted = np.sort(chance.integers(0, keys, 20_000)), draws[shape](), draws[shape]()
    values = values[np.lexsort([values, ids])]
    index = SortedValues(ids, values, keys)
    for side in ("left", "right"):
        expected = [
            ids.searchsorted(k) + values[ids == k].searchsorted(wanted[ids == k], side) for k in range(keys)
        ]
        assert np.array_equal(
            index.search(index.keys(ids), wanted, side == "right"), np.concatenate(expected)
        )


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
