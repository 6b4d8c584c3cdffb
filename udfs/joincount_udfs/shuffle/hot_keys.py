"""A hot key is cut by ranges of its values, so that it spreads over every worker.

Its cut values divide it into *cells*. With cuts at 10 and 20 they are:

    cell     0        1     2         3     4
    values   below    10    between   20    above

An even cell is a partition. An odd cell is one value, so its rows need no sorting and are sent nowhere; that
is what keeps a million equal values cheap. For the window from 5 to 20, a row of t1 *visits* cell 0, where
the window starts, and *spans* cells 1 to 3, which it holds whole. Each scan of t2 sends a summary of every
cell to the spanning partitions, and there a span is a slice of the summaries.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from joincount_udfs.match import folds
from joincount_udfs.match.matching import earliest, fold_windows, latest, no_matches
from joincount_udfs.match.slices import Slices, SortedValues
from joincount_udfs.match.sorting import as_integers
from joincount_udfs.model.arrays import Array, Column
from joincount_udfs.model.columns import Columns, concatenate_columns, take
from joincount_udfs.model.plan import Bound, Cuts, Per, Plan, Quantity, Window
from joincount_udfs.model.rows import Answers, Rows, State, states_from_columns, states_to_columns
from joincount_udfs.shuffle.blocks import Block, Role


class Visits(NamedTuple):
    places: Array
    partitions: Array
    idle: Array  # as in Rows


class _Cells:
    """The cells along one order of t2. They are numbered on from those of the orders before it."""

    def __init__(self, cuts: Cuts, order: int, ids: Array) -> None:
        self.ranges, self.ids, self.hot_count = cuts.ranges[order], ids, cuts.hot_count
        self.first_partition = sum(len(ranges.keys) + cuts.hot_count for ranges in cuts.ranges[:order])
        cuts_before = self.ranges.keys.searchsorted(np.arange(cuts.hot_count + 1))
        self.key_starts = 2 * (self.first_partition + cuts_before + np.arange(cuts.hot_count + 1))

    def of(self, values: Column) -> Array:
        cut_values, wanted = as_integers([self.ranges.values, values])
        index = SortedValues(self.ranges.keys, cut_values, self.hot_count, buckets_a_row=64)
        places = index.search(index.keys(self.ids), wanted, after_equal=False)
        cells: Array = 2 * (self.first_partition + places + self.ids)
        cells += index.equals(places, self.ids, wanted)
        return cells


def cell_count(cuts: Cuts) -> int:
    return 2 * sum(len(ranges.keys) + cuts.hot_count for ranges in cuts.ranges)


def key_of_partition(cuts: Cuts, partition: int) -> tuple[Column, ...]:
    """The hot key that has this partition; () if it is a partition of other keys."""
    sizes = (np.bincount(ranges.keys, minlength=cuts.hot_count) + 1 for ranges in cuts.ranges)
    owners = [key for its_sizes in sizes for key in np.repeat(np.arange(cuts.hot_count), its_sizes).tolist()]
    if not 0 <= partition - cuts.hashed < len(owners):
        return ()
    return tuple(take(key, np.array([owners[partition - cuts.hashed]])) for key in cuts.hot_keys)


def locate_t2(rows: Rows, ids: Array, plan: Plan, cuts: Cuts) -> tuple[list[Visits], list[Block]]:
    """The partitions that the rows go to, and the summaries of their cells."""
    visits, summaries = [], []
    for order, value in enumerate(plan.orders):
        along = _Cells(cuts, order, ids)
        cells = along.key_starts.take(ids) + 1 if value is None else along.of(rows.values[value])
        active = np.arange(rows.length) if rows.idle is None else np.flatnonzero(~rows.idle[:, order])
        if len(active) < rows.length:
            cells = cells.take(active)
        if len(active):
            summaries.append(_summaries(rows if rows.idle is None else rows.take(active), cells, plan, cuts))
        even = np.flatnonzero(cells & 1 == 0)
        idle = np.tile(np.arange(len(plan.orders)) != order, (len(even), 1))
        visits.append(Visits(active.take(even), cuts.hashed + (cells.take(even) >> 1), idle))
    if not summaries:
        return visits, []
    copies = concatenate_columns(summaries * cuts.spanning)
    bounds = np.arange(cuts.spanning + 1) * (len(copies["cell"]) // cuts.spanning)
    return visits, [Block.of_bounds(Role.SUMMARIES, copies, cuts.partitions - cuts.spanning, bounds)]


def _summaries(rows: Rows, cells: Array, plan: Plan, cuts: Cuts) -> Columns:
    size = cell_count(cuts)
    states = [
        folds.by_group(quantity.operation, folds.of_rows(quantity, rows), cells, size)
        for quantity in plan.quantities
    ]
    filled = np.flatnonzero(states[0][0])  # the first quantity is the count
    return {"cell": filled} | {name: take(c, filled) for name, c in states_to_columns(states).items()}


def locate_t1(rows: Rows, ids: Array, plan: Plan, cuts: Cuts) -> tuple[list[Visits], list[Block]]:
    """The partitions in which the rows' windows end, and the cells that those span."""
    visits: list[Visits] = []
    spans: Columns = {}
    is_spanning = np.full(rows.length, plan.per == Per.KEY)  # then each row has to bring its key somewhere
    for order, value in enumerate(plan.orders):
        along = _Cells(cuts, order, ids)
        windows = {number: window for number, window in enumerate(plan.windows) if window.value == value}
        bounds = {bound for window in windows.values() for bound in window.lower + window.upper}
        cells = {bound: along.of(rows.bound(bound)) for bound in bounds}
        ends: dict[int, list[Array]] = {}
        for number, window in windows.items():
            ends[number], (starts, stops) = _ends_and_span(window, cells, along)
            if rows.idle is not None:
                ends[number] = [np.where(rows.idle[:, number], 1, end) for end in ends[number]]
                stops = np.where(rows.idle[:, number], starts, stops)
            is_spanning |= stops > starts
            spans |= {f"start {number}": starts.astype(np.int32), f"stop {number}": stops.astype(np.int32)}
        visits += _visits(ends, plan, cuts)
    visits.append(Visits(np.empty(0, int), np.empty(0, int), np.empty((0, len(plan.windows)), bool)))
    if not is_spanning.any():
        return visits, []
    if plan.per != Per.TOTAL:
        spans |= Rows(
            rows.length, rows.keys if plan.per == Per.KEY else (), numbers=rows.numbers
        ).to_columns()
    if not is_spanning.all():
        spanning = np.flatnonzero(is_spanning)
        spans = {name: take(column, spanning) for name, column in spans.items()}
    bounds_of_shares = np.linspace(0, np.count_nonzero(is_spanning), cuts.spanning + 1).astype(int)
    return visits, [Block.of_bounds(Role.SPANS, spans, cuts.partitions - cuts.spanning, bounds_of_shares)]


