"""A small sample of each table, as encoded rows, and the estimates that follow from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.keys import number_keys
from joincount_udfs.match import folds
from joincount_udfs.model.arrays import Array, Column
from joincount_udfs.model.columns import concatenate, take
from joincount_udfs.model.plan import T1, T2, Cuts, Packing, Plan
from joincount_udfs.model.report import TableReport
from joincount_udfs.model.rows import Rows
from joincount_udfs.shuffle.blocks import Role
from joincount_udfs.shuffle.cuts import Sampled, choose_cuts, choose_packed_cuts
from joincount_udfs.shuffle.packing import choose_packing

_BY_LUCK = 8  # a key that the sample has no more often than this may be no larger than the others


class TableSample(NamedTuple):
    encoded: Rows | None  # the sampled rows that can match, if there are any
    report: TableReport
    rows: float  # of the whole table

    @property
    def weight(self) -> float:
        """The rows that one sampled row stands for."""
        return max(self.rows / max(self.report.rows, 1), 1.0)


class KeyCounts(NamedTuple):
    keys: tuple[Column, ...]  # each distinct key once
    counts: tuple[Array, ...]  # the sampled rows of each table that have it


class Sample:
    def __init__(self, tables: Sequence[TableSample], plan: Plan) -> None:
        self.tables, self.plan = tables, plan
        self.parts = [
            Sampled(role, table.encoded, table.weight)
            for role, table in zip((Role.T1, Role.T2), tables, strict=True)
            if table.encoded
        ]

    @property
    def routed_rows(self) -> float:
        return sum(part.rows.length * part.weight for part in self.parts)

    @cached_property
    def packing(self) -> Packing | None:
        if not (self.parts and self.plan.may_pack):
            return None
        return choose_packing({part.role: part.rows for part in self.parts}, self.plan)

    @property
    def row_bytes(self) -> float:
        """Of a row on its way to its partition."""
        if self.packing or not self.parts:
            return 8
        return sum(part.rows.nbytes * part.weight for part in self.parts) / self.routed_rows

    @property
    def sum_parts(self) -> tuple[int, ...]:
        t2 = self.tables[T2].encoded
        summed = [fold.quantity for fold in self.plan.folds if fold.quantity.of_doubles]
        parts = {quantity: len(folds.of_rows(quantity, t2)) if t2 else 0 for quantity in set(summed)}
        return tuple(map(parts.__getitem__, summed))

    @property
    def t1_share(self) -> float:
        """Of the routed rows."""
        return sum(p.rows.length * p.weight for p in self.parts if p.role == Role.T1) / max(
            self.routed_rows, 1
        )

    def cuts(self, partitions: int, hot_rows: float) -> Cuts:
        if self.packing:
            return choose_packed_cuts(self.parts, self.plan, self.packing, partitions)
        return choose_cuts(self.parts, self.plan, partitions, hot_rows)

    @cached_property
    def _keys(self) -> KeyCounts:
        tables = [self._first_layer(table.encoded) if table.encoded else None for table in self.tables]
        keys = [concatenate(parts) for parts in zip(*(rows.keys for rows in tables if rows), strict=True)]
        lengths = [rows.length if rows else 0 for rows in tables]
        ids, size = number_keys(keys, sum(lengths))
        members = np.empty(size, np.intp)
        members[ids] = np.arange(len(ids))
        counts = (np.bincount(its_ids, minlength=size) for its_ids in np.split(ids, [lengths[T1]]))
        return KeyCounts(tuple(take(key, members) for key in keys), tuple(counts))

    def _first_layer(self, rows: Rows) -> Rows:
        """Beside a <>, each row is there twice."""
        return rows.take(np.flatnonzero(rows.keys[-1] == 0)) if self.plan.sides[T1].unequal else rows

    def distinct_keys(self, table: int) -> float:
        """Chao and Lin's lower bound: the keys seen once and twice tell how many were not seen.

        It is close where the keys are of one size, and too low where many are rare.
        """
        counts, weight = self._keys.counts[table], self.tables[table].weight
        seen, once, twice = (np.count_nonzero(test) for test in (counts > 0, counts == 1, counts == 2))
        unseen = once**2 / (2 * twice + once / (weight - 1)) if once and weight > 1 else 0
        return float(seen + unseen)

    def largest_key_rows(self, table: int) -> float:
        most, weight = int(self._keys.counts[table].max(initial=0)), self.tables[table].weight
        if most > _BY_LUCK or weight == 1:
            return most * weight
        return self.tables[table].rows / max(self.distinct_keys(table), 1)

    def pairs(self) -> tuple[float, float]:
        """Pairs with equal keys, which a hash join would visit: in all, and for the key with the most."""
        products = self._keys.counts[T1] * self._keys.counts[T2]
        weight = self.tables[T1].weight * self.tables[T2].weight
        most = int(products.max(initial=0))
        return float(products.sum()) * weight, most * weight if most > _BY_LUCK or weight == 1 else 0.0

    def key_rows(self) -> list[Array]:
        """For each table, about how many of its rows have each key of the sample."""
        return [counts * table.weight for counts, table in zip(self._keys.counts, self.tables, strict=True)]

    def keys_with_more_rows(self, rows: float) -> tuple[Column, ...]:
        hot = np.flatnonzero(np.maximum(*self.key_rows()) > rows)
        return tuple(take(key, hot) for key in self._keys.keys) if len(hot) else ()
