"""Every strategy gives Spark SQL's answer, on classic and Connect sessions, by the plan that it names."""

import random
import re

import pytest
from pyspark.sql import functions as sf
from spark_sql import STRATEGIES, assert_same_rows, sql_count, sql_per_key, sql_per_row

import joincount
from joincount.engines.spark import SparkEngine, costs, queries

WAYS = [{"strategy": name} for name in STRATEGIES] + [{"strategy": "shuffle-hash", "hot_key_rows": 40}]
every_way = pytest.mark.parametrize("way", WAYS, ids=[*STRATEGIES, "hot-keys"])


def skewed(spark, rows, seed):
    """Half the rows have key 0. There are ties, nulls, and keys that the other table lacks."""
    a = f"case when id % 17 = 0 then null when id % 2 = 0 then 0 else pmod(hash(id, {seed}), 30) + {seed} end"
    b = f"case when id % 13 > 0 then pmod(hash(id, 'b', {seed}), 21) - 10 end"
    return spark.range(0, rows, 1, 2).selectExpr("id", f"{a} as a", f"{b} as b")


@pytest.fixture
def tables(any_spark, tiny_cuts):
    tiny_cuts(random.Random(5), spills=False)  # twenty partitions, so that the hot key is cut
    return skewed(any_spark, 300, 1), skewed(any_spark, 200, 5)


@pytest.fixture
def joins(monkeypatch):
    """The DataFrames of the hash joins that are run."""
    frames, hash_joined = [], queries.hash_joined

    def recording(*arguments):
        frames.append(hash_joined(*arguments))
        return frames[-1]

    monkeypatch.setattr(queries, "hash_joined", recording)
    return frames


@pytest.mark.oldest
@every_way
def test_total(tables, way):
    assert joincount.count(*tables, **way) == sql_count(*tables)


@every_way
def test_per_key(tables, way):
    assert_same_rows(joincount.count_per_key(*tables, **way), sql_per_key(*tables))


@every_way
def test_per_row(tables, way):
    assert_same_rows(joincount.count_per_row(*tables, **way), sql_per_row(*tables))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_csv_files(any_spark, tmp_path, strategy):
    (tmp_path / "t1.csv").write_text("a,b\n1, 5\n1.0,+3\n2,\\N\n2,04\n")  # Spark's reader would make nulls
    (tmp_path / "t2.csv").write_text("b\ta\n3\t1\n2\t1\n1\t2\n")
    assert joincount.count(tmp_path / "t1.csv", tmp_path / "t2.csv", engine=any_spark, strategy=strategy) == 4


@pytest.mark.parametrize(("rows", "side"), [((900, 50), "BuildRight"), ((50, 900), "BuildLeft")])
@pytest.mark.parametrize(
    ("strategy", "operator"), [("broadcast", "BroadcastHashJoin"), ("shuffle-hash", "ShuffledHashJoin")]
)
def test_the_smaller_side_is_built(spark, joins, strategy, operator, rows, side):
    t1, t2 = skewed(spark, rows[0], 1), skewed(spark, rows[1], 2)
    assert joincount.count(t1, t2, strategy=strategy) == sql_count(t1, t2)
    plan = joins[0]._jdf.queryExecution().executedPlan().toString()
    assert "isFinalPlan=true" in plan
    assert re.search(
        rf"{operator} .*Inner, {side}, \(t1_value0\S* > t2_value0", plan.split("Initial Plan")[0]
    )


def test_hot_keys_leave_the_join(spark, joins):
    t1, t2 = skewed(spark, 300, 1), skewed(spark, 200, 5)
    assert joincount.count(t1, t2, strategy="broadcast", hot_key_rows=40) == sql_count(t1, t2)
    assert joins[0].first()[0] == sql_count(t1.where("a <> 0"), t2)


def test_the_grouped_counter_cuts_a_hot_key_and_gathers_small_ones(spark):
    one_key = spark.range(200_000).selectExpr("0 as a", "id as b")
    explanation = joincount.explain(one_key, one_key, strategy="grouped")
    assert explanation.hot_keys == 1 and explanation.partitions > 2
    assert joincount.count(one_key, one_key, strategy="grouped") == 200_000 * 199_999 // 2
    many = spark.range(2_000_000).selectExpr("id div 2 as a", "id as b")
    assert joincount.explain(many, many, strategy="grouped").partitions < 50  # a call for each
    assert joincount.count(many, many, strategy="grouped") == 1_000_000


def test_a_broadcast_that_cannot_fit_is_refused(spark):
    large = spark.range(20_000_000).selectExpr("id as a", "id as b")
    with pytest.raises(joincount.InputError, match=r"too many for the driver to broadcast.*strategy='rank'"):
        joincount.count(large, large, strategy="broadcast")


def test_a_hash_join_needs_an_equality(spark):
    table = skewed(spark, 50, 1)
    with pytest.raises(joincount.InputError, match="needs an equality"):
        joincount.count(table, table, "t1.b > t2.b", strategy="shuffle-hash")
    assert joincount.count(table, table, "t1.b > t2.b") == sql_count(table, table, "t1.b > t2.b")


@pytest.mark.parametrize(
    ("estimates", "allowed"),
    [
        (costs.Estimates((1e7, 1e7), 1e13, 1e12, True), {"rank", "grouped"}),
        (costs.Estimates((1e9, 100), 1e6, 1e4, True), {"broadcast"}),
        (costs.Estimates((1e9, 100), 1e6, 1e4, False), {"rank", "grouped", "shuffle-hash"}),
    ],
)
def test_auto_in_lopsided_cases(estimates, allowed):
    strategy, reason = costs.choose_strategy(estimates, cores=2)
    assert strategy in allowed and "pairs" in reason


def test_auto_sees_an_explosion_of_pairs_in_its_sample(any_spark):
    table = any_spark.range(400_000).selectExpr("id % 2 as a", "id as b")
    explanation = joincount.explain(table, table)
    assert (explanation.engine, explanation.strategy) == (SparkEngine.name, "rank")
    assert explanation.t1.rows == pytest.approx(400_000, rel=0.1)
    assert explanation.pairs == pytest.approx(8e10, rel=0.2)


@pytest.mark.oldest
def test_murmur3_is_sparks_hash(spark):
    rows = spark.range(5000).select(sf.col("id").cast("int")).select("id", sf.hash("id")).collect()
    assert [queries.murmur3(number) for number, _ in rows] == [hashed for _, hashed in rows]
