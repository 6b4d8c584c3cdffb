"""A hot key is cut by ranges of its values, so that it spreads over every worker.

Its cut values divide it into *cells*. With cuts at 10 and 20 they are:

    cell     0        1     2         3     4
    values   below    10    between   20    above

An even cell is a partition. An odd cell is one value, so its rows need no sorting and are sent nowhere; that
is what keeps a million equal values cheap. For the window from 5 to 20, a row of t1 *visits* cell 0, where
the window starts, and *spans* cells 1 to 3, which it holds whole. Each scan of t2 sends a summary of every
cell to the spanning partitions, and there a span is a slice of the summaries.

With two ranges a key is cut along both values, and a row of t2 goes to a partition of each. A box then has
three parts:

    second   +---+-------+---+    1  the cells of the first value in which the box ends: visited
    value    |   | 2     |   |    2  the cells of the second value in which it ends: visited, but only for
             | 1 +-------+ 1 |       the rows that 1 has not counted. There the first value is its cell
             |   | 3     |   |    3  what it spans in both: taken from a grid of summaries
             +---+-------+---+
                first value
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from joincount_udfs.encode.keys import Groups
from joincount_udfs.match import folds, sums
from joincount_udfs.match.matching import fold_windows, idle_in, no_matches, signed
from joincount_udfs.match.slices import Slices, earliest, latest
from joincount_udfs.model.arrays import Array, Column, as_int64
from joincount_udfs.model.columns import Columns, concatenate_columns, take
from joincount_udfs.model.plan import Bound, Cuts, Plan, Quantity, Selection, Window
from joincount_udfs.model.rows import Rows, State, states_from_columns, states_to_columns
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.cells import Cells, Locator, cell_count, grids_of


class Visits(NamedTuple):
    """Some rows on their way to the partitions of one order."""

    rows: Rows
    places: Array
    partitions: Array
    idle: Array  # as in Rows


def key_of_partition(cuts: Cuts, partition: int) -> tuple[Column, ...]:
    """The hot key that has this partition; () if it is a partition of other keys."""
    sizes = (np.bincount(ranges.keys, minlength=cuts.hot_count) + 1 for ranges in cuts.ranges)
    owners = [key for its_sizes in sizes for key in np.repeat(np.arange(cuts.hot_count), its_sizes).tolist()]
    if not 0 <= partition - cuts.hashed < len(owners):
        return ()
    return tuple(take(key, np.array([owners[partition - cuts.hashed]])) for key in cuts.hot_keys)


def locate_t2(rows: Rows, locator: Locator, plan: Plan) -> tuple[list[Visits], list[Block]]:
    """The partitions that the rows go to, and the summaries of their cells."""
    ids, cuts = locator.ids, locator.cuts
    cells: dict[int | None, Array] = {}
    for order, value in enumerate(plan.orders):
        if value is None:
            cells[value] = Cells(cuts, order).key_starts.take(ids) + 1
        else:
            cells[value] = locator.cells(order, rows.values[value])
    visits = []
    for value in plan.orders:
        places = np.flatnonzero((cells[value] & 1 == 0) & ~idle_in(rows, plan, [value]))
        compared = {value}.union(*(pair for pair in plan.pairings if value in pair))
        idle = np.tile([other not in compared for other in plan.orders], (len(places), 1))
        if rows.idle is not None:
            idle |= take(rows.idle, places)
        as_cells = {first: 2 * cells[first] for first, second in plan.pairings if second == value}
        visitors = _with_values(rows, as_cells)
        visits.append(Visits(visitors, places, cuts.hashed + (cells[value].take(places) >> 1), idle))

    grids, summaries = grids_of(plan, cuts), []
    for values in dict.fromkeys(window.values for window in plan.windows):
        its_cells = cells[values[0]]
        if values in grids:
            its_cells = grids[values].cell(ids, its_cells + 1, cells[values[1]])
        active = np.flatnonzero(~idle_in(rows, plan, values))
        if len(active) == rows.length:
            summaries.append(_summaries(rows, its_cells, plan, cuts))
        elif len(active):
            summaries.append(_summaries(rows.take(active), its_cells.take(active), plan, cuts))
    if not summaries:
        return visits, []
    if plan.has_text_extremes:  # which may be too long to copy
        shared = concatenate_columns(summaries)
        spanning = range(cuts.partitions - cuts.spanning, cuts.partitions)
        return visits, [Block.for_one(Role.SUMMARIES, shared, partition) for partition in spanning]
    copies = concatenate_columns(summaries * cuts.spanning)
    bounds = np.arange(cuts.spanning + 1) * (len(copies["cell"]) // cuts.spanning)
    return visits, [Block.of_bounds(Role.SUMMARIES, copies, cuts.partitions - cuts.spanning, bounds)]


def _with_values(rows: Rows, changed: Mapping[Any, Array]) -> Rows:
    return rows._replace(values=tuple(changed.get(place, column) for place, column in enumerate(rows.values)))


def _summaries(rows: Rows, cells: Array, plan: Plan, cuts: Cuts) -> Columns:
    size = cell_count(plan, cuts)
    states = [
        folds.by_group(quantity.operation, folds.of_rows(quantity, rows), Groups(cells, size), rows.length)
        for quantity in plan.quantities
    ]
    filled = np.flatnonzero(states[0][0])  # the first quantity is the count
    return {"cell": filled} | {name: take(c, filled) for name, c in states_to_columns(states).items()}


def locate_t1(rows: Rows, locator: Locator, plan: Plan) -> tuple[list[Visits], list[Block]]:
    """The partitions in which the rows' windows end, and the cells that those span."""
    ids, cuts = locator.ids, locator.cuts
    visits: list[Visits] = []
    cells: dict[int | None, dict[Bound, Array]] = {}
    spanned: dict[tuple[int, int | None], Slices] = {}
    for order, value in enumerate(plan.orders):
        bounds = {bound for part in _ranges_on(value, plan).values() for bound in part.bounds}
        cells[value] = {bound: locator.cells(order, rows.bound(bound)) for bound in bounds}
    for order, value in enumerate(plan.orders):
        along, ends = Cells(cuts, order), {}
        for number, part in _ranges_on(value, plan).items():
            ends[number], (starts, stops) = _ends_and_span(part, cells[value], along.key_starts, ids)
            if rows.idle is not None:
                ends[number] = [np.where(rows.idle[:, number], 1, end) for end in ends[number]]
                stops = np.where(rows.idle[:, number], starts, stops)
            spanned[number, value] = Slices(starts, stops)
        visits += _visits(_with_bounds_as_cells(rows, value, cells, plan), ends, plan, cuts)
    return visits, _spans(rows, ids, spanned, plan, cuts)


