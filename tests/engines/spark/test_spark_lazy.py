"""Lazy answers on DataFrames: what the call costs, and that no type needs a look at the values."""

from decimal import Decimal

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as sf
from spark_sql import ask, assert_same_rows, column, jobs_of, settings, sql_count, sql_per_row

import joincount
from joincount.engines.spark import choice

pytestmark = pytest.mark.oldest


def events(spark, rows=2000):
    key = "if(id % 3 = 0, 0, if(id % 50 = 1, null, id % 40)) as k"
    return spark.range(0, rows, 1, 3).selectExpr("id", key, "pmod(hash(id), 500) as ts", "id % 7 as x")


def test_chained_calls_start_no_job_and_read_their_source_once(spark):
    read = spark.sparkContext.accumulator(0)

    def counting(batches):
        for batch in batches:
            read.add(batch.num_rows)
            yield batch

    expected = frame = events(spark).where("k is not null")
    frame = frame.mapInArrow(counting, frame.schema)
    with jobs_of(spark) as started:
        for size in (5, 50, 200):
            frame = joincount.rolling(frame, "k", "ts", size, "both", "sum(x) as total")
            window = Window.partitionBy("k").orderBy("ts").rangeBetween(-size, 0)
            expected = expected.withColumn(f"total_{size}", sf.sum("x").over(window))
        assert started() == []
        rows = frame.collect()
        assert started()
    assert read.value == len(rows)
    assert sorted(rows) == sorted(expected.collect())


def test_per_key_and_per_group_in_place(any_spark):
    t1, t2 = events(any_spark, 300), events(any_spark, 400).selectExpr("int(k) as k", "ts", "x")
    on = "t1.k = t2.k and t2.ts between t1.ts - 20 and t1.ts and t2.x > 0"
    joined = f"count(t2.x) as n, sum(t2.x) as s from t1 left join t2 on {on}"
    select = "count(*) as n, sum(x) as s"
    expected = ask(t1, t2, f"select t1.k, {joined} where t1.k is not null group by 1")
    assert_same_rows(joincount.aggregate(t1, t2, select, on=on, per="key"), expected)
    expected = ask(t1, t2, f"select t1.x % 2 as odd, {joined} group by 1")
    assert_same_rows(joincount.aggregate(t1, t2, select, on=on, by="x % 2 as odd"), expected)


def test_a_large_table_on_many_cores_is_sampled_so_that_its_hot_key_spreads(spark, monkeypatch):
    monkeypatch.setattr(choice, "_FEW_CORES", 1)
    monkeypatch.setattr(choice, "_BYTES_FOR_ONE_TASK", 1000)
    monkeypatch.setattr(choice, "_ROWS_FOR_ONE_TASK", 10)
    small, large, on = (
        events(spark, 5),
        events(spark, 300).where("k < 9"),
        "t1.k = t2.k and t1.ts > t2.ts + 3",
    )
    with jobs_of(spark) as started:
        joincount.count_per_row(small, small, on)
        assert started() == []
        answer = joincount.count_per_row(large, large, on)
        assert started()
    assert_same_rows(answer, sql_per_row(large, large, on))
    assert "shuffles the rows by key" not in joincount.explain(large, large, on, per="row").reason
    even = events(spark, 300).where("k > 0")
    assert "shuffles the rows by key" in joincount.explain(even, even, on, per="row").reason


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("t2.b < t1.b + 5 and t2.b >= t1.b - 5", [1, 2, 2]),
        ("t2.b >= t1.b + 1", [2, 1, 0]),
        ("t2.b + 0.5 > t1.b and t2.b + 1 > 0", [2, 2, 1]),
        ("(t1.b < t2.b or t2.b is null)", [2, 1, 0]),
    ],
)
def test_the_ends_of_bigint_need_no_scan_beforehand(spark, on, expected):
    table = column(spark, "bigint", -(2**63), 2**63 - 2, 2**63 - 1)
    with jobs_of(spark) as started:
        answer = joincount.count_per_row(table, table, f"t1.a = t2.a and {on}")
        assert started() == []
    assert [row.matches for row in answer.orderBy("id").collect()] == expected


def test_wide_decimals_and_sums_in_a_lazy_answer(spark):
    table = column(spark, "decimal(38, 2)", 10**35, 1, 2)
    answer = joincount.aggregate(table, table, "sum(b) as s", on="t1.a = t2.a and t2.b >= t1.b", per="row")
    assert sorted(row.s for row in answer.collect()) == [Decimal(10**35 + n) for n in (0, 2, 3)]
    table = column(spark, "bigint", 2**62, 2**62)
    with pytest.raises(Exception, match="too large for int64"):
        joincount.aggregate(table, table, "sum(b)", on="t1.a = t2.a", per="row").collect()
    with (
        settings(spark, {"spark.sql.ansi.enabled": "true"}),
        pytest.raises(Exception, match="DIVIDE_BY_ZERO"),
    ):
        joincount.aggregate(table, table, "sum(b / (a - 1))", on="t1.a = t2.a", per="row").collect()


@pytest.mark.parametrize(("keys", "strategy"), [(100, "broadcast"), (1, "rank")])
def test_a_tiny_table_is_broadcast_unless_its_keys_repeat(spark, keys, strategy, capsys):
    tiny = spark.range(200).selectExpr(f"id % {keys} as a", "id * 900 as b")
    large = spark.range(200_000).selectExpr(f"id % {keys} as a", "id as b")
    assert joincount.count(tiny, large, stats=True) == sql_count(tiny, large)
    assert f"strategy {strategy}" in capsys.readouterr().err


