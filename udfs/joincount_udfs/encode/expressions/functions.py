"""The functions. Each is one definition: the types that it takes and gives, and how it computes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode import text
from joincount_udfs.encode.expressions import casts, clocks, numbers, signatures, strings, thresholds
from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.encode.expressions.coercion import TEXT
from joincount_udfs.encode.expressions.signatures import Signature, Typing, taking
from joincount_udfs.encode.values import encode, passes
from joincount_udfs.model.arrays import numbers_of, pc, to_arrow
from joincount_udfs.model.columns import compare
from joincount_udfs.model.datatypes import Filter, Term

BOOLEAN = pa.bool_()


class Function(NamedTuple):
    signature: Callable[[Typing], Signature]
    compute: Callable[..., pa.Array]  # from a Call and the arguments
    is_strict: bool = True  # a null argument makes it null, so `compute` is given none


def _add(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    if not pa.types.is_timestamp(call.result):
        return numbers.add(call, left, right)
    return clocks.add_duration(call, *((left, right) if pa.types.is_timestamp(left.type) else (right, left)))


def _subtract(call: Call, left: pa.Array, right: pa.Array) -> pa.Array:
    if not pa.types.is_timestamp(call.result):
        return numbers.subtract(call, left, right)
    return clocks.add_duration(call, left, numbers.negate(Call(right.type, None, call.semantics), right))


def _comparison(operator: str) -> Function:
    def compute(call: Call, left: pa.Array, right: pa.Array | None = None) -> pa.Array:
        if isinstance(call.detail, Filter):
            return to_arrow(passes(encode(left, call.detail.term), call.detail))
        assert isinstance(call.detail, tuple)
        first, second, *_ = call.detail
        assert isinstance(first, Term) and isinstance(second, Term)
        return to_arrow(compare(encode(left, first), operator, encode(right, second)))

    return Function(lambda typing: Signature(typing.types, BOOLEAN), compute)


def _chained(kernel: str) -> Function:
    def compute(call: Call, first: pa.Array, *others: pa.Array) -> pa.Array:
        for other in others:
            first = getattr(pc, kernel)(first, other)
        return first

    return Function(signatures.of_booleans, compute, is_strict=False)


def _is_nan(call: Call, values: pa.Array) -> pa.Array:
    return to_arrow(np.isnan(numbers_of(values)))


FUNCTIONS = {
    **{operator: _comparison(operator) for operator in ("=", "<>", "<", "<=", ">", ">=", "in")},
    "and": _chained("and_kleene"),
    "or": _chained("or_kleene"),
    "not": Function(signatures.of_booleans, lambda _, values: pc.invert(values)),
    "is null": Function(lambda typing: Signature(typing.types, BOOLEAN), lambda _, x: x.is_null(), False),
    "isnan": Function(taking(pa.float64(), gives=BOOLEAN), _is_nan),
    "if": Function(
        signatures.choice, lambda _, test, yes, no: pc.if_else(test.fill_null(False), yes, no), False
    ),
    "value": Function(lambda typing: Signature(typing.types, typing.types[0]), lambda _, values: values),
    "cast": Function(signatures.cast, casts.cast),
    "exact double": Function(taking(pa.int64(), gives=pa.float64()), casts.exactly_as_double),
    "uuid text": Function(taking(pa.large_binary(), gives=TEXT), lambda _, x: text.spelled_out(x).view(TEXT)),
    "+": Function(signatures.addition, _add),
    "-": Function(signatures.subtraction, _subtract),
    "*": Function(signatures.product, numbers.multiply),
    "/": Function(signatures.quotient, numbers.divide),
    "div": Function(signatures.whole_quotient, numbers.divide_whole),
    "%": Function(signatures.remainder, numbers.remainder),
    "negative": Function(signatures.signed, numbers.negate),
    "abs": Function(signatures.signed, numbers.absolute),
    "round": Function(signatures.rounded, numbers.round_to),
    "floor": Function(signatures.whole, numbers.floor),
    "ceil": Function(signatures.whole, numbers.ceiling),
    "bound": Function(
        lambda typing: Signature([pa.float64()] * len(typing.types), pa.float64()), thresholds.bound
    ),
    "lower": Function(taking(TEXT, gives=TEXT), strings.lower),
    "upper": Function(taking(TEXT, gives=TEXT), strings.upper),
    "trim": Function(taking(TEXT, gives=TEXT), strings.trimmer("utf8_trim")),
    "ltrim": Function(taking(TEXT, gives=TEXT), strings.trimmer("utf8_ltrim")),
    "rtrim": Function(taking(TEXT, gives=TEXT), strings.trimmer("utf8_rtrim")),
    "length": Function(taking(TEXT, gives=pa.int32()), strings.length),
    "concat": Function(lambda typing: Signature([TEXT] * len(typing.types), TEXT), strings.concatenate),
    "substring": Function(taking(TEXT, pa.int32(), pa.int32(), gives=TEXT), strings.substring),
    "like": Function(taking(TEXT, gives=BOOLEAN), strings.like),
    "shift": Function(signatures.shifted, clocks.shift),
    "elapsed": Function(signatures.elapsed, numbers.subtract),
    "date_trunc": Function(signatures.truncated, clocks.truncate),
    "periods": Function(signatures.periods, clocks.periods),
    "extract": Function(signatures.extracted, clocks.extract),
}
