"""Arrow streams, which give their rows once."""

import gc
import os
import sqlite3
import threading
import weakref

import duckdb
import pyarrow as pa
import pytest

import joincount
from joincount.sources import spool
from joincount.sources.batches import BatchSource

pytestmark = pytest.mark.oldest
TABLE = pa.table({"a": [1, 1, 1], "b": [1, 2, 3]})  # 3 matches with itself
QUERY = "select 1 as a, range as b from range(3)"


class Wrapper:
    def __init__(self, stream):
        self.stream = stream

    def __arrow_c_stream__(self, requested_schema=None):
        return self.stream.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("make", [lambda: TABLE.to_reader(1), lambda: duckdb.connect().sql(QUERY).arrow()])
def test_a_reader_serves_both_tables_and_later_calls(make):
    reader = make()
    assert joincount.explain(reader, TABLE).t1.rows == 3
    assert joincount.count(reader, reader) == 3
    assert joincount.count_per_row(reader, reader)["matches"].to_pylist() == [0, 1, 2]


def test_futures_share_a_reader():
    reader = TABLE.to_reader(1)
    futures = [joincount.submit(reader, TABLE) for _ in range(4)]
    assert [future.result() for future in futures] == [3] * 4


def test_a_readers_rows_go_with_it():
    reader = TABLE.to_reader()
    joincount.count(reader, reader)
    gone = weakref.ref(reader)
    del reader
    gc.collect()
    assert gone() is None


def test_a_drained_reader_is_refused():
    reader = TABLE.to_reader()
    table = pa.table(reader)
    with pytest.raises(joincount.InputError, match=r"t2 is a stream .*already read.*pyarrow\.table"):
        joincount.count(table, reader)


def test_two_wrappers_of_one_stream_are_refused():
    reader = TABLE.to_reader()
    with pytest.raises(joincount.InputError, match=r"t2 is a stream .*already read"):
        joincount.count(Wrapper(reader), Wrapper(reader))


def test_the_rest_of_a_reader_that_failed_is_not_counted():
    def batches():
        yield from TABLE.to_batches()
        raise OSError("the line went dead")

    reader = pa.RecordBatchReader.from_batches(TABLE.schema, batches())
    with pytest.raises(joincount.InputError, match="the line went dead"):
        joincount.count(reader, TABLE)
    with pytest.raises(joincount.InputError, match="an earlier call could not read whole"):
        joincount.count(reader, TABLE)


def test_a_query_is_run_anew_and_may_be_empty():
    connection = duckdb.connect()
    connection.execute("create table t (a int, b int)")
    relation = connection.sql("select * from t")
    assert joincount.count(relation, relation) == 0
    connection.execute(f"insert into t {QUERY}")
    assert joincount.count(relation, relation) == 3


def test_an_empty_table_or_batch_is_counted():
    assert joincount.count(TABLE.slice(0, 0), TABLE.to_batches()[0].slice(0, 0)) == 0


@pytest.fixture
def on_disk(monkeypatch, scratch):
    """Every stream goes to a scratch file, a few rows to a piece."""
    monkeypatch.setattr(spool, "PIECE_BYTES", 2000)
    monkeypatch.setattr(BatchSource, "new_spool", lambda _: spool.Spool(0, scratch))


def open_files_in(folder):
    links = (os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize("wrap", [lambda reader: reader, Wrapper])
def test_rows_come_back_from_disk_with_their_types(wrap, on_disk):
    numbers = range(300)
    words = pa.array([f"word {n}" * 30 for n in range(3000)])
    table = pa.table(
        {
            "a": pa.DictionaryArray.from_arrays([n % 7 * 100 if n % 11 else None for n in numbers], words),
            "b": numbers,
            "view": pa.array([f"a text that is not short {n}" for n in numbers], pa.string_view()),
            "list": [[n, None] for n in numbers],
        }
    )
    keys = table["a"].to_pylist()
    expected = [keys[:n].count(key) if key else 0 for n, key in enumerate(keys)]
    stream = wrap(table.to_reader(100))
    answer = joincount.count_per_row(stream, stream)
    assert answer.drop_columns("matches").schema == table.schema
    assert answer.to_pydict() == table.to_pydict() | {"matches": expected}


def test_a_readers_file_lasts_as_long_as_it_does_and_another_streams_as_its_run(on_disk, scratch):
    reader = TABLE.to_reader(1)
    assert joincount.count(reader, Wrapper(TABLE)) == 3
    assert len(open_files_in(scratch)) == 1 and not os.listdir(scratch)
    assert joincount.count(reader, reader, "t1.b >= t2.b") == 6
    del reader
    gc.collect()
    assert not open_files_in(scratch)


@pytest.mark.parametrize("wrap", [lambda reader: reader, Wrapper])
def test_a_stream_is_pulled_on_the_callers_thread(wrap):
    cursor = sqlite3.connect(":memory:").execute("values (1, 1), (1, 2), (1, 3)")
    batches = (pa.record_batch({"a": [a], "b": [b]}) for a, b in cursor)
    stream = wrap(pa.RecordBatchReader.from_batches(TABLE.schema, batches))
    assert joincount.count(stream, stream, "t1.a = t2.a and t1.b > t2.b") == 3


@pytest.mark.parametrize("wrap", [lambda reader: reader, Wrapper])
def test_any_error_of_a_generator_is_an_input_error(wrap):
    def batches():
        yield from TABLE.to_batches()
        raise KeyError("no such page")

    with pytest.raises(joincount.InputError, match=r"(?s)t2 is a stream that could not .*no such page"):
        joincount.count(TABLE, wrap(pa.RecordBatchReader.from_batches(TABLE.schema, batches())))


@pytest.mark.parametrize("wrap", [lambda reader: reader, Wrapper])
def test_a_timeout_ends_an_endless_stream(wrap):
    endless = iter(TABLE.to_batches().copy, None)
    reader = pa.RecordBatchReader.from_batches(TABLE.schema, (batch for (batch,) in endless))
    with pytest.raises(joincount.CountTimeoutError):
        joincount.count(wrap(reader), TABLE, timeout=0.1)


def test_ctrl_c_ends_the_draining():
    def batches():
        yield from TABLE.to_batches()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        joincount.count(pa.RecordBatchReader.from_batches(TABLE.schema, batches()), TABLE)


def test_a_later_call_goes_on_with_a_reader_that_a_cancelled_one_began():
    has_begun, is_cancelled = threading.Event(), threading.Event()

    def batches():
        for batch in TABLE.to_batches(1):
            yield batch
            has_begun.set()
            is_cancelled.wait()

    reader = pa.RecordBatchReader.from_batches(TABLE.schema, batches())
    future = joincount.submit(reader, reader)
    has_begun.wait()
    future.cancel()
    is_cancelled.set()
    assert joincount.count(reader, reader) == 3


def test_streams_of_one_connection_do_not_close_each_other():
    connection = duckdb.connect()
    t1, t2 = (Wrapper(connection.sql(f"select range as {name} from range(4)")) for name in "xy")
    assert joincount.count(t1, t2, "x > y") == 6
