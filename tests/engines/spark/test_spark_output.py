"""--output on Spark: folders that the executors write, and files on the driver."""

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import joincount
from joincount.engines.spark import session, writing

pytestmark = pytest.mark.oldest


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.csv").write_text('a,b,note\n1,06," x"\n1,2,"say ""hi"", twice"\n2,4,\n')
    return tmp_path / "t.csv"


def test_executors_write_a_folder_that_only_spark_can_reach(any_spark, far, tmp_path, table):
    for name in ("out.csv", "out"):
        assert joincount.count_per_row(table, table, engine=any_spark, output=far(tmp_path / name)) is None
    written = duckdb.sql(
        f"from read_csv('{tmp_path}/out.csv/*.csv', all_varchar = true) order by b"
    ).fetchall()
    assert written == [("1", "06", " x", "1"), ("1", "2", 'say "hi", twice', "0"), ("2", "4", None, "0")]
    assert duckdb.sql(f"select sum(matches) from '{tmp_path}/out/*.parquet'").fetchall() == [(1,)]
    with pytest.raises(joincount.InputError, match="exists already"):
        joincount.count(table, table, engine=any_spark, output=far(tmp_path / "out"))


def test_a_total_and_a_frame_go_to_a_folder_too(spark, tmp_path):
    frame = pd.DataFrame({"a": [1, 1], "b": [1, 2]})
    assert joincount.count(frame, frame, engine=spark, output=f"{tmp_path}/total/") == 1
    joincount.count_per_row(frame, frame, engine=spark, output=f"{tmp_path}/rows/")
    assert duckdb.sql(f"from '{tmp_path}/total/*.parquet'").fetchall() == [(1,)]
    assert duckdb.sql(f"from '{tmp_path}/rows/*.parquet' order by b").fetchall() == [(1, 1, 0), (1, 2, 1)]


@pytest.mark.parametrize("name", ["t.csv", "10% of é.csv"])
def test_a_file_that_a_dataframe_reads_is_not_replaced(any_spark, table, name):
    path = table.rename(table.with_name(name))
    before, frame = path.read_bytes(), any_spark.read.csv(str(path), header=True)
    frame.where("a = '1'").createOrReplaceTempView("read_from_a_file")
    with pytest.raises(joincount.InputError, match="is one of the inputs"):
        joincount.count_per_row(frame, frame, output=path)
    query = "select count(*) from read_from_a_file x join read_from_a_file y using (a)"
    with pytest.raises(joincount.InputError, match="is one of the inputs"):
        joincount.sql(query, engine=any_spark, output=path)
    assert path.read_bytes() == before


def test_in_cluster_mode_a_bare_path_is_sparks(spark, tmp_path, table, monkeypatch):
    monkeypatch.setattr(session, "is_cluster_mode", lambda _: True)
    assert joincount.count_per_key(table, table, engine=spark).inputFiles() == [table.as_uri()]
    joincount.count_per_key(table, table, engine=spark, output=tmp_path / "out.parquet")
    assert (tmp_path / "out.parquet" / "_SUCCESS").exists()


def test_a_file_on_the_driver_is_fetched_in_small_pieces(spark, tmp_path, monkeypatch):
    rows, partitions = spark.range(0, 60_000, 1, 1).selectExpr("id % 9 as a", "id as b"), []
    in_small_pieces = writing.in_small_pieces

    def noting(*arguments):
        partitions.append((pieces := in_small_pieces(*arguments)).rdd.getNumPartitions())
        return pieces

    monkeypatch.setattr(writing, "_PIECE_BYTES", 1 << 19)
    monkeypatch.setattr(writing, "in_small_pieces", noting)
    joincount.count_per_row(rows, rows, output=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 60_000
    assert partitions[0] > 4
