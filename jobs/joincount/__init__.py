"""Exact counts, sums and other measures of joins on equal keys and a range, without building the pairs."""

from joincount.api import aggregate, count, count_per_key, count_per_row, explain, rolling, sql, submit
from joincount_udfs.model.errors import CountTimeoutError, EngineError, InputError, JoinCountError

__version__ = "0.2.0"
__all__ = [
    "CountTimeoutError",
    "EngineError",
    "InputError",
    "JoinCountError",
    "aggregate",
    "count",
    "count_per_key",
    "count_per_row",
    "explain",
    "rolling",
    "sql",
    "submit",
]
