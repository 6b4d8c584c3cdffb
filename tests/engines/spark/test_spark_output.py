"""--output on Spark: folders that the executors write, and files on the driver."""

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from spark_sql import settings

import joincount
from joincount.engines.spark import session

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


def test_a_file_on_the_driver_is_fetched_in_small_pieces(spark, tmp_path):
    rows = spark.range(0, 60_000, 1, 1).selectExpr("id % 9 as a", "xxhash64(id) as b")
    small = {"advisoryPartitionSizeInBytes": "100k", "coalescePartitions.minPartitionSize": "1k"}
    with settings(spark, {f"spark.sql.adaptive.{name}": size for name, size in small.items()}):
        joincount.count_per_row(rows, rows, output=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 60_000


def failing(spark):
    return spark.range(3).selectExpr("1 as a", "id + int(raise_error('it was read')) as b")


def test_a_folder_that_exists_is_refused_before_any_work(any_spark, tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(joincount.InputError, match="exists already; add overwrite=True"):
        joincount.count(failing(any_spark), failing(any_spark), output=f"{tmp_path}/out/")


def test_a_folder_is_replaced_only_by_a_whole_one(any_spark, tmp_path, table):
    options = {"engine": any_spark, "output": f"{tmp_path}/out/", "overwrite": True}
    written = f"select count(*) from '{tmp_path}/out/*.parquet'"
    joincount.count_per_row(table, table, **options)
    with pytest.raises(joincount.EngineError, match="it was read"):
        joincount.count_per_row(failing(any_spark), failing(any_spark), **options)
    assert duckdb.sql(written).fetchall() == [(3,)]
    joincount.count_per_key(table, table, **options)
    assert duckdb.sql(written).fetchall() == [(2,)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "t.csv"]


def test_a_folder_that_only_spark_can_reach_is_replaced(spark, far, tmp_path, table):
    for count in (joincount.count_per_row, joincount.count_per_key):
        count(table, table, engine=spark, output=far(tmp_path / "out"), overwrite=True)
    assert duckdb.sql(f"select count(*) from '{tmp_path}/out/*.parquet'").fetchall() == [(2,)]


def test_neither_an_input_nor_other_files_are_overwritten(any_spark, tmp_path, table):
    joincount.count_per_key(table, table, engine=any_spark, output=f"{tmp_path}/old/")
    (tmp_path / "link").symlink_to(tmp_path / "old")
    for source in (tmp_path / "link", any_spark.read.parquet(f"{tmp_path}/link")):
        with pytest.raises(joincount.InputError, match="holds files of t1"):
            joincount.count(
                source, source, on="a", engine=any_spark, output=f"{tmp_path}/old/", overwrite=True
            )
    for name in ("notes.txt", "_notes.txt", ".env", "part-list.csv"):
        (mine := tmp_path / "old" / name).write_text("mine")
        with pytest.raises(joincount.InputError, match=f"'{name}', which Spark did not write"):
            joincount.count(table, table, engine=any_spark, output=f"{tmp_path}/old/", overwrite=True)
        mine.unlink()


def test_the_source_of_a_cached_dataframe_is_not_replaced(any_spark, tmp_path):
    any_spark.range(3).selectExpr("id as a", "id as b").coalesce(1).write.parquet(f"{tmp_path}/z é")
    (part,) = (tmp_path / "z é").glob("*.parquet")
    for source in (part.parent, part):
        cached = any_spark.read.parquet(str(source)).cache()
        try:
            for output in (f"{part.parent}/", part):
                with pytest.raises(joincount.InputError, match=r"holds files of t1|is one of the inputs"):
                    joincount.count_per_row(cached.select("*"), cached, output=output, overwrite=True)
        finally:
            cached.unpersist()
