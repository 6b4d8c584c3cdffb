"""One column of a batch, nulls and all, as a term or a filter sees it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.open_ends import with_ends
from joincount_udfs.encode.values import encode, passes
from joincount_udfs.model.arrays import Array, Column, flags_of, pc, present, to_arrow
from joincount_udfs.model.columns import take
from joincount_udfs.model.datatypes import Filter, Nulls, Term
from joincount_udfs.read.reader import Batch


def all_of(tests: Iterable[Array | None]) -> Array | None:
    """Here and below, None in place of flags means every row."""
    flags = [test for test in tests if test is not None]
    return np.logical_and.reduce(flags) if flags else None


def filled(batch: Batch, names: Iterable[str]) -> Array | None:
    return all_of(present(batch.columns[name]) for name in names if batch.columns[name].null_count)


def passing(batch: Batch, filters: Sequence[Filter]) -> Array | None:
    tests = [passes(encoded(batch, restriction.term), restriction) for restriction in filters]
    return all_of([*tests, filled(batch, (restriction.term.column for restriction in filters))])


def encoded(batch: Batch, term: Term) -> Column:
    """Where a row has a null its value is arbitrary, unless the term gives nulls a meaning."""
    column = batch.columns[term.column]
    if term.nulls == Nulls.FLAG:
        return present(column).astype(np.int32)
    values = _with_stand_ins(column, term)
    if term.domain.has_ends:
        is_open = flags_of(batch.columns[term.end.open_when]) if term.end and term.end.open_when else None
        return with_ends(values, term, ~present(column) if column.null_count else None, is_open)
    if term.nulls == Nulls.ALIKE and column.null_count:
        if isinstance(values, np.ndarray):
            return np.where(present(column), values, 0)
        return pc.if_else(column.is_valid(), values, pa.scalar(b"", values.type))
    return values


def _with_stand_ins(column: pa.Array, term: Term) -> Column:
    if not column.null_count:
        return encode(column, term)
    if column.null_count == len(column):
        if term.domain.is_word:
            return np.zeros(len(column), np.int64)
        return pa.repeat(pa.scalar(bytes(32), pa.large_binary()), len(column))  # as long as a wide number
    # A null takes the value of a row near it, which keeps the range of the values as narrow as it is.
    is_present = present(column)
    values = encode(column.take(to_arrow(np.flatnonzero(is_present))), term)
    return take(values, np.maximum(np.cumsum(is_present) - 1, 0))
