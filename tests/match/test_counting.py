"""The count against a nested loop, however the input is cut."""

import operator
import random
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import joincount
from joincount.sources.tables import MemoryTable
from joincount_udfs.match import packed
from joincount_udfs.match.packed import Tally
from joincount_udfs.model.units import TableShard
from joincount_udfs.shuffle import routing
from joincount_udfs.shuffle.sieve import Sieve
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.partial import Partial, merge

pytestmark = pytest.mark.oldest

OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "<>": operator.ne}
RANGES = {
    **{f"t1.b {name} t2.b": lambda x, y, test=test: test(x["b"], y["b"]) for name, test in OPERATORS.items()},
    "t2.b between t1.b and t1.c": lambda x, y: x["b"] <= y["b"] <= x["c"],
    "t2.b > t1.b and t2.b < t1.c": lambda x, y: x["b"] < y["b"] < x["c"],
    "t1.b >= t2.b and t1.b < t2.c": lambda x, y: y["b"] <= x["b"] < y["c"],
    "t1.b > t2.b and t1.b <= t2.c": lambda x, y: y["b"] < x["b"] <= y["c"],
    "true": lambda x, y: True,
}
POOLS = [
    [7],
    [0, 1],
    list(range(-5, 6)),
    list(range(300)),
    [0] * 30 + list(range(30)),
    [-(2**63), -(2**63) + 1, -1, 0, 2**62, 2**63 - 2, 2**63 - 1],
    [2**40 * n + m for n in range(-3, 3) for m in range(3)],
    [2**63 - 3, 2**63 - 2, 2**63 - 1],
]
TEXT_POOLS = [
    ["short"] * 99 + ["y" * 9, "y" * 20, "y" * 45],
    ["x"],
    ["", "a", "a\0", "ab", "é", "y" * 7, "y" * 8, "y" * 39, "y" * 40, "z" * 600, "z" * 601],
    ["hot"] * 40 + [f"k{n}" for n in range(40)],
]


def draw_rows(chance, pools):
    nulls = chance.choice([0, 0, 0.1])
    return [
        {name: None if chance.random() < nulls else chance.choice(pool) for name, pool in pools.items()}
        for _ in range(chance.choice([0, 1, 5, 60, 150, 150]))
    ]


def nested_loop(t1, t2, keys, test):
    def matches(x, y):
        try:
            return all(x[key] is not None and x[key] == y[key] for key in keys) and test(x, y)
        except TypeError:  # a null
            return False

    return [sum(matches(x, y) for y in t2) for x in t1]


@pytest.mark.parametrize("seed", range(400))
def test_total_per_key_and_per_row_agree_with_a_nested_loop(seed, tiny_cuts, monkeypatch):
    chance = random.Random(seed)
    tiny_cuts(chance)
    monkeypatch.setattr(packed, "PIECE", chance.choice([1, 7, packed.PIECE]))
    if chance.random() < 0.25:
        monkeypatch.setattr(routing, "hash_keys", lambda keys, seed: np.zeros(len(keys[0]), np.uint64))
    if chance.random() < 0.3:  # as unlucky as a sample can be
        monkeypatch.setattr(MemoryTable, "probes", lambda table, _: [TableShard(table.columns.slice(0, 3))])
    values = chance.choice(POOLS + TEXT_POOLS[1:])
    pools = {"a": chance.choice(POOLS + TEXT_POOLS), "k": chance.choice(POOLS[:3]), "b": values, "c": values}
    schema = pa.schema({name: pa.array(pool).type for name, pool in pools.items()})
    t1, t2 = draw_rows(chance, pools), draw_rows(chance, pools)
    keys, ranged = chance.choice([["a"], ["a"], ["a", "k"], []]), chance.choice(list(RANGES))
    on = " and ".join([*(f"t1.{key} = t2.{key}" for key in keys), ranged])
    test = RANGES[ranged]
    expected = nested_loop(
        t1, t2, keys, lambda x, y: (ranged == "true" or None not in (x["b"], y["b"])) and test(x, y)
    )
    tables = [pa.Table.from_pylist(rows, schema) for rows in (t1, t2)]

    assert joincount.count(*tables, on=on) == sum(expected)
    assert joincount.count_per_row(*tables, on=on).to_pylist() == [
        row | {"matches": matches} for row, matches in zip(t1, expected, strict=True)
    ]
    if keys:
        by_key = {}
        for row, matches in zip(t1, expected, strict=True):
            if None not in (key := tuple(row[name] for name in keys)):
                by_key[key] = by_key.get(key, 0) + matches
        found = joincount.count_per_key(*tables, on=on).to_pylist()
        assert [tuple(row.values()) for row in found] == [(*key, matches) for key, matches in by_key.items()]


