"""Exact sums, of integers of any width and of doubles.

A sum is held as parts: `{0: a, 44: b}` stands for a + b * 2**44, where a and b are arrays of int64. Parts
add and subtract exactly, so a value outside a slice, however large, cannot touch the slice's sum.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, pc, to_arrow
from joincount_udfs.model.rows import State

_PART_BITS = 44  # the parts of doubles; 2**18 of them can be added up as they are
_SPLIT_BITS = 22  # what stays in a part that has to make room
_FIRST_EXPONENT = -24  # so that everyday doubles, from 2**20 down to 2**-68, take two parts
# Parts that are no power of two. A NaN counts as both infinities, since that is what their sum is.
PLUS_INFINITIES, MINUS_INFINITIES, ROUNDED = 10_001, 10_002, 10_003


def parts_of_doubles(doubles: Array) -> State:
    parts: State = {}
    largest = _largest(doubles)
    if not math.isfinite(largest):
        is_nan = np.isnan(doubles)
        parts[PLUS_INFINITIES] = (is_nan | (doubles == np.inf)).astype(np.int64)
        parts[MINUS_INFINITIES] = (is_nan | (doubles == -np.inf)).astype(np.int64)
        doubles = np.where(np.isfinite(doubles), doubles, 0.0)
        largest = _largest(doubles)
    while largest:
        top_bit = math.frexp(largest)[1] - 1
        exponent = top_bit - (top_bit - _FIRST_EXPONENT) % _PART_BITS
        whole = np.trunc(_scaled(doubles, -exponent))
        parts[exponent] = whole.astype(np.int64)
        doubles = doubles - _scaled(whole, exponent)
        largest = _largest(doubles)
    return parts


def parts_of_words(words: Array) -> State:
    """For rows of 32-bit words in two's complement, the most significant first."""
    parts: State = {32 * place: word.astype(np.int64) for place, word in enumerate(words.T[::-1])}
    parts[32 * (words.shape[1] - 1)] = words[:, 0].astype(np.int32).astype(np.int64)
    # A small negative number ends in a run of ones, which is the same as borrowing one.
    for exponent in sorted(parts)[:-1]:
        borrowed = (parts[exponent] + 2**31) >> 32
        parts[exponent] -= borrowed << 32
        parts[exponent + 32] += borrowed
    return {exponent: part for exponent, part in parts.items() if part.any()}


def parts_of_integer(number: int) -> State:
    exponents = range(0, number.bit_length(), 2 * _SPLIT_BITS)
    return {exponent: np.array([(number >> exponent) % 2 ** (2 * _SPLIT_BITS)]) for exponent in exponents}


def with_room(state: State, terms: int) -> State:
    """The same sums in parts so small that `terms` of them add up to less than 2**62."""
    while True:
        crowded = [
            exponent
            for exponent, part in state.items()
            if exponent < PLUS_INFINITIES and _largest(part) * terms >= 2**62
        ]
        if not crowded:
            return state
        highs = {exponent + _SPLIT_BITS: state[exponent] >> _SPLIT_BITS for exponent in crowded}
        state = state | {exponent: state[exponent] & (2**_SPLIT_BITS - 1) for exponent in crowded}
        for exponent, high in highs.items():
            state[exponent] = state.get(exponent, 0) + high


def combined(added: Sequence[State], subtracted: Sequence[State] = ()) -> State:
    if len(added) == 1 and not subtracted:
        return added[0]
    total: State = {}
    for states, operation in ((added, np.add), (subtracted, np.subtract)):
        for state in states:
            for exponent, part in with_room(state, len(added) + len(subtracted)).items():
                total[exponent] = operation(total.get(exponent, 0), part)
    return total


def total_of(state: State) -> int:
    """The sum of some sums of integers."""
    length = max(map(len, state.values()), default=0)
    return sum(int(part.sum()) << exponent for exponent, part in with_room(state, length).items())


