"""Steps 2 and 3: count one partition, and merge the partial results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode import events as event_lists
from joincount_udfs.encode.events import Events
from joincount_udfs.match.score import score_events, score_packed, score_total
from joincount_udfs.match.sorting import sort_order
from joincount_udfs.model.arrays import INT64_MAX, Array, run_starts
from joincount_udfs.model.errors import EngineError
from joincount_udfs.model.plan import Cuts, Plan
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.cuts import carried_lead, choose_cuts, split_leads
from joincount_udfs.shuffle.packing import unpacked
from joincount_udfs.shuffle.routing import route
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.scan import Check, never_stop

PAGE_SHIFT = 18  # answers travel in pages of this many bits of row number
Emit = Callable[[dict[int, Block]], None]
_RECUT_PARTITIONS = 128
_WORKING_BYTES = 80  # for each event that is not packed, while it is sorted


class Partial(NamedTuple):
    total: int = 0
    split_keys: tuple[tuple[int, int, int], ...] = ()  # per key: lead, first row and matches so far


def merge(partials: Iterable[Partial]) -> Partial:
    """Associative and commutative, because every partition is told what came before it."""
    total = 0
    keys: dict[int, tuple[int, int]] = {}
    for partial in partials:
        total += partial.total
        for lead, row, matches in partial.split_keys:
            first_row, earlier = keys.get(lead, (row, 0))
            keys[lead] = (min(row, first_row), earlier + matches)
    return Partial(total, tuple((lead, *key) for lead, key in keys.items()))


def count(partition: Partition, number: int, plan: Plan, emit: Emit, check: Check = never_stop) -> Partial:
    """Per-key and per-row answers go to `emit`, except those of split keys, which `merge` completes."""
    lead = carried_lead(plan.cuts, number)
    carries = {} if lead is None else {lead: partition.carry}
    return _count(partition, _Context(plan, emit, check, carries, split_leads(plan.cuts), plan.cuts))


def answer_pages(rows: Array, matches: Array) -> dict[int, Block]:
    order = sort_order([rows >> PAGE_SHIFT])
    answers = Events((), matches, np.zeros(len(rows), np.uint8), rows).take(order)
    assert answers.rows is not None
    pages = answers.rows >> PAGE_SHIFT
    bounds = [*run_starts(pages).tolist(), len(rows)]
    return {int(pages[start]): Block(answers.slice(start, stop), 0) for start, stop in pairwise(bounds)}


def split_key_pages(split_keys: Sequence[tuple[int, int, int]]) -> dict[int, Block]:
    if any(matches > INT64_MAX for _, _, matches in split_keys):
        raise EngineError("a key has more matches than a 64-bit column holds; its total can still be counted")
    _, rows, matches = np.array(split_keys, np.int64).reshape(-1, 3).T.copy()
    return answer_pages(rows, matches)


class _Context(NamedTuple):
    plan: Plan
    emit: Emit
    check: Check
    carries: dict[int, int]  # by lead: what t2 offered in earlier partitions
    split: set[int]  # leads that other partitions have too
    cuts: Cuts | None  # the latest


def _count(partition: Partition, context: _Context) -> Partial:
    context.check()
    plan, (asking, offering) = context.plan, partition.lengths
    if not asking or not (offering or plan.per or any(context.carries.values())):
        return Partial()
    if partition.nbytes <= plan.limits.partition_bytes:
        blocks = list(partition)
        if (total := score_packed(blocks, plan, context.carries)) is not None:
            return Partial(total)
        if (asking + offering) * _WORKING_BYTES <= 2 * plan.limits.partition_bytes:
            return _in_memory(blocks, context)
        del blocks
    if not offering and (plan.per != "key" or _is_one_split_key(partition, context)):
        return merge(_in_memory(group, context) for group in _groups(partition, context))
    return _cut_again(partition, context)


def _plain(blocks: Sequence[Block]) -> Events:
    parts = [unpacked(block.events) for block in blocks]
    if len({len(part.keys) for part in parts}) > 1:  # packed words have a key even when the join has none
        parts = [part._replace(keys=()) for part in parts]
    return event_lists.concatenate(parts)


def _in_memory(blocks: Sequence[Block], context: _Context) -> Partial:
    plan, events = context.plan, _plain(blocks)
    if not plan.per:
        return Partial(score_total(events, plan, context.carries))
    total, rows, matches, leads = score_events(events, plan, context.carries)
    split_keys: tuple[tuple[int, int, int], ...] = ()
    if leads is not None and (is_split := np.isin(leads, list(context.split))).any():
        split_keys = tuple(zip(*(part[is_split].tolist() for part in (leads, rows, matches)), strict=True))
        rows, matches = rows[~is_split], matches[~is_split]
    context.emit(answer_pages(rows, matches))
    return Partial(total, split_keys)


def _is_one_split_key(partition: Partition, context: _Context) -> bool:
    all_leads = (_plain([block]).leads for block in partition)
    ends = {int(end) for leads in all_leads for end in (leads.min(), leads.max())}
    return len(ends) == 1 and ends <= context.split


def _groups(partition: Partition, context: _Context) -> Iterator[list[Block]]:
    """Blocks of one table at a time, few enough to sort."""
    groups: list[list[Block]] = [[], []]
    sizes = [0, 0]
    for block in partition:
        context.check()
        groups[block.table].append(block)
        sizes[block.table] += block.events.nbytes
        if sizes[block.table] >= context.plan.limits.block_bytes // 4:
            yield groups[block.table]
            groups[block.table], sizes[block.table] = [], 0
    yield from filter(None, groups)


def _cut_again(partition: Partition, context: _Context) -> Partial:
    """The sample was unlucky, or the input is too large for one round of cuts."""
    plan, length = context.plan, sum(partition.lengths)
    working_bytes = max(length * _WORKING_BYTES, 2 * partition.nbytes)
    pieces = min(_RECUT_PARTITIONS, working_bytes // plan.limits.partition_bytes + 2)
    random, samples = np.random.default_rng(length), []
    for block in partition:
        context.check()
        size = block.events.length
        picked = block.events.take(random.integers(0, size, -(-size * pieces * 64 // length)))
        samples.append(Block(picked, block.table))
    sample, earlier = _plain(samples), context.cuts
    free_lead = earlier.first_hot_lead - sum(map(len, earlier.hot_keys[:1])) if earlier else -1
    cuts = choose_cuts(sample, np.ones(sample.length), pieces, free_lead)
    inner = context._replace(split=context.split | split_leads(cuts), cuts=cuts)
    partials = []
    with closing(Store(plan.limits.partition_bytes // 2, plan.limits.scratch)) as store:
        for group in _groups(partition, context):
            store.put(route([_plain(group)], group[0].table, plan, cuts).items())
        for number in sorted(store.partitions):
            piece, lead, carries = store.pop(number), carried_lead(cuts, number), dict(context.carries)
            if lead is not None:
                carries[lead] = carries.get(lead, 0) + piece.carry
            inner = inner._replace(carries=carries)
            is_stuck = sum(piece.lengths) == length and (all(piece.lengths) or inner.split == context.split)
            partials.append(_in_memory(list(piece), inner) if is_stuck else _count(piece, inner))
    total, keys = merge(partials)
    if finished := [key for key in keys if key[0] not in context.split]:
        context.emit(split_key_pages(finished))
    return Partial(total, tuple(key for key in keys if key[0] in context.split))
