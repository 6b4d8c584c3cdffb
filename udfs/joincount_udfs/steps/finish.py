"""Step 3, for per-key and per-row answers: put the measures beside the rows of t1."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.keys import Groups
from joincount_udfs.match.matching import has_matches, no_matches, states_by_group
from joincount_udfs.match.measures import measure_all
from joincount_udfs.model.arrays import Array, to_arrow
from joincount_udfs.model.columns import runs_within, text_bytes
from joincount_udfs.model.plan import Output, Plan
from joincount_udfs.model.rows import UNIT_SHIFT, Answers, State, take_states
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.scan import Check, never_stop

_COPIES = 12  # of a page's text, while it is ranked, put in place and decoded


class Section(NamedTuple):
    """A page of t1's rows; or part of one, if its answers are too long to be held together."""

    first_row: int
    answers: Partition  # numbered from the first row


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
    last_row = None
    if plan.lists_every_key:
        pages = np.array(list(answers), int)
        last_page = int(pages[units_of_pages(pages, plan) == unit].max(initial=-1))
        if last_page < 0:  # each of its keys came earlier, so the unit need not be read
            return
        last_row = (last_page + 1 << plan.limits.page_bits) - 1
    page = None
    for section, start, table in by_section(shown, unit, plan, answers):
        check()
        if last_row is not None and section.first_row > last_row:
            return
        if plan.lists_every_key and not section.answers.length:
            continue
        if page is None or not start:
            page = _Page(section.answers, plan, output)
        yield page.beside_first_rows(table, start) if plan.lists_every_key else page.beside(table, start)


def by_section(
    tables: Iterable[pa.Table], unit: int, plan: Plan, answers: Store
) -> Iterator[tuple[Section, int, pa.Table]]:
    """The tables cut where sections end, each with its section and its place in that."""
    for page, parts in groupby(_by_page(tables, unit, plan), lambda part: part[0]):
        first_row, found = page << plan.limits.page_bits, answers[page]
        if not plan.has_text_extremes or found.nbytes <= plan.limits.partition_bytes / _COPIES:
            section = Section(first_row, found)
            yield from ((section, start, table) for _, start, table in parts)
            continue
        with closing(Store(0, plan.limits.scratch)) as store:
            bounds = _divide(found, plan, store)
            for _, start, table in parts:
                row, stop = start, start + table.num_rows
                while row < stop:
                    number = int(bounds.searchsorted(row, "right")) - 1
                    first, end = bounds.item(number), min(bounds.item(number + 1), stop)
                    section = Section(first_row + first, store[number])
                    yield section, row - first, table.slice(row - start, end - row)
                    row = end


def _divide(found: Partition, plan: Plan, store: Store) -> Array:
    """Puts a page's answers into the store by section, and returns the sections' bounds."""
    page_rows, most_bytes = 1 << plan.limits.page_bits, plan.limits.partition_bytes / _COPIES
    some = int(most_bytes * found.length / found.nbytes) + 1
    sizes = np.zeros(page_rows, np.int64)
    for columns in found.groups(Role.ANSWERS, some):
        np.add.at(sizes, columns["number"], text_bytes(columns))
    bounds = np.array([0, *(stop for _, stop in runs_within(sizes, most_bytes))])
    for columns in found.groups(Role.ANSWERS, some):
        sections = (bounds.searchsorted(columns["number"], "right") - 1).astype(np.int32)
        columns["number"] -= bounds.take(sections)
        store.put(Block.of_groups(Role.ANSWERS, columns, Groups(sections, len(bounds))))
    return bounds


def _by_page(tables: Iterable[pa.Table], unit: int, plan: Plan) -> Iterator[tuple[int, int, pa.Table]]:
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
    rows = Groups(places, int(places.max()) + 2)
    return states_by_group(states, rows, plan), rows.size


class _Page:
    def __init__(self, found: Partition, plan: Plan, output: Output) -> None:
        self.names = output.schema.names
        states, self.length = states_of_page(found, plan)
        if plan.lists_every_key:
            is_first = np.zeros(self.length, bool)
            is_first[found.gather(Role.ANSWERS)["number"]] = True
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
