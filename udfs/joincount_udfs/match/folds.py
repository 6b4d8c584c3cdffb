"""Counts, sums and extremes: of each row of t2 on its own, of slices of such rows, and of groups."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.decoding import to_doubles
from joincount_udfs.encode.keys import Groups
from joincount_udfs.loops import folding
from joincount_udfs.match import sums
from joincount_udfs.match.slices import Slices
from joincount_udfs.match.sorting import ranked
from joincount_udfs.model.arrays import (
    INT64_MAX,
    INT64_MIN,
    Array,
    Column,
    as_int64,
    binary_from,
    empty,
    numbers_of,
    parts_of,
    pc,
    to_arrow,
)
from joincount_udfs.model.columns import spelled_out, take
from joincount_udfs.model.plan import T2, Operation, Plan, Quantity
from joincount_udfs.model.rows import Rows, State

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
    if isinstance(values, np.ndarray):
        values = as_int64(values)
        return {0: np.where(excluded, _NOTHING[operation], values) if excluded.any() else values}
    marked = pc.binary_join_element_wise(_binary(_REAL), values, _binary(b""))
    return {0: pc.if_else(to_arrow(excluded), _binary(_nothing_in_bytes(operation)), marked)}


def of_nothing(plan: Plan, quantity: Quantity, length: int) -> State:
    """The quantity for rows of t1 that have no match."""
    if quantity.operation not in _NOTHING or quantity.input is None:
        return {}
    term = plan.sides[T2].inputs[quantity.input].term
    if term and not term.domain.is_word:
        return {0: pa.repeat(_binary(_nothing_in_bytes(quantity.operation)), length)}
    return {0: np.full(length, _NOTHING[quantity.operation])}


def extreme_values(state: State, places: Array) -> Column:
    """As they were encoded, for the rows at `places`, which have one."""
    column = spelled_out(take(state[0], places))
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
    return {0: as_int64(values)}


def over_slices(operation: Operation, state: State, wanted: Sequence[Slices]) -> list[State]:
    """For several windows at once, since they share the preparation."""
    longest = max(int((stops - starts).max(initial=1)) for starts, stops in wanted)
    if operation in _NOTHING:
        values, dictionary = _comparable(state[0])
        # The least of some values is the greatest of their complements.
        found = _greatest(~values if operation == Operation.MIN else values, wanted, longest)
        if operation == Operation.MIN:
            found = [np.invert(column, out=column) for column in found]
        return [_restored(column, dictionary) for column in found]
    results: list[State] = [{} for _ in wanted]
    for name, part in sums.with_room(state, longest).items():
        before = sums.before_each(part)
        for result, slices in zip(results, wanted, strict=True):
            result[name] = np.empty(len(slices.starts), np.int64)
            folding.differences(before, *slices, result[name])
    return results


def _greatest(values: Array, wanted: Sequence[Slices], longest: int) -> list[Array]:
    runs = _runs(values, min(longest, 1 << folding.RUN_BITS))
    blocks = _runs(runs[-1, :: 1 << folding.RUN_BITS], max(longest >> folding.RUN_BITS, 1))
    results = [np.empty(len(slices.starts), np.int64) for slices in wanted]
    for slices, result in zip(wanted, results, strict=True):
        folding.greatest(runs, blocks, *slices, result)
    return results


def _runs(values: Array, longest: int) -> Array:
    """At [k, n], the greatest of the 2**k values from n on; or anything, where there are not so many."""
    runs = np.empty((longest.bit_length(), len(values) + 1), np.int64)
    runs[0, :-1] = values
    for level in range(len(runs) - 1):
        step = 1 << level
        np.maximum(runs[level, :-step], runs[level, step:], out=runs[level + 1, :-step])
    return runs


def by_group(operation: Operation, state: State, groups: Groups, most_rows: int) -> State:
    """No group has more than `most_rows`."""
    if operation in _NOTHING:
        values, dictionary = _comparable(state[0])
        extremes = _filled(groups.size, _NOTHING[operation])
        folding.pick_by_group(groups.ids, values, operation == Operation.MIN, extremes)
        return _restored(extremes, dictionary)
    totals: State = {}
    widened = {name: as_int64(part) for name, part in state.items()}
    for name, part in sums.with_room(widened, most_rows).items():
        totals[name] = _filled(groups.size, 0)
        folding.add_by_group(groups.ids, part, totals[name])
    return totals


def without_beaten_text(plan: Plan, states: Sequence[State], groups: Groups) -> tuple[State, ...]:
    """One row of each group keeps its extreme, since many rows may have the same long one."""
    kept = list(states)
    for number, (fold, state) in enumerate(zip(plan.folds, states, strict=True)):
        if not isinstance(state.get(0, np.empty(0)), np.ndarray):
            operation, (ranks, dictionary) = fold.quantity.operation, _comparable(state[0])
            best = by_group(operation, {0: ranks}, groups, len(ranks))[0]
            keepers, places = np.zeros(groups.size, np.intp), np.flatnonzero(ranks == best.take(groups.ids))
            keepers[groups.ids.take(places)] = places
            ranks = np.full(len(ranks), _NOTHING[operation])
            ranks[keepers] = best
            kept[number] = _restored(ranks, dictionary)
    return tuple(kept)


def _filled(length: int, value: int) -> Array:
    numbers = empty((length,), np.int64)
    numbers.fill(value)
    return numbers


def over_selection(operation: Operation, added: Sequence[State], subtracted: Sequence[State]) -> State:
    if operation in _NOTHING or operation == Operation.REPEATS:
        (only,) = added  # the planner allows these nothing else
        return only
    return sums.combined(added, subtracted)


def _comparable(column: Column) -> tuple[Array, pa.LargeBinaryArray | None]:
    """Byte strings as their ranks, with the strings that those stand for."""
    if isinstance(column, np.ndarray):
        return as_int64(column), None
    if isinstance(column, pa.DictionaryArray):  # from `_restored`, and so ranked already
        return numbers_of(column.indices), column.dictionary
    ranks, dictionary = ranked(pa.concat_arrays([column, binary_from([_BELOW, _ABOVE])]))
    return ranks[:-2], dictionary


def _restored(extremes: Array, dictionary: pa.LargeBinaryArray | None) -> State:
    """Byte strings stay in their dictionary, since many rows may have the same long one."""
    if dictionary is None:
        return {0: extremes}
    ranks = to_arrow(extremes.clip(0, len(dictionary) - 1))  # its ends stand for nothing
    return {0: pa.DictionaryArray.from_arrays(ranks, dictionary, safe=False)}


def _nothing_in_bytes(operation: Operation) -> bytes:
    return _ABOVE if operation == Operation.MIN else _BELOW


def _binary(value: bytes) -> pa.LargeBinaryScalar:
    return binary_from([value])[0]
