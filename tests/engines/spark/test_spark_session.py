"""The session is left as it was, stops when asked, and is used within the limits of serverless."""

import time

import pytest
from spark_sql import column, settings

import joincount
from joincount.engines.spark import SparkEngine
from joincount_udfs.model.plan import Plan
from joincount_udfs.spark.feeds import Work

ZONE = "spark.sql.session.timeZone"


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Stall:
    """A table whose two tasks hold both cores for minutes, once it is armed."""

    def __init__(self, spark, folder):
        self.armed, self.started = armed, started = folder / "armed", folder / "started"

        def read(batches):
            if armed.exists():
                started.touch()
                time.sleep(300)
            yield from batches

        self.table = (
            spark.range(0, 10, 1, 2).selectExpr("id as a", "id as b").mapInArrow(read, "a long, b long")
        )


def test_nothing_is_left_behind(spark):
    context, table = spark.sparkContext, column(spark, "int", 1, 2)

    def state():
        cached = (
            context._jsc.getPersistentRDDs().size(),
            spark._jsparkSession.sharedState().cacheManager().isEmpty(),
        )
        tags = spark.getTags(), context.getJobTags(), context.getLocalProperty("spark.job.description")
        return spark.conf.getAll, spark.sql("show tables").collect(), cached, tags

    context.setJobDescription("the caller's")
    try:
        before = state()
        assert joincount.count(table, table, strategy="broadcast", hot_key_rows=1) == 1
        assert joincount.count_per_row(table, table).count() == 2
        with pytest.raises(joincount.EngineError, match="its own fault"):
            joincount.count(table.selectExpr("a", "b + int(raise_error('its own fault')) as b"), table)
        assert state() == before
    finally:
        context.setJobDescription(None)


def test_jobs_are_described(spark):
    table = column(spark, "int", 1, 2)
    joincount.count(table, table, strategy="grouped")
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    latest = context.statusStore().jobsList(None).head()
    assert "joincount: scan and count (grouped)" in latest.description().get()


@pytest.mark.oldest
def test_jobs_belong_to_the_callers_group(spark):
    context, table = spark.sparkContext, column(spark, "int", 1, 2)
    context.setLocalProperty("spark.jobGroup.id", "the caller's group")
    try:
        assert joincount.count(table, table) == 1
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    wait_until(lambda: context.statusTracker().getJobIdsForGroup("the caller's group"))


def test_within_the_limits_of_serverless(connect_spark, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("not available on serverless compute")

    def get_only_for_pyspark(self, name, *default):
        is_pysparks = name.startswith(("spark.sql.execution.", "spark.sql.connect.", "spark.sql.pyspark."))
        return get(self, name, *default) if is_pysparks else refuse()

    table, conf = column(connect_spark, "int", 1, 2, 3), type(connect_spark.conf)
    get = conf.get
    monkeypatch.setattr(conf, "get", get_only_for_pyspark)
    for kind, names in (
        (conf, ["set"]),
        (type(connect_spark), ["addArtifact", "addArtifacts"]),
        (type(table), ["cache", "persist", "checkpoint", "localCheckpoint"]),
    ):
        for name in names:
            monkeypatch.setattr(kind, name, refuse)
    assert not hasattr(connect_spark, "sparkContext")
    assert [joincount.count(table, table, strategy=name) for name in ("rank", "broadcast")] == [3, 3]


@pytest.mark.parametrize("is_ansi", [True, False])
def test_settings_that_cannot_be_read_are_not_guessed(connect_spark, monkeypatch, is_ansi):
    def get_only_for_pyspark(self, name, *default):
        if name in hidden:
            raise RuntimeError("not available on serverless compute")
        return get(self, name, *default)

    hidden, conf = {ZONE: "Asia/Tokyo", "spark.sql.ansi.enabled": is_ansi}, type(connect_spark.conf)
    get, on = conf.get, "hour(t1.ts) = 9 and t1.f = t2.n"
    with settings(connect_spark, hidden), monkeypatch.context() as patch:
        t = connect_spark.sql("select timestamp_seconds(0) as ts, float(16777216) as f, 16777217 as n")
        expected = t.alias("t1").crossJoin(t.alias("t2")).where(on).count()
        patch.setattr(conf, "get", get_only_for_pyspark)
        assert joincount.count(t, t, on) == expected == (0 if is_ansi else 1)
        assert joincount.count(t, t, "hour(t1.ts) = 9") == 1


@pytest.mark.oldest
def test_hours_are_elapsed_time_and_constants_have_escapes(spark):
    rows = r"('2024-03-09 12:00:00', 'a_b'), ('2024-03-10 12:30:00', 'C:\\x\n')"
    with settings(spark, {ZONE: "America/New_York"}):
        t = spark.sql(f"select timestamp(ts) as ts, s from values {rows} v(ts, s)")
        rolled = joincount.rolling(t, time="ts", windows=["24h", "1440m", "1d"])
        assert sorted(row[2:] for row in rolled.collect()) == [(1, 1, 1), (2, 2, 1)]
        for on in (
            "t2.ts > t1.ts and t2.ts <= timestampadd(hour, 24, t1.ts)",
            "t2.ts > t1.ts and t2.ts <= t1.ts + interval 24 hours",
            r"t1.s like 'a\\_b' and t2.s = 'C:\\\u0078\n'",
        ):
            assert joincount.count(t, t, on) == t.alias("t1").crossJoin(t.alias("t2")).where(on).count(), on


def test_executors_spill_to_their_own_disks(spark):
    def folders(rows, work):
        import os

        import pyarrow as pa

        yield pa.record_batch(
            {"is_own": [work.plan.limits.scratch in os.environ["SPARK_LOCAL_DIRS"].split(",")]}
        )

    work = Work(Plan(()))
    assert (
        spark.range(1, numPartitions=1)
        .mapInArrow(lambda rows: folders(rows, work), "is_own boolean")
        .head()[0]
    )


@pytest.mark.oldest
def test_a_timeout_stops_the_job(any_spark, tmp_path):
    stall = Stall(any_spark, tmp_path)
    stall.armed.touch()
    future = joincount.submit(stall.table, stall.table, timeout=2)
    assert isinstance(future.exception(60), joincount.CountTimeoutError)
    stall.armed.unlink()
    assert joincount.submit(stall.table, stall.table, "t1.a = t2.a").result(60) == 10


@pytest.mark.parametrize("writes", [False, True], ids=["total", "written"])
def test_cancelling_stops_the_job(any_spark, tmp_path, monkeypatch, writes):
    stall = Stall(any_spark, tmp_path)

    def choose_and_arm(*arguments, choose=SparkEngine.choose):
        chosen = choose(*arguments)
        stall.armed.touch()
        return chosen

    monkeypatch.setattr(SparkEngine, "choose", choose_and_arm)
    options = {"per": "row", "output": tmp_path / "out.csv"} if writes else {}
    future = joincount.submit(stall.table, stall.table, strategy="rank", **options)
    wait_until(stall.started.exists)
    assert future.cancel()
    other = column(any_spark, "int", 1, 2)
    assert joincount.submit(other, other, strategy="rank").result(60) == 1  # so the cores are free
    wait_until(lambda: sorted(path.name for path in tmp_path.iterdir()) == ["armed", "started"])
