"""`rolling` against Polars' own, and against DuckDB's plain left join."""

import random
import zipfile
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import joincount
from benchmarks.datasets import flights_path
from joincount_udfs.read.reader import Reader

CLOSED = ["right", "left", "both", "none"]
SELECT = (
    "count(*) as n, sum(x) as total, avg(x) as mean, "
    "min(x) as least, max(x) as most, count(distinct y) as kinds"
)


def by_polars(frame, by, time, window, closed):
    """Polars gives one row for each of a sorted frame, and 0 for a sum of nothing."""
    x = pl.col("x")
    measures = {"n": pl.len(), "total": pl.when(x.count() > 0).then(x.sum()), "mean": x.mean()}
    measures |= {"least": x.min(), "most": x.max(), "kinds": pl.col("y").drop_nulls().n_unique()}
    rolled = frame.rolling(time, period=window, closed=closed, group_by=by).agg(**measures)
    return rolled.sort(by, time).drop(by, time).select(pl.all().name.suffix(f"_{window}"))


def assert_as_polars(frame, by, time, windows, closed):
    frame = frame.sort(by, time)
    expected = frame.hstack([column for w in windows for column in by_polars(frame, by, time, w, closed)])
    found = joincount.rolling(frame, by=by, time=time, windows=windows, closed=closed, select=SELECT)
    assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-12)


@pytest.fixture(scope="module")
def flights_csv(tmp_path_factory):
    return zipfile.ZipFile(flights_path()).extract("flights.csv", tmp_path_factory.mktemp("flights"))


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize(("by", "windows"), [("tailnum", ["1d", "30d", "2w12h"]), ("origin", ["1h", "150m"])])
def test_flights_agree_with_polars(flights_csv, by, windows, closed):
    flights = pl.read_csv(flights_csv, null_values="NA", try_parse_dates=True)
    flights = flights.select(by, "time_hour", x="dep_delay", y="dest").drop_nulls(by)
    assert_as_polars(flights, by, "time_hour", windows, closed)


@pytest.mark.parametrize(
    ("by", "window", "interval"), [("tailnum", "7d", "7 days"), ("origin", "1h", "1 hour")]
)
def test_flights_agree_with_duckdbs_left_join(flights_csv, by, window, interval):
    calls = (
        "count(t2.dep_delay), sum(t2.dep_delay), avg(t2.arr_delay), max(t2.dest), count(distinct t2.carrier)"
    )
    found = joincount.rolling(flights_csv, by, "time_hour", window, "left", calls, null="NA")
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        source = "read_csv(?, nullstr = 'NA', types = {'time_hour': 'timestamp'})"
        database.execute(f"create table flights as from {source}", [flights_csv])
        # The day is only there to spare DuckDB the pairs of a whole airport.
        near = "t2.time_hour::date = t1.day" if by == "origin" else "t1.day = t1.time_hour::date"
        expected = database.sql(f"""
            select {calls} from (
                select rowid as id, {by}, time_hour, time_hour::date - n::int as day
                from flights, range(2) r(n)
            ) t1
            left join flights t2 on t1.{by} = t2.{by} and {near}
                and t2.time_hour >= t1.time_hour - interval {interval} and t2.time_hour < t1.time_hour
            group by t1.id order by t1.id
        """).pl()
    ours = pl.DataFrame(found.select(range(19, 24)).rename_columns(expected.columns))
    assert_frame_equal(ours, expected, check_dtypes=False, rel_tol=1e-12)


@pytest.mark.oldest
@pytest.mark.parametrize("closed", CLOSED)
def test_days_follow_the_calendar_and_hours_the_clock(closed, tiny_cuts):
    tiny_cuts(random.Random(5))
    chance, rows = np.random.default_rng(0), 400
    noons = pl.Series([datetime(2024, 2, 20, 17)] * rows) + pl.Series(
        [timedelta(days=int(day), hours=int(hour)) for day, hour in chance.integers(0, [45, 3], (rows, 2))]
    )
    frame = pl.DataFrame({name: chance.integers(0, 3, rows) for name in "kxy"}).with_columns(
        ts=noons.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")
    )
    assert_as_polars(frame, "k", "ts", ["1d", "24h", "1w1h"], closed)
    # Polars never moves a window's start back, as going from 29 March at night to the 30th at dawn would.
    assert_as_polars(frame.filter(pl.col("ts").dt.day() < 29), "k", "ts", ["1mo"], closed)


@pytest.mark.oldest
def test_a_pandas_index_named_windows_and_no_key():
    times = pd.DatetimeIndex(["2024-01-01 00:00", "2024-01-01 00:30", "2024-01-01 02:00"], name="ts")
    frame = pd.DataFrame({"x": [1.0, 2.0, 4.0]}, times)
    found = joincount.rolling(
        frame, time="ts", windows={"hour": timedelta(hours=1), "day": "1d"}, select="sum(x) as s"
    )
    expected = frame.assign(s_hour=frame.x.rolling("1h").sum(), s_day=frame.x.rolling("1D").sum())
    pd.testing.assert_frame_equal(found, expected)
    unnamed = joincount.rolling(frame.rename_axis(None), time="index", windows=pd.Timedelta("90min"))
    assert unnamed["n_1h30m"].tolist() == [1, 2, 1]


def test_the_table_is_read_once(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text("k,ts,x\n" + "".join(f"{n % 7},{n},1\n" for n in range(50_000)))
    scanned, batches = [], Reader.batches

    def recording(reader):
        if isinstance(reader.unit.pieces, list):  # and not the sample
            scanned.extend(reader.unit.shards)
        return batches(reader)

    monkeypatch.setattr(Reader, "batches", recording)
    found = joincount.rolling(path, "k", "ts", [7, 70], select="sum(x) as s")
    assert found.slice(49_999).to_pylist() == [{"k": 5, "ts": 49_999, "x": 1, "s_7": 1, "s_70": 10}]
    assert sum((shard.stop or shard.size) - shard.start for shard in scanned) == path.stat().st_size


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"windows": "an hour"}, "'an hour' is not a window's length.*1h30m"),
        ({"windows": "0s"}, "above zero"),
        ({"windows": "-1h"}, "above zero"),
        ({"windows": "1M"}, "1mo"),
        ({"windows": 5}, "a time takes an interval"),
        ({"windows": "1h", "time": "x"}, "cannot take that offset"),
        ({"windows": "1h,1h"}, "a name of their own"),
        ({"windows": None}, "needs `time` and `windows`, as in rolling\\(table, by="),
        ({"time": "nope"}, "no column 'nope'"),
        ({"closed": "open"}, "right, left, both, none"),
        ({"on": "t1.x = t2.x"}, "`on` does not go with rolling"),
    ],
)
def test_refusals_show_the_right_form(keywords, message):
    table = pa.table({"ts": pa.array([0], pa.timestamp("s")), "x": [1]})
    with pytest.raises(joincount.InputError, match=message):
        joincount.rolling(table, **{"time": "ts", "windows": "1h"} | keywords)