@pytest.mark.parametrize("seed", range(100))
def test_shards_of_files_agree_with_a_nested_loop(seed, tiny_cuts, tmp_path):
    chance = random.Random(seed)
    tiny_cuts(chance)
    pools = {"a": chance.choice(POOLS), "b": chance.choice(POOLS)}
    tables = {name: draw_rows(chance, pools) for name in ("t1", "t2")}
    for name, rows in tables.items():
        (tmp_path / name).mkdir()
        bounds = [0, *sorted(chance.randint(0, len(rows)) for _ in range(chance.randint(0, 4))), len(rows)]
        for shard, (start, stop) in enumerate(pairwise(bounds)):
            lines = (
                "\t".join("\\N" if cell is None else str(cell) for cell in row.values())
                for row in rows[start:stop]
            )
            (tmp_path / name / f"{shard}.csv").write_text("".join(line + "\n" for line in lines))
    expected = nested_loop(*tables.values(), ["a"], RANGES["t1.b > t2.b"])
    assert joincount.count(tmp_path / "t1", tmp_path / "t2") == sum(expected)
    assert joincount.count_per_row(tmp_path / "t1", tmp_path / "t2")["matches"].to_pylist() == expected


def test_a_count_above_two_to_the_32_is_exact():
    rows = 300_000
    table = pa.table({"a": np.zeros(rows, int), "b": np.random.default_rng(0).permutation(rows)})
    assert joincount.count(table, table) == rows * (rows - 1) // 2 > 2**32


def test_one_key_is_spread_over_many_partitions():
    table = pa.table({"a": np.zeros(400_000, int), "b": np.arange(400_000)})
    explanation = joincount.explain(table, table, threads=4)
    assert explanation.hot_keys == 1
    assert explanation.partitions >= 8


def test_partials_merge_alike_in_any_tree():
    """Key 5 has 3 rows of t2 in partition 0 and 4 in partition 1, and then 2 rows of t1 in partition 2."""
    tallies = [Tally(10, 4, 1, 5, 3), Tally(0, 5, 0, 5, 4), Tally(20, 5, 2, 6, 9)]
    first, second, third = (Partial(2**70, ((number, tally),)) for number, tally in enumerate(tallies))
    trees = merge([merge([third, first]), second]), merge([first, merge([second, third])])
    assert [tree.join_size for tree in trees] == [3 * 2**70 + 30 + 7 * 2] * 2


@pytest.mark.parametrize(
    "keys", [np.arange(5000) - 99, np.arange(5000).astype(str)], ids=["integers", "text"]
)
@pytest.mark.parametrize("is_t1_small", [True, False])
def test_a_large_table_is_sifted_by_a_small_one(keys, is_t1_small, monkeypatch):
    chance, sifted, sift = np.random.default_rng(0), [], Sieve.sift
    monkeypatch.setattr(Sieve, "sift", lambda *arguments: sifted.append(kept := sift(*arguments)) or kept)
    tables = [
        pa.table({"a": chance.choice(keys, rows), "b": chance.integers(0, 9, rows)}) for rows in (40, 9000)
    ]
    t1, t2 = tables if is_t1_small else tables[::-1]
    expected = nested_loop(t1.to_pylist(), t2.to_pylist(), ["a"], RANGES["t1.b > t2.b"])
    assert joincount.count(t1, t2) == sum(expected) > 0
    assert 0 < sum(rows.length for rows in sifted) < 200
    assert joincount.count_per_row(t1, t2)["matches"].to_pylist() == expected
    assert joincount.count_per_key(t1, t2)["a"] == pa.chunked_array([t1["a"].unique()])


def test_a_range_with_one_double_end_is_refused_where_rounding_would_change_the_count():
    on = "t1.b > t2.low and t1.b < t2.high"
    assert joincount.count(pa.table({"b": [5]}), pa.table({"low": [4], "high": [5.5]}), on=on) == 1
    with pytest.raises(joincount.InputError, match="give both ends one type"):
        joincount.count(pa.table({"b": [2**60 + 1]}), pa.table({"low": [2**60], "high": [1e30]}), on=on)


def test_many_threads_do_not_multiply_the_blocks(monkeypatch):
    blocks, put = [], Store.put
    monkeypatch.setattr(
        Store, "put", lambda store, block: blocks.extend(block.addresses) or put(store, block)
    )
    rows = 4_000_000
    table = pa.table({"a": np.arange(rows) % 1000, "b": np.arange(rows)})
    assert joincount.count(table, table, threads=64, memory_limit="64GB") == 1000 * 4000 * 3999 // 2
    assert len(set(blocks)) == 64
    assert len(blocks) <= 64 * 66
