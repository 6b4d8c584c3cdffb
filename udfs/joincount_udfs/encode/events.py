"""Rows as events: a key, a value and a tag that gives the event's table, sign and place among ties."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.values import encode
from joincount_udfs.model import arrays
from joincount_udfs.model.arrays import INT64_MIN, Array, Column, compare, present, shortened, take, to_arrow
from joincount_udfs.model.datatypes import Term
from joincount_udfs.model.plan import Plan, Side
from joincount_udfs.read.reader import Batch
from joincount_udfs.read.typed import plain


class Events(NamedTuple):
    keys: tuple[Column, ...]
    values: Column
    tags: Array
    rows: Array | None = None  # row numbers, for per-key and per-row answers
    hashes: Array | None = None  # the leads, unless the key is its own

    @property
    def length(self) -> int:
        return len(self.tags)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*self.keys, *self[1:]) if column is not None)

    @property
    def leads(self) -> Array:
        if self.hashes is not None:
            return self.hashes
        return self.keys[0] if self.keys else np.zeros(self.length, np.int32)

    def map(self, change: Callable[[Column], Column]) -> "Events":
        others: list[Any] = [None if column is None else change(column) for column in self[1:]]
        return Events(tuple(map(change, self.keys)), *others)

    def take(self, places: Array) -> "Events":
        return self.map(lambda column: take(column, places))

    def slice(self, start: int, stop: int) -> "Events":
        return self.map(lambda column: column[start:stop])


def concatenate(parts: Sequence[Events]) -> Events:
    keys, *others = zip(*parts, strict=True)
    joined: list[Any] = [None if columns[0] is None else arrays.concatenate(columns) for columns in others]
    return Events(tuple(map(arrays.concatenate, zip(*keys, strict=True))), *joined)


class Rows(NamedTuple):
    """The rows of a batch that can match, encoded."""

    keys: tuple[Column, ...]
    values: tuple[Column, ...]
    places: Array | None  # in the batch; None when no row is left out
    length: int
    skipped: int  # for nulls


def encode_rows(batch: Batch, side: Side) -> Rows:
    places = filled_places(batch, list(batch.columns))
    length = batch.rows if places is None else len(places)
    skipped = batch.rows - length
    keys, values = (encode_terms(batch, terms, places) for terms in (side.keys, side.values))
    tests = [compare(values[0], side.nonempty, values[1])] if side.nonempty else []
    for term, operator, constant in side.filters:
        (column,) = encode_terms(batch, [term], places)
        tests.append(compare(column, operator, encode(plain(constant.column(0)), term._replace(offset=None))))
    if tests and not (passes := np.all(tests, axis=0)).all():
        kept = np.flatnonzero(passes)
        keys, values = (tuple(take(column, kept) for column in columns) for columns in (keys, values))
        places, length = kept if places is None else places[kept], len(kept)
    return Rows(keys, values, places, length, skipped)


def filled_places(batch: Batch, names: Sequence[str]) -> Array | None:
    flags = [present(batch.columns[name]) for name in names if batch.columns[name].null_count]
    return np.flatnonzero(np.all(flags, axis=0)) if flags else None


def encode_terms(batch: Batch, terms: Sequence[Term], places: Array | None) -> tuple[Column, ...]:
    columns = (batch.columns[term.column] for term in terms)
    if places is not None:
        columns = (column.take(to_arrow(places)) for column in columns)
    return tuple(map(encode, columns, terms))


def events_of(batch: Batch, rows: Rows, plan: Plan, table: int, first_row: int) -> list[Events]:
    side, numbers = plan.sides[table], None
    if plan.per:
        numbers = (np.arange(batch.rows) if rows.places is None else rows.places) + first_row
    keys, events = tuple(map(shortened, rows.keys)), []
    for end in side.ends:
        values = _lowest(side, rows.length) if end.value is None else rows.values[end.value]
        tags = np.full(rows.length, end.tag, np.uint8)
        events.append(Events(keys, ~values if plan.descending else values, tags, numbers))
    if plan.per == "key" and table == 0 and rows.places is not None:
        keyed = filled_places(batch, [key.column for key in side.keys])
        idle = np.setdiff1d(
            np.arange(batch.rows) if keyed is None else keyed, rows.places, assume_unique=True
        )
        # Any value will do, and one of the others keeps the range of values narrow.
        values = take(events[0].values, np.zeros_like(idle)) if rows.length else _lowest(side, len(idle))
        tags = np.full(len(idle), len(plan.asks) - 1, np.uint8)
        events.append(
            Events(
                tuple(map(shortened, encode_terms(batch, side.keys, idle))), values, tags, idle + first_row
            )
        )
    return [part for part in events if part.length]


def _lowest(side: Side, length: int) -> Column:
    if not side.values:
        return np.zeros(length, np.int32)
    if side.values[0].domain.is_word:
        return np.full(length, INT64_MIN)
    return pa.repeat(pa.scalar(b"", pa.large_binary()), length)
