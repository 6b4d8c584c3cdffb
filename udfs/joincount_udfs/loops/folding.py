"""Sums and extremes of slices, of boxes and of groups. Sums may wrap round on the way to a result."""

import cython
from cython.cimports.libc.stdint import INT64_MIN
from cython.cimports.libc.string import memcpy

Size = cython.typedef(cython.Py_ssize_t)
Integer = cython.typedef(cython.longlong)
Integers = cython.typedef(cython.const[cython.longlong][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
Places = cython.typedef(cython.const[cython.int][::1])
PlacesOut = cython.typedef(cython.int[::1])
Table = cython.typedef(cython.const[cython.longlong][:, ::1])
RUN_BITS = 4  # of the longest run that starts at every row; see `greatest`


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def floor_log2(number: cython.int) -> Size:
    """Read off a double's exponent. That of 0 is 0."""
    double: cython.double = number | 1
    bits: Integer = 0
    memcpy(cython.address(bits), cython.address(double), 8)
    return (bits >> 52) - 1023


def add_up(values: Integers, before: IntegersOut) -> None:
    """before[n] = sum(values[:n])."""
    assert len(before) == len(values) + 1
    total: Integer = 0
    row: Size
    with cython.nogil:
        for row in range(values.shape[0]):
            before[row] = total
            total += values[row]
        before[values.shape[0]] = total


def differences(before: Integers, starts: Places, stops: Places, sums: IntegersOut) -> None:
    assert len(starts) == len(stops) == len(sums)
    row: Size
    with cython.nogil:
        for row in range(sums.shape[0]):
            sums[row] = before[stops[row]] - before[starts[row]]


def greatest(runs: Table, blocks: Table, starts: Places, stops: Places, found: IntegersOut) -> None:
    """The greatest value of each slice, or the least int64 if it is empty.

    runs[k, n] is the greatest of the 2**k values from n on, and a slice has one such run at each end. What a
    long slice has between them is two such runs of `blocks`, each of which stands for 2**RUN_BITS values.
    """
    assert len(starts) == len(stops) == len(found)
    bits: Size = RUN_BITS
    row: Size
    with cython.nogil:
        for row in range(found.shape[0]):
            start: cython.int = starts[row]
            stop: cython.int = stops[row]
            level: Size = min(floor_log2(stop - start), bits)
            top: Integer = max(runs[level, start], runs[level, max(stop - (1 << level), 0)])
            if stop - start >= 2 << bits:
                start, stop = (start >> bits) + 1, stop >> bits
                level = floor_log2(stop - start)
                top = max(top, max(blocks[level, start], blocks[level, stop - (1 << level)]))
            found[row] = top if stops[row] > starts[row] else INT64_MIN


def add_by_group(groups: Places, values: Integers, totals: IntegersOut) -> None:
    assert len(groups) == len(values)
    row: Size
    with cython.nogil:
        for row in range(groups.shape[0]):
            totals[groups[row]] += values[row]


def pick_by_group(groups: Places, values: Integers, is_least: cython.bint, picked: IntegersOut) -> None:
    assert len(groups) == len(values)
    row: Size
    with cython.nogil:
        for row in range(groups.shape[0]):
            so_far: Integer = picked[groups[row]]
            picked[groups[row]] = min(so_far, values[row]) if is_least else max(so_far, values[row])


def link(groups: Places, heads: PlacesOut, previous: PlacesOut) -> None:
    """Chain each row to the one before it in its group. `heads` comes as -1s, and ends as the last rows."""
    assert len(groups) == len(previous)
    row: Size
    with cython.nogil:
        for row in range(groups.shape[0]):
            previous[row], heads[groups[row]] = heads[groups[row]], row


def reach(places: Places, reaches: PlacesOut) -> None:
    """reaches[n] = max(places[:n]) + 1, or 0."""
    assert len(reaches) == len(places) + 1
    furthest: cython.int = 0
    row: Size
    with cython.nogil:
        for row in range(places.shape[0]):
            reaches[row] = furthest
            furthest = max(furthest, places[row] + 1)
        reaches[places.shape[0]] = furthest


def all_within(reaches: Places, lengths: Places, limits: Places) -> bool:
    """Whether reaches[lengths[row]] <= limits[row] for every row."""
    assert len(lengths) == len(limits)
    row: Size = 0
    with cython.nogil:
        while row < lengths.shape[0] and reaches[lengths[row]] <= limits[row]:
            row += 1
    return row == len(lengths)


def add_strips(
    ranks: Places,
    weights: Integers,
    key_starts: Places,
    heads: Places,
    previous: Places,
    lows: Places,
    highs: Places,
    tree: IntegersOut,
    totals: IntegersOut,
) -> None:
    """totals[q] = sum(weights[n] for the rows n < p of q's key if lows[q] <= ranks[n] < highs[q]).

    `link` has chained each question q to its p. A question's low and high lie within its key, as do the
    ranks of a key's rows unless they are below it. One sweep adds the rows to a Fenwick tree for each key,
    which comes as zeros like the totals, and answers each question as it passes p.
    """
    assert len(ranks) == len(weights) == len(tree) - 1 == len(heads) - 1 == key_starts[len(key_starts) - 1]
    assert len(previous) == len(lows) == len(highs) == len(totals)
    key: Size
    row: Size
    with cython.nogil:
        for key in range(key_starts.shape[0] - 1):
            start: Size = key_starts[key]
            size: Size = key_starts[key + 1] - start
            for row in range(start, start + size):
                node: Size = ranks[row] - start + 1
                while 0 < node <= size:
                    tree[start + node] += weights[row]
                    node += node & -node
                question: Size = heads[row + 1]
                while question >= 0:
                    low: Size = lows[question] - start
                    high: Size = highs[question] - start
                    total: Integer = 0
                    if low < size:  # or else it is of a later key, and asks about none of its rows
                        while high > low:
                            total += tree[start + high]
                            high &= high - 1
                        while low > high:
                            total -= tree[start + low]
                            low &= low - 1
                    totals[question] = total
                    question = previous[question]
