"""A small sample of each table, as events, and the estimates that follow from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.events import Events, concatenate
from joincount_udfs.match.sorting import dense_ids
from joincount_udfs.model.arrays import Array, Column, take
from joincount_udfs.model.plan import Cuts, Plan
from joincount_udfs.model.report import TableReport
from joincount_udfs.shuffle.cuts import choose_cuts, with_leads
from joincount_udfs.shuffle.packing import pack


class TableSample(NamedTuple):
    events: list[Events]
    report: TableReport
    rows: float  # of the whole table

    @property
    def weight(self) -> float:
        """The rows that one sampled row stands for."""
        return max(self.rows / max(self.report.rows, 1), 1.0)


class KeyCounts(NamedTuple):
    firsts: Array  # an event with each distinct key
    counts: list[Array]  # the sampled rows of each table that have it


class Sample:
    def __init__(self, tables: Sequence[TableSample], plan: Plan) -> None:
        self.tables, self.plan = tables, plan
        parts = [part for table in tables for part in table.events]
        self.events = concatenate(parts) if parts else Events((), np.empty(0, int), np.empty(0, np.uint8))
        self.lengths = [sum(part.length for part in table.events) for table in tables]
        if plan.hashed and parts:
            self.events = with_leads(self.events, ())

    @property
    def event_count(self) -> float:
        return sum(length * table.weight for length, table in zip(self.lengths, self.tables, strict=True))

    @cached_property
    def packs(self) -> bool:
        if not self.plan.may_pack or not self.events.length:
            return False
        return pack([self.events], [self.events.leads], self.plan.tag_bits) is not None

    @property
    def event_bytes(self) -> float:
        return 8 if self.packs else self.events.nbytes / max(self.events.length, 1)

    def cuts(self, partitions: int) -> Cuts | None:
        return choose_cuts(
            self.events, np.repeat([table.weight for table in self.tables], self.lengths), partitions
        )

    @cached_property
    def _keys(self) -> KeyCounts:
        ids = dense_ids(self.events.keys, self.events.length)
        _, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
        tags = [side.ends[0].tag if side.ends else -1 for side in self.plan.sides]
        return KeyCounts(
            firsts, [np.bincount(numbers[self.events.tags == tag], minlength=len(firsts)) for tag in tags]
        )

    def distinct_keys(self, table: int) -> float:
        """Chao and Lin's estimate: the keys seen once and twice tell how many were not seen."""
        counts, weight = self._keys.counts[table], self.tables[table].weight
        seen, once, twice = (np.count_nonzero(test) for test in (counts > 0, counts == 1, counts == 2))
        return float(seen + (once**2 / (2 * twice + once / (weight - 1)) if once and weight > 1 else 0))

    def largest_key_rows(self, table: int) -> float:
        most, weight = int(self._keys.counts[table].max(initial=0)), self.tables[table].weight
        # A key seen a few times may just have been lucky.
        return (
            most * weight
            if most > 8 or weight == 1
            else self.tables[table].rows / max(self.distinct_keys(table), 1)
        )

    def pairs(self) -> tuple[float, float]:
        """Pairs with equal keys, which a hash join would visit: in all, and for the key with the most."""
        products = self._keys.counts[0] * self._keys.counts[1]
        weight = self.tables[0].weight * self.tables[1].weight
        most = int(products.max(initial=0))
        return float(products.sum()) * weight, most * weight if most > 8 or weight == 1 else 0.0

    def keys_with_more_rows(self, rows: float) -> tuple[Column, ...]:
        sizes = [counts * table.weight for counts, table in zip(self._keys.counts, self.tables, strict=True)]
        hot = self._keys.firsts[np.maximum(*sizes) > rows]
        return tuple(take(key, hot) for key in self.events.keys) if len(hot) else ()
