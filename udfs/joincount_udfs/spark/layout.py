"""Where a task finds each table's columns in the batches that Spark hands it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import pc, to_arrow, whole
from joincount_udfs.read.sizes import BATCH_ROWS

IS_T2 = "is_t2"  # the last column, if there are two tables
_MOST_BYTES = 32 << 20


class Slots(NamedTuple):
    widths: list[int]  # of the batch's columns: one that is wider is an array, with so many slots
    slots: dict[int, dict[str, int]]  # of each table's columns

    def tables(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.Table]]:
        """With their numbers."""
        for rows in gathered(batches):
            slots = [
                slot for pair in zip(rows.columns, self.widths, strict=False) for slot in _slots_in(*pair)
            ]
            for number, places in self.slots.items():
                columns = {name: slots[place] for name, place in places.items()}
                table = pa.table(columns or {"#": pa.nulls(rows.num_rows)})
                if len(self.slots) > 1:
                    table = table.filter(rows[IS_T2] if number else pc.invert(rows[IS_T2]))
                if table.num_rows:
                    yield number, table


def _slots_in(column: pa.ChunkedArray, width: int) -> list[pa.ChunkedArray]:
    if width == 1:
        return [column]
    values = whole(pc.list_flatten(column))
    return [values.take(to_arrow(np.arange(slot, len(values), width))) for slot in range(width)]


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's batches are too small for NumPy to be quick on."""
    found, length, nbytes = [], 0, 0
    for batch in batches:
        found.append(batch)
        length, nbytes = length + batch.num_rows, nbytes + batch.get_total_buffer_size()
        if length > BATCH_ROWS - batch.num_rows or nbytes > _MOST_BYTES:
            yield pa.Table.from_batches(found)
            found, length, nbytes = [], 0, 0
    if length:
        yield pa.Table.from_batches(found)
