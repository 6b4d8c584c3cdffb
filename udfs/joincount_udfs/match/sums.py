"""Exact sums, of integers of any width and of doubles.

A sum is held as parts: `{0: a, 44: b}` stands for a + b * 2**44, where a and b are arrays of int64, or of
int32 if they count the rows of one partition. Parts add and subtract exactly, so a value outside a slice,
however large, cannot touch the slice's sum.
"""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa

from joincount_udfs.loops import folding, rounding
from joincount_udfs.model.arrays import Array, empty, pc, to_arrow
from joincount_udfs.model.rows import State

# Parts that count values. A NaN counts as both infinities, since that is what their sum is.
_INFINITIES, _MINUS_INFINITIES = "infinities", "minus_infinities"
_ROUNDED = "rounded"  # the bits of a double, for a row whose other parts are zero


def parts_of_doubles(doubles: Array) -> State:
    bits = doubles.view(np.uint64)
    flags = rounding.parts_in_use(bits)
    used = [part for part in range(rounding.PARTS) if flags >> part & 1]
    lines, table = np.zeros(rounding.PARTS, np.int32), np.zeros((len(used), len(doubles)), np.int64)
    lines[used] = range(len(used))
    if used:
        rounding.split(bits, lines, table)
    exponents = [rounding.LOWEST_EXPONENT + rounding.PART_BITS * part for part in used]
    parts: State = dict(zip(exponents, table, strict=True))
    if not np.isfinite(doubles).all():
        parts[_INFINITIES] = (~(doubles < np.inf)).astype(np.int64)
        parts[_MINUS_INFINITIES] = (~(doubles > -np.inf)).astype(np.int64)
    return parts


def parts_of_words(words: Array) -> State:
    """For rows of 32-bit words in two's complement, the most significant first."""
    parts = {32 * place: word.astype(np.int64) for place, word in enumerate(words.T[::-1])}
    parts[32 * (words.shape[1] - 1)] = words[:, 0].astype(np.int32).astype(np.int64)
    # A small negative number ends in a run of ones, which is the same as borrowing one.
    for exponent in sorted(parts)[:-1]:
        borrowed = (parts[exponent] + 2**31) >> 32
        parts[exponent] -= borrowed << 32
        parts[exponent + 32] += borrowed
    return {exponent: part for exponent, part in parts.items() if part.any()}


def parts_of_integer(number: int) -> State:
    exponents = range(0, number.bit_length(), rounding.PART_BITS)
    return {exponent: np.array([(number >> exponent) % 2**rounding.PART_BITS]) for exponent in exponents}


def _powers(state: State) -> dict[int, Array]:
    return {name: part for name, part in state.items() if isinstance(name, int)}


def with_room(state: State, terms: int) -> State:
    """The same sums in parts so small that `terms` of them add up to less than 2**62."""
    # What stays in a crowded part. Where it can, the rest goes to the next part that doubles have anyway.
    bits = rounding.PART_BITS if terms < 2 ** (61 - rounding.PART_BITS) else rounding.PART_BITS // 2
    while terms > 1:
        crowded = [exponent for exponent, part in _powers(state).items() if _largest(part) * terms >= 2**62]
        if not crowded:
            break
        highs = {exponent + bits: state[exponent] >> bits for exponent in crowded}
        state = state | {exponent: state[exponent] & (2**bits - 1) for exponent in crowded}
        for exponent, high in highs.items():
            state[exponent] = state.get(exponent, 0) + high
    return state


def before_each(part: Array) -> Array:
    """The sum of the rows before each, and of them all."""
    before = np.empty(len(part) + 1, np.int64)
    folding.add_up(part, before)
    return before


def combined(added: Sequence[State], subtracted: Sequence[State] = ()) -> State:
    if len(added) == 1 and not subtracted:
        return added[0]
    total: State = {}
    for states, operation in ((added, np.add), (subtracted, np.subtract)):
        for state in states:
            for name, part in with_room(state, len(added) + len(subtracted)).items():
                total[name] = operation(total.get(name, 0), part)
    return total


def total_of(state: State) -> int:
    """The sum of some sums of integers."""
    length = max(map(len, state.values()), default=0)
    return sum(int(part.sum()) << exponent for exponent, part in _powers(with_room(state, length)).items())


def is_zero(counts: State, length: int) -> Array:
    flags: Array = (counts[0] if counts.keys() == {0} else to_doubles(counts, length)) == 0
    return flags


def rounded(state: State, length: int) -> State:
    """Sums of doubles in one part, to which no more can be added."""
    return {_ROUNDED: to_doubles(state, length).view(np.int64)}


def to_doubles(state: State, length: int) -> Array:
    """Each sum, rounded once to the nearest double."""
    if state.keys() == {_ROUNDED}:
        return state[_ROUNDED].view(np.float64)
    doubles, exponents = empty((length,), np.float64), sorted(_powers(state))
    parts = np.stack([state[exponent] for exponent in exponents] or [np.zeros(length, np.int64)])
    rounding.round_sums(parts, np.array(exponents or [0]), doubles)
    if _ROUNDED in state:
        doubles += state[_ROUNDED].view(np.float64)
    if _INFINITIES in state:
        has_plus, has_minus = state[_INFINITIES] > 0, state[_MINUS_INFINITIES] > 0
        doubles = np.select([has_plus & has_minus, has_plus, has_minus], [np.nan, np.inf, -np.inf], doubles)
    return doubles


def to_integers(state: State, length: int) -> pa.Array:
    """As int64 if that is sure to hold them, and otherwise as decimals."""
    parts = _powers(state)
    if set(parts) <= {0}:
        return to_arrow(parts[0] if parts else np.zeros(length, np.int64))
    if sum(_largest(part) << exponent for exponent, part in parts.items()) < 2**63:
        return to_arrow(np.sum([part << min(exponent, 63) for exponent, part in parts.items()], axis=0))
    total = None
    for exponent, part in parts.items():
        factor = pa.scalar(Decimal(2**exponent), pa.decimal256(55))
        term = pc.multiply(to_arrow(part).cast(pa.decimal256(19)), factor)
        total = term if total is None else pc.add(total, term).view(term.type)
    return total


def _largest(numbers: Array) -> int:
    """The greatest magnitude."""
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
