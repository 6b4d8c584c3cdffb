"""Arrow streams, which give their rows once."""

import gc
import weakref

import duckdb
import pyarrow as pa
import pytest

import joincount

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
