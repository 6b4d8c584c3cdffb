"""CAST, with Spark SQL's meaning: a fraction is cut off for an integer, and rounded for a decimal."""

from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal, localcontext

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.expressions import clocks, numbers
from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.encode.expressions.coercion import (
    EXACT,
    FLOATING,
    NUMBERS,
    TEXT,
    family_of,
    scale_of,
)
from joincount_udfs.encode.expressions.strings import each_distinct
from joincount_udfs.encode.values import as_doubles
from joincount_udfs.model.arrays import Array, flags_of, numbers_of, pc, to_arrow
from joincount_udfs.model.datatypes import TIMES, Domain, DomainKind, Family, Term
from joincount_udfs.read.spelling import dates, spellings
from joincount_udfs.read.spelling.forms import Forms

_Cast = Callable[[Call, pa.Array], pa.Array]
_BLANKS = "".join(map(chr, range(33))) + "\x7f"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?"
_LARGEST_WHOLE_DOUBLE = 2**52  # so that the difference of two is a whole double too


def cast(call: Call, values: pa.Array) -> pa.Array:
    if values.type == call.result:
        return values
    return CASTS[family_of(values.type), family_of(call.result)](call, values)


def _by_arrow(call: Call, values: pa.Array) -> pa.Array:
    return values.cast(call.result, safe=False)


