"""Queries at the edges of int64, and those whose time or memory could grow faster than their job."""

import random

import numpy as np
import pyarrow as pa
import pytest

import joincount
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps import reduce


def test_the_least_integer_is_taken_off_again_under_not_equal():
    t1, t2 = pa.table({"id": [1, 2], "b": [5, 5]}), pa.table({"id": [1], "b": [0], "x": [-(2**63)]})
    answer = joincount.aggregate(t1, t2, "sum(x) as s", "t1.id <> t2.id and t2.b < t1.b", per="row")
    assert answer["s"].to_pylist() == [None, -(2**63)]


@pytest.mark.parametrize("seed", range(6))
def test_two_ranges_with_far_offsets_on_a_hot_key(seed, tiny_cuts):
    tiny_cuts(random.Random(seed))
    x, y = np.random.default_rng(seed).integers(0, 40, (2, 300)) << 40
    table, on = pa.table({"x": x, "y": y}), f"t2.x <= t1.x + {3 << 40} and t2.y > t1.y - {5 << 40}"
    expected = ((x <= x[:, None] + (3 << 40)) & (y > y[:, None] - (5 << 40))).sum(axis=1)
    assert joincount.count_per_row(table, table, on)["matches"].to_pylist() == expected.tolist()


@pytest.mark.parametrize(
    "within",
    [
        "",
        "and t2.b < t1.b",
        "and t2.b >= t1.b",
        "and t2.b between t1.b - 40 and t1.e",
        "and t2.b > t1.b and t2.b > t1.e - 9 and t2.b < t1.b + 99",
    ],
)
@pytest.mark.parametrize("is_self_join", [False, True])
def test_distinct_values_are_sorted_on_disk(within, is_self_join, database, monkeypatch):
    def recording(*arguments, parts=reduce.parts_of_question):
        calls.append(arguments)
        return parts(*arguments)

    calls, chance = [], np.random.default_rng(1)
    monkeypatch.setattr(reduce, "parts_of_question", recording)
    monkeypatch.setattr(reduce._Reducer, "_rows_that_fit", lambda *_, **__: 200)
    b, values = chance.integers(0, 300, 1500), chance.zipf(1.5, 1500)
    t1 = pa.table(
        {
            "id": range(1500),
            "a": b * 0,
            "b": b,
            "e": b + values % 30 - 5,
            "u": [str(u) if u != 3 else None for u in values],
        }
    )
    t2 = t1 if is_self_join else t1[200:]
    select, on = "count(distinct t2.u) as d, max(t2.u) as m, count(t2.b) as n", f"t1.a = t2.a {within}"
    expected = database.sql(
        f"select {select} from t1 left join t2 on {on} group by t1.id order by t1.id"
    ).fetchall()
    answer = joincount.aggregate(t1, t2, select, on, per="row").select(["d", "m", "n"])
    assert calls and list(zip(*answer.to_pydict().values(), strict=True)) == expected


def test_a_long_extreme_travels_once_for_each_group(monkeypatch):
    def recording(store, block, put=Store.put):
        sizes.append(sum(column.nbytes for column in block.columns.values()))
        put(store, block)

    sizes, long = [], "z" * 50_000
    monkeypatch.setattr(Store, "put", recording)
    table = pa.table({"b": range(3000), "g": [0, 1, 2] * 1000, "s": [long, *map(str, range(2999))]})
    answer = joincount.aggregate(table, table, "max(t2.s) as m", "t2.b < t1.b", by="g")
    assert answer["m"].to_pylist() == [long] * 3
    assert sum(sizes) < 30 * len(long)
