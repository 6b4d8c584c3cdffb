"""Drawn expressions and conditions against Spark SQL, above all where DuckDB means something else."""

import math
import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from expressing import Writer, for_spark, table
from pyspark.errors import PySparkException
from spark_sql import assert_counts_as_sql, settings

import joincount

SEEDS = 2
KINDS = ["int", "decimal", "double", "text", "date", "time", "bool"]
SESSIONS = {
    "default": {},
    "no ansi": {"spark.sql.ansi.enabled": "false"},
    "new york": {"spark.sql.session.timeZone": "America/New_York"},  # the clocks change among the times
}


def frames(spark, seed, has_zone=False):
    chance = random.Random(seed)
    tables = [table(chance, 40) for _ in range(2)]
    if has_zone:
        zoned = pa.schema(
            [
                f.with_type(pa.timestamp("us", "UTC")) if f.name in ("ts", "te") else f
                for f in tables[0].schema
            ]
        )
        tables = [rows.cast(zoned) for rows in tables]
    dataframes = [spark.createDataFrame(rows).coalesce(2) for rows in tables]
    for name, frame in zip(("t1", "t2"), dataframes, strict=True):
        frame.createOrReplaceTempView(name)
    return tables, dataframes


def comparable(value):
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def assert_same_values(expressions, found, expected):
    found, expected = found.sort_by("id"), expected.sort_by("id")
    for number, expression in enumerate(expressions):
        ours, theirs = (
            [comparable(value) for value in rows[f"v{number}"].to_pylist()] for rows in (found, expected)
        )
        assert ours == theirs, expression


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("session", SESSIONS)
def test_drawn_expressions_have_spark_sqls_values(spark, session, seed):
    writer = Writer(seed, is_portable=False)
    expressions = [for_spark(writer.on_table(kind, "t2")) for kind in KINDS * 10]
    measures = ", ".join(f"max({expression}) as v{n}" for n, expression in enumerate(expressions))
    with settings(spark, SESSIONS[session]):
        (_, rows), (_, frame) = frames(spark, seed, has_zone=session == "new york")
        items = ", ".join(f"{expression} as v{n}" for n, expression in enumerate(expressions))
        expected = spark.sql(f"select id, {items} from t2").toArrow()
        source = rows if session == "default" else frame
        found = joincount.aggregate(source, source, measures, on="t1.id = t2.id", per="row")
        assert_same_values(expressions, found if session == "default" else found.toArrow(), expected)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_drawn_conditions_count_as_in_spark_sql(spark, seed, tiny_cuts):
    writer, (tables, _) = Writer(seed, is_portable=False), frames(spark, seed)
    conditions = [for_spark(writer.condition()) for _ in range(40)]
    counts = ", ".join(f"count_if({on})" for on in conditions)
    expected = spark.sql(f"select t1.id, {counts} from t1 cross join t2 group by 1 order by 1").collect()
    for number, on in enumerate(conditions, 1):
        tiny_cuts(random.Random(on))
        found = joincount.count_per_row(*tables, on)["matches"].to_pylist()
        assert found == [row[number] for row in expected], on


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("session", ["no ansi", "new york"])
def test_dataframes_count_as_their_session_does(spark, session, seed):
    writer = Writer(seed, is_portable=False)
    with settings(spark, SESSIONS[session]):
        _, (t1, t2) = frames(spark, seed, has_zone=session == "new york")
        ranges = [for_spark(writer.range()) for _ in range(25)]
        select = ", ".join(f"count(*) filter (where {test}) as v{n}" for n, test in enumerate(ranges))
        expected = spark.sql(f"select {select} from t1 cross join t2").first()
        found = joincount.aggregate(t1, t2, select, on="true").first()
    assert dict(zip(ranges, found, strict=True)) == dict(zip(ranges, expected, strict=True))


def test_overflow_is_an_error_with_ansi_and_wraps_without(spark):
    frame = spark.sql("select 1 as k, cast(2000000000 as int) as x")
    with pytest.raises(PySparkException):
        frame.selectExpr("x * 2").collect()
    with pytest.raises(joincount.InputError, match="overflows"):
        joincount.count(frame, frame, "t1.k > t2.x * 2")
    with settings(spark, SESSIONS["no ansi"]):
        select = "max(x * 2), max(x / 0), max(cast(x as smallint)), max(cast('1.5' as int) + x)"
        assert (
            joincount.aggregate(frame, frame, select, on="true").first()
            == frame.selectExpr(*select.split(", ")).first()
        )


def test_hash_joins_take_expressions_and_open_ends_but_no_second_range(spark):
    _, (t1, t2) = frames(spark, 0)
    on = "lower(t1.s) <=> t2.s and t1.i >= t2.i * 2 and (t1.i < t2.l or t2.l is null)"
    assert_counts_as_sql(t1, t2, on, ["broadcast", "grouped"])
    for rest in ("t1.i < t2.i and t1.l < t2.l", "t1.i < t2.i and t1.id <> t2.id", "abs(t1.i - t2.i) > 2"):
        with pytest.raises(joincount.InputError, match="over one range"):
            joincount.count(t1, t2, f"t1.k = t2.k and {rest}", strategy="shuffle-hash")
