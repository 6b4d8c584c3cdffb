"""Sort a scan's events and slice them at the cuts: one block for each partition."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.encode import events
from joincount_udfs.encode.events import Events
from joincount_udfs.match.sorting import distances, ranks, rough_order, sort_order
from joincount_udfs.model import arrays
from joincount_udfs.model.arrays import Array, take
from joincount_udfs.model.plan import Cuts, Plan
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.cuts import with_leads
from joincount_udfs.shuffle.packing import Packed, pack, unpacked


def route(parts: Sequence[Events], table: int, plan: Plan, cuts: Cuts | None) -> dict[int, Block]:
    """A block of t2 also tells what its split key offered before the cut, so partitions stand alone."""
    if plan.hashed:
        hot_keys, first_hot_lead = (cuts.hot_keys, cuts.first_hot_lead) if cuts else ((), -1)
        parts = [with_leads(part, hot_keys, first_hot_lead) for part in parts]
    packed = pack(parts, [part.leads for part in parts], plan.tag_bits) if plan.may_pack else None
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
    """Sort roughly by lead, and fully only in the buckets where a cut falls."""
    leads = unordered.leads
    order, buckets, low, shift = rough_order(leads)
    clipped = cuts.leads.astype(np.int64).clip(low, int(leads.max()))
    cut_buckets = (distances(clipped, low) >> np.uint64(shift)).astype(buckets.dtype)
    cut_into, bucket_of_cut = np.unique(cut_buckets, return_inverse=True)
    starts = buckets.searchsorted(cut_into)
    lengths = buckets.searchsorted(cut_into, "right") - starts
    gaps = starts - (np.cumsum(lengths) - lengths)  # the events before each bucket that stay as they are
    inside = np.repeat(gaps, lengths) + np.arange(lengths.sum())
    rows, splits = order.take(inside), np.flatnonzero(cuts.split)
    columns = [np.concatenate([cuts.leads[splits], take(leads, rows)])]
    if len(splits):  # these cuts are sorted along with the events, each ahead of the events that equal it
        columns.append(ranks(arrays.concatenate([take(cuts.values, splits), take(unordered.values, rows)])))
        columns.append(np.concatenate([cuts.tags[splits] * 2, take(unordered.tags, rows) * 2 + 1]))
    together = sort_order(columns)
    is_cut = together < len(splits)
    order[inside] = rows = rows.take((together.compress(~is_cut) if len(splits) else together) - len(splits))
    key_starts = take(leads, rows).searchsorted(cuts.leads) + gaps[bucket_of_cut]
    places = key_starts.copy()
    places[splits] = np.flatnonzero(is_cut) - np.arange(len(splits)) + gaps[bucket_of_cut[splits]]
    return unordered.take(order), key_starts, places


def _offered(ordered: Events | Packed, starts: Array, stops: Array, plan: Plan) -> Array:
    if min(plan.offers) >= 0 or (starts == stops).all():
        return np.asarray(stops - starts)
    before = np.concatenate([[0], np.cumsum(np.array(plan.offers).take(unpacked(ordered).tags))])
    return np.asarray(before[stops] - before[starts])
