"""How the bytes of a Parquet file's rows add up, so that a batch can be sized before Arrow reads it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from joincount_udfs.read.sizes import BATCH_ROWS

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData


class Stretch(NamedTuple):
    """Consecutive rows of about one width."""

    rows: int
    nbytes: float


def of_numbers(chunk: "ColumnChunkMetaData", rows: int, least: int) -> Stretch:
    """For values of one length, which take `least` bytes or more."""
    return Stretch(rows, max(chunk.total_uncompressed_size, least * chunk.num_values))


class Growth:
    """The bytes of the rows so far, in all columns together."""

    def __init__(self, columns: Sequence[Sequence[Stretch]], row_bytes: float, rows: int) -> None:
        """Each row also has `row_bytes` in other columns."""
        totals = [np.cumsum([(0, 0), *stretches], axis=0, dtype=float).T for stretches in columns]
        self.rows = np.sort(np.concatenate([[0, rows], *(ends for ends, _ in totals)]))
        self.nbytes = self.rows * max(row_bytes, 1)
        for ends, nbytes in totals:
            self.nbytes += np.interp(self.rows, ends, nbytes)

    def rows_in(self, nbytes: int, start: int) -> int:
        """How many rows from `start` on make a batch of this size."""
        before = np.interp(start, self.rows, self.nbytes)
        stop = np.interp(before + nbytes, self.nbytes, self.rows)
        return min(max(round(stop) - start, 1), BATCH_ROWS)