def _ranges_on(value: int | None, plan: Plan) -> dict[int, Window]:
    """By the numbers of their windows."""
    numbered = enumerate(plan.windows)
    return {number: part for number, window in numbered for part in window.ranges if part.value == value}


def _with_bounds_as_cells(
    rows: Rows, value: int | None, cells: Mapping[int | None, Mapping[Bound, Array]], plan: Plan
) -> Rows:
    """For the partitions of a second value, where t2 has twice its cell in place of the first value.

    A bound in an even cell moves off it, inwards, since that cell is visited. With two ranges no two bounds
    share a value of t1.
    """
    changed = {}
    for first in (first for first, second in plan.pairings if second == value):
        for part in _ranges_on(first, plan).values():
            for bounds, inwards in ((part.lower, 1), (part.upper, -1)):
                for bound in bounds:
                    cell = as_int64(cells[first][bound])
                    is_visited = cell % 2 == 0
                    wanted = 2 * cell + inwards * is_visited
                    changed[bound.value] = wanted - bound.shift  # matching adds the shift again
    return _with_values(rows, changed)


def _spans(
    rows: Rows, ids: Array, spanned: Mapping[tuple[int, int | None], Slices], plan: Plan, cuts: Cuts
) -> list[Block]:
    grids = grids_of(plan, cuts)
    spans: Columns = {}
    is_spanning = np.full(rows.length, plan.lists_every_key)  # then each row has to bring its key somewhere
    for number, window in enumerate(plan.windows):
        extents = [spanned[number, value] for value in window.values]
        is_spanning |= np.logical_and.reduce([stops > starts for starts, stops in extents])
        slices = grids[window.values].slices(ids, *extents) if window.second else extents
        for place, (starts, stops) in enumerate(slices):
            spans[f"start {number} {place}"] = starts
            spans[f"stop {number} {place}"] = stops
    if not is_spanning.any():
        return []
    keys = rows.keys if plan.lists_every_key else ()
    spans |= Rows(
        rows.length, keys, numbers=rows.numbers, negated=rows.negated, groups=rows.groups
    ).to_columns()
    if not is_spanning.all():
        spanning = np.flatnonzero(is_spanning)
        spans = {name: take(column, spanning) for name, column in spans.items()}
    bounds_of_shares = np.linspace(0, np.count_nonzero(is_spanning), cuts.spanning + 1).astype(int)
    return [Block.of_bounds(Role.SPANS, spans, cuts.partitions - cuts.spanning, bounds_of_shares)]


