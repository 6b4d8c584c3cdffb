"""What can be done to any column, whether it is numbers or byte strings."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, Column, flags_of, numbers_of, parts_of, pc, to_arrow

Columns: TypeAlias = dict[str, Column]  # of one length, by name

_COMPARISONS = {
    "=": "equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def take(column: Column, places: Array) -> Column:
    if isinstance(column, np.ndarray):
        return column.take(places, 0, mode="wrap")  # the places are in range, and this mode is the quickest
    return pc.take(column, to_arrow(places), boundscheck=False)


def concatenate(columns: Sequence[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    return pa.concat_arrays(list(map(spelled_out, columns)))


def concatenate_columns(parts: Sequence[Columns]) -> Columns:
    """A column of numbers that some parts lack is zero there."""
    examples = {name: column for part in parts for name, column in part.items()}

    def column_of(part: Columns, name: str) -> Column:
        if name in part:
            return part[name]
        return np.zeros((length_of(part), *examples[name].shape[1:]), examples[name].dtype)

    return {name: concatenate([column_of(part, name) for part in parts]) for name in examples}


def length_of(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def spelled_out(column: Column) -> Column:
    """Extremes of text stay in a dictionary for a while, since many rows may have the same long one."""
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def text_bytes(columns: Columns) -> Array:
    """Of each row, once it is spelled out."""
    total = np.zeros(length_of(columns), np.int64)
    for column in columns.values():
        if isinstance(column, pa.DictionaryArray):
            total += np.diff(parts_of(column.dictionary)[0]).take(numbers_of(column.indices))
        elif not isinstance(column, np.ndarray):
            total += np.diff(parts_of(column)[0])
    return total


def runs_within(sizes: Array, most_bytes: float) -> Iterator[tuple[int, int]]:
    """Starts and stops. Each run of rows has at most so many bytes, or is one row."""
    totals, start = np.concatenate([[0], np.cumsum(sizes)]), 0
    while start < len(sizes):
        stop = max(int(totals.searchsorted(totals[start] + int(most_bytes), "right")) - 1, start + 1)
        yield start, stop
        start = stop


def compare(left: Column, operator: str, right: Column) -> Array:
    """Compare two columns row by row; `right` may also hold a single value."""
    if isinstance(left, np.ndarray):
        outcome: Array = getattr(np, _COMPARISONS[operator])(left, right)
        return outcome
    return flags_of(getattr(pc, _COMPARISONS[operator])(left, right[0] if len(right) == 1 else right))
