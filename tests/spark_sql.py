"""Spark SQL's own answers, to hold joincount's against."""

import uuid
from contextlib import contextmanager

from chispa import assert_df_equality
from pyspark.sql import functions as sf

import joincount

DEFAULT = "t1.a = t2.a and t1.b > t2.b"
STRATEGIES = ["rank", "broadcast", "shuffle-hash", "grouped"]


def ask(t1, t2, query):
    t1.createOrReplaceTempView("t1")
    t2.createOrReplaceTempView("t2")
    return t1.sparkSession.sql(query)


def sql_count(t1, t2, on=DEFAULT):
    return ask(t1, t2, f"select count(*) from t1 join t2 on {on}").first()[0]


def sql_per_row(t1, t2, on=DEFAULT):
    """t1 needs a column `id` that tells its rows apart."""
    counts = f"select t1.id, count(*) as n from t1 join t2 on {on} group by t1.id"
    return ask(t1, t2, f"select t1.*, coalesce(n, 0) as matches from t1 left join ({counts}) using (id)")


def sql_per_key(t1, t2):
    return sql_per_row(t1, t2).where("a is not null").groupBy("a").agg(sf.sum("matches").alias("matches"))


def assert_same_rows(found, expected):
    assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)


def assert_counts_as_sql(t1, t2, on=DEFAULT, strategies=("rank", "shuffle-hash")):
    expected = sql_count(t1, t2, on)
    assert expected, "a case in which nothing matches shows little"
    found = {strategy: joincount.count(t1, t2, on, strategy=strategy) for strategy in strategies}
    assert found == dict.fromkeys(strategies, expected), (found, expected)


def column(spark, kind, *values):
    """A table of one key, whose b has these values, given as SQL."""
    rows = ", ".join(f"({place}, 1, cast({value} as {kind}))" for place, value in enumerate(values))
    return spark.sql(f"select * from values {rows} as t(id, a, b)")


@contextmanager
def settings(spark, values):
    before = {name: spark.conf.get(name) for name in values}
    try:
        for name, value in values.items():
            spark.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)


@contextmanager
def jobs_of(spark):
    """Gives a function that lists the jobs started in the block so far."""
    context, group = spark.sparkContext, uuid.uuid4().hex
    context.setLocalProperty("spark.jobGroup.id", group)

    def started():
        context._jsc.sc().listenerBus().waitUntilEmpty()
        return context.statusTracker().getJobIdsForGroup(group)

    try:
        yield started
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
