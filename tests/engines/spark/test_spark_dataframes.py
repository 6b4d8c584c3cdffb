"""DataFrames compare as they do in Spark SQL."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from pyspark.sql import functions as sf
from spark_sql import (
    DEFAULT,
    STRATEGIES,
    assert_counts_as_sql,
    assert_same_rows,
    column,
    settings,
    sql_count,
    sql_per_row,
)

import joincount
from joincount.engines.spark import SparkEngine

DOUBLES = ["'NaN'", "'Infinity'", "'-Infinity'", "'-0.0'", "0.0", "1.5", "null"]
EQUAL = "t1.b = t2.b"
# Around both of 2024's changes of the clocks in New York.
TIMES = [
    f"'2024-{day} {time}'"
    for day in ("03-09", "03-10", "03-11", "11-02", "11-03", "11-04")
    for time in ("00:00", "01:30", "02:30", "03:00", "03:30")
]
DATES = [
    "'2024-01-31'",
    "'2024-02-29'",
    "'2024-03-01'",
    "'2024-03-10'",
    "'2024-03-31'",
    "'2024-11-03'",
    "null",
]


@pytest.mark.parametrize("on", [EQUAL, "t1.a = t2.a and t1.b >= t2.b"])
def test_nan_zeros_and_infinities(spark, on):
    assert_counts_as_sql(column(spark, "double", *DOUBLES), column(spark, "float", *DOUBLES), on)


def test_a_frame_against_itself(any_spark):
    table = column(any_spark, "double", *DOUBLES)
    assert_counts_as_sql(table, table, "t1.b = t2.b and t1.id >= t2.id", ["rank", "broadcast"])


def test_int_against_long(spark):
    assert_counts_as_sql(column(spark, "int", 1, -1, "null"), column(spark, "long", 1, -1, 2**32 + 1), EQUAL)


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_long_against_float(spark, ansi):
    with settings(spark, {"spark.sql.ansi.enabled": ansi}):
        longs, floats = (
            column(spark, "long", 2**24, 2**24 + 1, 2**63 - 1),
            column(spark, "float", 2**24, 2**63),
        )
        assert_counts_as_sql(longs, floats, EQUAL)


def test_an_offset_does_not_overflow(spark):
    table = column(spark, "long", 2**63 - 1, -(2**63))
    for strategy in ("rank", "broadcast"):
        assert joincount.count(table, table, "t1.a = t2.a and t1.b + 1 > t2.b", strategy=strategy) == 3


def test_decimals(spark):
    t1 = column(spark, "decimal(34, 2)", "0.3", "0.1", "9" * 30, "-" + "9" * 30)
    t2 = column(spark, "decimal(10, 3)", "0.2", "0.201", "0.199", "null")
    assert_counts_as_sql(t1, t2, "t1.a = t2.a and t1.b >= t2.b + 0.1")


def test_text_is_neither_trimmed_nor_normalised(spark):
    table = column(spark, "string", "''", "' '", "'a'", "'A'", "'é'", "'e\u0301'", "'\uffee'", "'😀'", "null")
    assert_counts_as_sql(table, table, "t1.a = t2.a and t1.b > t2.b and t1.id > 0")


@pytest.mark.parametrize(
    ("first", "second", "offset"),
    [
        ("timestamp", "timestamp", "+ interval 1 day"),
        ("timestamp", "timestamp", "- interval 24 hours"),
        ("timestamp", "timestamp_ntz", ""),
        ("timestamp", "timestamp_ntz", "+ interval 1 day"),
        ("timestamp", "date", ""),
        ("date", "date", "+ interval 1 month"),
        ("timestamp", "date", "+ interval 3 hours"),
        ("date", "date", "- interval 47 hours"),
    ],
)
def test_times_follow_the_sessions_zone(spark, first, second, offset):
    with settings(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        t1, t2 = (column(spark, kind, *(DATES if kind == "date" else TIMES)) for kind in (first, second))
        on = f"t1.a = t2.a and t1.b >= t2.b {offset}"
        assert_same_rows(joincount.count_per_row(t1, t2, on, strategy="rank"), sql_per_row(t1, t2, on))


@pytest.mark.parametrize("offset", ["24 hours", "1 day", "1 day 0 hours"])
def test_a_date_takes_hours_from_its_first_instant(spark, offset):
    """In Santiago, 8 September 2024 began at one o'clock."""
    with settings(spark, {"spark.sql.session.timeZone": "America/Santiago"}):
        times = [f"'2024-09-{day} {time}'" for day in ("08", "09") for time in ("00:00", "00:30", "01:00")]
        t1, t2 = column(spark, "timestamp", *times), column(spark, "date", "'2024-09-07'", "'2024-09-08'")
        assert_counts_as_sql(t1, t2, f"t1.b >= t2.b + interval {offset}", ["rank"])
        if offset == "24 hours":
            days = column(spark, "date", "'2024-09-09'", "'2024-09-10'")
            assert_counts_as_sql(days, t2, f"t1.b >= t2.b + interval {offset}", ["rank"])


