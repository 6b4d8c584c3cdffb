"""Measures against a nested loop, however the input is cut."""

import math
import random
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import measuring
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import joincount
from joincount.planning import sizing
from joincount_udfs.model.plan import Limits

pytestmark = pytest.mark.oldest
BEFORE = "t1.a = t2.a and t2.b < t1.b"


@pytest.mark.parametrize("seed", range(300))
def test_drawn_measures_agree_with_a_nested_loop(seed, tiny_cuts):
    if seed % 4:  # the others keep the sizes that the engine chooses
        tiny_cuts(random.Random(seed))
    case = measuring.draw(seed)
    answer = joincount.aggregate(case.t1, case.t2, **case.keywords)
    measuring.check(case, answer, is_ordered="by" not in case.shape or not seed % 4)


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_drawn_measures_of_parquet_files(seed, tiny_cuts, tmp_path):
    tiny_cuts(random.Random(seed))
    case = measuring.draw(seed)
    paths = [tmp_path / "t1.parquet", tmp_path / ("t1.parquet" if case.t2 is case.t1 else "t2.parquet")]
    for table, path in zip((case.t1, case.t2), paths, strict=True):
        pq.write_table(table, path, row_group_size=25)
    joincount.aggregate(*paths, **case.keywords, output=tmp_path / "out.parquet")
    measuring.check(case, pq.read_table(tmp_path / "out.parquet"), is_ordered="by" not in case.shape)


def large_events(shape, rows=300_000):
    chance = np.random.default_rng(0)
    keys = {
        "even": chance.integers(0, 5000, rows),
        "zipf": chance.zipf(1.3, rows) % 10**6,
        "one key": np.zeros(rows, int),
        "text": np.char.add("user-", (chance.zipf(1.5, rows) % 999).astype(str)),
    }[shape]
    times = chance.integers(0, 10**6, rows) * (1 if shape == "even" else 10**9)
    times[chance.integers(0, rows, 5)] = 2**62
    columns = {"a": keys, "b": times, "x": chance.integers(-99, 99, rows), "y": chance.integers(0, 40, rows)}
    return pa.table({"id": np.arange(rows), **columns})


@pytest.mark.parametrize("memory", [None, "tight"])
@pytest.mark.parametrize("shape", ["even", "zipf", "one key", "text"])
def test_partitions_of_the_real_size_agree_with_duckdb(shape, memory, monkeypatch):
    if memory:
        monkeypatch.setattr("joincount.options.convert.MIN_MEMORY", 1)
    events, width = large_events(shape), 300 * (1000 if shape == "even" else 10**9)
    select = "count(*) as n, sum(x) as total, min(x) as least" + ", count(distinct y) as kinds" * (
        shape == "zipf"
    )
    found = joincount.rolling(
        events, "a", "b", {"w": width}, "both", select, memory_limit=memory and "60MB"
    ).drop_columns(["a", "b", "x", "y"])
    frames = ", ".join(f"{call.split(' as ')[0]} over w" for call in select.split(", "))
    window = f"partition by a order by b range between {width} preceding and current row"
    wanted = duckdb.sql(f"select id, {frames} from events window w as ({window}) order by id").fetchnumpy()
    for ours, theirs in zip(found.columns, wanted.values(), strict=True):
        assert np.array_equal(ours, theirs)
    on = f"t1.a = t2.a and t2.b between t1.b - {width} and t1.b"
    assert joincount.count(events, events, on) == pa.compute.sum(found["n_w"]).as_py()


@pytest.mark.parametrize("values", [1, 3, 500])
def test_distinct_values_of_a_key_that_does_not_fit_in_memory(values, monkeypatch):
    monkeypatch.setattr(
        sizing, "with_cuts", lambda sample, _: sample.plan._replace(limits=Limits(9000, 60_000, 0))
    )
    chance = np.random.default_rng(values)
    b, x = chance.integers(0, 900, 1500), chance.integers(0, values, 1500)
    table = pa.table({"b": b, "x": x, "y": x.astype(str)})
    found = joincount.rolling(
        table, time="b", windows=50, select="count(distinct x), count(distinct y), max(x)"
    )
    windows = [x[(b > now - 50) & (b <= now)] for now in b]
    assert found["count_distinct_x_50"].to_pylist() == [len(set(window)) for window in windows]
    assert found["count_distinct_y_50"] == found["count_distinct_x_50"]
    assert found["max_x_50"].to_pylist() == [window.max() for window in windows]


def test_a_huge_value_elsewhere_does_not_touch_a_sum():
    table = pa.table({"b": range(6), "x": [1e300, math.nan, math.inf, 0.1, 0.2, 0.4]})
    found = joincount.rolling(table, time="b", windows=2, select="sum(x)")["sum_x_2"].to_pylist()
    assert found[0] == 1e300 and found[3:] == [math.inf, 0.1 + 0.2, 0.2 + 0.4]