def is_zero(counts: State, length: int) -> Array:
    if counts.keys() == {0}:
        flags: Array = counts[0] == 0
        return flags
    return to_doubles(counts, length) == 0  # type: ignore[no-any-return]


def to_doubles(state: State, length: int) -> Array:
    """Each sum, rounded once to the nearest double."""
    parts = {exponent: part for exponent, part in state.items() if exponent < PLUS_INFINITIES}
    with np.errstate(all="ignore"):
        if len(parts) <= 2 and all(_largest(part) <= 2**53 and abs(e) < 900 for e, part in parts.items()):
            doubles = sum((_scaled(part, e) for e, part in parts.items()), np.zeros(length))  # each is exact
        else:
            doubles = _rounded(parts, length)
        doubles = doubles + state.get(ROUNDED, 0)
    if PLUS_INFINITIES in state:
        has_plus, has_minus = state[PLUS_INFINITIES] > 0, state[MINUS_INFINITIES] > 0
        doubles = np.select([has_plus & has_minus, has_plus, has_minus], [np.nan, np.inf, -np.inf], doubles)
    return doubles


def _rounded(parts: State, length: int) -> Array:
    """By way of `_SPLIT_BITS`-bit digits, of which the four highest hold all the bits that a double has."""
    lowest, base = min(parts), 2**_SPLIT_BITS
    digits = np.zeros((3 + (max(parts) - lowest) // _SPLIT_BITS + 6, length), np.int64)  # three zeros first
    for exponent, part in parts.items():
        place, shift = divmod(exponent - lowest, _SPLIT_BITS)
        for step, piece in enumerate((part % base, part // base % base, part // base**2)):
            digits[3 + place + step] += piece << shift
    _carry(digits)
    signs = np.where(digits[-1] < 0, -1, 1)
    digits *= signs
    _carry(digits)
    is_set, rows = digits != 0, np.arange(length)
    top = np.maximum(len(digits) - 1 - is_set[::-1].argmax(axis=0), 3)
    first, second, third, fourth = (digits[top - step, rows] for step in range(4))
    has_more = is_set.any(axis=0) & (is_set.argmax(axis=0) < top - 3)  # which breaks a tie
    leading = (first * base + second) * float(base**2) + (third * base + fourth + 0.5 * has_more)
    doubles: Array = np.ldexp(leading * signs, (lowest + (top - 6) * _SPLIT_BITS).astype(np.int32))
    return doubles


def _carry(digits: Array) -> None:
    for digit, higher in pairwise(digits):
        higher += digit >> _SPLIT_BITS
        digit &= 2**_SPLIT_BITS - 1


def to_integers(state: State, length: int) -> pa.Array:
    """As int64 if that is sure to hold them, and otherwise as decimals."""
    if set(state) <= {0}:
        return to_arrow(state[0] if state else np.zeros(length, np.int64))
    if sum(int(_largest(part)) << exponent for exponent, part in state.items()) < 2**63:
        return to_arrow(np.sum([part << min(exponent, 63) for exponent, part in state.items()], axis=0))
    total = None
    for exponent, part in state.items():
        factor = pa.scalar(Decimal(2**exponent), pa.decimal256(55))
        term = pc.multiply(to_arrow(part).cast(pa.decimal256(19)), factor)
        total = term if total is None else pc.add(total, term).view(term.type)
    return total


def _largest(numbers: Array) -> float:
    """The greatest magnitude; NaN if there is one."""
    return max(numbers.max(initial=0).item(), -numbers.min(initial=0).item())  # type: ignore[no-any-return]


def _scaled(doubles: Array, exponent: int) -> Array:
    """Times 2**exponent. Multiplying is quicker, where that power is a double itself."""
    with np.errstate(over="ignore", under="ignore"):
        scaled: Array = doubles * 2.0**exponent if abs(exponent) < 1000 else np.ldexp(doubles, exponent)
    return scaled