def _ends_and_span(
    window: Window, cells: Mapping[Bound, Array], key_starts: Array, ids: Array
) -> tuple[list[Array], Slices]:
    """The cells in which the window ends, and those that it holds whole."""
    ends = []
    if window.lower:
        ends.append(latest([cells[bound] for bound in window.lower]))
        # The cell of the bound itself is held whole if it is one value, and the bound includes that.
        starts = latest([cells[b] | 1 if b.inclusive else cells[b] + 1 for b in window.lower])
    else:
        starts = key_starts.take(ids)
    if window.upper:
        ends.append(earliest([cells[bound] for bound in window.upper]))
        stops = earliest([cells[b] + (cells[b] & 1) if b.inclusive else cells[b] for b in window.upper])
    else:
        stops = key_starts[1:].take(ids)
    return ends, Slices(starts, np.maximum(starts, stops))


def _visits(rows: Rows, ends: dict[int, list[Array]], plan: Plan, cuts: Cuts) -> Iterator[Visits]:
    """A row visits each partition once, however many of its windows end there, and only for those."""
    earlier: list[Array] = []
    for end in (end for its_ends in ends.values() for end in its_ends):
        goes = end & 1 == 0
        for other in earlier:
            goes &= end != other
        earlier.append(end)
        places = np.flatnonzero(goes)
        cells, idle = end.take(places), np.ones((len(places), len(plan.windows)), bool)
        for number, its_ends in ends.items():
            idle[:, number] = np.logical_and.reduce([other.take(places) != cells for other in its_ends])
        yield Visits(rows, places, cuts.hashed + (cells >> 1), idle)


def merge_summaries(parts: Iterable[Columns], plan: Plan, cuts: Cuts) -> dict[Quantity, State]:
    """Each quantity in each cell, over all of t2."""
    size = cell_count(plan, cuts)
    merged: list[Columns] = []
    for columns in parts:
        together = concatenate_columns([*merged, columns])
        states = states_from_columns(together, len(plan.quantities))
        cells = Groups(together["cell"].astype(np.int32), size)
        by_cell = [
            folds.by_group(quantity.operation, state, cells, len(cells.ids))
            for quantity, state in zip(plan.quantities, states, strict=True)
        ]
        merged = [{"cell": np.arange(size)} | states_to_columns(by_cell)]
    if not merged:
        return {}
    found = dict(zip(plan.quantities, states_from_columns(merged[0], len(plan.quantities)), strict=True))
    grids = list(grids_of(plan, cuts).values())
    for quantity in {fold.quantity for fold in plan.folds if _has_two_ranges(fold.selection, plan)}:
        found[quantity] = sums.with_room(found[quantity], size)
        for grid, part in product(grids, found[quantity].values()):
            grid.accumulate(part)
    return found


def _has_two_ranges(selection: Selection, plan: Plan) -> bool:
    return any(plan.windows[window].second for window in selection.added + selection.subtracted)


def answer_spans(
    spans: Columns, rows: Rows, summaries: dict[Quantity, State], plan: Plan
) -> tuple[State, ...]:
    def measure(quantity: Quantity, windows: Sequence[int]) -> list[State]:
        def over(place: int) -> list[State]:
            ends = ([spans[f"{end} {n} {place}"] for end in ("start", "stop")] for n in windows)
            return folds.over_slices(quantity.operation, summaries[quantity], [Slices(*e) for e in ends])

        if not plan.windows[windows[0]].second:
            return over(0)
        return [sums.combined([added], [taken]) for added, taken in zip(over(0), over(1), strict=True)]

    if not summaries:
        return no_matches(plan, rows.length)
    states = dict(fold_windows(plan, {window.values: measure for window in plan.windows}))
    return tuple(signed(states[number], rows) for number in range(len(states)))
