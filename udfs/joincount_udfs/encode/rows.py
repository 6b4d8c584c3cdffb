"""A batch of typed columns to the encoded rows that can match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.values import TooWideError, encode
from joincount_udfs.model.arrays import INT64_MAX, INT64_MIN, Array, Column, pc, present, to_arrow
from joincount_udfs.model.columns import compare, take
from joincount_udfs.model.datatypes import Filter, Term
from joincount_udfs.model.plan import T1, T2, Grouping, Input, Per, Plan, Side
from joincount_udfs.model.rows import Rows
from joincount_udfs.model.short_text import shortened
from joincount_udfs.read.reader import Batch
from joincount_udfs.read.typed import plain


class Flags(NamedTuple):
    """Which rows of a batch pass each test; None where all do."""

    has_key: Array | None
    is_filled: Array | None  # no null where the condition looks
    can_match: Array | None


def encode_rows(batch: Batch, plan: Plan, table: int, first_row: int) -> tuple[Rows, int]:
    """The rows to send on, and how many were skipped for a null."""
    rows, flags = encode_batch(batch, plan, table)
    rows = rows._replace(keys=tuple(map(shortened, rows.keys)))
    if table == T1 and plan.per != Per.TOTAL:
        rows = rows._replace(numbers=np.arange(first_row, first_row + batch.rows))
    # An answer per key lists the keys of t1 whose rows match nothing too, so those rows go along, idle.
    kept = flags.has_key if table == T1 and plan.per == Per.KEY else flags.can_match
    rows = rows._replace(idle=_idle(batch, plan, table, None if kept is flags.can_match else flags.can_match))
    if wanted := plan.sides[T2 if plan.shares_rows else table].inputs:
        inputs, excluded = zip(*(_input(batch, one) for one in wanted), strict=True)
        rows = rows._replace(inputs=inputs, excluded=excluded)
    if table == T1:
        for term in plan.grouping.terms:
            _encoded(batch, term)  # a value that needs a wider type has to be found in the scan
    if kept is not None:
        rows = rows.take(np.flatnonzero(kept))
    return rows, 0 if flags.is_filled is None else batch.rows - int(np.count_nonzero(flags.is_filled))


def encode_batch(batch: Batch, plan: Plan, table: int) -> tuple[Rows, Flags]:
    """The keys and values of every row. Where a row has a null, they are arbitrary."""
    side = plan.sides[table]
    keys, values = (tuple(_encoded(batch, term) for term in terms) for terms in (side.keys, side.values))
    if table == T1:
        _require_room_for_shifts(values, side, plan)
    is_filled = _filled(batch, side.required)
    tests = [is_filled, *(_passes(batch, restriction) for restriction in side.filters)]
    if side.nonempty:
        tests.append(compare(values[0], side.nonempty, values[1]))
    has_key = _filled(batch, [key.column for key in side.keys])
    return Rows(batch.rows, keys, values), Flags(has_key, is_filled, _all(tests))


def encode_labels(batch: Batch, grouping: Grouping) -> tuple[list[Column], Array | None, Array | None]:
    """The columns to group by; a bit for each of them that is null; and which rows are in a group."""
    labels, nulls = [], None
    for place, term in enumerate(grouping.labels):
        label, is_filled = _encoded(batch, term), _filled(batch, [term.column])
        if is_filled is not None:  # all nulls have to look alike
            if isinstance(label, np.ndarray):
                label = np.where(is_filled, label, 0)
            else:
                label = pc.if_else(to_arrow(is_filled), label, pa.scalar(b"", label.type))
            nulls = np.zeros(batch.rows, np.int64) if nulls is None else nulls
            nulls[~is_filled] |= 1 << place
        labels.append(shortened(label))
    tests = [_passes(batch, restriction) for restriction in grouping.filters]
    is_filled = _filled(batch, [restriction.term.column for restriction in grouping.filters])
    return labels, nulls, _all([*tests, is_filled])


def _all(tests: Sequence[Array | None]) -> Array | None:
    flags = [test for test in tests if test is not None]
    return np.logical_and.reduce(flags) if flags else None


def _filled(batch: Batch, names: Sequence[str]) -> Array | None:
    return _all([present(batch.columns[name]) for name in names if batch.columns[name].null_count])


def _encoded(batch: Batch, term: Term) -> Column:
    column = batch.columns[term.column]
    if not column.null_count:
        return encode(column, term)
    if column.null_count == len(column):
        if term.domain.is_word:
            return np.zeros(len(column), np.int64)
        return pa.repeat(pa.scalar(bytes(32), pa.large_binary()), len(column))  # as long as a wide number
    # A null takes the value of a row near it, which keeps the range of the values as narrow as it is.
    is_present = present(column)
    encoded = encode(column.take(to_arrow(np.flatnonzero(is_present))), term)
    return take(encoded, np.maximum(np.cumsum(is_present) - 1, 0))


def _passes(batch: Batch, restriction: Filter) -> Array:
    constant = encode(plain(restriction.constant.column(0)), restriction.term._replace(offset=None))
    return compare(_encoded(batch, restriction.term), restriction.operator, constant)


def _require_room_for_shifts(values: Sequence[Column], side: Side, plan: Plan) -> None:
    shifted = {bound for window in plan.windows for bound in window.lower + window.upper if bound.shift}
    for bound in shifted:
        extreme = values[bound.value].max() if bound.shift > 0 else values[bound.value].min()
        if not INT64_MIN <= int(extreme) + bound.shift <= INT64_MAX:
            raise TooWideError(side.values[bound.value].group)


def _idle(batch: Batch, plan: Plan, table: int, can_match: Array | None) -> Array | None:
    """A null in a column that only a measure's window compares keeps the row out of that window alone."""
    side = plan.sides[table]
    if table == T1:
        compared = [[bound.value for bound in window.lower + window.upper] for window in plan.windows]
    else:
        compared = [[] if value is None else [value] for value in plan.orders]
    idle = None
    for place, values in enumerate(compared):
        names = [side.values[value].column for value in values]
        takes_part = _all([can_match, _filled(batch, [name for name in names if name not in side.required])])
        if takes_part is not None:
            idle = np.zeros((batch.rows, len(compared)), bool) if idle is None else idle
            idle[:, place] = ~takes_part
    return idle


def _input(batch: Batch, wanted: Input) -> tuple[Column, Array]:
    names = [restriction.term.column for restriction in wanted.filters]
    if wanted.column is not None:
        names.append(wanted.column)
    included = _all([*(_passes(batch, restriction) for restriction in wanted.filters), _filled(batch, names)])
    excluded = np.zeros(batch.rows, bool) if included is None else ~included
    return _encoded(batch, wanted.term) if wanted.term else excluded, excluded
