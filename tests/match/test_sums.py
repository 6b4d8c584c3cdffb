"""A sum of doubles is math.fsum of the matching values, to the last bit."""

import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

import joincount

pytestmark = pytest.mark.oldest
ONE = pa.table({"k": [1]})
LARGEST = 1.7976931348623157e308


def sum_of(values, select="sum(x)"):
    return joincount.aggregate(ONE, pa.table({"x": values}), select, on="true").columns[0][0].as_py()


@pytest.mark.parametrize(
    "values",
    [
        [1048576.0, -1048575.0, 1e-12],
        [1048576.0, -1048575.99, -0.01],
        [2.0**53, 1.0],  # a tie, which goes to the even neighbour
        [2.0**53, 1.0, 5e-324],  # and the least thing breaks it
        [2.0**53 + 2, 1.0, -1e-300],
        [1e300, 1.0, -1e300],
        [LARGEST, -1e292, 1e292],
        [5e-324, 5e-324, -1e-320],
        [0.1] * 5000,
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_is_rounded_once(values, sign):
    values = [sign * value for value in values]
    assert sum_of(values) == math.fsum(values)


def test_a_sum_is_infinite_only_if_its_exact_value_is_too_large():
    assert sum_of([LARGEST, LARGEST, -LARGEST]) == LARGEST
    assert sum_of([LARGEST, LARGEST]) == math.inf
    assert sum_of([LARGEST, LARGEST, -math.inf]) == -math.inf


@pytest.mark.parametrize("seed", range(40))
def test_sums_that_nearly_cancel_agree_with_fsum(seed, tiny_cuts):
    chance = random.Random(seed)
    tiny_cuts(chance)
    reach = chance.choice([3, 12, 40, 300])
    pool = [chance.random() * 10.0 ** chance.randint(-reach, reach) for _ in range(6)]
    pool += [math.nextafter(value, 0) for value in pool]
    rows = [
        {
            "k": chance.choice("aaabc"),
            "t": chance.randrange(40),
            "x": chance.choice(pool) * chance.choice([1, -1]),
        }
        for _ in range(150)
    ]
    table, on = pa.Table.from_pylist(rows), "t1.k = t2.k and t2.t between t1.t - 9 and t1.t"
    windows = [[y["x"] for y in rows if y["k"] == x["k"] and 0 <= x["t"] - y["t"] <= 9] for x in rows]
    per_row = joincount.aggregate(table, table, "sum(x) as s", on, per="row")
    assert per_row["s"].to_pylist() == list(map(math.fsum, windows))
    total = joincount.aggregate(table, table, "sum(x) as s", on)
    assert total["s"].to_pylist() == [math.fsum(value for window in windows for value in window)]


def test_decimals_with_a_negative_scale_have_a_sum_and_a_mean():
    hundreds = pa.array([Decimal("1.2E+3"), Decimal("1E+2")], pa.decimal128(5, -2))
    assert (sum_of(hundreds), sum_of(hundreds, "avg(x)"), sum_of(hundreds, "max(x)")) == (1300, 650, 1200)