@pytest.mark.parametrize("zone", ["PST", "IST", "GMT+8", "-8:30"])
def test_zones_as_spark_names_them(spark, zone):
    with settings(spark, {"spark.sql.session.timeZone": zone}):
        t1, t2 = column(spark, "timestamp", *TIMES), column(spark, "timestamp_ntz", *TIMES)
        assert_counts_as_sql(t1, t2, "t1.b >= t2.b", ["rank"])


def test_the_sessions_zone_rules_over_a_frames(spark):
    frame = pd.DataFrame({"b": pd.to_datetime(["2024-01-01 22:00"]).tz_localize("America/New_York")})
    assert joincount.count(frame, column(spark, "date", "'2024-01-02'"), "t1.b > t2.b") == 1


def test_text_that_meets_csv_is_read_as_that_is(spark, tmp_path):
    (path := tmp_path / "t.csv").write_text("b\nann\né\nNA\n")
    table = column(spark, "string", "'ann '", "'e\u0301'", "'NA'")
    for strategy in ("rank", "broadcast"):
        assert joincount.count(table, path, EQUAL, null="NA", strategy=strategy) == 2
    with pytest.raises(joincount.InputError, match="null='NA'"):
        joincount.count(table, path, EQUAL, strategy="broadcast")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_empty_table(spark, strategy):
    table = column(spark, "int", 1, 2)
    assert joincount.count(table.limit(0), table, strategy=strategy) == 0
    found = joincount.count_per_row(table, table.limit(0), strategy=strategy)
    assert_same_rows(found, table.withColumn("matches", sf.lit(0).cast("long")))


