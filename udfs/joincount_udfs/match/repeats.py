"""Distinct values in slices: the rows of a slice, less those that repeat an earlier row of it."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.encode.keys import number_keys
from joincount_udfs.match.boxes import add_up_strips
from joincount_udfs.match.slices import Slices
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.plan import Quantity
from joincount_udfs.model.rows import Rows, State


def count_repeats(quantity: Quantity, t2: Rows, key_starts: Array, wanted: Sequence[Slices]) -> list[State]:
    """A repeat is before the end of its slice, and the last row before it with its value is in the slice."""
    assert quantity.input is not None
    values, excluded = t2.inputs[quantity.input], t2.excluded[quantity.input]
    groups = number_keys([values], t2.length)
    groups.ids[excluded] = groups.size
    _, previous = groups._replace(size=groups.size + 1).chained()
    previous[excluded] = -1
    slices = Slices(*map(np.concatenate, zip(*wanted, strict=True)))
    repeats = add_up_strips(previous, None, key_starts, slices.stops, slices)
    return [{0: counts} for counts in np.split(repeats, len(wanted))]
