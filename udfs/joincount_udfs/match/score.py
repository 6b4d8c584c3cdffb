"""Sort the events of a partition that fits in memory, and hand them to the kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.events import Events
from joincount_udfs.match.kernel import event_matches, total_matches
from joincount_udfs.match.sorting import dense_ids, ranks, sort_order
from joincount_udfs.model.arrays import INT64_MAX, Array, take
from joincount_udfs.model.plan import Plan
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.packing import Packed, merge_packed, pack


class Scores(NamedTuple):
    total: int
    rows: Array  # each event's row, or each key's first
    matches: Array
    leads: Array | None  # of each key


def score_packed(blocks: Sequence[Block], plan: Plan, carries: dict[int, int]) -> int | None:
    """The total, if all the events fit one packing."""
    parts = [block.events for block in blocks if isinstance(block.events, Packed)]
    packed = merge_packed(parts) if len(parts) == len(blocks) else None
    if packed is None:
        return None
    total = total_matches(packed.words, packed.packing.key_shift, plan.asks, plan.offers)
    for lead, carry in carries.items():
        start = packed.locate(np.array([lead]))[0]
        stop = packed.locate(np.array([lead + 1]))[0] if lead < INT64_MAX else packed.length
        total += carry * _asked(packed.words[start:stop].astype(np.uint8) & (2**plan.tag_bits - 1), plan)
    return total


def score_total(events: Events, plan: Plan, carries: dict[int, int]) -> int:
    ids, ranked = dense_ids(events.keys, events.length), events._replace(values=ranks(events.values))
    if packed := pack([ranked], [ids], plan.tag_bits):
        words, key_shift = packed.words, packed.packing.key_shift
    else:
        order = sort_order([ids, ranked.values, events.tags])
        words, key_shift = (take(ids, order).astype(np.int64) << 8) | take(events.tags, order), 8
    carried = sum(carry * _asked(events.tags[events.leads == lead], plan) for lead, carry in carries.items())
    return total_matches(words, key_shift, plan.asks, plan.offers) + carried


def score_events(events: Events, plan: Plan, carries: dict[int, int]) -> Scores:
    ids = dense_ids(events.keys, events.length)
    order = sort_order([ids, ranks(events.values), events.tags])
    tags, rows = take(events.tags, order), take(events.rows, order)
    matches, starts = event_matches(take(ids, order), tags, plan.asks, plan.offers)
    leads = take(events.leads, order.take(starts))
    stops = np.append(starts[1:], events.length)
    for lead, carry in carries.items():
        for run in np.flatnonzero(leads == lead):
            matches[starts[run] : stops[run]] += carry * np.take(plan.asks, tags[starts[run] : stops[run]])
    # In two halves, so that the sum cannot wrap round.
    total = (int((matches >> 32).sum()) << 32) + int((matches & 0xFFFFFFFF).sum())
    if plan.per == "row":
        scoring = np.flatnonzero(matches != 0)
        return Scores(total, take(rows, scoring), take(matches, scoring), None)
    # The rows of t2 are numbered as high as can be, so that they are never a key's first.
    rows |= np.take([INT64_MAX * bool(offer) for offer in plan.offers], tags)
    first_rows = np.minimum.reduceat(rows, starts)
    asked = np.flatnonzero(first_rows != INT64_MAX)
    return Scores(total, first_rows[asked], np.add.reduceat(matches, starts)[asked], leads[asked])


def _asked(tags: Array, plan: Plan) -> int:
    return sum(ask * int(np.count_nonzero(tags == tag)) for tag, ask in enumerate(plan.asks) if ask)