def _ends_and_span(window: Window, cells: dict[Bound, Array], along: _Cells) -> tuple[list[Array], Slices]:
    """The cells in which the window ends, and those that it holds whole."""
    ends = []
    if window.lower:
        ends.append(latest([cells[bound] for bound in window.lower]))
        # The cell of the bound itself is held whole if it is one value, and the bound includes that.
        starts = latest([cells[b] | 1 if b.inclusive else cells[b] + 1 for b in window.lower])
    else:
        starts = along.key_starts.take(along.ids)
    if window.upper:
        ends.append(earliest([cells[bound] for bound in window.upper]))
        stops = earliest([cells[b] + (cells[b] & 1) if b.inclusive else cells[b] for b in window.upper])
    else:
        stops = along.key_starts[1:].take(along.ids)
    return ends, Slices(starts, np.maximum(starts, stops))


def _visits(ends: dict[int, list[Array]], plan: Plan, cuts: Cuts) -> Iterator[Visits]:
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
        yield Visits(places, cuts.hashed + (cells >> 1), idle)


def merge_summaries(parts: Iterable[Columns], plan: Plan, cuts: Cuts) -> dict[Quantity, State]:
    """Each quantity in each cell, over all of t2."""
    size = cell_count(cuts)
    merged: list[Columns] = []
    for columns in parts:
        together = concatenate_columns([*merged, columns])
        states = states_from_columns(together, len(plan.quantities))
        by_cell = [
            folds.by_group(quantity.operation, state, together["cell"], size)
            for quantity, state in zip(plan.quantities, states, strict=True)
        ]
        merged = [{"cell": np.arange(size)} | states_to_columns(by_cell)]
    if not merged:
        return {}
    return dict(zip(plan.quantities, states_from_columns(merged[0], len(plan.quantities)), strict=True))


def answer_spans(spans: Columns, summaries: dict[Quantity, State], plan: Plan) -> Answers:
    def measure(quantity: Quantity, windows: Sequence[int]) -> list[State]:
        ends = ([spans[f"{end} {window}"].astype(np.intp) for end in ("start", "stop")] for window in windows)
        return folds.over_slices(quantity.operation, summaries[quantity], [Slices(*pair) for pair in ends])

    rows = Rows.from_columns(spans)
    numbers = np.zeros(rows.length, np.int64) if rows.numbers is None else rows.numbers
    if not summaries:
        return Answers(numbers, no_matches(plan, rows.length), rows.keys)
    return Answers(numbers, fold_windows(plan, dict.fromkeys(plan.orders, measure)), rows.keys)