@pytest.mark.parametrize(
    ("b", "message"),
    [
        ("'x' collate utf8_lcase", "by code point"),
        ("array(1)", "cannot be compared"),
        ("interval 1 month", "cannot be compared"),
        ("date '2024-01-01'", "no common type"),
    ],
)
def test_what_cannot_be_compared_is_refused(any_spark, b, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.count(any_spark.sql(f"select 1 as a, {b} as b"), column(any_spark, "int", 1))


def test_a_stream_is_refused(spark):
    with pytest.raises(joincount.InputError, match="batch DataFrame"):
        joincount.count(spark.readStream.format("rate").load(), spark.range(1))


@pytest.mark.parametrize("strategy", ["rank", "broadcast"])
def test_odd_column_names(spark, strategy):
    names = ["user.id", "The `Day`", "c0", "twice", "twice", "#1"]
    table = spark.sql("values (1, 2, 3, 4, 5, 6), (1, 1, 7, 8, 9, 0)").toDF(*names)
    on = 't1."user.id" = t2."USER.ID" and t1."the `day`" > t2."The `Day`"'
    found = joincount.count_per_row(table, table, on, strategy=strategy)
    assert found.columns == [*names, "matches"]
    assert sorted(map(tuple, found.collect())) == [(1, 1, 7, 8, 9, 0, 0), (1, 2, 3, 4, 5, 6, 1)]


@pytest.mark.parametrize("strategy", ["rank", "shuffle-hash"])
def test_other_columns_are_kept_as_they_are(any_spark, strategy):
    table = column(any_spark, "int", 1, 2, "null").selectExpr(
        "*",
        "named_struct('x', b, 'y', array(id, null)) as nested",
        "map('k', array(b)) as mapped",
        "timestamp '0001-01-01 00:00:00.000001' as early",
        "cast('x' as binary) as bytes",
        "'x' collate utf8_lcase as collated",
        "null as nothing",
        "parse_json('{\"k\": 1}') as variant",
    )
    found, expected = joincount.count_per_row(table, table, strategy=strategy), sql_per_row(table, table)
    assert found.dtypes == expected.dtypes
    assert_same_rows(*(frame.selectExpr("cast(struct(*) as string) as row") for frame in (found, expected)))


@pytest.mark.parametrize(("name", "value"), [("matches", "1"), ("term", "interval 14 months")])
def test_a_column_that_cannot_be_kept_is_named(spark, name, value):
    table = column(spark, "int", 1).withColumn(name, sf.expr(value))
    with pytest.raises(joincount.InputError, match=name):
        joincount.count_per_row(table, table)


@pytest.mark.parametrize("strategy", ["rank", "broadcast"])
def test_parquets_types_become_sparks(spark, tmp_path, strategy):
    columns = {
        "a": pa.array([2**64 - 1], pa.uint64()),
        "b": pa.array([10**9], pa.timestamp("ns", "Asia/Tokyo")),
        "local": pa.array([1000], pa.timestamp("ms")),
        "word": pa.array(["x"]).dictionary_encode(),
        "nested": [{"x": [1.5]}],
    }
    pa.parquet.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    found = joincount.count_per_row(
        path, path, "t1.a = t2.a and t1.b >= t2.b", engine=spark, strategy=strategy
    )
    second = "1970-01-01 00:00:01"
    row = found.selectExpr("cast(struct(*) as string)").first()[0]
    assert row == f"{{{2**64 - 1}, {second}, {second}, x, {{[1.5]}}, 1}}"


@pytest.mark.oldest
def test_mixed_with_pandas_and_paths(any_spark, tmp_path):
    frame, path = column(any_spark, "int", 1, 5), tmp_path / "t.csv"
    path.write_text("a,b,note\n1,3,x\n1,9,\n")
    pandas = pd.DataFrame({"a": [1, 1, 1], "b": [6, None, 2]}, index=list("xyz"))
    expected = pandas.assign(matches=[2, 0, 1])
    pd.testing.assert_frame_equal(joincount.count_per_row(pandas, frame, strategy="rank"), expected)
    found = joincount.count_per_row(path, frame, strategy="broadcast")
    assert sorted(map(tuple, found.collect())) == [(1, 3, "x", 1), (1, 9, None, 2)]


def test_the_answer_can_be_written_by_the_driver(any_spark, tmp_path):
    table = column(any_spark, "int", 1, 5)
    joincount.count_per_key(table, table, output=tmp_path / "out.parquet")
    assert pa.parquet.read_table(tmp_path / "out.parquet").to_pylist() == [{"a": 1, "matches": 1}]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_source_that_changes_after_the_sample(spark, tmp_path, monkeypatch, strategy):
    """The new values lie outside the sample's range, and one of them overflows with the offset."""
    source, on = tmp_path / "source", DEFAULT + " + 1"
    source.write_text("1")

    def read(batches):
        scale = int(source.read_text())
        for batch in batches:
            ids = batch["id"].to_pylist()
            yield pa.record_batch({"a": [n % 3 * scale for n in ids], "b": [n * scale for n in ids]})

    def choose_and_change(*arguments, choose=SparkEngine.choose):
        chosen = choose(*arguments)
        source.write_text(str((2**63 - 1) // 49))
        return chosen

    monkeypatch.setattr(SparkEngine, "choose", choose_and_change)
    table = spark.range(50).mapInArrow(read, "a long, b long")
    found = joincount.count(table, table, on, strategy=strategy)
    assert found == sql_count(table, table, "t1.a = t2.a and t1.b > t2.b + 1.0")
