"""`rolling` as a Query: a table against itself, with each measure once for each window."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal

from joincount.query.condition import Comparison, Condition, HasColumn, Operand
from joincount.query.formulas import Formulas
from joincount.query.query import Aggregate, Query
from joincount_udfs.model.datatypes import Offset, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2, Per

MAX_WINDOWS = 32
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_DAYS = {"w": 7, "d": 1}
_SECONDS = {"h": "3600", "ms": "1e-3", "m": "60", "s": "1", "us": "1e-6", "ns": "1e-9"}
_PART = rf"(\d{{1,15}})({'|'.join([*_MONTHS, *_DAYS, *_SECONDS])})"
_FORMS = "write 90s, 15m, 1h30m, 7d, 2w, 1mo or 1y, in small letters, or a number above zero for numbers"


def rolling_query(
    by: Sequence[str],
    now: Operand,
    then: Operand,
    windows: Mapping[str, str],
    closed: str,
    select: str | None,
    has_column: HasColumn,
    formulas: Formulas,
) -> Query:
    """`now` and `then` are the time in t1 and in t2. `windows` gives each one's length by its name."""
    if len(windows) > MAX_WINDOWS:
        raise InputError(f"--windows has {len(windows)} windows; the limit is {MAX_WINDOWS}")
    keys = tuple(
        Comparison(Operand(T1, name), "=", Operand(T2, name)) for name in dict.fromkeys(map(caseless, by))
    )
    until = Comparison(now, ">=" if closed in ("right", "both") else ">", then)
    text = " and ".join(
        f"t1.{one.left.column} {one.operator} t2.{one.right.column}" for one in (*keys, until)
    )
    condition = Condition(f"{text}, within {', '.join(windows.values())}", keys, (until,))
    measures: Sequence[Aggregate] = [Aggregate("n", "count")]
    if select is not None:
        from joincount.query.measures import parse_select

        measures = parse_select(select, condition, Per.ROW, has_column, formulas)
    aggregates = []
    for name, length in windows.items():
        since = Comparison(
            now._replace(offset=_back_by(length)), "<=" if closed in ("left", "both") else "<", then
        )
        aggregates += [one._replace(name=f"{one.name}_{name}", range=(*one.range, since)) for one in measures]
    twice, times = Counter(caseless(aggregate.name) for aggregate in aggregates).most_common(1)[0]
    if times > 1:
        raise InputError(
            f"two columns of the answer would be named {quoted(twice)}; rename a measure or a window"
        )
    return Query(condition, formulas, Per.ROW, tuple(aggregates), is_rolling=True)


def _back_by(length: str) -> Offset:
    """As in Polars, days and longer units follow the calendar, and hours and shorter ones the clock."""
    if number := re.fullmatch(r"((?:\d{1,38}(?:\.\d{1,38})?|\.\d{1,38})(?:[eE][-+]?[0-3]?\d)?)i?", length):
        if Decimal(number[1]):
            return Offset(f"-{Decimal(number[1]):f}")
    elif re.fullmatch(f"(?:{_PART})+", length):
        parts = [(int(amount), unit) for amount, unit in re.findall(_PART, length)]
        months = sum(amount * _MONTHS.get(unit, 0) for amount, unit in parts)
        days = sum(amount * _DAYS.get(unit, 0) for amount, unit in parts)
        seconds = sum((amount * Decimal(_SECONDS.get(unit, 0)) for amount, unit in parts), Decimal(0))
        if (months or days or seconds) and months <= 12_000_000:
            amount = format((0 - days * 86400 - seconds).normalize(), "f")
            return Offset(
                amount, -months, interval=True, days=-days, has_clock=bool(seconds), has_fixed_hours=True
            )
    raise InputError(f"--windows: {quoted(length)} is not a window's length; {_FORMS}")
