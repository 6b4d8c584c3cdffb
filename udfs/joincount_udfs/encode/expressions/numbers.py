"""Arithmetic. Integers and decimals are whole numbers here: int64 where that is sure to do, else Python's."""

import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal, localcontext

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.encode.expressions.coercion import scale_of
from joincount_udfs.model.arrays import INT64_MAX, INT64_MIN, Array, flags_of, numbers_of, to_arrow

_BY_ZERO = "divides by zero; try_divide(a, b) and a / nullif(b, 0) are null there"
_Operation = Callable[[Array, Array], Array]


def integers(values: pa.Array) -> Array:
    """Of integers, booleans and times; or a decimal's digits, without the point."""
    if pa.types.is_boolean(values.type):
        return flags_of(values).astype(np.int64)
    if not pa.types.is_decimal(values.type):
        numbers = numbers_of(values)
        return numbers.astype(np.int64 if int(numbers.max()) <= INT64_MAX else object, copy=False)
    if values.type.byte_width < 16:
        return numbers_of(values).astype(np.int64)
    words = numbers_of(values, (np.int64, values.type.byte_width // 8))
    if (words[:, 1:] == (words[:, :1] >> 63)).all():
        return words[:, 0]
    return np.array([int.from_bytes(row.tobytes(), "little", signed=True) for row in words], object)


def from_integers(call: Call, numbers: Array) -> pa.Array:
    kind = call.result
    if pa.types.is_decimal(kind):
        low, high = 1 - 10**kind.precision, 10**kind.precision - 1
    else:
        low, high = -(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1
    if int(numbers.min()) < low or int(numbers.max()) > high:
        is_out = (numbers.astype(object) < low) | (numbers.astype(object) > high)
        call.fail(is_out, _too_large(kind))
        numbers = np.where(is_out, 0, numbers)
    if not pa.types.is_decimal(kind):
        return to_arrow(numbers.astype(f"i{kind.byte_width}", copy=False), None, kind)
    if numbers.dtype == object:
        digits = b"".join(int(number).to_bytes(16, "little", signed=True) for number in numbers)
        return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(digits)])
    return to_arrow(np.column_stack([numbers, numbers >> 63]), None, kind)


def _too_large(kind: pa.DataType) -> str:
    if pa.types.is_temporal(kind):
        return f"leaves the range of {kind} at {{}}"
    wider = "bigint" if pa.types.is_integer(kind) and kind != pa.int64() else "decimal(38, 0) or double"
    return f"overflows {kind} at {{}}; cast to {wider} first"


def _magnitude(numbers: Array) -> int:
    return max(int(numbers.max()), -int(numbers.min()))


def plus(left: Array, right: Array) -> Array:
    fits = int(left.min()) + int(right.min()) >= INT64_MIN and int(left.max()) + int(right.max()) <= INT64_MAX
    total: Array = left + right if fits else left.astype(object) + right.astype(object)
    return total


def negated(numbers: Array) -> Array:
    return -numbers if int(numbers.min()) > INT64_MIN else -numbers.astype(object)


def times(left: Array, right: Array | int) -> Array:
    if isinstance(right, int) and right == 1:
        return left
    largest = abs(right) if isinstance(right, int) else _magnitude(right)
    fits = max(_magnitude(left), 1) * largest <= INT64_MAX
    product: Array = left * right if fits else left.astype(object) * np.asarray(right, object)
    return product


def quotient(left: Array, right: Array | int, rounds: bool = False) -> Array:
    """Towards zero; or to the nearest, with halves away from zero. No divisor is zero."""
    divisors = np.atleast_1d(
        np.asarray(right, object) if isinstance(right, int) and right > INT64_MAX else right
    )
    if max(_magnitude(left), _magnitude(divisors)) > INT64_MAX // 2:
        left, divisors = left.astype(object), divisors.astype(object)
    sizes = (abs(left) + abs(divisors) // 2 if rounds else abs(left)) // abs(divisors)
    return np.where((left < 0) != (divisors < 0), -sizes, sizes)


def rescaled(numbers: Array, scale: int, wanted: int, rounds: bool = True) -> Array:
    if wanted >= scale:
        return times(numbers, 10 ** (wanted - scale))
    return quotient(numbers, 10 ** (scale - wanted), rounds)


def aligned(left: pa.Array, right: pa.Array) -> tuple[Array, Array, int]:
    """At the finer of their scales."""
    scale = max(scale_of(left.type), scale_of(right.type))
    first, second = (rescaled(integers(side), scale_of(side.type), scale) for side in (left, right))
    return first, second, scale


def _of_floats(operation: _Operation, left: pa.Array, right: pa.Array) -> pa.Array:
    with np.errstate(all="ignore"):
        return to_arrow(operation(numbers_of(left), numbers_of(right)))


def _exact(call: Call, numbers: Array, scale: int) -> pa.Array:
    return from_integers(call, rescaled(numbers, scale, scale_of(call.result)))


def add(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return _of_floats(operator.add, left, right)
    first, second, scale = aligned(left, right)
    return _exact(call, plus(first, second), scale)


def subtract(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return _of_floats(operator.sub, left, right)
    first, second, scale = aligned(left, right)
    return _exact(call, plus(first, negated(second)), scale)


def multiply(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return _of_floats(operator.mul, left, right)
    return _exact(call, times(integers(left), integers(right)), scale_of(left.type) + scale_of(right.type))


def _nonzero(call: Call, divisors: Array) -> Array:
    is_zero = divisors == 0
    call.fail(is_zero, _BY_ZERO)
    return np.where(is_zero, divisors.dtype.type(1), divisors) if is_zero.any() else divisors


def divide(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return _of_floats(lambda first, second: first / _nonzero(call, second), left, right)
    places = scale_of(call.result) - scale_of(left.type) + scale_of(right.type)
    dividends = times(integers(left), 10 ** max(places, 0))
    divisors = times(_nonzero(call, integers(right)), 10 ** max(-places, 0))
    return from_integers(call, quotient(dividends, divisors, rounds=True))


def divide_whole(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    first, second, _ = aligned(left, right)
    return from_integers(call, quotient(first, _nonzero(call, second)))


def remainder(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    """It has the sign of the dividend."""
    if pa.types.is_floating(call.result):
        return _of_floats(lambda first, second: np.fmod(first, _nonzero(call, second)), left, right)
    first, second, scale = aligned(left, right)
    second = _nonzero(call, second)
    if first.dtype == second.dtype == np.int64:
        return _exact(call, np.fmod(first, np.where(second == -1, 1, second)), scale)
    return _exact(call, first - quotient(first, second) * second.astype(object), scale)


def negate(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return to_arrow(-numbers_of(values))
    return from_integers(call, negated(integers(values)))


def absolute(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return to_arrow(abs(numbers_of(values)))
    return from_integers(call, abs(negated(integers(values))))


def round_to(call: Call, values: pa.Array) -> pa.Array:
    """The detail is the number of places."""
    places, scale = int(str(call.detail)), scale_of(values.type)
    if not pa.types.is_floating(call.result):
        kept = min(places, scale)
        return _exact(call, rescaled(integers(values), scale, kept), kept)
    doubles = numbers_of(values).astype(np.float64)
    is_finite = np.isfinite(doubles)
    digits = digits_of_doubles(np.where(is_finite, doubles, 0.0), places)
    if digits.dtype == object or not 0 <= places <= 22:
        rounded = np.array([float(f"{number}e{-places}") for number in digits])
    else:
        rounded = digits / 10.0**places
    return to_arrow(np.where(is_finite, rounded, doubles)).cast(call.result, safe=False)


def digits_of_doubles(doubles: Array, places: int) -> Array:
    """Finite doubles times 10**places, rounded as their shortest spelling is: 2.675 gives 268."""
    with np.errstate(all="ignore"):
        scaled = abs(doubles) * 10.0**places
        is_doubtful = ~(scaled < 2.0**40) | (abs(scaled % 1 - 0.5) < 1e-3)
    digits: Array = np.copysign(np.floor(np.where(is_doubtful, 0, scaled) + 0.5), doubles).astype(np.int64)
    with localcontext(prec=1000, rounding=ROUND_HALF_UP):
        spelled = (Decimal(repr(value)).scaleb(places) for value in doubles[is_doubtful].tolist())
        found = [int(number.to_integral_value()) for number in spelled]
    if max(map(abs, found), default=0) >= 2**53:
        digits = digits.astype(object)
    digits[is_doubtful] = found
    return digits


def floor(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        return whole_of_doubles(call, np.floor(numbers_of(values)))
    return from_integers(call, _floored(integers(values), scale_of(values.type)))


def ceiling(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        return whole_of_doubles(call, np.ceil(numbers_of(values)))
    return from_integers(call, negated(_floored(negated(integers(values)), scale_of(values.type))))


def _floored(numbers: Array, scale: int) -> Array:
    whole: Array = (numbers if scale < 19 else numbers.astype(object)) // 10**scale
    return whole


def whole_of_doubles(call: Call, doubles: Array) -> pa.Array:
    fits = (doubles >= -(2.0**63)) & (doubles < 2.0**63)
    call.fail(~fits, f"cannot hold {{}} in {call.result}")
    return from_integers(call, np.where(fits, doubles, 0).astype(np.int64))
