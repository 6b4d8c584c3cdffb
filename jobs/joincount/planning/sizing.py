"""How finely the work is divided, from the size of the input and of the engine."""

from typing import NamedTuple

from joincount.planning.estimates import Sample
from joincount_udfs.model.plan import T1, Cuts, Limits, Plan
from joincount_udfs.steps.reduce import PARTITION_ROWS, working_bytes

_PACKED_PARTITION_ROWS = 1 << 22
_FEWEST_ROWS, _ROWS_WORTH_A_ROUND = 1 << 15, 1 << 16
_FEWEST_IN_A_PAGE = 1 << 10
_MOST_PAGES = 2048  # each partition sends every page a part, and the parts have to be indexed
_LARGEST_WHOLE_KEY = 1 << 22  # a larger one is cut even if one worker has the time and memory for it


class Capacity(NamedTuple):
    """What an engine can do at once."""

    workers: int
    limits: Limits
    max_unit_bytes: int = 256 << 20
    max_partitions: int = 1024  # a larger input is cut a second time, where it is reduced

    @property
    def wanted_tasks(self) -> int:
        """Several for each worker even out the load, but the blocks grow as the square of their number."""
        return self.workers * min(max(32 // self.workers, 1), 4)


def limits_for(task_bytes: int, scratch: str | None) -> Limits:
    """For a task that has this much memory to itself."""
    return Limits(min(task_bytes // 16, 32 << 20), task_bytes // 3, task_bytes // 3, scratch)


def probe_count(cost: float, capacity: Capacity) -> int:
    """A few for each partition that is cut by value, so that even sorted input is cut evenly."""
    return int(min(max(cost / (12 << 20), 2 * capacity.wanted_tasks, 16), 2 * capacity.max_partitions))


def unit_bytes(cost: float, capacity: Capacity) -> float:
    least = min(max(cost / capacity.workers, 1 << 20), 4 << 20)
    return min(max(cost / capacity.wanted_tasks, least), capacity.max_unit_bytes)


def with_cuts(sample: Sample, capacity: Capacity) -> Plan:
    plan = sample.plan._replace(limits=capacity.limits._replace(sum_parts=sample.sum_parts))
    cuts = _cuts(plan, sample, capacity, are_keys_whole=True)
    if cuts.hot_count and plan.limits.sum_parts:
        cuts = _cuts(plan, sample, capacity, are_keys_whole=False)
    cuts = cuts._replace(spanning=min(cuts.spanning, 2 * capacity.workers))  # each is sent every summary
    return plan._replace(cuts=cuts, limits=_with_pages(plan, sample, bool(cuts.hot_count)))


def _cuts(plan: Plan, sample: Sample, capacity: Capacity, are_keys_whole: bool) -> Cuts:
    rows = sample.routed_rows
    row_bytes = (
        16 if sample.packing else working_bytes(plan, sample.row_bytes, sample.t1_share, are_keys_whole)
    )
    fitting = plan.limits.partition_bytes / row_bytes / 2  # with room for the sample to be wrong
    size = min(_PACKED_PARTITION_ROWS if sample.packing else PARTITION_ROWS, fitting)
    rounds = max(rows // (capacity.workers * _ROWS_WORTH_A_ROUND), 1)  # of one partition for each worker
    wanted = max(rows / size, min(capacity.wanted_tasks, rounds * capacity.workers, rows / _FEWEST_ROWS), 1)
    partitions = min(round(wanted), capacity.max_partitions)
    # Cutting a key costs more than matching it whole, so only one that would hold the others up is cut.
    whole_key_rows = min(rows / capacity.workers / 1.5, fitting, _LARGEST_WHOLE_KEY)
    return sample.cuts(partitions, hot_rows=max(whole_key_rows, rows / partitions / 2))


def _with_pages(plan: Plan, sample: Sample, has_hot_keys: bool) -> Limits:
    """A row of a hot key goes to a partition for each end of its windows, and gets an answer from each."""
    limits, copies = plan.limits, len(plan.bounds) + 1
    answer_bytes = 48 + 24 * (len(plan.folds) + sum(limits.sum_parts) * has_hot_keys)
    fitting = limits.partition_bytes / (answer_bytes * (copies if has_hot_keys else 1))
    page_rows = int(max(fitting, sample.tables[T1].rows / _MOST_PAGES, _FEWEST_IN_A_PAGE))
    # Routing copies a row, but splits its doubles into parts just once, and keeps none.
    unsummed = plan._replace(limits=limits._replace(sum_parts=()))
    routing_bytes = copies * working_bytes(unsummed, sample.row_bytes, 1, are_keys_whole=False)
    hot_rows = int(limits.partition_bytes / (routing_bytes + 16 * max(limits.sum_parts, default=0)))
    page_bits = min(page_rows.bit_length() - 1, limits.page_bits)
    return limits._replace(page_bits=page_bits, hot_rows=max(hot_rows, _FEWEST_IN_A_PAGE))
