"""A lazy table or a stream as the planner sees it. Its source is drained once, into a spool."""

import math
from collections.abc import Collection, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from joincount.sources.batches import BatchSource
from joincount.sources.spool import PIECE_BYTES, Spool, with_used_values
from joincount.sources.tables import ArrowTable, Shard
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.datatypes import CsvOptions, caseless
from joincount_udfs.model.units import SpooledShard

_SHARD_BYTES = 4 * PIECE_BYTES  # the pieces at a shard's ends are read for its neighbours too


class SpooledTable(ArrowTable):
    spool: Spool  # once its columns are selected

    def __init__(self, number: int, source: BatchSource) -> None:
        super().__init__(number)
        self.source = source
        self.keeps_all_columns = False
        self._places: list[int] = []  # in the spool, of the columns that the query uses
        self._untyped: set[int] = set()  # among those
        self._costs = [0]  # of the rows before each piece, and then of all

    def has_column(self, name: str, options: CsvOptions) -> bool:
        return name in map(caseless, self.source.names())

    def select(self, needed: list[str]) -> None:
        self.source.require_comparable(needed)
        self._use(self.source.spooled(None if self.keeps_all_columns else needed), needed)
        if self.spool.is_on_disk:  # what the source worked in would otherwise count against the limit
            pa.default_memory_pool().release_unused()
            pa.system_memory_pool().release_unused()

    def select_for_both(self, second: Self, needed: list[str], needed_of_second: list[str]) -> None:
        of_both = list(dict.fromkeys(needed + needed_of_second))
        self.select(of_both)
        second._use(self.spool, of_both)

    def _use(self, spool: Spool, needed: list[str]) -> None:
        self.spool, self._samples = spool, {}
        self._places = self.source.places(spool.schema.names, needed)
        sizes = accumulate(spool.sizes(self._places), initial=0)
        self._costs = [nbytes + rows for nbytes, rows in zip(sizes, spool.starts, strict=True)]

    def forget_types_if_empty(self, columns: Collection[str]) -> None:
        """The rows may come from pandas, which makes a column without values one of floats."""
        self._untyped = set()
        for index, place in enumerate(self._places):
            field, has_no_values = (
                self.spool.schema.field(place),
                0 < self.spool.rows == self.spool.null_counts[place],
            )
            if caseless(field.name) in columns and field.type == pa.float64() and has_no_values:
                self._untyped.add(index)

    def _typed(self, table: pa.Table) -> pa.Table:
        for index in self._untyped:
            table = table.set_column(index, table.field(index).name, pa.nulls(table.num_rows))
        return table

    def _read(self, start: int, stop: int) -> pa.Table:
        return self._typed(self.spool.read(self._places, start, stop))

    @property
    def rows(self) -> int:
        return self.spool.rows

    def rows_at(self, positions: Array) -> pa.Table:
        if len(positions) in (0, self.rows):
            return self._read(0, len(positions))
        parts = self.source.host.run.checking(self.spool.rows_at(self._places, positions))
        return self._typed(pa.concat_tables([with_used_values(part, 0) for part in parts]))

    @property
    def cost(self) -> float:
        return float(self._costs[-1])

    def describe(self) -> str:
        return f"{self.source.kind}, kept {'in a scratch file' if self.spool.is_on_disk else 'in memory'}"

    def pieces(self, cost: float) -> Iterator[tuple[Shard, float]]:
        parts = math.ceil(self.cost / min(cost, _SHARD_BYTES))
        bounds = np.interp(np.linspace(0, self.cost, parts + 1), self._costs, self.spool.starts)
        for start, stop in pairwise(np.unique(bounds.round().astype(int)).tolist()):
            shard = SpooledShard(partial(self._read, start, stop), start)
            # Other engines' workers may not share this disk, so their rows travel with the task.
            yield shard if self.source.host.name == "local" else shard.loaded(), self.cost / parts
