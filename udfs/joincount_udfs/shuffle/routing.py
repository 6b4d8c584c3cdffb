"""Send each row to the partition in which it meets its matches."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from joincount_udfs.match import keys
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.columns import concatenate, take, take_to_keep
from joincount_udfs.model.plan import Cuts, Plan
from joincount_udfs.model.rows import Rows
from joincount_udfs.shuffle import hot_keys, packing
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.cells import Locator

_SUSPECT_BITS = 14


def route(rows: Rows, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    """`role` is T1, T2 or BOTH."""
    if cuts.packing:
        yield from _route_packed(rows, role, plan, cuts)
    elif cuts.partitions == 1 or not (rows.keys or cuts.hot_count):
        yield Block.for_one(role, rows.to_columns(), 0)
    elif not rows.keys:
        yield from _route_hot(rows, np.zeros(rows.length, np.intp), role, plan, cuts)
    else:
        hashes, ordinary = keys.hash_keys(rows.keys, cuts.seed), None
        if cuts.hot_count:
            hot, hot_ids = _find_hot(rows, hashes, cuts)
            if len(hot):
                yield from _route_hot(rows.take(hot), hot_ids, role, plan, cuts)
                is_ordinary = np.ones(rows.length, bool)
                is_ordinary[hot] = False
                ordinary = np.flatnonzero(is_ordinary)
                hashes = hashes.take(ordinary)
        if len(hashes):
            order, bounds = in_order(keys.share_of(hashes, cuts.hashed), cuts.hashed)
            places = order if ordinary is None else ordinary.take(order)
            columns = {name: take_to_keep(column, places) for name, column in rows.to_columns().items()}
            yield Block.of_bounds(role, columns, 0, bounds)


def in_order(partitions: Array, count: int) -> tuple[Array, Array]:
    """A stable order by partition, and where each starts in it. NumPy sorts small integers by radix."""
    small = partitions.astype(np.min_scalar_type(count - 1))
    order = small.argsort(kind="stable")
    starts = small.searchsorted(np.arange(count, dtype=small.dtype), sorter=order)
    return order, np.append(starts, len(order))


def _find_hot(rows: Rows, hashes: Array, cuts: Cuts) -> tuple[Array, Array]:
    """The rows that have a hot key, and which one each has."""
    shift = np.uint64(64 - _SUSPECT_BITS)
    is_suspect = np.zeros(1 << _SUSPECT_BITS, bool)
    is_suspect[keys.hash_keys(cuts.hot_keys, cuts.seed) >> shift] = True
    suspects = np.flatnonzero(is_suspect.take((hashes >> shift).view(np.intp), mode="wrap"))
    ids = keys.find_keys([take(key, suspects) for key in rows.keys], cuts.hot_keys)
    return suspects[ids >= 0], ids[ids >= 0]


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
        t2 = rows._replace(numbers=None, negated=None)
        visits, summaries = hot_keys.locate_t2(t2, locator, plan)
        yield from _visiting(visits, Role.T2, cuts)
        yield from summaries


def _visiting(visits: list[hot_keys.Visits], role: Role, cuts: Cuts) -> Iterator[Block]:
    for _, grouped in groupby(visits, lambda visit: id(visit.rows)):
        alike = list(grouped)
        places = concatenate([visit.places for visit in alike])
        if len(places):
            order, bounds = in_order(concatenate([visit.partitions for visit in alike]), cuts.partitions)
            idle = concatenate([visit.idle for visit in alike])
            # A partition of a hot key has that key alone, so the key itself is left out.
            visitors = alike[0].rows._replace(keys=(), idle=None).take(places.take(order))
            visitors = visitors._replace(idle=take(idle, order) if idle.any() else None)
            yield Block.of_bounds(role, visitors.to_columns(), 0, bounds)


def _route_packed(rows: Rows, role: Role, plan: Plan, cuts: Cuts) -> Iterator[Block]:
    assert cuts.packing
    parts = []
    for its_role in (Role.T1, Role.T2) if role == Role.BOTH else (role,):
        words, outliers = packing.pack(rows, its_role, plan, cuts.packing)
        parts.append(words)
        if outliers:
            yield Block.for_one(its_role, outliers.to_columns(), 0)
    yield packing.route_words(concatenate(parts), cuts.packing.cuts, cuts.hashed)
