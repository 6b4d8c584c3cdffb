"""Counts, sums and extremes: of each row of t2 on its own, of slices of such rows, and of groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.decoding import to_doubles
from joincount_udfs.match import repeats, sums
from joincount_udfs.match.slices import Slices, bit_lengths
from joincount_udfs.match.sorting import ranked
from joincount_udfs.model.arrays import (
    INT64_MAX,
    INT64_MIN,
    Array,
    Column,
    binary_from,
    empty,
    numbers_of,
    parts_of,
    pc,
    to_arrow,
)
from joincount_udfs.model.columns import take
from joincount_udfs.model.plan import T2, Operation, Plan, Quantity
from joincount_udfs.model.rows import Rows, State

_EXTREMES = {Operation.MIN: np.minimum, Operation.MAX: np.maximum}
_NOTHING = {Operation.MIN: INT64_MAX, Operation.MAX: INT64_MIN}  # the extreme of no values
# Byte strings get a first byte, so that there is a string below them all and one above.
_BELOW, _REAL, _ABOVE = b"", b"\x01", b"\x02"


def of_rows(quantity: Quantity, t2: Rows) -> State:
    """The quantity for each row alone."""
    operation = quantity.operation
    if operation == Operation.UNMATCHED:  # known only once a row's matches are all counted
        return {}
    if quantity.input is None:
        return {0: np.ones(t2.length, np.int64)}
    values, excluded = t2.inputs[quantity.input], t2.excluded[quantity.input]
    if operation == Operation.EXCLUDED:
        return {0: excluded.astype(np.int64)} if excluded.any() else {}
    if operation == Operation.SUM:
        return _summands(values, excluded, quantity.of_doubles)
    if operation == Operation.REPEATS:
        return {0: repeats.previous_places(values, excluded)}
    if isinstance(values, np.ndarray):
        values = values.astype(np.int64, copy=False)
        return {0: np.where(excluded, _NOTHING[operation], values) if excluded.any() else values}
    marked = pc.binary_join_element_wise(_binary(_REAL), values, _binary(b""))
    return {0: pc.if_else(to_arrow(excluded), _binary(_nothing_in_bytes(operation)), marked)}


def of_nothing(plan: Plan, quantity: Quantity, length: int) -> State:
    """The quantity for rows of t1 that have no match."""
    if quantity.operation not in _EXTREMES or quantity.input is None:
        return {}
    term = plan.sides[T2].inputs[quantity.input].term
    if term and not term.domain.is_word:
        return {0: pa.repeat(_binary(_nothing_in_bytes(quantity.operation)), length)}
    return {0: np.full(length, _NOTHING[quantity.operation])}


def extreme_values(state: State, places: Array) -> Column:
    """As they were encoded, for the rows at `places`, which have one."""
    column = take(state[0], places)
    return column if isinstance(column, np.ndarray) else pc.binary_replace_slice(column, 0, len(_REAL), b"")


def _summands(values: Column, excluded: Array, of_doubles: bool) -> State:
    if not isinstance(values, np.ndarray):  # wide decimals: big-endian, with the sign bit flipped
        words = parts_of(values)[1].view(">u4").reshape(len(values), 8).astype(np.uint32)
        words[:, 0] ^= np.uint32(1 << 31)
        words[excluded] = 0
        return sums.parts_of_words(words)
    if excluded.any():
        values = np.where(excluded, 0, values)
    if of_doubles:
        return sums.parts_of_doubles(to_doubles(values))
    return {0: values.astype(np.int64, copy=False)}


def over_slices(operation: Operation, state: State, wanted: Sequence[Slices]) -> list[State]:
    """For several windows at once, since they share the preparation."""
    if operation in _EXTREMES:
        values, dictionary = _comparable(state[0])
        found = _extremes(_EXTREMES[operation], values, _nothing(operation, dictionary), wanted)
        if dictionary is None:
            return [{0: column} for column in found]
        return [
            {0: pa.DictionaryArray.from_arrays(to_arrow(ranks), dictionary, safe=False)} for ranks in found
        ]
    if operation == Operation.REPEATS:
        return [{0: repeats.count_repeats(state[0], slices)} for slices in wanted]
    results: list[State] = [{} for _ in wanted]
    length = max(map(len, state.values()), default=0)
    for exponent, part in sums.with_room(state, length).items():
        before = np.zeros(len(part) + 1, np.int64)
        np.cumsum(part, out=before[1:])
        for result, (starts, stops) in zip(results, wanted, strict=True):
            result[exponent] = before.take(stops, mode="wrap")
            result[exponent] -= before.take(starts, mode="wrap")
    return results


def _extremes(pick: np.ufunc, values: Array, nothing: int, wanted: Sequence[Slices]) -> list[Array]:
    """A slice is covered by two runs whose length is a power of two, one from each end."""
    results = [np.full(len(slices.starts), nothing) for slices in wanted]
    levels = [bit_lengths(slices.stops - slices.starts).astype(np.uint8) for slices in wanted]
    runs = values  # runs[p] is the extreme of `size` values from p on
    for level in range(1, max(int(its_levels.max(initial=0)) for its_levels in levels) + 1):
        size = 1 << (level - 1)
        if size > 1:
            runs = pick(runs[: -size // 2], runs[size // 2 :])
        for result, its_levels, (starts, stops) in zip(results, levels, wanted, strict=True):
            if len(rows := np.flatnonzero(its_levels == level)):
                first = runs.take(starts.take(rows, mode="wrap"), mode="wrap")
                last = runs.take(stops.take(rows, mode="wrap") - size, mode="wrap")
                result[rows] = pick(first, last, out=first)
    return results


def by_group(operation: Operation, state: State, groups: Array, size: int) -> State:
    """`groups` gives each row a number below `size`."""
    if operation in _EXTREMES:
        if not state:
            return state
        values, dictionary = _comparable(state[0])
        extremes = np.full(size, _nothing(operation, dictionary))
        _EXTREMES[operation].at(extremes, groups, values)
        return _restored(extremes, dictionary)
    totals: State = {}
    for exponent, part in sums.with_room(state, len(groups)).items():
        totals[exponent] = np.zeros(size, part.dtype)
        if size == 1:
            totals[exponent][0] = part.sum()
        else:
            np.add.at(totals[exponent], groups, part)
    return totals


class Placing(NamedTuple):
    """How to put answers in the order of their rows, where most rows have exactly one."""

    sources: Array  # an answer for each row
    unanswered: Array  # the rows for which that is a lie
    others: Array  # the further answers
    their_rows: Array

    @classmethod
    def of(cls, rows: Array, length: int) -> "Placing":
        sources, answers = np.full(length, -1), np.arange(len(rows))
        sources[rows] = answers
        unanswered = np.flatnonzero(sources < 0)
        others = answers[:0]
        if length - len(unanswered) < len(rows):
            others = np.flatnonzero(sources.take(rows, mode="wrap") != answers)
        return cls(sources, unanswered, others, rows.take(others))


def in_place(operation: Operation, state: State, placing: Placing) -> State:
    """What `by_group` gives, more quickly."""
    combine: np.ufunc = np.add
    dictionary, nothing = None, 0
    if operation in _EXTREMES:
        values, dictionary = _comparable(state[0])
        state, combine, nothing = {0: values}, _EXTREMES[operation], _nothing(operation, dictionary)
    elif len(placing.others):
        state = sums.with_room(state, len(placing.others) + 1)
    placed: State = {}
    for exponent, part in state.items():
        placed[exponent] = found = empty(placing.sources.shape, np.int64 if part.itemsize < 8 else part.dtype)
        if part.itemsize < 8:
            found[:] = part.take(placing.sources, mode="wrap")
        else:
            part.take(placing.sources, out=found, mode="wrap")
        found[placing.unanswered] = nothing
        combine.at(found, placing.their_rows, part.take(placing.others).astype(found.dtype))
    return placed if dictionary is None else _restored(placed[0], dictionary)


def over_selection(operation: Operation, added: Sequence[State], subtracted: Sequence[State]) -> State:
    if operation in _EXTREMES or operation == Operation.REPEATS:
        (only,) = added  # the planner allows these nothing else
        return only
    return sums.combined(added, subtracted)


def _comparable(column: Column) -> tuple[Array, pa.LargeBinaryArray | None]:
    """Byte strings as their ranks, with the strings that those stand for."""
    if isinstance(column, np.ndarray):
        return column, None
    if isinstance(column, pa.DictionaryArray):  # from over_slices, and so ranked already
        return numbers_of(column.indices), column.dictionary
    ranks, dictionary = ranked(pa.concat_arrays([column, binary_from([_BELOW, _ABOVE])]))
    return ranks[:-2], dictionary


def _restored(extremes: Array, dictionary: pa.LargeBinaryArray | None) -> State:
    return {0: extremes if dictionary is None else take(dictionary, extremes)}


def _nothing(operation: Operation, dictionary: pa.LargeBinaryArray | None) -> int:
    if dictionary is None:
        return _NOTHING[operation]
    return len(dictionary) - 1 if operation == Operation.MIN else 0


def _nothing_in_bytes(operation: Operation) -> bytes:
    return _ABOVE if operation == Operation.MIN else _BELOW


def _binary(value: bytes) -> pa.LargeBinaryScalar:
    return binary_from([value])[0]