def _between_exact(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_integer(values.type) and call.result == pa.int64() and values.type != pa.uint64():
        return values.cast(call.result)
    rounds = pa.types.is_decimal(call.result)
    digits = numbers.rescaled(numbers.integers(values), scale_of(values.type), scale_of(call.result), rounds)
    return numbers.from_integers(call, digits)


def _exact_to_floating(call: Call, values: pa.Array) -> pa.Array:
    kind = DomainKind.FLOAT if call.result == pa.float32() else DomainKind.DOUBLE
    return _by_arrow(call, to_arrow(as_doubles(values, Term("", Domain(kind), 0))))


def exactly_as_double(call: Call, values: pa.Array) -> pa.Array:
    """For integers whose difference is then taken as doubles, though SQL takes it first."""
    whole = numbers_of(values)
    problem = "is past 2^52 at {}, where its difference cannot be moved across a division or a double"
    is_large = (whole > _LARGEST_WHOLE_DOUBLE) | (whole < -_LARGEST_WHOLE_DOUBLE)
    call.fail(is_large, f"{problem}; compare the difference itself with an integer")
    return _by_arrow(call, values)


def _floating_to_exact(call: Call, values: pa.Array) -> pa.Array:
    doubles = numbers_of(values).astype(np.float64)
    if pa.types.is_integer(call.result):
        return numbers.whole_of_doubles(call, np.trunc(doubles))
    is_finite = np.isfinite(doubles)
    digits = numbers.digits_of_doubles(np.where(is_finite, doubles, 0.0), scale_of(call.result))
    return pc.if_else(to_arrow(is_finite), numbers.from_integers(call, digits), None)


def _number_to_boolean(call: Call, values: pa.Array) -> pa.Array:
    return to_arrow(
        (numbers_of(values) if pa.types.is_floating(values.type) else numbers.integers(values)) != 0
    )


def _number_to_time(call: Call, values: pa.Array) -> pa.Array:
    """Seconds since 1970."""
    if pa.types.is_floating(values.type):
        with np.errstate(over="ignore"):
            ticks = np.trunc(numbers_of(values).astype(np.float64) * 10.0 ** scale_of(call.result))
        return numbers.whole_of_doubles(call, ticks)
    return _between_exact(call, values)


def _time_to_number(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(call.result):
        return _by_arrow(call, to_arrow(numbers_of(values) / 10.0 ** scale_of(values.type)))
    if pa.types.is_integer(call.result) and pa.types.is_timestamp(values.type):
        return numbers.from_integers(call, clocks.seconds_of(values)[0])
    return _between_exact(call, values)


def _matching(call: Call, text: pa.Array, pattern: str, stand_in: str) -> pa.Array:
    """Trimmed, with `stand_in` for the cells that are no such value."""
    text = pc.ascii_trim(text, _BLANKS)
    is_valid = pc.match_substring_regex(text, f"^(?i:{pattern})$")
    _fail_as_invalid(call, ~flags_of(is_valid))
    return pc.if_else(is_valid, text, pa.scalar(stand_in, TEXT))


def _fail_as_invalid(call: Call, rows: Array) -> None:
    call.fail(rows, f"cannot read {{}} as {family_of(call.result)}; try_cast gives null for such text")


def _text_to_exact(call: Call, text: pa.Array) -> pa.Array:
    scale, is_integer = scale_of(call.result), pa.types.is_integer(call.result)
    text = _matching(call, text, r"[+-]?\d+" if is_integer else _NUMBER, "0")
    if pc.all(pc.match_substring_regex(text, r"^-?\d{1,18}$")).as_py():
        digits = numbers.rescaled(numbers_of(text.cast(pa.int64())), 0, scale)
    else:
        with localcontext(prec=100, rounding=ROUND_HALF_UP):
            cells = (Decimal(cell).scaleb(scale).to_integral_value() for cell in text.to_pylist())
            digits = np.array(list(map(int, cells)), object)
    if is_integer:
        limit = 2 ** (call.result.bit_width - 1)
        is_out = (digits < -limit) | (digits > limit - 1)
        _fail_as_invalid(call, is_out)
        digits = np.where(is_out, 0, digits)
    return numbers.from_integers(call, digits)


def _text_to_floating(call: Call, text: pa.Array) -> pa.Array:
    text = _matching(call, text, rf"{_NUMBER}|[+-]?inf(?:inity)?|nan", "0")
    return pc.ascii_ltrim(text, "+").cast(call.result)


def _text_to_boolean(call: Call, text: pa.Array) -> pa.Array:
    return pc.match_substring_regex(_matching(call, text, "[tfyn01]|true|false|yes|no", "0"), "^[tTyY1]")


def _text_to_time(call: Call, text: pa.Array) -> pa.Array:
    text = _matching(call, text, r"\d{4}(?:-\d\d?(?:-\d\d?(?:[ T].*)?)?)?", "1970")
    text = pc.replace_substring_regex(text, r"^(\d{4})$", r"\1-1")
    text = pc.replace_substring_regex(text, r"^(\d{4}-\d+)$", r"\1-1")
    if pa.types.is_date(call.result):  # as in Spark, whatever follows the day
        text = pc.replace_substring_regex(text, "[ T].*", "")
    found = dates.parse(Forms(text), None, day_first=False) or dates.Times.none(len(text))
    is_valid = found.codes == spellings.CODES[spellings.DATE]
    _fail_as_invalid(call, ~is_valid)
    seconds = np.where(is_valid, found.seconds, 0)
    if getattr(call.result, "tz", None):
        seconds = np.where(found.has_zone, seconds, clocks.from_the_clock(call, seconds))
    else:
        seconds += found.zone_minutes * 60
    scale = scale_of(call.result)
    return clocks.from_seconds(call, seconds, found.nanoseconds // 10 ** (9 - scale), scale)


def _time_to_text(call: Call, values: pa.Array) -> pa.Array:
    if pa.types.is_date(values.type):
        return values.cast(TEXT)
    local = clocks.convert(Call(pa.timestamp(values.type.unit), None, call.semantics), values)
    clocks.zone_of(call, values.type, len(values))
    return pc.replace_substring_regex(local.cast(TEXT), r"(?:\.0+|(\.\d*[1-9])0+)$", r"\1")


def _decimal_to_text(call: Call, values: pa.Array) -> pa.Array:
    return values.cast(TEXT) if values.type.scale <= 6 else each_distinct(values, "{:f}".format, TEXT)


def _floating_to_text(call: Call, values: pa.Array) -> pa.Array:
    precision = np.dtype(f"f{values.type.byte_width}").type

    def as_in_java(value: float) -> str:
        if not np.isfinite(value):
            return str(value).replace("inf", "Infinity").replace("nan", "NaN")
        if not value or 1e-3 <= abs(value) < 1e7:
            return np.format_float_positional(precision(value), trim="0")
        digits, _, exponent = np.format_float_scientific(precision(value), trim="0").partition("e")
        return f"{digits}E{int(exponent)}"

    return each_distinct(values, as_in_java, TEXT)


def _bytes_to_text(call: Call, values: pa.Array) -> pa.Array:
    try:
        return values.cast(TEXT)
    except pa.ArrowInvalid:
        text = each_distinct(values, lambda cell: cell.decode(errors="replace"), TEXT)
        call.fail(flags_of(pc.not_equal(text.cast(values.type), values)), "cannot read {} as UTF-8")
        return text


_STAMPS = (Family.TIMESTAMP, Family.INSTANT)
_BETWEEN_GROUPS: list[tuple[tuple[Family, ...], tuple[Family, ...], _Cast]] = [
    ((*EXACT, Family.BOOLEAN), EXACT, _between_exact),
    ((*EXACT, Family.BOOLEAN), FLOATING, _exact_to_floating),
    (FLOATING, EXACT, _floating_to_exact),
    (FLOATING, FLOATING, _by_arrow),
    (NUMBERS, (Family.BOOLEAN,), _number_to_boolean),
    (NUMBERS, _STAMPS, _number_to_time),
    ((*_STAMPS, Family.DURATION), NUMBERS, _time_to_number),
    (TIMES, TIMES, clocks.convert),
    ((Family.DURATION,), (Family.DURATION,), _between_exact),
    ((Family.TIME_OF_DAY,), (Family.TIME_OF_DAY,), _by_arrow),
    ((Family.TEXT,), EXACT, _text_to_exact),
    ((Family.TEXT,), FLOATING, _text_to_floating),
    ((Family.TEXT,), (Family.BOOLEAN,), _text_to_boolean),
    ((Family.TEXT,), TIMES, _text_to_time),
    ((Family.TEXT,), (Family.BINARY,), _by_arrow),
    ((Family.INTEGER, Family.BOOLEAN), (Family.TEXT,), _by_arrow),
    ((Family.DECIMAL,), (Family.TEXT,), _decimal_to_text),
    (FLOATING, (Family.TEXT,), _floating_to_text),
    (TIMES, (Family.TEXT,), _time_to_text),
    ((Family.BINARY,), (Family.TEXT,), _bytes_to_text),
]
CASTS = {
    (source, target): function
    for sources, targets, function in _BETWEEN_GROUPS
    for source in sources
    for target in targets
}
