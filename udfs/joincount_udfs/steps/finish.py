"""Step 3, for per-key and per-row answers: put the measures beside the rows of t1."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from joincount_udfs.match.folds import Placing, in_place
from joincount_udfs.match.matching import has_matches, no_matches
from joincount_udfs.match.measures import measure_all
from joincount_udfs.model.arrays import Array, to_arrow
from joincount_udfs.model.plan import Output, Per, Plan
from joincount_udfs.model.rows import UNIT_SHIFT, Answers, State, take_states
from joincount_udfs.shuffle.blocks import Role
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.scan import Check, never_stop


def units_of_pages(pages: Array, plan: Plan) -> Array:
    return pages >> (UNIT_SHIFT - plan.limits.page_bits)


def finish(
    shown: Iterable[pa.Table],
    unit: int,
    plan: Plan,
    output: Output,
    answers: Store,
    check: Check = never_stop,
) -> Iterator[pa.Table]:
    """A unit's part of the answer. `shown` has its rows, in the order in which they were scanned."""
    if plan.per == Per.KEY:
        pages = np.array(list(answers), int)
        last_page = pages[units_of_pages(pages, plan) == unit].max(initial=-1)
        if last_page < 0:  # each of its keys came earlier, so the unit need not be read
            return
    page = None
    for number, start, table in by_page(shown, unit, plan):
        check()
        if plan.per == Per.KEY and number > last_page:
            return
        if plan.per == Per.KEY and number not in answers:
            continue
        if page is None or page.number != number:
            page = _Page(number, answers[number], plan, output)
        yield page.beside_first_rows(table, start) if plan.per == Per.KEY else page.beside(table, start)


def by_page(tables: Iterable[pa.Table], unit: int, plan: Plan) -> Iterator[tuple[int, int, pa.Table]]:
    """The tables cut where pages end, each with its page and its place in that."""
    row, page_rows = unit << UNIT_SHIFT, 1 << plan.limits.page_bits
    for table in tables:
        taken = 0
        while taken < table.num_rows:
            page, start = divmod(row + taken, page_rows)
            length = min(table.num_rows - taken, page_rows - start)
            yield page, start, table.slice(taken, length)
            taken += length
        row += table.num_rows


def states_of_page(found: Partition, plan: Plan) -> tuple[tuple[State, ...], int]:
    """For the rows of a page up to the last that has an answer, and one more that stands for the rest."""
    if not found.length:
        return no_matches(plan, 1), 1
    places, states, _ = Answers.from_columns(found.gather(Role.ANSWERS), len(plan.folds))
    placing = Placing.of(places.astype(np.intp), int(places.max()) + 2)
    folded = zip(plan.folds, states, strict=True)
    return tuple(in_place(fold.quantity.operation, state, placing) for fold, state in folded), len(
        placing.sources
    )


class _Page:
    def __init__(self, number: int, found: Partition, plan: Plan, output: Output) -> None:
        self.number, self.names = number, output.schema.names
        states, self.length = states_of_page(found, plan)
        if plan.per == Per.KEY:
            is_first = np.zeros(self.length, bool)
            is_first[found.gather(Role.ANSWERS, "number")["number"]] = True
            if plan.drops_unmatched:
                is_first &= has_matches(states, self.length)
            self.first_rows = np.flatnonzero(is_first)
            states, self.length = take_states(states, self.first_rows), len(self.first_rows)
        self.measures = measure_all(plan, states, self.length, output.measured)

    def beside(self, table: pa.Table, start: int) -> pa.Table:
        stop = start + table.num_rows
        if stop <= self.length:
            measures = [column[start:stop] for column in self.measures]
        else:
            places = to_arrow(np.minimum(np.arange(start, stop), self.length - 1))
            measures = [column.take(places) for column in self.measures]
        return pa.Table.from_arrays([*table.columns, *measures], self.names)

    def beside_first_rows(self, table: pa.Table, start: int) -> pa.Table:
        first, stop = self.first_rows.searchsorted([start, start + table.num_rows]).tolist()
        keys = table.take(to_arrow(self.first_rows[first:stop] - start))
        return pa.Table.from_arrays(
            [*keys.columns, *(column[first:stop] for column in self.measures)], self.names
        )
