"""Send each row to the partition in which it meets its matches."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from joincount_udfs.encode.keys import Groups, find_keys, hash_keys, share_out
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.columns import concatenate, take
from joincount_udfs.model.plan import Cuts, Plan
from joincount_udfs.model.rows import Rows
from joincount_udfs.shuffle import hot_keys, packing
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.cells import Locator
from joincount_udfs.shuffle.moving import in_order

_BUCKETS = 1 << 14


def route(rows: Rows, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    """`role` is T1, T2 or BOTH."""
    if cuts.packing:
        yield from _route_packed(rows, role, plan, cuts)
    elif cuts.partitions == 1 or not (rows.keys or cuts.hot_count):
        yield Block.for_one(role, rows.to_columns(), 0)
    elif not rows.keys:
        yield from _route_hot(rows, Groups.one(rows.length).ids, role, plan, cuts)
    elif cuts.hot_count:
        yield from _route_with_hot_keys(rows, role, plan, cuts)
    else:
        yield Block.of_groups(
            role, rows.to_columns(), share_out(hash_keys(rows.keys, cuts.seed), cuts.hashed)
        )


def _route_with_hot_keys(rows: Rows, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    """Only the rows whose hash is close to a hot key's are compared with those. The rest have a partition."""
    hashes = hash_keys(rows.keys, cuts.seed)
    partitions = share_out(hashes, cuts.hashed).ids
    is_suspect = np.zeros(_BUCKETS, bool)
    is_suspect[share_out(hash_keys(cuts.hot_keys, cuts.seed), _BUCKETS).ids] = True
    suspects = np.flatnonzero(is_suspect.take(share_out(hashes, _BUCKETS).ids, mode="wrap"))
    ids = find_keys([take(key, suspects) for key in rows.keys], cuts.hot_keys)
    hot, ids = suspects[ids >= 0], ids[ids >= 0]
    partitions[hot] = cuts.hashed
    columns, bounds = in_order(rows.to_columns(), Groups(partitions, cuts.hashed + 1))
    first_hot = rows.length - len(hot)
    if first_hot:
        yield Block.of_bounds(
            role, {name: column[:first_hot] for name, column in columns.items()}, 0, bounds[:-1]
        )
    yield from _route_hot(Rows.from_columns(columns).slice(first_hot, rows.length), ids, role, plan, cuts)


def _route_hot(rows: Rows, ids: Array, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    for start in range(0, rows.length, plan.limits.hot_rows):
        stop = start + plan.limits.hot_rows
        yield from _route_to_cells(rows.slice(start, stop), ids[start:stop], role, plan, cuts)


def _route_to_cells(rows: Rows, ids: Array, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    locator = Locator(cuts, ids)
    if role != Role.T2:
        t1 = rows._replace(inputs=(), excluded=())
        visits, spans = hot_keys.locate_t1(t1, locator, plan)
        yield from _visiting(visits, Role.T1, cuts)
        yield from spans
    if role != Role.T1:
        t2 = rows._replace(numbers=None, negated=None, groups=None)
        visits, summaries = hot_keys.locate_t2(t2, locator, plan)
        yield from _visiting(visits, Role.T2, cuts)
        yield from summaries


def _visiting(visits: list[hot_keys.Visits], role: Role, cuts: Cuts) -> Iterator[Block]:
    for _, grouped in groupby(visits, lambda visit: id(visit.rows)):
        alike = list(grouped)
        places = concatenate([visit.places for visit in alike])
        if len(places):
            partitions = Groups(concatenate([visit.partitions for visit in alike]), cuts.partitions)
            idle = concatenate([visit.idle for visit in alike])
            # A partition of a hot key has that key alone, so the key itself is left out.
            visitors = alike[0].rows._replace(keys=(), idle=None).take(places)
            visitors = visitors._replace(idle=idle if idle.any() else None)
            yield Block.of_groups(role, visitors.to_columns(), partitions)


def _route_packed(rows: Rows, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    assert cuts.packing
    parts = []
    for its_role in (Role.T1, Role.T2) if role == Role.BOTH else (role,):
        words, outliers = packing.pack(rows, its_role, plan, cuts.packing)
        parts.append(words)
        if outliers:
            yield Block.for_one(its_role, outliers.to_columns(), 0)
    yield packing.route_words(concatenate(parts), cuts.packing.cuts, cuts.hashed)