def test_a_sum_of_integers_widens_only_where_it_could_pass_64_bits():
    def total(value):
        table = pa.table({"a": [1] * 3, "b": [1, 2, 3], "x": [value] * 3})
        return joincount.aggregate(table, table, "sum(x)", BEFORE)["sum_x"]

    assert total(10**15) == pa.chunked_array([[3 * 10**15]], pa.int64())
    assert total(2**62) == pa.chunked_array([[Decimal(3 * 2**62)]], pa.decimal128(38))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([3, 1, 2], pa.int8()),
        pa.array([2**64 - 1, 1, 2], pa.uint64()),
        pa.array([3.5, 1.5, 2.5], pa.float32()),
        pa.array([b"c", b"\xff", b""]).take([1, 2, 0]),
        pa.array([3, 1, 2], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([datetime(2024, 1, day, tzinfo=UTC) for day in (3, 1, 2)], pa.timestamp("ms")),
        pa.array([timedelta(hours) for hours in (3, 1, 2)], pa.duration("s")),
        pa.array([time(3), time(1), time(2)], pa.time32("ms")),
        pa.array([UUID(int=number).bytes for number in (3, 1, 2)], pa.uuid()),
        pa.array([3 * 86_400_000, 0, 86_400_000], pa.date64()),
    ],
    ids=lambda column: str(column.type),
)
def test_extremes_and_groups_keep_their_columns_type(column):
    table = pa.table({"a": [1] * 3, "b": [1, 2, 3], "x": column})
    found = joincount.aggregate(table, table, "min(x) as least, max(x) as most", BEFORE, by="x")
    expected = {"x": column, "least": column.take([None, 0, 1]), "most": column.take([None, 0, 0])}
    assert found.equals(pa.table(expected))


@pytest.mark.parametrize("shape", [{}, {"per": "key"}, {"per": "row"}, {"by": "b"}], ids=str)
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_answer_is_of_t1s_kind(kind, shape):
    t1, t2 = kind({"a": ["x", "y"], "b": [5, 6]}), pa.table({"a": ["x"], "b": [1], "x": [2**60 + 1]})
    found = joincount.aggregate(t1, t2, "count(*) as n, max(x) as most", BEFORE, **shape)
    assert type(found) is type(t1)
    rows = 2 if shape else 1
    assert pa.table(found).select(["n", "most"]).to_pydict() == {
        "n": [1, 0][:rows],
        "most": [2**60 + 1, None][:rows],
    }


def test_csv_columns_are_typed_for_a_measure_and_codes_keep_their_zeros(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "a;b;zip;x;day\n1;1;02134;1,5;31/01/2024\n1;2;10001;NA;01/02/2024\n1;3;02134;2;\n"
    )
    found = joincount.aggregate(path, path, "sum(x), count(x), max(day)", BEFORE, by="zip")
    assert [tuple(map(str, row.values())) for row in found.to_pylist()] == [
        ("02134", "1.5", "1", "2024-02-01"),
        ("10001", "1.5", "1", "2024-01-31"),
    ]


@pytest.mark.parametrize(
    ("select", "keywords", "message"),
    [
        ("sum(nope)", {}, "no column 'nope'.*'x'"),
        ("sum(word)", {}, r"sum\(t2.word\) needs numbers"),
        ("sum(x) as s, max(x) as S", {}, "second measure named S.* AS"),
        ("sum(x) as b", {"per": "row"}, "already has a column named b"),
        ("median(x)", {}, r"(?s)not one of the measures.*count\(distinct"),
        ("sum(distinct x)", {}, "not one of the measures"),
        ("sum(x * t1.x)", {}, "is of both tables"),
        ("sum(t1.x)", {}, "measures are of t2"),
        ("x", {}, "is not a measure"),
        ("max(x, b)", {}, "one argument"),
        ("count(distinct x, b)", {"per": "row"}, "one argument"),
        ("sum(x) over ()", {}, "window function"),
        ("sum(x order by b)", {}, "not an expression"),
        ("count(*) from t2", {}, "not a list of measures"),
        ("count(*) where x > 1", {}, "not a list of measures"),
        ("distinct count(*)", {}, "not a list of measures"),
        ("", {}, "not a list of measures|not valid SQL"),
        ("count(distinct x)", {}, "only for each row"),
        ("max(x)", {"on": "t1.b <> t2.b"}, "no <>"),
        ("max(x)", {"on": "t1.b between t2.b and t2.x"}, "one column of the second table"),
        ("count(*) filter (where t2.x < t1.x and t2.a < t1.x)", {}, "more than two ranges"),
        ("min(x)", {"on": "t1.b < t2.b and t1.x <> t2.x"}, "no <>"),
        ("median(x), sum(t1.x)", {}, "(?s)2 parts.*MEDIAN.*measures are of t2"),
        ("count(*) filter (where t1.x = 1)", {}, "filter on t1 alone"),
        ("count(*) filter (where t1.x = t2.x)", {}, "belongs in the condition"),
        ("count(*)", {"per": "row", "by": "a"}, "give one of them"),
        ("count(*)", {"by": "nope"}, "no column 'nope'"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_right_form(select, keywords, message):
    table = pa.table({"a": [1], "b": [1], "x": [1], "word": ["w"]})
    with pytest.raises(joincount.InputError, match=message):
        joincount.aggregate(table, table, select, **keywords)


@pytest.mark.parametrize("keywords", [{"select": "count(word)"}, {"select": "count(*)", "by": "word"}])
def test_a_null_word_in_a_measured_or_grouped_column_is_refused(keywords, tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b,word\n1,1,NA\n1,2,oak\n1,3,elm\n")
    with pytest.raises(joincount.InputError, match="null='NA'"):
        joincount.aggregate(path, path, **keywords)


def test_a_mean_of_the_widest_decimals_keeps_its_fraction():
    table = pa.table({"k": [1, 1], "x": pa.array([1, 2], pa.decimal128(38))})
    (mean,) = joincount.aggregate(table, table, "avg(x)", "t1.k = t2.k")["avg_x"]
    assert (str(mean.as_py()), mean.type) == ("1.5000", pa.decimal128(38, 4))
