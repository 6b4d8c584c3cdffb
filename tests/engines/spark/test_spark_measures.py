"""Measures of DataFrames and of the session's views, against Spark SQL's own."""

import re

import measuring
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sf
from spark_sql import assert_same_rows, settings
from statements import QUERIES, TABLES, assert_same

import joincount


@pytest.fixture
def views(spark):
    for name, table in TABLES.items():
        spark.createDataFrame(table).createOrReplaceTempView(name)
    yield
    for name in TABLES:
        spark.catalog.dropTempView(name)


@pytest.mark.parametrize("place", [1, 4, 6, 10, 14])
def test_a_query_on_the_sessions_views(spark, views, place):
    expected, found = spark.sql(QUERIES[place]), joincount.sql(QUERIES[place], engine=spark)
    assert found.dtypes == expected.dtypes
    assert_same(QUERIES[place], found.toArrow(), expected.columns, expected.collect())


def test_a_name_that_the_session_does_not_know(any_spark):
    with pytest.raises(joincount.InputError, match=r"'no\.such`view', which was not given"):
        joincount.sql('select count(*) from no."such`view" a join other b on true', engine=any_spark)


@pytest.mark.oldest
def test_rolling_equals_sparks_window_and_keeps_its_types(any_spark):
    events = any_spark.range(0, 300, 1, 3).selectExpr(
        "id",
        "if(id % 3 = 0, 0, id % 7) as k",
        "timestamp_seconds(pmod(hash(id), 9000)) as ts",
        "if(id % 5 = 0, null, cast(id / 8 as decimal(9, 2))) as price",
        "cast(id % 11 as int) as items",
        "string(id % 13) as shop",
    )
    calls = ["count(1)", "sum(items)", "avg(price)", "min(shop)", "max(ts)", "max(price)"]
    select = [f"{call} as m{place}" for place, call in enumerate(calls)]
    found = joincount.rolling(events, "k", "ts", "30m", "both", select)
    window = Window.partitionBy("k").orderBy(sf.unix_seconds("ts")).rangeBetween(-1800, 0)
    expected = events.select(
        "*", *(sf.expr(call).over(window).alias(f"m{n}_30m") for n, call in enumerate(calls))
    )
    assert isinstance(found, DataFrame)
    assert_same_rows(found, expected)


@pytest.mark.parametrize("seed", measuring.varied_seeds()[:4])
def test_drawn_measures_of_dataframes(spark, seed):
    case = measuring.draw(seed)
    with settings(spark, {"spark.sql.execution.arrow.maxRecordsPerBatch": "50"}):
        t1 = spark.createDataFrame(case.t1)
        t2 = t1 if case.t2 is case.t1 else spark.createDataFrame(case.t2)
        answer = joincount.aggregate(t1, t2, **case.keywords, strategy=["rank", "grouped"][seed % 2])
        try:
            found = answer.toArrow()
        except PySparkException as error:  # as Spark's own sum of bigints does
            name = re.search(r"a value of '(\w+)' is too large for int64", str(error))[1]
            sums = joincount.aggregate(case.t1, case.t2, **case.keywords)[name].drop_null().to_pylist()
            assert max(map(abs, sums)) >= 2**63
        else:
            measuring.check(case, found, is_ordered=False)


def test_the_hash_joins_say_that_they_only_count(spark):
    table = spark.range(3).selectExpr("id as a", "id as b")
    with pytest.raises(joincount.InputError, match=r"only counts.*use rank or auto"):
        joincount.aggregate(table, table, "sum(b)", strategy="broadcast")
    assert joincount.explain(table, table, select="sum(b)").strategy == "rank"