def test_the_users_own_arrow_batches_stay_capped(spark):
    def sizes(batches):
        import pyarrow as pa

        for batch in batches:
            yield pa.RecordBatch.from_pydict({"a": [1], "b": [batch.num_rows]})

    # Spark 3.5 has no cap in bytes, and its cap in rows stands in.
    cap = "maxRecordsPerBatch" if spark.version < "4" else "maxBytesPerBatch"
    with settings(spark, {f"spark.sql.execution.arrow.{cap}": "800"}):
        batches = spark.range(0, 9000, 1, 1).mapInArrow(sizes, "a long, b long")
        assert joincount.count(batches, column(spark, "long", 1000), strategy="rank") == 0


@pytest.mark.parametrize(
    ("kind", "values", "offset"),
    [
        ("bigint", [-(2**63), 0, 5, 6, 2**63 - 3, 2**63 - 1], "5"),
        ("date", ["'2024-01-01'", "'2024-01-03'", "'2024-01-04'"], "2"),
        (
            "timestamp",
            ["'1969-12-31 23:00:00.5'", "'1970-01-01 00:00:00.5'", "'1970-01-01 00:00:00.6'"],
            "interval 1 hour",
        ),
        (
            "timestamp_ntz",
            ["'9999-03-10 01:00:00.5'", "'9999-03-10 02:00:00.5'", "'9999-03-10 02:00:00.6'"],
            "interval 1 hour",
        ),
    ],
)
def test_a_window_is_broadcast_without_python(spark, kind, values, offset, monkeypatch):
    table = column(spark, kind, *values, "null")
    on = f"t1.a = t2.a and t2.b between t1.b - {offset} and t1.b + {offset}"
    expected = joincount.count(table, table, on, strategy="rank")
    monkeypatch.delattr("joincount.engines.spark.queries.encoded")
    assert expected == len(values) + (6 if kind == "bigint" else 4)  # each with itself, and with neighbours
    assert joincount.count(table, table, on, strategy="broadcast") == expected


def test_later_steps_never_change_the_numbers(any_spark):
    frame = events(any_spark).where("k is not null")
    answer = joincount.rolling(frame, "k", "ts", 50, "both")
    window = Window.partitionBy("k").orderBy("ts").rangeBetween(-50, 0)
    expected = dict(frame.select("id", sf.count("*").over(window)).collect())
    uses = {
        "limit": answer.limit(7),
        "filter": answer.where("x = 3 and k > 5"),
        "filter on the measure": answer.where("n_50 > 4"),
        "sample": answer.sample(0.1, seed=1),
        "join": answer.join(any_spark.range(40, 90), "id"),
        "self join": answer.join(answer.where("ts < 9").select("k").distinct(), "k"),
        "coalesce": answer.coalesce(1),
        "again": answer,
    }
    for name, used in uses.items():
        found = dict(used.select("id", "n_50").collect())
        assert found and found.items() <= expected.items(), name
    assert len(found) == len(expected)


NUMBERS = ["0", "1", "-1", "7", "16777216", "16777217", "null"]
ODD_DOUBLES = ["'-0.0'", "0.0", "'NaN'", "1", "0.5", "7", "16777216"]


@pytest.mark.parametrize("ansi", ["true", "false"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("int", *NUMBERS), ("long", *NUMBERS)),
        (("long", *NUMBERS), ("float", *ODD_DOUBLES)),
        (("decimal(12, 2)", *NUMBERS, "0.5"), ("double", *ODD_DOUBLES)),
        (("decimal(12, 2)", *NUMBERS), ("decimal(20, 5)", *NUMBERS)),
        (("double", *ODD_DOUBLES, "-double('NaN')"), ("double", *ODD_DOUBLES)),
        (("float", *ODD_DOUBLES), ("double", *ODD_DOUBLES)),
        (("date", "'2024-01-01'", "'2024-03-10'"), ("timestamp", "'2024-01-01'", "'2024-03-10 01:00'")),
    ],
    ids=lambda side: side[0],
)
def test_equal_keys_of_other_types_or_bits_meet_in_one_task(spark, first, second, ansi):
    apart = {"spark.sql.adaptive.coalescePartitions.enabled": "false", "spark.sql.ansi.enabled": ansi}
    with settings(spark, apart | {"spark.sql.session.timeZone": "Asia/Tokyo"}):
        t1, t2 = column(spark, *first), column(spark, *second)
        found = joincount.count_per_row(t1, t2, on="b", keep="id")
        assert_same_rows(found, sql_per_row(t1, t2, "t1.b = t2.b").select("id", "matches"))


def test_a_table_against_itself_on_two_different_keys(spark):
    table, on = events(spark, 200), "t1.k = t2.x and t1.ts > t2.ts"
    with settings(spark, {"spark.sql.adaptive.coalescePartitions.enabled": "false"}):
        assert_same_rows(joincount.count_per_row(table, table, on), sql_per_row(table, table, on))


def test_tasks_follow_the_rows_of_a_join_and_null_keys_spread(spark):
    joined = (
        spark.range(300).crossJoin(spark.range(100).toDF("ts")).selectExpr("nullif(id % 2, 0) as k", "ts")
    )
    small_tasks = {
        "spark.sql.shuffle.partitions": "6",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
    }
    with settings(spark, small_tasks):
        answer = joincount.rolling(joined, "k", "ts", 5).withColumn("task", sf.spark_partition_id())
        tasks = dict(answer.groupBy("k").agg(sf.countDistinct("task")).collect())
    assert tasks == {1: 1, None: 6}


def test_an_error_in_a_lazy_answer_is_a_plain_sentence(any_spark):
    table = column(any_spark, "bigint", 2**62, 2**62)
    with pytest.raises(
        Exception, match=r"\njoincount.InputError: a value of 's' is too large for int64(\n|$)"
    ):
        joincount.aggregate(table, table, "sum(b) as s", on="a", per="row").collect()
