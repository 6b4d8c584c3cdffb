"""The DataFrames of each strategy."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import count
from operator import and_, or_
from typing import Any

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sf

from joincount.engines.spark.crossing import Crossing
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.shipping import shipped
from joincount.engines.spark.transfer import by_position, unnamed
from joincount.query.query import Presentation
from joincount_udfs.model.arrays import INT64_MAX, INT64_MIN
from joincount_udfs.model.datatypes import Family, Term
from joincount_udfs.model.plan import T1, T2, Per, Plan, Window
from joincount_udfs.spark import grouped, in_place, joins, rank
from joincount_udfs.spark.feeds import Feed, Work
from joincount_udfs.spark.messages import MESSAGE_SCHEMA, Content

Feeds = Sequence[tuple[DataFrame, Feed]]
# How a column is encoded, in Spark's SQL. It is filled in with a name of ours.
TICKS = {
    Family.INTEGER: "bigint({})",
    Family.DATE: "bigint(unix_date({})) * 86400",
    Family.INSTANT: "unix_micros({})",
    Family.TIMESTAMP: "bigint(cast({} - timestamp_ntz '1970-01-01 00:00:00' as decimal(19, 6)) * 1000000)",
}


def union(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.union(right), frames)


def scanned(feeds: Feeds, work: Work, receivers: int) -> DataFrame:
    return union(
        [
            rows.mapInArrow(shipped(rank.scan_udf, feed, work, receivers), MESSAGE_SCHEMA)
            for rows, feed in feeds
        ]
    )


def reduced(feeds: Feeds, work: Work, tasks: int, by_groups: bool) -> DataFrame:
    if not by_groups:
        messages = _received(scanned(feeds, work, tasks), tasks, is_shuffled_again=bool(work.output))
        return messages.mapInArrow(shipped(rank.reduce_udf, work, tasks), MESSAGE_SCHEMA)
    messages = _numbered(scanned(feeds, work, work.plan.cuts.partitions))
    return (
        _shuffled(messages, tasks)
        .groupBy("slot", "receiver")
        .applyInPandas(shipped(grouped.grouped_counter, work, tasks, is_generator=False), MESSAGE_SCHEMA)
    )


def finished(messages: DataFrame, work: Work, tasks: int, fields: Sequence[types.StructField]) -> DataFrame:
    """The answer, in columns like these."""
    messages = _received(messages, tasks, is_shuffled_again=work.plan.per == Per.GROUP)
    return _answered(messages, shipped(rank.finish_udf, work, tasks), work, tasks, fields)


def answered_in_place(
    crossing: Crossing, work: Work, tasks: int, fields: Sequence[types.StructField]
) -> DataFrame:
    """`tasks` merge the groups, if there are any."""
    # Groups are shuffled again, so a retried task has to meet its rows in the same order.
    rows, layout = crossing.by_key(work.plan, is_sorted=work.plan.per == Per.GROUP)
    return _answered(rows, shipped(in_place.answer_udf, layout, work, tasks), work, tasks, fields)


def _answered(
    rows: DataFrame, udf: Any, work: Work, tasks: int, fields: Sequence[types.StructField]
) -> DataFrame:
    schema = unnamed(fields)
    if work.plan.per != Per.GROUP:
        return rows.mapInArrow(udf, schema)
    groups = rows.mapInArrow(udf, MESSAGE_SCHEMA)
    if not work.plan.grouping.labels:  # a total over no rows is one row, so exactly one task is called
        nothing = [sf.lit(0), sf.lit(int(Content.STAMP)), sf.lit("").cast("binary")]
        groups, tasks = groups.union(groups.sparkSession.range(1).select(*nothing)), 1
    return _received(groups, tasks).mapInArrow(shipped(rank.merge_groups_udf, work), schema)


def presented(frame: DataFrame, presentation: Presentation) -> DataFrame:
    """The last steps of a SELECT. Columns go by position, so that no name of the user's is parsed."""
    frame = by_position(frame)
    order = []
    for source, descending, nulls_first, _ in presentation.order:
        column = sf.col(f"c{source}")
        if descending:
            order.append(column.desc_nulls_first() if nulls_first else column.desc_nulls_last())
        else:
            order.append(column.asc_nulls_first() if nulls_first else column.asc_nulls_last())
    if order:
        frame = frame.orderBy(*order)
    if presentation.limit is not None:
        frame = frame.limit(presentation.limit)
    return frame.select(*(sf.col(f"c{source}").alias(name) for source, name in presentation.columns))


def _received(messages: DataFrame, tasks: int, is_shuffled_again: bool = False) -> DataFrame:
    """Spark hands messages over as they arrive, which would make a retried task's output differ."""
    if not is_shuffled_again:
        return _shuffled(messages, tasks).drop("slot")
    return _shuffled(_numbered(messages), tasks).sortWithinPartitions("place").drop("slot", "place")


