"""Sort a scan's events and slice them at the cuts: one block for each partition."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs import arrays, events
from joincount_udfs.arrays import Array, is_numeric, take
from joincount_udfs.blocks import Block
from joincount_udfs.cuts import distinct_leads, with_leads
from joincount_udfs.events import Events
from joincount_udfs.packing import Packed, pack
from joincount_udfs.plan import Cuts, Plan
from joincount_udfs.sorting import ranks, sort_order


def route(parts: Sequence[Events], table: int, plan: Plan, cuts: Cuts | None) -> dict[int, Block]:
    """A block of t2 also tells what its split key offered before the cut, so partitions stand alone."""
    if plan.hashed:
        hot_keys, first_hot_lead = (cuts.hot_keys, cuts.first_hot_lead) if cuts else ((), -1)
        parts = [with_leads(part, hot_keys, first_hot_lead) for part in parts]
    packed = None if plan.hashed or plan.per else pack(parts, [part.leads for part in parts], plan.tag_bits)
    ordered: Events | Packed = packed or events.concatenate(parts)
    if cuts is None:
        return {0: Block(ordered, table)}
    if isinstance(ordered, Packed):
        key_starts = ordered.locate(cuts.leads)
        places = np.where(cuts.split, ordered.locate(cuts.leads, cuts.values, cuts.tags), key_starts)
    else:
        ordered, key_starts, places = _sort_at_cuts(ordered, cuts)
    carries = _offered(ordered, key_starts, places, plan).tolist() if table else [0] * len(places)
    bounds = [0, *places.tolist(), ordered.length]
    return {
        number: Block(ordered.slice(start, stop), table, carry)
        for number, (start, stop, carry) in enumerate(zip(bounds, bounds[1:], [0, *carries], strict=False))
        if stop > start or carry
    }


def _sort_at_cuts(unordered: Events, cuts: Cuts) -> tuple[Events, Array, Array]:
    """Sort by lead, and by value only within the keys that are split."""
    order = sort_order([unordered.leads])
    leads = take(unordered.leads, order)
    key_starts = leads.searchsorted(cuts.leads)
    places = key_starts.copy()
    if cuts.split.any():
        hot = distinct_leads(cuts)
        starts = leads.searchsorted(hot)
        lengths = leads.searchsorted(hot, "right") - starts
        earlier = np.cumsum(lengths) - lengths
        inside = np.repeat(starts - earlier, lengths) + np.arange(lengths.sum())
        rows, splits = order[inside], np.flatnonzero(cuts.split)
        # The cuts are sorted along with the events, each ahead of the events that equal it.
        cut_keys = hot.searchsorted(cuts.leads[splits])
        keys = np.concatenate([cut_keys, np.repeat(np.arange(len(hot)), lengths)])
        values = arrays.concatenate([take(cuts.values, splits), take(unordered.values, rows)])
        tags = np.concatenate([cuts.tags[splits] * 2, unordered.tags[rows] * 2 + 1])
        together = sort_order([keys, values if is_numeric(values) else ranks(values), tags])
        is_cut = together < len(splits)
        order[inside] = rows[together[~is_cut] - len(splits)]
        places[splits] += np.flatnonzero(is_cut) - np.arange(len(splits)) - earlier[cut_keys]
    return unordered.take(order), key_starts, places


def _offered(ordered: Events | Packed, starts: Array, stops: Array, plan: Plan) -> Array:
    if min(plan.offers) >= 0 or (starts == stops).all():
        return np.asarray(stops - starts)
    tags = ordered.unpack().tags if isinstance(ordered, Packed) else ordered.tags
    before = np.concatenate([[0], np.cumsum(np.array(plan.offers).take(tags))])
    return np.asarray(before[stops] - before[starts])
