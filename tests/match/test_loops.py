"""The compiled loops, through their callers, on arrays of every awkward kind. See `make test-checked`."""

import os
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import joincount
from joincount.sources import frames
from joincount_udfs.encode.keys import Groups, hash_keys, number_keys
from joincount_udfs.loops import folding, ordering
from joincount_udfs.match import folds
from joincount_udfs.match.boxes import add_up_strips
from joincount_udfs.match.slices import Slices
from joincount_udfs.match.sorting import sort_rows
from joincount_udfs.model.arrays import INT64_MAX, INT64_MIN
from joincount_udfs.model.plan import Operation
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Store

pytestmark = pytest.mark.oldest
LENGTHS = [0, 1, 2, 63, 64, 65, 1000, 5000]
SHAPES = {
    "any": lambda chance, n: chance.integers(INT64_MIN, INT64_MAX, n, endpoint=True),
    "ties": lambda chance, n: chance.integers(0, 5, n),
    "ends": lambda chance, n: chance.choice(
        [INT64_MIN, INT64_MIN + 1, -1, 0, 7, INT64_MAX - 1, INT64_MAX], n
    ),
    "bunched": lambda chance, n: chance.integers(0, 999, n) + (chance.random(n) < 0.01) * 2**62,
    "descending": lambda chance, n: np.arange(n)[::-1] + (np.arange(n) == 0) * 2**62,
    "strided": lambda chance, n: chance.integers(0, 99, n) << 40,
}
every_shape = pytest.mark.parametrize("shape", SHAPES)
every_length = pytest.mark.parametrize("length", LENGTHS)


def read_only(numbers):
    numbers.flags.writeable = False
    return numbers


def some_keys(chance, length):
    size = int(chance.choice([1, 3, 200]))
    return Groups(read_only(chance.integers(0, size, length, np.int32)), size)


def some_text(chance, length):
    """Of every length that the loops treat apart, alike but for one byte, and a slice of a longer array."""
    sizes = chance.choice([0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 25, 300], length + 3)
    words = [bytearray(size) for size in sizes.tolist()]
    for word in filter(None, words):
        word[chance.integers(len(word))] = chance.integers(2)
    return pa.array(map(bytes, words), pa.large_binary())[3:]


@every_shape
@every_length
def test_rows_are_sorted_by_key_and_value(shape, length):
    chance = np.random.default_rng(length)
    keys, values = some_keys(chance, length), read_only(SHAPES[shape](chance, 2 * length))[::2]
    rows, ordered = sort_rows(keys, values)
    assert sorted(rows.tolist()) == list(range(length))
    assert ordered.tolist() == values[rows].tolist()
    pairs = list(zip(keys.ids[rows].tolist(), ordered.tolist(), strict=True))
    assert pairs == sorted(pairs)


@every_shape
@pytest.mark.parametrize("length", LENGTHS[:-1])
@pytest.mark.parametrize("shift", [0, 3, -3, INT64_MAX, -INT64_MAX])
def test_both_searches_agree_with_counting(shape, length, shift):
    chance = np.random.default_rng(length)
    keys = some_keys(chance, length + 200)
    values = SHAPES[shape](chance, length + 200)
    t2, t1 = (
        sorted(zip(keys.ids[rows].tolist(), values[rows].tolist(), strict=True))
        for rows in (slice(length), slice(length, None))
    )
    ordered = np.array([value for _, value in t2] + [0] * ordering.SPARE_VALUES, np.int64)
    key_starts = Groups(keys.ids[:length], keys.size).starts()
    ids, wanted = np.array([key for key, _ in t1], np.int32), np.array([value for _, value in t1])
    limits = [(key, min(max(value + shift, INT64_MIN), INT64_MAX)) for key, value in t1]
    for after_equal in (False, True):
        expected = np.array(
            [sum(row < limit or (after_equal and row == limit) for row in t2) for limit in limits]
        )
        found, mixed = np.empty(200, np.int32), chance.permutation(200)
        for search, rows in ((ordering.sweep, ...), (ordering.bisect, ...), (ordering.bisect, mixed)):
            search(ordered, key_starts, ids[rows], wanted[rows], shift, after_equal, found)
            assert found.tolist() == expected[rows].tolist()


@every_shape
@every_length
def test_keys_are_numbered_in_order_of_first_appearance(shape, length):
    chance = np.random.default_rng(length)
    numbers, text = read_only(SHAPES[shape](chance, length)), some_text(chance, length)
    for keys in ([numbers], [text], [text, numbers.astype(np.int32)]):
        seen, rows = {}, list(zip(*(key.tolist() for key in keys), strict=True))
        groups = number_keys(keys, length)
        assert groups.ids.tolist() == [seen.setdefault(row, len(seen)) for row in rows]
        assert groups.size == len(seen)
        hashes = hash_keys(keys, seed=length).tolist()
        assert len(set(zip(rows, hashes, strict=True))) == len(set(hashes)) == len(seen)


@every_length
@pytest.mark.parametrize("longest", [1, 15, 16, 17, 31, 32, 33, 5000])
def test_sums_and_extremes_of_slices(length, longest):
    chance = np.random.default_rng(length)
    values = read_only(SHAPES["any"](chance, length))
    starts = chance.integers(0, length, 300, np.int32, endpoint=True)
    stops = np.minimum(starts + chance.integers(0, longest, 300, np.int32, endpoint=True), length)
    rows = [values[start:stop].tolist() for start, stop in zip(starts, stops, strict=True)]

    def folded(operation):
        return folds.over_slices(operation, {0: values}, [Slices(starts, stops)])[0]

    assert folded(Operation.MAX)[0].tolist() == [max(some, default=INT64_MIN) for some in rows]
    assert folded(Operation.MIN)[0].tolist() == [min(some, default=INT64_MAX) for some in rows]
    parts = folded(Operation.SUM).items()
    assert [sum(int(part[row]) << power for power, part in parts) for row in range(300)] == list(
        map(sum, rows)
    )


