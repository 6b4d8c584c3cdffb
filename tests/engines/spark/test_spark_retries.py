"""Shuffle files that are lost in mid-job, after some tasks of the stage that reads them have finished."""

from contextlib import ExitStack

import pytest
from spark_sql import settings, sql_count

import joincount
from joincount.engines.spark import queries
from joincount.engines.spark.stages import Stages

ON = "t1.a = t2.a and t1.b > t2.b"
MANY_TASKS = {"spark.sql.shuffle.partitions": "6", "spark.sql.adaptive.coalescePartitions.enabled": "false"}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def losing(udf, folder, marker):
    """The first task of the stage ends by removing every shuffle file, once."""

    def lose():
        import glob
        import os

        from pyspark import TaskContext

        if TaskContext.get().partitionId() == 0 and not os.path.exists(marker):
            open(marker, "w").close()
            for path in glob.glob(f"{folder}/blockmgr-*/*/shuffle_*"):
                os.remove(path)

    def generator(rows):
        yield from udf(rows)
        lose()

    return generator


@pytest.mark.parametrize(
    ("per", "strategy", "stage"),
    [
        ("total", "rank", "reduce_udf"),
        ("row", "rank", "reduce_udf"),
        ("row", "rank", "finish_udf"),
        ("row", "auto", "answer_udf"),
        ("group", "auto", "answer_udf"),
        ("group", "auto", "merge_groups_udf"),
    ],
)
def test_a_lost_shuffle_is_computed_again(spark, tmp_path, monkeypatch, stack, per, strategy, stage):
    folder, marker = spark.conf.get("spark.local.dir"), str(tmp_path / "lost")
    shipped = queries.shipped

    def shipped_to_lose(function, *arguments, **keywords):
        udf = shipped(function, *arguments, **keywords)
        return losing(udf, folder, marker) if function.__name__ == stage else udf

    monkeypatch.setattr(queries, "shipped", shipped_to_lose)
    monkeypatch.setattr(Stages, "_tasks", lambda *_: 6)  # more than the cores, so that some come later
    monkeypatch.setattr("joincount.planning.sizing._FEWEST_ROWS", 10)
    stack.enter_context(settings(spark, MANY_TASKS))
    table = spark.range(0, 3000, 1, 4).selectExpr("id % 30 as a", "id as b", "id % 17 as g")
    if per == "total":
        found = joincount.count(table, table, ON, strategy=strategy)
    else:
        grouping = {"per": "row"} if per == "row" else {"by": "g"}
        answer = joincount.aggregate(table, table, "count(*) as n", on=ON, strategy=strategy, **grouping)
        found = sum(row.n for row in answer.collect())
    assert (tmp_path / "lost").exists()
    assert found == sql_count(table, table, ON)
