"""The measures. Each is one definition: what it takes, what it folds, and how that becomes a column."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.decoding import decode, with_scale
from joincount_udfs.match import folds, sums
from joincount_udfs.model import categories
from joincount_udfs.model.arrays import Array, empty, pc, spread, to_arrow
from joincount_udfs.model.datatypes import Domain, DomainKind
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T2, Measure, Operation, Plan
from joincount_udfs.model.rows import State

_MOST_DIGITS = 38
_MEAN_PLACES = 4  # that a mean of decimals has more than its column, as in Spark SQL


class Folded(NamedTuple):
    """What a measure is worked out from, for each row of the answer."""

    length: int
    states: dict[Operation, State]
    counted: State  # the matches that the measure includes
    scale: int  # the decimal places of its column
    categories: bytes  # if its column is ordered by them

    @property
    def is_filled(self) -> Array:
        return ~sums.is_zero(self.counted, self.length)

    def or_null(self, values: pa.Array) -> pa.Array:
        """Over no rows, a measure is null."""
        is_filled = self.is_filled
        if is_filled.all():
            return values
        validity = to_arrow(is_filled).buffers()[1]
        return pa.Array.from_buffers(values.type, len(values), [validity, *values.buffers()[1:]])


class Definition(NamedTuple):
    operations: tuple[Operation, ...]  # what is folded, besides the count
    result_type: Callable[[pa.DataType], pa.DataType]  # from the type of its column
    compute: Callable[[Folded, pa.DataType], pa.Array]
    needs_numbers: bool = False

    @property
    def needs_one_slice(self) -> bool:
        """Only sums and counts can be had from one slice less another."""
        return any(operation != Operation.SUM for operation in self.operations)


def _count(folded: Folded, as_type: pa.DataType) -> pa.Array:
    return sums.to_integers(folded.counted, folded.length)


def _count_distinct(folded: Folded, as_type: pa.DataType) -> pa.Array:
    distinct = sums.combined([folded.counted], [folded.states[Operation.REPEATS]])
    return sums.to_integers(distinct, folded.length)


def _sum_type(column: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(column):
        return pa.decimal128(_MOST_DIGITS, max(column.scale, 0))
    return pa.float64() if pa.types.is_floating(column) else pa.int64()


def _sum(folded: Folded, as_type: pa.DataType) -> pa.Array:
    total = folded.states[Operation.SUM]
    if as_type == pa.float64():
        return folded.or_null(to_arrow(sums.to_doubles(total, folded.length)))
    integers = sums.to_integers(total, folded.length)
    return folded.or_null(with_scale(integers, folded.scale) if folded.scale else integers)


def _mean_type(column: pa.DataType) -> pa.DataType:
    if not pa.types.is_decimal(column):
        return pa.float64()
    precision, scale = column.precision - min(column.scale, 0), max(column.scale, 0)
    return pa.decimal128(min(precision + _MEAN_PLACES, _MOST_DIGITS), min(scale + _MEAN_PLACES, _MOST_DIGITS))


def _mean(folded: Folded, as_type: pa.DataType) -> pa.Array:
    total = folded.states[Operation.SUM]
    if as_type == pa.float64():
        means = empty((folded.length,), np.float64)
        totals, rows = (sums.to_doubles(state, folded.length) for state in (total, folded.counted))
        with np.errstate(all="ignore"):
            np.divide(totals, rows, out=means)
        return folded.or_null(to_arrow(means))
    exact = with_scale(sums.to_integers(total, folded.length), folded.scale)
    counts = sums.to_integers(folded.counted, folded.length).cast(pa.decimal256(20))
    counts = pc.max_element_wise(counts, pa.scalar(1, counts.type))
    quotients = pc.divide(exact.cast(pa.decimal256(54, folded.scale)), counts)
    return folded.or_null(pc.round(quotients, as_type.scale, "half_towards_infinity"))


def _extreme(operation: Operation) -> Definition:
    def compute(folded: Folded, as_type: pa.DataType) -> pa.Array:
        state, is_filled = folded.states[operation], folded.is_filled
        if not is_filled.any():
            return pa.nulls(folded.length, as_type)
        if folded.categories:
            return categories.from_bytes(folded.categories).take(to_arrow(state[0], is_filled))
        if as_type in (pa.float64(), pa.int64()) and isinstance(state[0], np.ndarray):  # any bits will do
            return folded.or_null(decode(state[0], folded.scale, as_type))
        filled = np.flatnonzero(is_filled)
        return spread(
            decode(folds.extreme_values(state, filled), folded.scale, as_type), filled, folded.length
        )

    return Definition((operation,), lambda column: column, compute)


DEFINITIONS = {
    "count": Definition((), lambda _: pa.int64(), _count),
    "count distinct": Definition((Operation.REPEATS,), lambda _: pa.int64(), _count_distinct),
    "sum": Definition((Operation.SUM,), _sum_type, _sum, needs_numbers=True),
    "avg": Definition((Operation.SUM,), _mean_type, _mean, needs_numbers=True),
    "min": _extreme(Operation.MIN),
    "max": _extreme(Operation.MAX),
}


def measure_all(plan: Plan, states: Sequence[State], length: int, fields: pa.Schema) -> list[pa.Array]:
    return [
        _measure(plan, measure, states, length, field.type)
        for measure, field in zip(plan.measures, fields, strict=True)
    ]


def _measure(
    plan: Plan, measure: Measure, states: Sequence[State], length: int, as_type: pa.DataType
) -> pa.Array:
    its_states = {operation: states[fold] for operation, fold in measure.folds.items()}
    excluded = its_states.get(Operation.EXCLUDED)
    rows = [
        its_states[operation]
        for operation in (Operation.COUNT, Operation.UNMATCHED)
        if operation in its_states
    ]
    counted = sums.combined(rows, [excluded] if excluded else [])
    term = None if measure.input is None else plan.sides[T2].inputs[measure.input].term
    domain = term.domain if term else Domain(DomainKind.EXACT)
    folded = Folded(length, its_states, counted, domain.scale, domain.categories)
    try:
        values = DEFINITIONS[measure.function].compute(folded, as_type)
        return values if values.type == as_type else values.cast(as_type)
    except pa.ArrowInvalid:
        raise InputError(f"a value of {quoted(measure.name)} is too large for {as_type}") from None
