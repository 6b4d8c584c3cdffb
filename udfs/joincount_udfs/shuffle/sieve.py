"""A filter by the keys of a small table, so that the other table's unmatched rows are never sorted."""

from collections.abc import Iterable

import numpy as np

from joincount_udfs.encode.events import Events
from joincount_udfs.match import sorting
from joincount_udfs.shuffle.blocks import Block
from joincount_udfs.shuffle.packing import unpacked

_BITS = 20  # a table of this size stays in a core's cache
MAX_EVENTS = 1 << (_BITS - 3)  # with more, too many strangers would pass


class Sieve:
    """Made from every event of the small table, not from a sample. It may pass too much, never too little."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.is_open = np.zeros(1 << _BITS, bool)
        for block in blocks:
            self.is_open[sorting.hash_keys(unpacked(block.events).keys) >> (31 - _BITS)] = True

    def sift(self, events: Events) -> Events:
        passes = self.is_open.take(sorting.hash_keys(events.keys) >> (31 - _BITS), mode="wrap")
        return events.take(np.flatnonzero(passes))