@every_length
def test_strips_agree_with_counting(length):
    chance = np.random.default_rng(length)
    keys = some_keys(chance, length)
    key_starts, weights = keys.starts(), chance.integers(-9, 9, length)
    ranks = np.lexsort([chance.random(length), np.sort(keys.ids)]).astype(np.int32)
    asked = chance.integers(0, keys.size, 300)
    before, *ends = chance.integers(
        key_starts[asked], key_starts[asked + 1], (3, 300), np.int32, endpoint=True
    )
    lows, highs = np.sort(ends, axis=0)
    inside = [
        (np.arange(length) < p) & (low <= ranks) & (ranks < high)
        for p, low, high in zip(before, lows, highs, strict=True)
    ]
    found = add_up_strips(ranks, weights, key_starts, before, Slices(lows, highs))
    assert found.tolist() == [weights[flags].sum() for flags in inside]


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize("room", [0, 9000, 10**9])
def test_a_store_gives_back_each_partitions_rows(room, has_text):
    chance, store, sent = np.random.default_rng(room), Store(room, None), []
    for length in LENGTHS[1:]:
        columns = {
            "wide": read_only(SHAPES["any"](chance, 2 * length))[::2],
            "narrow": chance.integers(0, 99, length).astype(chance.choice(["i4", "i8"])),
            "flags": chance.random((length, 3)) < 0.5,
        } | ({"text": some_text(chance, length)} if has_text else {})
        addresses = chance.integers(0, 20, length, np.int32)
        store.put(Block.of_groups(Role.T1, columns, Groups(addresses, 20)))
        sent += zip(addresses.tolist(), *(column.tolist() for column in columns.values()), strict=True)
    found = []
    for address in store:
        whole, groups = store[address].gather(Role.T1), store[address].groups(Role.T1, 70)
        for columns in [whole] if address % 2 else groups:
            found += (
                (address, *row) for row in zip(*(column.tolist() for column in columns.values()), strict=True)
            )
    store.close()
    assert sorted(found) == sorted(sent)


@pytest.mark.parametrize("dtype", [object, "string[python]"])
@pytest.mark.parametrize("length", [1, 5, 70_000])
def test_pandas_strings_arrive_as_they_are(length, dtype):
    words = ["a", *random.Random(length).choices(["", "é", "\0", "日本", "x" * 99, None], k=2 * length - 1)]
    frame = pd.DataFrame({"a": pd.Series(words, dtype=dtype)})[::2]
    assert frames.needed_columns(frame, 0, ["a"])["a"].to_pylist() == words[::2]


@pytest.mark.parametrize("stranger", [7, "\ud800", ["x"]])
def test_a_stranger_among_pandas_strings_is_refused(stranger):
    frame = pd.DataFrame({"a": pd.Series(["x"] * 70_000 + [stranger], dtype=object), "b": 1})
    with pytest.raises(joincount.InputError, match="'a' does not have one type"):
        joincount.count(frame, frame)


@pytest.mark.parametrize("seed", range(12))
def test_sliced_chunked_and_empty_pieces_of_frames(seed, database):
    chance = np.random.default_rng(seed)
    rows = {
        "a": [None if key == 0 else "k" * int(key) for key in chance.integers(0, 30, 900)],
        "b": chance.integers(0, 50, 900),
        "x": chance.integers(-9, 9, 900) / 4,
    }
    cuts = np.sort(chance.integers(0, 900, 8)).repeat([1, 3, 1, 1, 1, 1, 1, 1]).tolist()
    frame = pl.concat(
        [pl.DataFrame(rows)[start:stop] for start, stop in zip(cuts[::2], cuts[1::2], strict=True)],
        rechunk=False,
    )
    table = pa.concat_tables(
        [pa.table(rows)[start:stop] for start, stop in zip(cuts[::2], cuts[1::2], strict=True)]
    )
    database.register("t", table.append_column("place", pa.array(range(len(table)))))
    select = "count(t2.b) as n, sum(t2.x) as s, min(t2.a) as m, count(distinct t2.x) as d"
    on = "t1.a = t2.a and t2.b between t1.b - 9 and t1.b"
    expected = database.sql(
        f"select {select} from t t1 left join t t2 on {on} group by t1.place order by t1.place"
    )
    for given in (frame, table):
        answer = pl.DataFrame(joincount.aggregate(given, given, select, on, per="row"))
        assert answer.select("n", "s", "m", "d").rows() == expected.fetchall()


def test_arrays_of_the_wrong_type_or_length_are_refused():
    with pytest.raises(ValueError, match="dtype"):
        folding.add_up(np.zeros(2, np.int32), np.zeros(3, np.int64))
    with pytest.raises(AssertionError):
        folding.add_up(np.zeros(2, np.int64), np.zeros(2, np.int64))


def test_the_checked_build_is_the_one_that_checks():
    """The other build writes past the slice, into the array round it."""
    totals = np.zeros(2, np.int64)
    try:
        folding.add_by_group(np.ones(1, np.int32), np.ones(1, np.int64), totals[:1])
    except IndexError:
        assert "checked" in os.environ["PYTHONPATH"]
    else:
        assert "checked" not in os.environ.get("PYTHONPATH", "") and totals[1] == 1