def _numbered(messages: DataFrame) -> DataFrame:
    return messages.withColumn("place", sf.monotonically_increasing_id())


def _schema(kinds: dict[str, types.DataType]) -> types.StructType:
    return types.StructType([types.StructField(name, kind) for name, kind in kinds.items()])


def _shuffled(messages: DataFrame, tasks: int) -> DataFrame:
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


def join_terms(plan: Plan, table: int) -> dict[str, Term]:
    """The columns that a hash join has of a table: its keys, and t1's bounds or t2's values."""
    side = plan.sides[table]
    values = [side.values[bound.value] for bound in plan.bounds] if table == T1 else side.values
    keys = {f"{side.source.name}_key{n}": term for n, term in enumerate(side.keys)}
    return keys | {f"{side.source.name}_value{n}": term for n, term in enumerate(values)}


def as_they_are(table: SparkTable, plan: Plan) -> DataFrame:
    """What `encoded` gives, without Python, where the columns are of one type and at most shifted."""
    side, terms = plan.sides[table.number], join_terms(plan, table.number)
    columns = [table.column(term.column) for term in terms.values()]
    shifts = [bound.shift for bound in plan.bounds]
    if any(shifts):
        for number, term in enumerate(list(terms.values())[len(side.keys) :]):
            family = side.source.kinds[term.column][0].family
            ticks = sf.expr(TICKS[family].format(f"c{table.places[term.column]}"))
            columns[len(side.keys) + number] = _shifted(ticks, shifts[number] if table.number == T1 else 0)
    return table.frame.select(*columns).toDF(*terms)


def _shifted(ticks: Column, shift: int) -> Column:
    """Stops at the ends of 64 bits, as the workers' shifts do."""
    if not shift:
        return ticks
    nearest, end = (sf.least, INT64_MAX) if shift > 0 else (sf.greatest, INT64_MIN)
    return sf.when(ticks.isNotNull(), nearest(ticks, sf.lit(end - shift)) + shift)


def encoded(feeds: Feeds, work: Work, table: int, shown: Sequence[types.DataType]) -> DataFrame:
    columns: dict[str, types.DataType] = {
        name: types.LongType() if term.domain.is_word else types.BinaryType()
        for name, term in join_terms(work.plan, table).items()
    }
    if work.output and table == T1:
        columns |= {"live": types.BooleanType()} | {f"c{place}": kind for place, kind in enumerate(shown)}
    udfs = ((rows, shipped(joins.encode_udf, feed, work, list(columns))) for rows, feed in feeds)
    return union([rows.mapInArrow(udf, _schema(columns)) for rows, udf in udfs])


def hash_joined(t1: DataFrame, t2: DataFrame, plan: Plan, strategy: str, built: int) -> DataFrame:
    """The total, or t1's shown columns and matches. The hint moves with `built`; the comparison does not."""
    keys = [sf.col(f"t1_key{n}") for n in range(len(plan.sides[T1].keys))]
    matches = reduce(and_, [key == sf.col(f"t2_key{n}") for n, key in enumerate(keys)] + _range_tests(plan))
    shown = [name for name in t1.columns if name.startswith("c")]
    if plan.per == Per.ROW:
        t1, keys = t1.withColumn("row", sf.monotonically_increasing_id()), [sf.col("row")]
    elif plan.per == Per.KEY:
        t1 = t1.where(reduce(and_, (key.isNotNull() for key in keys)))
    hint = "broadcast" if strategy == "broadcast" else "shuffle_hash"
    t1, t2 = (t1, t2.hint(hint)) if built == T2 else (t1.hint(hint), t2)
    if plan.per == Per.TOTAL:
        return t1.join(t2, matches).select(sf.count("*"))
    pairs = t1.join(t2, matches & sf.col("live"), "left")
    pick = sf.first if plan.per == Per.ROW else sf.min  # where a key's position is shown, it is its first
    answer = pairs.groupBy(*keys).agg(sf.count("t2_key0").alias("n"), *(pick(c).alias(c) for c in shown))
    return answer.select(*shown, "n")


def _range_tests(plan: Plan) -> list[Column]:
    bounds = {bound: sf.col(f"t1_value{n}") for n, bound in enumerate(plan.bounds)}

    def holds(window: Window) -> Column:
        value = sf.col(f"t2_value{window.value}")
        lower = [
            bounds[bound] <= value if bound.inclusive else bounds[bound] < value for bound in window.lower
        ]
        upper = [
            bounds[bound] >= value if bound.inclusive else bounds[bound] > value for bound in window.upper
        ]
        return reduce(and_, lower + upper)

    if not bounds:
        return []
    added, subtracted = plan.folds[0].selection
    inside = reduce(or_, (holds(plan.windows[window]) for window in added))
    return [inside, *(~holds(plan.windows[window]) for window in subtracted)]
