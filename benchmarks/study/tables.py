"""Tables held in memory, and the sizes that cost models are made of."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


class Table(NamedTuple):
    """Two columns of whole numbers in 0..2**31 - 1, so that a row and a side flag fit in one int64."""

    a: Ints
    b: Ints

    def take(self, rows: Ints | NDArray[np.bool_] | slice) -> "Table":
        return Table(self.a[rows], self.b[rows])


def random_table(rng: np.random.Generator, rows: int, keys: int, values: int, zipf: float = 0) -> Table:
    weights = np.arange(1, keys + 1, dtype=float) ** -zipf
    return Table(rng.choice(keys, rows, p=weights / weights.sum()), rng.integers(values, size=rows))


def span(*columns: Ints) -> int:
    """The length of an array that every value of these columns can index."""
    return 1 + max(int(column.max(initial=0)) for column in columns)


def equal_pairs(left: Ints, right: Ints) -> int:
    size = span(left, right)
    return int(np.bincount(left, minlength=size) @ np.bincount(right, minlength=size))


def scaled(size: int, scale: float) -> int:
    return max(1, round(size * scale))
