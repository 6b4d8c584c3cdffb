"""With t2 sorted by key and value, the matches of a row of t1 are one slice of it. This finds the ends."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from joincount_udfs.encode.keys import Groups
from joincount_udfs.loops import ordering
from joincount_udfs.match.sorting import as_integers, inverse, sort_rows
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.columns import take
from joincount_udfs.model.plan import Bound, Window
from joincount_udfs.model.rows import Rows

_STEPS_WORTH_A_SORT = 12  # of bisection, for each row of t1


class Slices(NamedTuple):
    starts: Array  # int32
    stops: Array  # never below the start


class Keyed(NamedTuple):
    """Rows whose keys have been numbered."""

    rows: Rows
    keys: Groups
    ascending: int | None = None  # if they are in order of key and of this value

    def take(self, places: Array) -> "Keyed":
        return Keyed(self.rows.take(places), self.keys._replace(ids=take(self.keys.ids, places)))

    def sorted_by(self, value: int) -> tuple["Keyed", Array]:
        """With the place that each row came from."""
        order, _ = sort_rows(self.keys, *as_integers([self.rows.values[value]]))
        return self.take(order.astype(np.intp))._replace(ascending=value), order


def is_worth_sorting(t1: Keyed, t2: Keyed, searches: int) -> bool:
    """Then t1's rows sweep, and need not bisect; where rows wait for the largest key among them."""
    some_keys = t1.keys.ids[:: t1.rows.length // 64 + 1]
    step = t2.rows.length // 4096 + 1
    rows_seen = np.bincount(t2.keys.ids[::step], minlength=t2.keys.size).take(some_keys)
    largest = max(
        (int(rows_seen.max()) - 4) * step, t2.rows.length // t2.keys.size
    )  # a few are there by chance
    return searches * largest.bit_length() > _STEPS_WORTH_A_SORT


class Order:
    """t2 in order of key and one value, in which the ends of some ranges on that value are looked up."""

    def __init__(self, t1: Keyed, t2: Keyed, ranges: Sequence[Window]) -> None:
        self.key_starts, self._t1, self._t2 = t2.keys.starts(), t1, t2
        self._found: dict[tuple[Bound, bool], Array] = {}
        self._rows: Array | None = None
        if (value := ranges[0].value) is None:
            return
        places = list(dict.fromkeys(bound.value for part in ranges for bound in part.bounds))
        values, *wanted = as_integers([t2.rows.values[value], *(t1.rows.values[place] for place in places)])
        if t2.ascending != value:
            self._rows, values = sort_rows(t2.keys, values)
        self._values = np.concatenate([values, np.zeros(ordering.SPARE_VALUES, np.int64)])
        self._wanted = dict(zip(places, wanted, strict=True))

    @property
    def rows(self) -> Array | None:
        """Those of t2, in this order; None if they are in it already."""
        if self._rows is None and self._t2.ascending is None:  # any order by key will do
            return inverse(self._t2.keys.places(self.key_starts))
        return self._rows

    def slices(self, part: Window) -> Slices:
        starts = [self._search(bound, after_equal=not bound.inclusive) for bound in part.lower]
        stops = [self._search(bound, after_equal=bound.inclusive) for bound in part.upper]
        start = latest(starts or [take(self.key_starts, self._t1.keys.ids)])
        stop = earliest(stops or [take(self.key_starts[1:], self._t1.keys.ids)])
        return Slices(start, np.maximum(start, stop) if starts and stops else stop)

    def _search(self, bound: Bound, after_equal: bool) -> Array:
        if (bound, after_equal) not in self._found:
            ids, wanted = self._t1.keys.ids, self._wanted[bound.value]
            found = self._found[bound, after_equal] = np.empty(len(ids), np.int32)
            search = ordering.sweep if bound.value == self._t1.ascending else ordering.bisect
            search(self._values, self.key_starts, ids, wanted, bound.shift, after_equal, found)
        return self._found[bound, after_equal]


def latest(places: Sequence[Array]) -> Array:
    return reduce(np.maximum, places)


def earliest(places: Sequence[Array]) -> Array:
    return reduce(np.minimum, places)
