"""Which strategy runs a plan, and with what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from joincount.engines import Strategy
from joincount.engines.spark import costs, session
from joincount.engines.spark.crossing import hashed_keys
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.queries import TICKS
from joincount.options.declared import Options
from joincount.planning.estimates import Sample
from joincount.planning.planner import Planner
from joincount.query.query import Query
from joincount.sources.tables import Table
from joincount_udfs.model.arrays import Column
from joincount_udfs.model.datatypes import Family, Nulls
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, T2, Per, Plan

_BROADCAST_BYTES, _BROADCAST_ROWS = 8 << 30, 340_000_000  # Spark's own limits
_TINY_BYTES, _TINY_ROWS = 10 << 20, 200_000
_FEW_CORES, _BYTES_FOR_ONE_TASK, _ROWS_FOR_ONE_TASK = 4, 1 << 30, 4_000_000
HASH_JOINS = ("broadcast", "shuffle-hash")


@dataclass(frozen=True)
class Choice(Strategy):
    built: int = T2  # the table that a hash join holds in memory
    is_plain: bool = False  # Spark can compare the columns as they are
    is_in_place: bool = False  # Spark shuffles the rows by key, and each task matches whole keys
    is_lazy: bool = False
    hot_keys: tuple[Column, ...] = ()  # which a hash join leaves to the grouped counter

    @property
    def is_hash_join(self) -> bool:
        return self.name in HASH_JOINS


def choose(spark: SparkSession, planner: Planner, cores: int) -> tuple[Sample, Choice]:
    tables, query, options = planner.tables, planner.facts.query, planner.facts.options
    spared = [] if planner.is_thorough else _worth_no_sample(query, tables, options, cores)
    for frame in spared:
        frame.is_sampled = False
    while not (choice := _choice_from(spark, options, tables, sample := planner.sample(), cores)):
        planner.is_thorough = True
        for frame in spared:
            frame.is_sampled = True
    # A row that is shuffled by its key can serve for both tables only if both have that key.
    keys, other_keys = ([key.column for key in side.keys] for side in sample.plan.sides)
    reads_each_side = choice.is_hash_join or (choice.is_in_place and keys != other_keys)
    return sample, replace(choice, reads_each_side=reads_each_side, is_lazy=planner.facts.for_any_values)


def is_lazy(query: Query, tables: Sequence[Table], options: Options) -> bool:
    """A hash join cannot report what it meets, so its input is read once beforehand."""
    are_dataframes = all(isinstance(table, SparkTable) for table in tables)
    return are_dataframes and query.per != Per.TOTAL and options.strategy not in HASH_JOINS


def _worth_no_sample(query: Query, tables: Sequence[Table], options: Options, cores: int) -> list[SparkTable]:
    frames = [table for table in tables if isinstance(table, SparkTable)]
    if len(frames) < len(tables) or options.strategy != "auto" or not query.condition.equalities:
        return []
    if query.per != Per.TOTAL:
        # Only a sample can spread a hot key over the cluster, which is worth a pass only if both are large.
        is_small = cores <= _FEW_CORES or sum(f.described.size for f in frames) <= _BYTES_FOR_ONE_TASK
        return frames if is_small else []
    small, large = sorted(frames, key=lambda frame: frame.described.size)
    return [large] if small.described.size <= min(_TINY_BYTES, large.described.size / 10) else []


def _choice_from(
    spark: SparkSession, options: Options, tables: Sequence[Table], sample: Sample, cores: int
) -> Choice | None:
    """None if that takes a sample of a table that was spared one."""
    plan, rows = sample.plan, (sample.tables[T1].rows, sample.tables[T2].rows)
    if plan.survey:
        return Choice()
    sampled = [table.number for table in tables if not isinstance(table, SparkTable) or table.is_sampled]
    if options.strategy == "auto" and _can_stay_whole(plan, tables):
        most_rows = sum(sample.largest_key_rows(table) for table in (T1, T2))
        if most_rows <= max(sum(rows) / cores, _ROWS_FOR_ONE_TASK):
            return Choice(
                reason="Spark shuffles the rows by key, and each task answers its own", is_in_place=True
            )
    if not sampled:
        return None
    # A left join, which keeps t1's rows, can only broadcast t2.
    is_total = plan.per == Per.TOTAL
    built = sampled[0] if len(sampled) == 1 else T1 if is_total and rows[T1] < rows[T2] else T2
    fits, has_key = _can_broadcast(spark, rows[built], sample), bool(plan.sides[T1].keys)
    is_plain = (
        all(isinstance(table, SparkTable) for table in tables) and _is_plain_count(plan) and _is_plain(plan)
    )
    stays_in_spark = is_plain and is_total and has_key
    if len(sampled) == 1:
        has_few_pairs = sample.largest_key_rows(built) <= costs.most_pairs_a_row()
        if not (stays_in_spark and has_few_pairs and rows[built] <= _TINY_ROWS):
            return None
        reason = f"t{built + 1} is tiny, and has few rows of any key"
        return Choice("broadcast", reason, built=built, is_plain=is_plain)
    strategy, reason = options.strategy, "as asked"
    if strategy in HASH_JOINS and not _is_plain_count(plan):
        raise InputError(
            f"--strategy {strategy} only counts, in all, per key or per row, and over one range "
            "(a column that is compared as two types makes two); use rank or auto"
        )
    if strategy == "auto" and stays_in_spark:
        strategy, reason = costs.choose_strategy(costs.Estimates(rows, *sample.pairs(), fits), cores)
    elif strategy == "auto":
        return Choice()
    if strategy in HASH_JOINS and not has_key:
        raise InputError(f"--strategy {strategy} needs an equality in --on to hash; use rank or auto")
    if strategy == "broadcast" and not fits:
        size = f"t{built + 1} has about {rows[built]:,.0f} rows"
        raise InputError(f"{size}, too many for the driver to broadcast; {session.BROADCAST_WAY_OUT}")
    if strategy not in HASH_JOINS or options.hot_key_rows is None:
        return Choice(strategy, reason, built=built, is_plain=is_plain)
    hot_keys = sample.keys_with_more_rows(options.hot_key_rows)
    reason += f"; hot keys for the grouped counter: {sum(map(len, hot_keys[:1])):,}"
    return Choice(strategy, reason, built=built, is_plain=is_plain, hot_keys=hot_keys)


def _can_stay_whole(plan: Plan, tables: Sequence[Table]) -> bool:
    frames = [table for table in tables if isinstance(table, SparkTable)]
    return plan.per != Per.TOTAL and len(frames) == len(tables) and bool(hashed_keys(plan, frames))


def _is_plain_count(plan: Plan) -> bool:
    is_one_count = len(plan.folds) == len(plan.measures) == 1 and plan.per != Per.GROUP
    is_complement = bool(plan.bounds) and None in plan.orders  # as for abs(t1.x - t2.x) > 5
    is_one_range = not (plan.pairings or plan.sides[T1].unequal or is_complement)
    return is_one_count and is_one_range and not plan.drops_unmatched


def _can_broadcast(spark: SparkSession, rows: float, sample: Sample) -> bool:
    heap = session.setting(spark, "spark.driver.memory", "1g").lower()
    number, unit = re.findall(r"(\d+)\s*([kmgt]?)", heap)[0]
    room = min(_BROADCAST_BYTES, int(number) * 1024 ** " kmgt".index(unit or "m") / 2)
    nbytes = rows * (max(sample.row_bytes, 16) + 48)  # the rows as collected, and then the hash table
    return bool(rows < _BROADCAST_ROWS and nbytes < room)


def _is_plain(plan: Plan) -> bool:
    """For a count: whether Spark can compare the columns itself, as each meets only its own type."""
    terms = [(side, term) for side in plan.sides for term in side.terms]
    if any(side.steps or side.filters or term.offset or term.nulls != Nulls.UNKNOWN for side, term in terms):
        return False
    kinds: dict[int, set[tuple[Family, int]]] = {}
    for side, term in terms:
        kinds.setdefault(term.group, set()).update(
            (k.family, k.scale) for k in side.source.kinds[term.column]
        )
    if any(len(found) > 1 or next(iter(found))[0] == Family.DECIMAL for found in kinds.values()):
        return False
    if not any(bound.shift for bound in plan.bounds):
        return True
    values = [(term.domain, min(kinds[term.group])) for side in plan.sides for term in side.values]
    return all(family in TICKS and scale == domain.scale for domain, (family, scale) in values)
