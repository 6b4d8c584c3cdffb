"""A filter by the keys of a small table, so that the other table's unmatched rows are never sent on."""

import numpy as np

from joincount_udfs.encode.keys import hash_keys, share_out
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.rows import Rows

_BITS = 19  # a table of this size stays in a core's cache
MAX_ROWS = 1 << (_BITS - 2)  # with more, too many strangers would pass


class Sieve:
    """Made from every row of the small table, not from a sample. It may pass too much, never too little."""

    def __init__(self) -> None:
        self._is_open = np.zeros(1 << _BITS, bool)

    def learn(self, rows: Rows) -> Rows:
        self._is_open[_holes(rows)] = True
        return rows

    def sift(self, rows: Rows) -> Rows:
        return rows.take(np.flatnonzero(self._is_open.take(_holes(rows), mode="wrap")))


def _holes(rows: Rows) -> Array:
    return share_out(hash_keys(rows.keys, seed=500), 1 << _BITS).ids  # not the seed that chooses partitions
