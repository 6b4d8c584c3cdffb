"""The measures. Each is one definition: what it takes, what it folds, and how that becomes a column."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.decoding import decode, with_scale
from joincount_udfs.match import folds, sums
from joincount_udfs.model import categories
from joincount_udfs.model.arrays import empty, pc, spread, to_arrow
from joincount_udfs.model.datatypes import Domain, DomainKind
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T2, Measure, Operation, Plan
from joincount_udfs.model.rows import State

_MOST_DIGITS = 38
_MEAN_PLACES = 4  # that a mean of decimals has more than its column, as in Spark SQL


class Counted:
    """The matches that a measure includes, for each row of the answer. Several measures may share them."""

    def __init__(self, state: State, length: int) -> None:
        self.state, self.length, self.is_filled = state, length, ~sums.is_zero(state, length)
        self._validity = None if self.is_filled.all() else to_arrow(self.is_filled).buffers()[1]

    def or_null(self, values: pa.Array) -> pa.Array:
        """Over no rows, a measure is null."""
        if self._validity is None:
            return values
        return pa.Array.from_buffers(values.type, len(values), [self._validity, *values.buffers()[1:]])


class Folded(NamedTuple):
    """What a measure is worked out from, for each row of the answer."""

    length: int
    states: dict[Operation, State]
    counted: Counted
    scale: int  # the decimal places of its column
    categories: bytes  # if its column is ordered by them


class Definition(NamedTuple):
    operations: tuple[Operation, ...]  # what is folded, besides the count
    result_type: Callable[[pa.DataType], pa.DataType]  # from the type of its column
    compute: Callable[[Folded, pa.DataType], pa.Array]
    needs_numbers: bool = False
    picks_a_value: bool = False  # of its column, and so follows the order of its categories

    @property
    def needs_one_slice(self) -> bool:
        """Only sums and counts can be had from one slice less another."""
        return any(operation != Operation.SUM for operation in self.operations)


def _count(folded: Folded, as_type: pa.DataType) -> pa.Array:
    return sums.to_integers(folded.counted.state, folded.length)


def _count_distinct(folded: Folded, as_type: pa.DataType) -> pa.Array:
    distinct = sums.combined([folded.counted.state], [folded.states[Operation.REPEATS]])
    return sums.to_integers(distinct, folded.length)


def _sum_type(column: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(column):
        return pa.decimal128(_MOST_DIGITS, max(column.scale, 0))
    return pa.float64() if pa.types.is_floating(column) else pa.int64()


def _sum(folded: Folded, as_type: pa.DataType) -> pa.Array:
    total = folded.states[Operation.SUM]
    if as_type == pa.float64():
        return folded.counted.or_null(to_arrow(sums.to_doubles(total, folded.length)))
    integers = sums.to_integers(total, folded.length)
    return folded.counted.or_null(with_scale(integers, folded.scale) if folded.scale else integers)


def _mean_type(column: pa.DataType) -> pa.DataType:
    if not pa.types.is_decimal(column):
        return pa.float64()
    precision, scale = column.precision - min(column.scale, 0), max(column.scale, 0)
    return pa.decimal128(min(precision + _MEAN_PLACES, _MOST_DIGITS), min(scale + _MEAN_PLACES, _MOST_DIGITS))


def _mean(folded: Folded, as_type: pa.DataType) -> pa.Array:
    total = folded.states[Operation.SUM]
    if as_type == pa.float64():
        means, counts = empty((folded.length,), np.float64), folded.counted.state
        totals = sums.to_doubles(total, folded.length)
        rows = counts[0] if counts.keys() == {0} else sums.to_doubles(counts, folded.length)
        with np.errstate(all="ignore"):
            np.divide(totals, rows, out=means)
        return folded.counted.or_null(to_arrow(means))
    exact = with_scale(sums.to_integers(total, folded.length), folded.scale)
    counts = sums.to_integers(folded.counted.state, folded.length).cast(pa.decimal256(20))
    counts = pc.max_element_wise(counts, pa.scalar(1, counts.type))
    quotients = pc.divide(exact.cast(pa.decimal256(54, folded.scale)), counts)
    return folded.counted.or_null(pc.round(quotients, as_type.scale, "half_towards_infinity"))


def _extreme(operation: Operation) -> Definition:
    def compute(folded: Folded, as_type: pa.DataType) -> pa.Array:
        state, is_filled = folded.states[operation], folded.counted.is_filled
        if not is_filled.any():
            return pa.nulls(folded.length, as_type)
        if folded.categories:
            return categories.from_bytes(folded.categories).take(to_arrow(state[0], is_filled))
        if as_type in (pa.float64(), pa.int64()) and isinstance(state[0], np.ndarray):  # any bits will do
            return folded.counted.or_null(decode(state[0], folded.scale, as_type))
        filled = np.flatnonzero(is_filled)
        return spread(
            decode(folds.extreme_values(state, filled), folded.scale, as_type), filled, folded.length
        )

    return Definition((operation,), lambda column: column, compute, picks_a_value=True)


DEFINITIONS = {
    "count": Definition((), lambda _: pa.int64(), _count),
    "count distinct": Definition((Operation.REPEATS,), lambda _: pa.int64(), _count_distinct),
    "sum": Definition((Operation.SUM,), _sum_type, _sum, needs_numbers=True),
    "avg": Definition((Operation.SUM,), _mean_type, _mean, needs_numbers=True),
    "min": _extreme(Operation.MIN),
    "max": _extreme(Operation.MAX),
}


def measure_all(plan: Plan, states: Sequence[State], length: int, fields: pa.Schema) -> list[pa.Array]:
    @cache
    def counted(*folds: int | None) -> Counted:
        matches, unmatched, excluded = (
            [] if fold is None or not states[fold] else [states[fold]] for fold in folds
        )
        return Counted(sums.combined(matches + unmatched, excluded), length)

    columns = []
    for measure, field in zip(plan.measures, fields, strict=True):
        folds = map(measure.folds.get, (Operation.COUNT, Operation.UNMATCHED, Operation.EXCLUDED))
        columns.append(_measure(plan, measure, states, counted(*folds), field.type))
    return columns


def _measure(
    plan: Plan, measure: Measure, states: Sequence[State], counted: Counted, as_type: pa.DataType
) -> pa.Array:
    its_states = {operation: states[fold] for operation, fold in measure.folds.items()}
    term = None if measure.input is None else plan.sides[T2].inputs[measure.input].term
    domain = term.domain if term else Domain(DomainKind.EXACT)
    folded = Folded(counted.length, its_states, counted, domain.scale, domain.categories)
    try:
        values = DEFINITIONS[measure.function].compute(folded, as_type)
        return values if values.type == as_type else values.cast(as_type)
    except pa.ArrowInvalid:
        raise InputError(f"a value of {quoted(measure.name)} is too large for {as_type}") from None
