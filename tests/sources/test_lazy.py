"""LazyFrames, relations and datasets: each is run once, in batches, for the columns that are needed."""

import subprocess
import sys
from collections import Counter

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from polars.io.plugins import register_io_source

import joincount
from joincount.sources import spool
from joincount.sources.batches import BatchSource

pytestmark = pytest.mark.oldest
ROWS = [{"id": n, "a": n * n % 13 or None, "b": n * 37 % 101, "note": f"note {n}"} for n in range(400)]
TABLE = pa.Table.from_pylist(ROWS)
MATCHES = [sum(bool(x["a"]) and x["a"] == y["a"] and x["b"] > y["b"] for y in ROWS) for x in ROWS]
KINDS = {
    "lazy frame": lambda table: pl.DataFrame(table).lazy(),
    "relation": lambda table: duckdb.from_arrow(table),
    "dataset": ds.dataset,
    "scanner": lambda table: ds.dataset(table).scanner(),
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def listed(answer):
    return answer.to_dicts() if isinstance(answer, pl.DataFrame) else answer.to_pylist()


@every_kind
@pytest.mark.parametrize("room", [10**6, 0])
def test_every_shape_of_answer(make, room, monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "PIECE_BYTES", 1000)
    monkeypatch.setattr(BatchSource, "new_spool", lambda _: spool.Spool(room, None))
    source = make(TABLE)
    per_row = [row | {"matches": found} for row, found in zip(ROWS, MATCHES, strict=True)]
    per_key = Counter()
    for row in per_row:
        per_key[row["a"]] += row["matches"]
    answers = [
        joincount.count_per_row(source, source),
        joincount.count_per_key(source, TABLE),
        joincount.aggregate(source, source, "count(*) as n", by="a"),
    ]
    assert {type(answer) for answer in answers} == {
        pl.DataFrame if isinstance(source, pl.LazyFrame) else pa.Table
    }
    assert listed(answers[0]) == per_row
    assert listed(answers[1]) == [{"a": key, "matches": n} for key, n in per_key.items() if key]
    assert {row["a"]: row["n"] for row in listed(answers[2])} == per_key
    assert joincount.count(TABLE, source) == sum(MATCHES)
    joincount.count_per_row(source, source, output=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == per_row
    assert ("scratch file" in str(joincount.explain(source, source))) == (room == 0)


@every_kind
def test_an_empty_query_is_counted(make, tmp_path):
    source = make(TABLE.slice(0, 0))
    assert joincount.count(source, source) == 0
    assert listed(joincount.count_per_key(source, TABLE)) == []
    joincount.count_per_row(source, TABLE, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,a,b,note,matches\n"


@every_kind
def test_names_stay_text(make):
    source = make(pa.table({"^b.*$": [1, 1, 1], 'x."y", 2': [1, 2, 3], "*": [7, 8, 9], "b": [0, 0, 0]}))
    on = 't1."^b.*$" = t2."^b.*$" and t1."x.""y"", 2" > t2."x.""y"", 2"'
    assert joincount.count(source, source, on) == 3
    assert joincount.count(source, TABLE.slice(0, 2), "t2.id >= 0") == 6
    with pytest.raises(joincount.InputError, match="t1 has no column"):
        joincount.count(source, TABLE)


def test_a_lazy_frame_runs_once_for_the_needed_columns():
    frame, asked = pl.DataFrame(TABLE), []

    def scan(columns, *_):
        columns = columns or frame.columns
        asked.append(sorted(columns))
        yield from frame.select(columns).iter_slices(50)

    source = register_io_source(scan, schema=frame.schema)
    assert joincount.count(source, source) == sum(MATCHES)
    assert len(joincount.rolling(source, by="a", time="b", windows=5)) == len(ROWS)
    assert asked == [["a", "b"], ["a", "b", "id", "note"]]


def test_a_relation_runs_once_for_the_needed_columns():
    connection = duckdb.connect()
    connection.execute("create sequence s")
    source = connection.sql("select 1 as a, nextval('s') as b from range(3)")
    assert joincount.count(source, source) == 3
    assert connection.sql("select nextval('s')").fetchall() == [(4,)]
    source = connection.sql("select 1 as a, range as b, ('x' || range)::int as unused from range(3)")
    assert joincount.count(source, source) == 3


def test_a_datasets_unused_columns_are_not_read(tmp_path):
    pq.write_table(TABLE, path := tmp_path / "rows.parquet")
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(3).dictionary_page_offset)
        file.write(b"\xff" * 50)
    source = ds.dataset(path)
    assert joincount.count(source, source) == sum(MATCHES)
    with pytest.raises(joincount.InputError, match="t1 is a pyarrow dataset that could not be read"):
        joincount.count_per_row(source, source)


@pytest.mark.parametrize(
    "make",
    [
        lambda: duckdb.sql("select 1 as a, if(range < 300000, '1', 'x')::int as b from range(300001)"),
        lambda: pl.concat([pl.LazyFrame({"a": [1], "b": [b]}).cast(pl.Int64) for b in "12x"]),
        lambda: pl.LazyFrame({"a": [1]}).select("nope"),
    ],
)
def test_a_query_that_fails_is_not_counted(make):
    with pytest.raises(joincount.InputError, match=r"t2 is a .* that could not be read to its end"):
        joincount.count(TABLE, make())


def test_futures_share_a_connection():
    source = duckdb.connect().sql("select 1 as a, range as b from range(50000)")
    futures = [joincount.submit(source, source) for _ in range(3)]
    assert [future.result() for future in futures] == [50000 * 49999 // 2] * 3


def test_a_timeout_ends_an_endless_query_and_frees_its_connection():
    connection = duckdb.connect()
    source = connection.sql("select 1 as a, range as b from range(1000000000000000)")
    with pytest.raises(joincount.CountTimeoutError):
        joincount.count(source, source, timeout=0.1)
    assert connection.sql("select 1").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "keys",
    [pl.Series(["y", "y", "x"], dtype=kind) for kind in (pl.Categorical, pl.Enum(["z", "y", "x"]))]
    + [pl.Series([2**100, 2**100, 1], dtype=pl.Int128)],
)
def test_the_keys_of_a_lazy_frame_keep_their_type(keys):
    source = pl.LazyFrame({"a": keys, "b": [1, 2, 3]})
    answer = joincount.count_per_key(source, source)
    assert (answer["a"].dtype, answer.rows()) == (keys.dtype, [(keys[0], 1), (keys[2], 0)])


def test_a_source_larger_than_the_memory_limit(tmp_path):
    script = """if True:
        import sys, joincount, pyarrow as pa
        from joincount.running.resources import peak_memory
        from joincount_udfs.model.arrays import to_arrow, np

        def batches():
            for start in range(0, 100_000, 1000):
                text = pa.Array.from_buffers(pa.binary(4000), 1000, [None, pa.py_buffer(b"x" * 4_000_000)])
                b = np.arange(start, start + 1000)
                yield pa.record_batch({"a": to_arrow(b % 2), "b": to_arrow(b), "text": text})

        reader = pa.RecordBatchReader.from_batches(next(batches()).schema, batches())
        print(joincount.count(reader, reader, memory_limit="300MB", scratch=sys.argv[1]), peak_memory())
        print(*{"polars", "duckdb", "pandas", "pyarrow.dataset"} & sys.modules.keys())
    """
    printed = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True).stdout
    count, peak, *imported = printed.split()
    assert (int(count), imported) == (50_000 * 49_999, [])
    assert int(peak) < 300e6
