"""Batches, samples and answers are sized in bytes. The sizes here are scaled down, and none is timed."""

import gc
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import joincount
from joincount.sources.tables import MemoryTable
from joincount_udfs.model.arrays import binary_of
from joincount_udfs.model.units import FileShard
from joincount_udfs.read import parquet, sizes, typed
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps import finish

pytestmark = pytest.mark.oldest
BATCH_BYTES = sizes.BATCH_BYTES


def batches_of(path):
    with open(path, "rb", buffering=0) as file:
        shard = FileShard(str(path), "", path.stat().st_size, is_parquet=True)
        return list(parquet.ParquetShard(shard, file).batches(None))


def repeated(words, places):
    return pa.array(words).take(pa.array(places))


SHORT = [f"k{number}" for number in range(3000)]
UNEVEN = {
    "a few long values": lambda: repeated(["a" * 9000, "b" * 9000], np.arange(3000) % 2),
    "one long value, late": lambda: repeated([*SHORT, "h" * 9000], np.arange(6000).clip(max=3000)),
    "binary with zeros": lambda: repeated(
        [*map(str.encode, SHORT), bytes(9000)], np.arange(6000).clip(max=3000)
    ),
    "long values after short": lambda: pa.array(SHORT * 30 + [f"{n:x>2000}" for n in range(12_000)]),
    "lists": lambda: pa.ListArray.from_arrays(np.arange(3001, dtype="i4") * 1000, np.zeros(3_000_000)),
}


@pytest.mark.parametrize("shape", UNEVEN)
def test_parquet_batches_are_of_one_size_in_bytes(shape, tmp_path):
    table = pa.table({"a": UNEVEN[shape]()})
    pq.write_table(table, path := tmp_path / "t.parquet", write_statistics=False)
    batches = batches_of(path)
    assert max(batch.nbytes for batch in batches) < 2 * BATCH_BYTES < table.nbytes / 2
    assert len(batches) < 100
    assert pa.concat_tables(batches).equals(table)


def test_narrow_rows_come_in_large_batches_from_small_row_groups(tmp_path):
    numbers = np.arange(2 * sizes.BATCH_ROWS)
    table = pa.table({"a": repeated(SHORT, numbers % 3000), "b": numbers})
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=1000)
    assert len(batches_of(path)) <= 3


@pytest.mark.parametrize("form", ["plain", "dictionary", "runs"])
def test_a_table_is_cut_and_sampled_by_what_its_rows_spell_out(form):
    places = np.arange(60_000) // 57_000
    column = pa.DictionaryArray.from_arrays(places, pa.array(["short", "long" * 2500]))
    if form == "runs":
        column = pa.RunEndEncodedArray.from_arrays([57_000, 60_000], column.dictionary)
    table = pa.table({"a": column.dictionary_decode() if form == "plain" else column})
    batches = [typed.plain(batch["a"]) for batch in sizes.in_batches(table)]
    assert sum(map(len, batches)) == 60_000
    assert max(batch.nbytes for batch in batches) <= 2 * BATCH_BYTES
    source = MemoryTable(0, table)
    source.select(["a"])
    assert 0 < typed.plain(source.probes(16)[0].table["a"]).nbytes < 500_000


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_chunks_that_share_a_dictionary_cost_only_their_own_rows(kind, tmp_path, monkeypatch):
    def recording(array):
        converted.append(len(array))
        return plain(array)

    words = [f"{number:x>60}" for number in range(30_000)]
    places = np.random.default_rng(0).integers(0, 30_000, 3000).tolist()
    places[5] = None
    whole = pa.DictionaryArray.from_arrays(pa.array(places, pa.int32()), pa.array(words, kind))
    table = pa.table({"a": pa.chunked_array([whole[start : start + 30] for start in range(0, 3000, 30)])})
    converted, plain = [], typed.plain
    monkeypatch.setattr(typed, "plain", recording)
    joincount.count_per_row(table, table, "t1.a = t2.a", output=tmp_path / "out.csv")
    times = Counter(place for place in places if place is not None)
    expected = [f"{'' if place is None else words[place]},{times[place]}" for place in places]
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == expected
    assert sum(converted) < 30 * len(places)


def test_a_written_row_group_has_only_the_entries_that_it_uses(tmp_path):
    words = pa.array([f"{number:x>60}" for number in range(30_000)])
    table = pa.table({"a": pa.DictionaryArray.from_arrays(pa.array([7, 9, 7], pa.int32()), words)})
    joincount.count_per_row(table, table, "t1.a = t2.a", output=tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.to_pydict() == {"a": table["a"].to_pylist(), "matches": [2, 1, 2]}
    assert written["a"].type == table["a"].type
    assert (tmp_path / "out.parquet").stat().st_size < 5000


@pytest.mark.parametrize("room", [0, 10**9])
def test_a_partition_knows_its_own_bytes(room):
    lengths = [1] * 1900 + [10_000] * 100
    text = binary_of(np.cumsum([0, *lengths]), np.zeros(sum(lengths), np.uint8))
    store = Store(room, None)
    store.put(Block.of_bounds(Role.T1, {"key 0": text}, 0, np.array([0, 1000, 2000])))
    groups = [group["key 0"] for group in store[1].groups(Role.T1, 100)]
    assert store[0].nbytes < 10_000 and store[1].nbytes > 1_000_000
    assert max(group.nbytes for group in groups) < 220_000
    assert pa.concat_arrays(groups).equals(text[1000:])
    store.close()


def test_a_long_extreme_that_many_rows_share_is_held_a_section_at_a_time(monkeypatch):
    def recording(found, plan):
        held.append(found.nbytes)
        return states_of_page(found, plan)

    held, states_of_page = [], finish.states_of_page
    monkeypatch.setattr(finish, "states_of_page", recording)
    monkeypatch.setattr("joincount.options.convert.MIN_MEMORY", 1)
    t1 = pa.table({"a": [1] * 1000, "b": range(1000)})
    t2 = pa.table(
        {"a": [1] * 1000, "b": range(1000), "t": ["z" * 3000 if b == 301 else "y" for b in range(1000)]}
    )
    answer = joincount.aggregate(t1, t2, select="max(t2.t) as most", per="row", memory_limit="8MB")
    assert answer["most"].to_pylist() == [None] + ["y"] * 301 + ["z" * 3000] * 698
    assert max(held) < 200_000 < 2_000_000 < sum(held)


def test_a_footer_is_freed_without_the_garbage_collector(tmp_path):
    def footers():
        return sum(type(found) is pq.FileMetaData for found in gc.get_objects())

    pq.write_table(pa.table({"a": ["x"], "b": [1]}), path := tmp_path / "t.parquet")
    gc.disable()
    try:
        before = footers()
        assert len(batches_of(path)) == 1
        assert footers() == before
    finally:
        gc.enable()
