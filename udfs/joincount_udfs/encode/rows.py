"""A batch of typed columns to the encoded rows that can match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.keys import number_keys
from joincount_udfs.encode.terms import all_of, encoded, filled, passing
from joincount_udfs.encode.values import TooWideError
from joincount_udfs.model.arrays import HIGHEST_VALUE, LOWEST_VALUE, Array, Column, as_int64, binary_of
from joincount_udfs.model.columns import compare
from joincount_udfs.model.datatypes import Nulls
from joincount_udfs.model.plan import T1, T2, Grouping, Input, Plan, Side
from joincount_udfs.model.rows import Rows
from joincount_udfs.read.reader import Batch


class Flags(NamedTuple):
    """Which rows of a batch pass each test; None where all do."""

    has_key: Array | None
    is_filled: Array | None  # no null where the condition looks
    can_match: Array | None


def encode_rows(batch: Batch, plan: Plan, table: int, first_row: int) -> tuple[Rows, int]:
    """The rows to send on, and how many were skipped for a null. The batch has its computed columns."""
    rows, flags = encode_batch(batch, plan, table)
    unequal = [encoded(batch, term) for term in plan.sides[table].unequal]
    rows = rows._replace(keys=(*rows.keys, *unequal))
    if table == T1 and plan.numbers_rows:
        rows = rows._replace(numbers=np.arange(first_row, first_row + batch.rows))
    # An answer per key lists the keys of t1 whose rows match nothing too, so those rows go along, idle.
    kept = flags.has_key if table == T1 and plan.lists_every_key else flags.can_match
    rows = rows._replace(idle=_idle(batch, plan, table, None if kept is flags.can_match else flags.can_match))
    if wanted := plan.sides[T2 if plan.shares_rows else table].inputs:
        inputs, excluded = zip(*(_input(batch, one) for one in wanted), strict=True)
        rows = rows._replace(inputs=inputs, excluded=excluded)
    if table == T1:
        for term in plan.grouping.terms:
            encoded(batch, term)  # a value that needs a wider type has to be found in the scan
        if plan.groups_share_long_extremes:
            rows = rows._replace(groups=first_row + _groups(batch, plan.grouping))
    if kept is not None:
        rows = rows.take(np.flatnonzero(kept))
    if unequal:
        rows = _in_two_layers(rows, len(unequal), table)
    return rows, 0 if flags.is_filled is None else batch.rows - int(np.count_nonzero(flags.is_filled))


def _groups(batch: Batch, grouping: Grouping) -> Array:
    labels, *others = encode_labels(batch, grouping)
    keys = [*labels, *(column for column in others if column is not None)]
    return as_int64(number_keys(keys, batch.rows).ids)


def _in_two_layers(rows: Rows, unequal: int, table: int) -> Rows:
    """`t1.id <> t2.id` is all the matches, less those whose ids are equal too.

    So each row goes twice: under its key, and under its key and id, where what it matches is subtracted.
    The last keys are the ids, and one more is added to keep the two layers apart.
    """
    keys, ids = rows.keys[:-unequal], rows.keys[-unequal:]
    no_text = binary_of(np.zeros(rows.length + 1, np.int64), np.empty(0, np.uint8))
    blanks = [np.zeros_like(id_) if isinstance(id_, np.ndarray) else no_text for id_ in ids]
    layers = []
    for layer, last_keys in enumerate((blanks, ids)):
        negated = np.full(rows.length, bool(layer)) if table == T1 else None
        layers.append(
            rows._replace(keys=(*keys, *last_keys, np.full(rows.length, layer, np.int8)), negated=negated)
        )
    return Rows.concatenate(layers)


def encode_batch(batch: Batch, plan: Plan, table: int) -> tuple[Rows, Flags]:
    """The keys and values of every row. Where a row has a null, they are arbitrary."""
    side = plan.sides[table]
    columns = {term: encoded(batch, term) for term in dict.fromkeys(side.keys + side.values)}
    keys, values = (tuple(columns[term] for term in terms) for terms in (side.keys, side.values))
    if table == T1:
        _require_room_for_shifts(values, side, plan)
    is_filled = filled(batch, side.required)
    tests = [is_filled, passing(batch, side.filters)]
    tests += [compare(values[start], operator, values[end]) for start, operator, end in side.nonempty]
    has_key = filled(batch, [key.column for key in side.keys if key.nulls == Nulls.UNKNOWN])
    return Rows(batch.rows, keys, values), Flags(has_key, is_filled, all_of(tests))


def encode_labels(batch: Batch, grouping: Grouping) -> tuple[list[Column], Array | None, Array | None]:
    """The columns to group by; a bit for each of them that is null; and which rows are in a group."""
    labels, nulls = [], None
    for place, term in enumerate(grouping.labels):
        labels.append(encoded(batch, term._replace(nulls=Nulls.ALIKE)))
        if (is_filled := filled(batch, [term.column])) is not None:
            nulls = np.zeros(batch.rows, np.int64) if nulls is None else nulls
            nulls[~is_filled] |= 1 << place
    return labels, nulls, passing(batch, grouping.filters)


def _require_room_for_shifts(values: Sequence[Column], side: Side, plan: Plan) -> None:
    """A shifted value must not be taken for an open end."""
    for bound in plan.bounds:
        term, column = side.values[bound.value], values[bound.value]
        if bound.shift and term.domain.has_ends:
            extreme = int(column.max() if bound.shift > 0 else column.min())
            if not LOWEST_VALUE <= extreme + bound.shift <= HIGHEST_VALUE:
                raise TooWideError(term.group)


def _idle(batch: Batch, plan: Plan, table: int, can_match: Array | None) -> Array | None:
    """A null in a column that only some windows compare keeps the row out of those alone."""
    side = plan.sides[table]
    if table == T1:
        compared = [[bound.value for bound in window.bounds] for window in plan.windows]
    else:
        compared = [[] if value is None else [value] for value in plan.orders]
    idle = None
    for place, values in enumerate(compared):
        names = [side.values[value].column for value in values if not side.values[value].end]
        takes_part = all_of([can_match, filled(batch, [name for name in names if name not in side.required])])
        if takes_part is not None:
            idle = np.zeros((batch.rows, len(compared)), bool) if idle is None else idle
            idle[:, place] = ~takes_part
    return idle


def _input(batch: Batch, wanted: Input) -> tuple[Column, Array]:
    included = all_of(
        [passing(batch, wanted.filters), filled(batch, [wanted.column] if wanted.column else [])]
    )
    excluded = np.zeros(batch.rows, bool) if included is None else ~included
    return encoded(batch, wanted.term) if wanted.term else excluded, excluded
