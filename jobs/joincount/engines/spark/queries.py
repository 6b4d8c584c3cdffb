"""The DataFrames of each strategy."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import count
from operator import and_, ge, gt, le, lt, ne
from typing import Any

from pyspark.sql import functions as sf
from pyspark.sql import types

from joincount.engines.spark.shipping import shipped
from joincount_udfs.model.plan import Plan, Side
from joincount_udfs.spark import grouped, joins, rank
from joincount_udfs.spark.feeds import Feed, Work

Feeds = Sequence[tuple[Any, Feed]]
_OPERATORS = {"<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


def union(frames: Sequence[Any]) -> Any:
    return reduce(lambda left, right: left.union(right), frames)


def scanned(feeds: Feeds, work: Work, receivers: int) -> Any:
    return union(
        [
            rows.mapInArrow(shipped(rank.scan_udf, feed, work, receivers), rank.MESSAGE_SCHEMA)
            for rows, feed in feeds
        ]
    )


def counted(feeds: Feeds, work: Work, tasks: int, by_groups: bool) -> Any:
    if not by_groups:
        messages = _shuffled(scanned(feeds, work, tasks), tasks).drop("slot")
        return messages.mapInArrow(shipped(rank.count_udf, work, tasks), rank.MESSAGE_SCHEMA)
    groups = _shuffled(scanned(feeds, work, work.plan.partitions), tasks).groupBy("slot", "receiver")
    return groups.applyInPandas(
        shipped(grouped.grouped_counter, work, tasks, is_generator=False), rank.MESSAGE_SCHEMA
    )


def finished(messages: Any, work: Work, tasks: int, shown: Sequence[Any]) -> Any:
    schema = _schema({f"c{place}": kind for place, kind in enumerate([*shown, types.LongType()])})
    return _shuffled(messages, tasks).drop("slot").mapInArrow(shipped(rank.finish_udf, work), schema)


def _schema(kinds: dict[str, Any]) -> Any:
    return types.StructType([types.StructField(name, kind) for name, kind in kinds.items()])


def _shuffled(messages: Any, tasks: int) -> Any:
    # One literal, which Spark folds to an array; a literal for each slot would be a call to the JVM for each.
    slots = sf.split(sf.lit(" ".join(map(str, _slots(tasks)))), " ").cast("array<int>")
    return messages.withColumn("slot", sf.get(slots, sf.col("receiver") % tasks)).repartition(tasks, "slot")


@cache
def _slots(tasks: int) -> list[int]:
    """Numbers that Spark's hash sends to different tasks; 0, 1, 2... would collide and leave cores idle."""
    found: dict[int, int] = {}
    numbers = count()
    while len(found) < tasks:
        found.setdefault(murmur3(number := next(numbers)) % tasks, number)
    return list(found.values())


def murmur3(number: int) -> int:
    """Spark's `hash` of an int."""

    def rotated(word: int, bits: int) -> int:
        word %= 2**32
        return word << bits | word >> (32 - bits)

    word = ((rotated(42 ^ rotated(number * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64) ^ 4) % 2**32
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        word = (word ^ word >> shift) * factor % 2**32
    return word - (word >> 31 << 32)


def join_columns(side: Side) -> list[str]:
    table = side.source.name
    return [f"{table}_key{n}" for n in range(len(side.keys))] + [
        f"{table}_value{n}" for n in range(len(side.values))
    ]


def encoded(feeds: Feeds, work: Work, table: int, shown: Sequence[Any]) -> Any:
    side = work.plan.sides[table]
    kinds = [
        types.LongType() if term.domain.is_word else types.BinaryType() for term in (*side.keys, *side.values)
    ]
    columns: dict[str, Any] = dict(zip(join_columns(side), kinds, strict=True))
    if work.output and table == 0:
        columns |= {"live": types.BooleanType()} | {f"c{place}": kind for place, kind in enumerate(shown)}
    udfs = ((rows, shipped(joins.encode_udf, feed, work, list(columns))) for rows, feed in feeds)
    return union([rows.mapInArrow(udf, _schema(columns)) for rows, udf in udfs])


def hash_joined(t1: Any, t2: Any, plan: Plan, strategy: str, built: int) -> Any:
    """The total, or t1's shown columns and matches. The hint moves with `built`; the comparison does not."""
    keys = [sf.col(f"t1_key{n}") for n in range(len(plan.sides[0].keys))]
    tests = [key == sf.col(f"t2_key{n}") for n, key in enumerate(keys)]
    tests += [_OPERATORS[op](sf.col(f"t1_value{i}"), sf.col(f"t2_value{j}")) for i, op, j in plan.comparisons]
    shown = [name for name in t1.columns if name.startswith("c")]
    if plan.per == "row":
        t1, keys = t1.withColumn("row", sf.monotonically_increasing_id()), [sf.col("row")]
    elif plan.per == "key":
        t1 = t1.where(reduce(and_, (key.isNotNull() for key in keys)))
    hint = "broadcast" if strategy == "broadcast" else "shuffle_hash"
    t1, t2 = (t1, t2.hint(hint)) if built else (t1.hint(hint), t2)
    if not plan.per:
        return t1.join(t2, reduce(and_, tests)).select(sf.count("*"))
    pairs = t1.join(t2, reduce(and_, tests) & sf.col("live"), "left")
    pick = (
        sf.first if plan.per == "row" else sf.min
    )  # the least is a key's first position, when that is shown
    answer = pairs.groupBy(*keys).agg(
        sf.count("t2_key0").alias("n"), *(pick(name).alias(name) for name in shown)
    )
    return answer.select(*shown, "n")
