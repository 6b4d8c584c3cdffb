"""A test such as `t2.y - t1.x <= c` on floating-point values, as a bound on t2.y that keeps its rounding.

`t1.x + c` is not quite that bound: 0.3 - 0.1 is under 0.2, yet 0.3 is not under 0.1 + 0.2 by as much. But
the rounded difference never falls as y rises, so the test turns at one value, and bisection finds it.
"""

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.decoding import to_doubles
from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.encode.values import ordered_bits
from joincount_udfs.model.arrays import Array, numbers_of, to_arrow
from joincount_udfs.model.formulas import Threshold

_INVERSES = {"add": "subtract", "subtract": "add", "multiply": "divide", "divide": "multiply"}
_MINUS_INFINITY, _INFINITY = ordered_bits(np.array([-np.inf, np.inf])).tolist()
_NAN = _INFINITY + 1  # these bits are a NaN too, and the next in order


def bound(call: Call, *arguments: pa.Array) -> pa.Array:
    """The greatest y that passes, or the least; null if none does."""
    test = call.detail
    assert isinstance(test, Threshold)
    columns = [numbers_of(argument).astype(np.float64, copy=False) for argument in arguments]
    with np.errstate(all="ignore"):
        _require_one_turn(call, test, columns)
        below, above = _bracket(test, columns)
        rows = np.flatnonzero(above - 1 > below)
        while len(rows):
            lows, highs = below.take(rows), above.take(rows)
            middles = (lows >> 1) + (highs >> 1) + (lows & highs & 1)
            is_past = _is_past(test, middles, [column.take(rows) for column in columns])
            below[rows], above[rows] = lows, highs = (
                np.where(is_past, lows, middles),
                np.where(is_past, middles, highs),
            )
            rows = rows[highs - 1 > lows]
    found = below if _is_upper(test) else above
    return to_arrow(to_doubles(found), (found >= _MINUS_INFINITY) & (found <= _NAN))


def _is_upper(test: Threshold) -> bool:
    return test.operator[0] == "<" and not test.is_mirrored


def _is_past(test: Threshold, places: Array, columns: list[Array]) -> Array:
    """Whether the test has turned by the doubles at these places. NaN is above all, as in Spark SQL."""
    values, limits = to_doubles(places), columns[-1]
    for operation, is_single, column in zip(test.operations, test.are_single, columns, strict=False):
        values = getattr(np, operation)(values, column, dtype=np.float32 if is_single else np.float64)
    is_nan = np.isnan(values)
    values = -values if test.is_mirrored else values
    if test.operator in ("<", ">="):
        is_under = (values < limits) | (np.isnan(limits) & ~is_nan)
    else:
        is_under = (values <= limits) | np.isnan(limits)
    is_past: Array = is_under | is_nan if test.is_mirrored else ~is_under
    return is_past


def _bracket(test: Threshold, columns: list[Array]) -> tuple[Array, Array]:
    """A place before the turn and one after it: near the bound that algebra gives, or else beyond all."""
    guess = -columns[-1] if test.is_mirrored else columns[-1]
    precision = float(np.finfo(np.float32 if any(test.are_single) else np.float64).eps)
    error = abs(guess) * precision
    for operation, column in reversed(list(zip(test.operations, columns, strict=False))):
        inverse = getattr(np, _INVERSES[operation])
        guess = inverse(guess, column)
        error = abs(guess) * precision + (
            inverse(error, column) if operation in ("multiply", "divide") else error
        )
    below, above = (np.minimum(ordered_bits(guess + side), _NAN) for side in (-error, error))
    below[_is_past(test, below, columns)] = _MINUS_INFINITY - 1
    above[~_is_past(test, above, columns)] = _NAN + 1
    return below, above


def _require_one_turn(call: Call, test: Threshold, columns: list[Array]) -> None:
    for operation, column in zip(test.operations, columns, strict=False):
        if operation in ("multiply", "divide"):
            problem = "has a factor or divisor that is not a finite number above zero"
            way_out = "leave such rows out with a filter, or move it to the other side"
            call.fail((column <= 0) | np.isinf(column), f"{problem}; {way_out}")
    if not np.isfinite(
        columns[-1]
    ).all():  # infinity less infinity is NaN, which is above what comes after it
        lowest, zero = (np.full(len(columns[-1]), place) for place in (_MINUS_INFINITY, 0))
        turns_twice = np.isinf(columns[0]) & _is_past(test, lowest, columns) & ~_is_past(test, zero, columns)
        call.fail(turns_twice, "compares an infinite difference with an infinite or NaN limit")
