"""Who opens a path, and the DataFrames that bring each table to the executors."""

import importlib.util
import math
import os
import pickle
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

from joincount.engines.spark import session
from joincount.engines.spark.carried import CarriedTable
from joincount.engines.spark.crossing import Crossing
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.queries import Feeds
from joincount.engines.spark.transfer import parallelized
from joincount.sources import listing
from joincount.sources.spooled import SpooledTable
from joincount.sources.tables import MemoryTable, Table
from joincount_udfs.model.units import Unit
from joincount_udfs.spark.feeds import Feed

TASK_BYTES = 256 << 20  # of input for a scan, and of blocks for a reduce
_LEAST_TASK_BYTES = 4 << 20


def tasks_for(nbytes: float, cores: int) -> int:
    """Whole rounds of one for each core, unless there is too little for that."""
    rounds = math.ceil(nbytes / TASK_BYTES / cores)
    return max(min(cores * rounds, math.ceil(nbytes / _LEAST_TASK_BYTES)), min(cores, 2))


def is_sparks_path(spark: SparkSession, path: str) -> bool:
    if listing.is_url(path):
        is_pythons = path.startswith("s3:") and importlib.util.find_spec("s3fs")
        return not (is_pythons or path.startswith(("http:", "https:", "file:")))
    if session.is_cluster_mode(spark):
        return True
    # Under Connect, a path that is not here may be on the far side.
    is_here = os.path.exists(os.path.expanduser(listing.glob_root(path) or "."))
    return not is_here and session.context_of(spark) is None


def feeds_of(
    spark: SparkSession, tables: Sequence[Table], units: Sequence[Unit], cores: int, shows_rows: bool
) -> Feeds:
    """`units` are those of the tables that Python reads."""
    feeds: list[tuple[DataFrame, Feed]] = []
    for table in tables:
        if isinstance(table, SparkTable):
            rows, layout = Crossing([table], shows_rows).as_they_lie()
            feeds.append((rows, Feed("rows", table.number, layout)))
        elif isinstance(table, CarriedTable):
            feeds += table.feeds()
    in_memory = {table.number for table in tables if isinstance(table, MemoryTable | SpooledTable)}
    if pickles := [pickle.dumps(unit) for unit in units if unit.table in in_memory]:
        feeds.append((parallelized(spark, pickles), Feed("pickles")))
    on_disk = [unit for unit in units if unit.table not in in_memory]
    if on_disk or not feeds:  # a task costs Spark a tenth of a second, so each takes several units
        cost = sum(table.cost for table in tables if not table.is_spark)
        tasks = min(len(on_disk) or 1, tasks_for(cost, cores))
        shares = [on_disk[task::tasks] for task in range(tasks)]
        feeds.append((spark.range(0, tasks, 1, tasks), Feed("numbers", detail=shares)))
    return [(rows, feed._replace(place=place, feeds=len(feeds))) for place, (rows, feed) in enumerate(feeds)]
