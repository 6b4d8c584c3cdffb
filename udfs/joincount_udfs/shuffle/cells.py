"""How the cells of hot keys are numbered: along each order of t2 in turn, and then in each grid."""

import numpy as np

from joincount_udfs.loops import ordering
from joincount_udfs.match.slices import Slices
from joincount_udfs.match.sorting import as_integers
from joincount_udfs.model.arrays import Array, Column
from joincount_udfs.model.plan import Cuts, Plan


class Cells:
    """The cells along one order of t2."""

    def __init__(self, cuts: Cuts, order: int) -> None:
        self.ranges, self.hot_count = cuts.ranges[order], cuts.hot_count
        self.first_partition = sum(len(ranges.keys) + cuts.hot_count for ranges in cuts.ranges[:order])
        keys = np.arange(cuts.hot_count + 1, dtype=np.int32)
        self._cuts_before = self.ranges.keys.searchsorted(keys).astype(np.int32)
        self.key_starts = 2 * (self.first_partition + self._cuts_before + keys)

    def of(self, ids: Array, values: Column) -> Array:
        """`ids` are the numbers of the rows' hot keys."""
        if not len(self.ranges.keys):
            return self.key_starts.take(ids)
        cut_values, wanted = as_integers([self.ranges.values, values])
        cut_values, below = np.append(cut_values, 0), np.empty(len(ids), np.int32)
        ordering.bisect(cut_values, self._cuts_before, ids, wanted, 0, False, below)
        cells: Array = 2 * (self.first_partition + ids + below)
        ties = np.flatnonzero(cut_values.take(below, mode="wrap") == wanted)
        cells[ties] += below.take(ties) < self._cuts_before.take(
            ids.take(ties) + 1
        )  # or it is the next key's
        return cells


class Locator:
    """Finds the cells of some rows of hot keys, and does so once for a column that both tables share."""

    def __init__(self, cuts: Cuts, ids: Array) -> None:
        self.cuts, self.ids = cuts, ids  # the numbers of the rows' keys
        self._found: list[tuple[int, Column, Array]] = []

    def cells(self, order: int, values: Column) -> Array:
        for its_order, its_values, cells in self._found:
            if its_order == order and its_values is values:
                return cells
        self._found.append((order, values, Cells(self.cuts, order).of(self.ids, values)))
        return self._found[-1][-1]


class Grid:
    """For two orders, a table for each hot key: a line for each cell of the first, across the second's.

    A row of t2 is summed up in the line after that of its cell. Once the lines are accumulated, each holds
    the cells before its own, and a box of cells is a slice of one line less the same slice of another.
    """

    def __init__(self, first: Cells, second: Cells, start: int) -> None:
        self._widths = np.diff(second.key_starts)
        self._starts = np.cumsum([start, *(np.diff(first.key_starts) + 1) * self._widths], dtype=np.int32)
        self._origins = self._starts[:-1] - first.key_starts[:-1] * self._widths - second.key_starts[:-1]
        self.stop = int(self._starts[-1])

    def cell(self, ids: Array, lines: Array, across: Array) -> Array:
        cells: Array = lines * _of_keys(self._widths, ids)
        cells += across
        cells += _of_keys(self._origins, ids)
        return cells

    def slices(self, ids: Array, first: Slices, second: Slices) -> list[Slices]:
        """The one to add, and the one to subtract."""
        starts = [self.cell(ids, lines, second.starts) for lines in (first.stops, first.starts)]
        return [Slices(start, start + (second.stops - second.starts)) for start in starts]

    def accumulate(self, summaries: Array) -> None:
        for start, stop, width in zip(self._starts, self._starts[1:], self._widths, strict=False):
            table = summaries[start:stop].reshape(-1, width)
            np.cumsum(table, axis=0, out=table)


def _of_keys(values: Array, ids: Array) -> Array:
    return values if len(values) == 1 else values.take(ids, mode="wrap")


def grids_of(plan: Plan, cuts: Cuts) -> dict[tuple[int | None, ...], Grid]:
    """By the values that they are over."""
    grids, start = {}, _cells_along_orders(cuts)
    for values in plan.pairings:
        first, second = (Cells(cuts, plan.orders.index(value)) for value in values)
        grids[values] = Grid(first, second, start)
        start = grids[values].stop
    return grids


def cell_count(plan: Plan, cuts: Cuts) -> int:
    return max((grid.stop for grid in grids_of(plan, cuts).values()), default=_cells_along_orders(cuts))


def _cells_along_orders(cuts: Cuts) -> int:
    return 2 * sum(len(ranges.keys) + cuts.hot_count for ranges in cuts.ranges)
