"""Where partitions begin: chosen from a sample, which can affect their balance and nothing else."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.encode.events import Events
from joincount_udfs.match import sorting
from joincount_udfs.match.sorting import dense_ids, ranks, sort_order
from joincount_udfs.model.arrays import Array, Column, concatenate, run_starts, take
from joincount_udfs.model.plan import Cuts


def choose_cuts(sample: Events, weights: Array, partitions: int, first_hot_lead: int = -1) -> Cuts | None:
    """Cuts at the sample's weighted quantiles. A key is split only if it is large for a partition."""
    if partitions < 2 or not sample.length:
        return None
    share = weights.sum() / partitions
    hot_keys: tuple[Column, ...] = ()
    if sample.hashes is not None:
        ids = dense_ids(sample.keys, sample.length)
        _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
        hot = firsts[(np.bincount(inverse, weights) > share / 2) & (sample.hashes[firsts] >= 0)]
        hot_keys = tuple(take(key, hot) for key in sample.keys) if len(hot) else ()
        sample = with_leads(sample, hot_keys, first_hot_lead)
    values = ranks(sample.values)
    order = sort_order([sample.leads, values, sample.tags])
    leads, values, tags = (column.take(order) for column in (sample.leads, values, sample.tags))
    before = np.concatenate([[0], np.cumsum(weights.take(order))])
    places = before.searchsorted(np.arange(1, partitions) * share).clip(0, sample.length - 1)
    firsts, stops = leads.searchsorted(leads[places]), leads.searchsorted(leads[places], "right")
    split = before[stops] - before[firsts] > share / 2
    if sample.hashes is not None:
        split &= leads[places] < 0
    places = np.where(split, places, firsts)
    # Identical events cannot be parted by a cut. Fenced off, they are of one table and need no sorting.
    is_new = np.ones(sample.length, bool)
    is_new[1:] = (leads[1:] != leads[:-1]) | (values[1:] != values[:-1]) | (tags[1:] != tags[:-1])
    starts = np.append(np.flatnonzero(is_new), sample.length)
    runs = starts.searchsorted(places, "right") - 1
    is_heavy = split & (before[starts[runs + 1]] - before[starts[runs]] > share / 2)
    marks = np.sort(np.concatenate([starts[runs] * 3 + split, starts[runs][is_heavy] * 3 + 2]))
    places, kinds = np.divmod(marks[run_starts(marks)], 3)
    cut_tags = (tags[places] + (kinds == 2)).astype(np.uint8)
    return Cuts(
        leads[places], take(sample.values, order[places]), cut_tags, kinds > 0, hot_keys, first_hot_lead
    )


def with_leads(events: Events, hot_keys: Sequence[Column], first_hot_lead: int = -1) -> Events:
    """Give hashed keys their leads: a number of its own for each hot key, and a hash for the rest."""
    hashes = sorting.hash_keys(events.keys) if events.hashes is None else events.hashes
    if hot_keys:
        places = np.flatnonzero(np.isin(hashes, sorting.hash_keys(hot_keys)))
        found = find_keys([take(key, places) for key in events.keys], hot_keys)
        hashes = hashes.copy()
        hashes[places[found >= 0]] = first_hot_lead - found[found >= 0]
    return events._replace(hashes=hashes)


def find_keys(keys: Sequence[Column], wanted: Sequence[Column]) -> Array:
    """The place of each key among the distinct `wanted`, or -1."""
    count = len(wanted[0])
    ids = dense_ids([concatenate(pair) for pair in zip(wanted, keys, strict=True)], count + len(keys[0]))
    places = np.full(int(ids.max()) + 1, -1, np.int32)
    places[ids[:count]] = np.arange(count)
    return places.take(ids[count:])


def split_leads(cuts: Cuts | None) -> set[int]:
    return set(cuts.leads[cuts.split].tolist()) if cuts else set()


def carried_lead(cuts: Cuts | None, partition: int) -> int | None:
    """The key that began in an earlier partition, if there is one."""
    return int(cuts.leads[partition - 1]) if cuts and partition and cuts.split[partition - 1] else None
