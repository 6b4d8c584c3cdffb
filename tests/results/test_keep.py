"""`keep` names the columns of t1 that an answer per row has, and `on` may name the keys."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import joincount
from joincount.cli import main

ROWS = {
    "id": [7, 8, 9],
    "User Id": [1, 1, 2],
    "ts": [5, 6, 7],
    "matches": ["a", "b", "c"],
    "note": list("xyz"),
}
ON = ["user id", "t2.ts <= t1.ts"]
KEPT = {"note": ["x", "y", "z"], "ts": [5, 6, 7], "matches": [1, 2, 1]}


@pytest.fixture(params=["pandas", "polars", "lazy", "arrow", "duckdb", "csv", "parquet"])
def table(request, tmp_path):
    arrow = pa.table(ROWS)
    pq.write_table(arrow, tmp_path / "t.parquet")
    pd.DataFrame(ROWS).to_csv(tmp_path / "t.csv", index=False)
    frames = {"pandas": pd.DataFrame(ROWS), "polars": pl.DataFrame(ROWS), "lazy": pl.LazyFrame(ROWS)}
    frames |= {"arrow": arrow, "duckdb": duckdb.from_arrow(arrow)}
    return frames.get(request.param, tmp_path / f"t.{request.param}")


def test_the_columns_come_in_the_order_named(table, tmp_path):
    found = pa.table(joincount.count_per_row(table, table, ON, keep=["NOTE", "ts"]))
    assert list(found.to_pydict().items()) == list(KEPT.items())
    joincount.count_per_row(table, table, ON, keep="note, ts", output=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == KEPT


def test_a_pandas_index_stays():
    frame = pd.DataFrame(ROWS).set_index("id")
    expected = pd.DataFrame({"n_2": [1, 2, 1]}, index=frame.index)
    pd.testing.assert_frame_equal(joincount.rolling(frame, "user id", "ts", 2, keep="id"), expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"per": "row", "keep": "nothing"}, "'nothing', which is no column of t1"),
        ({"per": "row", "keep": []}, "one or more columns"),
        ({"per": "key", "keep": "id"}, "goes with an answer per row"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.aggregate(pa.table(ROWS), pa.table(ROWS), "count(*)", ON, **keywords)


@pytest.mark.parametrize(
    ("job", "printed"),
    [
        ('tables = ["t.csv", "t.csv"]\non = ["user id"]', "5"),
        ('tables = "t.csv"\ntime = "ts"\nwindows = 2\nkeep = ["id"]', "id,n_2 7,1 8,2 9,2"),
        ('query = "select count(*) as n from t join t u using (id)"\n[tables]\nt = "t.csv"', "n 3"),
    ],
)
def test_a_config_file_is_a_whole_job(job, printed, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS).to_csv("t.csv", index=False)
    (tmp_path / "job.toml").write_text(job)
    assert main(["count", "--config", "job.toml"]) == 0
    assert capfd.readouterr().out.split() == printed.split()
