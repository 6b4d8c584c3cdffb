"""Drawn expressions and conditions against Spark SQL, above all where DuckDB means something else."""

import math
import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from chispa import assert_df_equality
from expressing import Writer, for_spark, table
from pyspark.errors import PySparkException
from spark_sql import assert_counts_as_sql, settings

import joincount
from joincount.engines.spark import transfer

SEEDS = 8
KINDS = ["int", "decimal", "double", "text", "date", "time", "bool"]
SESSIONS = {
    "default": {},
    "no ansi": {"spark.sql.ansi.enabled": "false"},
    "new york": {"spark.sql.session.timeZone": "America/New_York"},  # the clocks change among the times
    "new york, no ansi": {
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.ansi.enabled": "false",
    },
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
        (_, rows), (_, frame) = frames(spark, seed, has_zone="new york" in session)
        items = ", ".join(f"{expression} as v{n}" for n, expression in enumerate(expressions))
        expected = spark.sql(f"select id, {items} from t2").toArrow()
        found = joincount.aggregate(frame, frame, measures, on="id", per="row", keep="id").toArrow()
    assert_same_values(expressions, found, expected)
    assert found.schema.types == expected.schema.types
    if session == "default":  # which is what an expression means on any other table
        assert_same_values(
            expressions, joincount.aggregate(rows, rows, measures, on="id", per="row"), expected
        )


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
@pytest.mark.parametrize("session", SESSIONS)
def test_dataframes_count_as_their_session_does(spark, session, seed):
    writer = Writer(seed, is_portable=False)
    with settings(spark, SESSIONS[session]):
        _, (t1, t2) = frames(spark, seed, has_zone="new york" in session)
        ranges = [for_spark(writer.range()) for _ in range(25)]
        select = ", ".join(f"count(*) filter (where {test}) as v{n}" for n, test in enumerate(ranges))
        expected = spark.sql(f"select {select} from t1 cross join t2").first()
        found = joincount.aggregate(t1, t2, select, on="true").first()
    assert dict(zip(ranges, found, strict=True)) == dict(zip(ranges, expected, strict=True))


def test_overflow_is_an_error_with_ansi_and_wraps_without(spark):
    frame = spark.sql("select 1 as k, cast(2000000000 as int) as x")
    with pytest.raises(PySparkException):
        frame.selectExpr("x * 2").collect()
    with pytest.raises(joincount.InputError, match="ARITHMETIC_OVERFLOW"):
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


ODD_ROWS = """
select 1 as k, * from values
  (timestamp '2024-03-09 12:00:00', date '2024-01-31', 24, 7.25, '2024-01-01 10:00:00 PST', 'a_b'),
  (timestamp '2024-11-02 01:30:00.5', date '2024-03-10', 49, -0.10, '10:00 PM', 'é'),
  (null, null, null, null, '1:2:3', null) as t(ts, day, n, price, written, s)
"""


@pytest.mark.oldest
@pytest.mark.parametrize("session", ["default", "new york, no ansi"])
def test_what_only_the_session_knows(any_spark, session):
    expressions = [
        "try_cast(written as timestamp)",
        "try_cast(trim(written) as date)",
        "timestampadd(hour, n, ts)",
        "timestampadd(hour, 24, ts)",
        "timestampadd(day, n, ts)",
        "ts + n * interval 1 hour",
        "day + interval 1 month",
        "day + interval 2 days",
        "day + interval 25 hours",
        "price / (60 * 60)",
        "price * 1.10",
        "length(cast(s as binary))",
        "cast(ts as string)",
        r"s like 'a\\_b'",
        "s like 'a!_b' escape '!'",
        "trim(leading 'a' from s)",
        "cast(ts as timestamp_ntz) > timestamp_ntz '2024-03-10 02:30:00'",
        f"coalesce({', '.join(['nullif(n, 24)'] * 40)}, 3)",
        f"greatest({', '.join(f'n % {k}' for k in range(2, 30))})",
    ]
    items = [f"max({expression}) as v{place}" for place, expression in enumerate(expressions)]
    with settings(any_spark, SESSIONS[session]):
        frame = any_spark.sql(ODD_ROWS)
        found = joincount.aggregate(frame.limit(1), frame, items, on="k")
        assert_df_equality(found, frame.selectExpr(*items))


@pytest.mark.oldest
def test_duckdbs_spellings_mean_on_dataframes_what_they_do_elsewhere(spark):
    select = [
        "max(day - date '2024-01-01') as days",
        "max(day + cast(n as bigint)) as later",
        "max(epoch(ts)) as seconds",
        "max(epoch(day)) as midnight",
        "max(epoch(ts - timestamp '2024-01-01')) as since",
        "max((ts - timestamp '2024-01-01') / interval 1 hour) as hours",
        "max(n // 5) as fifths",
        *(f"sum(datediff('{unit}', day, ts)) as {unit}_starts" for unit in ("quarter", "day", "hour")),
        "sum(timestampdiff(minute, day, ts)) as minutes",
        "sum(extract(isodow from day) + weekday(day) + second(ts)) as fields",
    ]
    rows = spark.sql(ODD_ROWS)
    found, expected = (
        joincount.aggregate(table, table, select, on="k") for table in (rows, transfer.collected(rows))
    )
    assert found.first().asDict() == expected.to_pylist()[0]


@pytest.mark.oldest
def test_a_row_that_is_left_out_raises_no_error(spark):
    with settings(spark, {"spark.sql.ansi.enabled": "true"}):
        t = spark.sql("select * from values (1, 6, 2), (1, 5, 0), (null, 4, 0), (1, 9, 3) as t(k, total, n)")
        other = t.select("*")
        for t2 in (t, other):
            assert joincount.count(t, t2, "t1.k = t2.k and t2.total / t2.n > 2 and t2.n <> 0") == 6
            on = "t1.k = t2.k and t1.total / t1.n <= t2.n and t1.n <> 0"
            assert joincount.count(t, t2, on) == 2
            assert sorted(row.matches for row in joincount.count_per_row(t, t2, on).collect()) == [0, 0, 1, 1]
            assert joincount.aggregate(t, t2, "sum(total / n) filter (where n > 0)", on="k").first()[0] == 18
            with pytest.raises(joincount.InputError, match="DIVIDE_BY_ZERO"):
                joincount.aggregate(t, t2, "sum(total / n)", on="k")


def test_filters_reach_the_files_and_an_open_end_stays_closed(spark, tmp_path):
    rows = "select id as k, id as day, id as opened, nullif(id + 1, 3) as closed from range(5)"
    spark.sql(rows).write.parquet(path := str(tmp_path / "t"))
    t1, t2 = spark.read.parquet(path), spark.read.parquet(path)
    on = ["k", "t2.opened > 0", "t2.closed is not null", "t1.day < t2.closed or t2.closed is null"]
    answer = joincount.aggregate(t1, t2, "max(opened) as top", on=on, per="row", keep="k")
    assert "GreaterThan(opened,0)" in answer._jdf.queryExecution().executedPlan().toString()
    assert dict(answer.collect()) == {0: None, 1: 1, 2: None, 3: 3, 4: 4}


def test_a_wrong_type_is_told_in_the_users_names(any_spark, capfd):
    frame = any_spark.sql(ODD_ROWS)
    with pytest.raises(joincount.InputError, match=r'on t2: .*Cannot resolve "\(ts \* day\)"'):
        joincount.count_per_row(frame, frame.select("*"), "t1.k = t2.k and t2.ts * t2.day > t1.n")
    assert capfd.readouterr() == ("", "")
