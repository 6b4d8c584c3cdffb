"""Times that stand for "always" and "never": Postgres's infinity, and the first and last days of SQL Server.

Infinity is held as a day far beyond all others, to which no offset is added. Nanoseconds reach only from 1677
to 2262, so there each of these times is held on a spare day at one end, and put back before it is compared.
"""

import numpy as np

from joincount_udfs.model.arrays import Array

_DAY = 86400


def _seconds(day: str) -> int:
    return int(np.datetime64(day, "s").astype(np.int64))


INFINITY = _seconds("20000-01-01")  # in seconds, and -INFINITY is its opposite
EARLIEST_NANOSECOND, LATEST_NANOSECOND = _seconds("1678-01-01"), _seconds("2262-01-01")
_SPARE_DAYS = {
    -INFINITY: EARLIEST_NANOSECOND - 2 * _DAY,
    _seconds("0001-01-01"): EARLIEST_NANOSECOND - _DAY,
    _seconds("9999-12-31"): LATEST_NANOSECOND,
    INFINITY: LATEST_NANOSECOND + _DAY,
}


def is_finite(seconds: Array) -> Array:
    """An expression may have moved infinity a little, and DuckDB's own is further off still."""
    finite: Array = np.abs(seconds) < INFINITY * 3 // 4
    return finite


def is_far(seconds: Array, scale: int) -> Array:
    is_infinite: Array = np.abs(seconds) == INFINITY
    return folded(seconds) != seconds if scale == 9 else is_infinite


def folded(seconds: Array) -> Array:
    """For nanoseconds."""
    return _moved(seconds, _SPARE_DAYS)


def unfolded(seconds: Array) -> Array:
    return _moved(seconds, {spare: day for day, spare in _SPARE_DAYS.items()})


def _moved(seconds: Array, days: dict[int, int]) -> Array:
    moved = seconds.copy()
    for day, target in days.items():
        moved[(seconds >= day) & (seconds < day + _DAY)] += target - day
    return moved
