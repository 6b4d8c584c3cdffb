"""The public functions.

A table is a path, a list of paths, or a Spark, pandas, Polars or Arrow table. The heavy modules are imported
on first use, so that `joincount --help` and `submit` return at once.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

from joincount_udfs.model.errors import InputError

if TYPE_CHECKING:
    from joincount.futures import CountFuture
    from joincount.results.explanation import Explanation
    from joincount.run import Run

Names: TypeAlias = str | Sequence[str]
Length: TypeAlias = str | int | float | timedelta
Windows: TypeAlias = Length | Sequence[Length] | Mapping[str, Length]
Closed: TypeAlias = Literal["right", "left", "both", "none"]
Form: TypeAlias = Literal["join", "rolling", "sql", "any"]


class Keywords(TypedDict, total=False):
    """The command's options. Those for reading CSV also exist for one table, as in `t1_delimiter`."""

    output: str | os.PathLike[str]
    engine: object
    address: str
    strategy: str
    hot_key_rows: int
    threads: int
    memory_limit: str | int
    scratch: str | os.PathLike[str]
    timeout: float
    stats: bool
    config: str | os.PathLike[str]
    delimiter: str
    header: bool
    skip_rows: int
    encoding: str
    null: Names
    type: Mapping[str, str]
    date_format: str
    decimal: str
    thousands: str


class AnyKeywords(Keywords, total=False):
    """Those of `aggregate` and `rolling` too."""

    select: Names
    per: Literal["key", "row"]
    by: Names
    time: str
    windows: Windows
    closed: Closed


def count(t1: object, t2: object, on: str | None = None, **options: Unpack[Keywords]) -> int:
    """`select count(*) from t1 join t2 on ...`; by default on `t1.a = t2.a and t1.b > t2.b`.

    joincount.count(orders, "clicks/*.csv", on="t1.user = t2.user and t2.ts < t1.ts")
    """
    return int(_counted(t1, t2, {**options, "on": on}, None))


def count_per_key(t1: object, t2: object, on: str | None = None, **options: Unpack[Keywords]) -> Any:
    """The key columns and `matches`, for every non-null key of t1, as a table of t1's kind.

    joincount.count_per_key(orders, clicks, on="t1.user = t2.user")
    """
    return _counted(t1, t2, {**options, "on": on}, "key")


def count_per_row(t1: object, t2: object, on: str | None = None, **options: Unpack[Keywords]) -> Any:
    """Every row of t1 and its `matches`, zeros kept, as a table of t1's kind.

    joincount.count_per_row(orders, clicks, on="t1.user = t2.user and t2.ts < t1.ts")
    """
    return _counted(t1, t2, {**options, "on": on}, "row")


def aggregate(
    t1: object,
    t2: object,
    select: Names,
    on: str | None = None,
    per: Literal["key", "row"] | None = None,
    by: Names | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """Measures over the matching rows of t2, as a table of t1's kind.

    It has one row; or one for each key or row of t1; or one for each group of t1's rows `by` some columns.

    joincount.aggregate(
        orders,
        clicks,
        "count(*) as clicks, max(t2.ts) filter (where t2.page = 'cart') as last_cart",
        on="t1.user = t2.user and t2.ts < t1.ts",
        per="row",
    )
    """
    if select is None:
        raise InputError("select is a list of measures, as in 'count(*) as n, sum(t2.x) as total'")
    return _guarded("join", t1, t2, {**options, "select": select, "on": on, "per": per, "by": by})


def rolling(
    table: object,
    by: Names | None = None,
    time: str | None = None,
    windows: Windows | None = None,
    closed: Closed | None = None,
    select: Names | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """The table's rows, each with measures over the rows of its `by` in windows that end at its `time`.

    Windows are spelled as in Polars. `closed` says which of their ends they include: by default the right.

    joincount.rolling(
        payments, by="card", time="ts", windows=["1h", "30d"], select="count(*) as n, sum(amount) as spent"
    )  # adds n_1h, spent_1h, n_30d and spent_30d
    """
    named = {"by": by, "time": time, "windows": windows, "closed": closed, "select": select}
    return _guarded("rolling", table, None, {**options, **named})


def sql(query: str, tables: Mapping[str, object] | None = None, **options: Unpack[Keywords]) -> Any:
    """A SELECT that joins two tables and measures the pairs, as a table of the first one's kind.

    joincount.sql(
        "select a.carrier, count(*) as n from flights a join flights b"
        " on a.origin = b.origin and b.time_hour < a.time_hour group by a.carrier",
        {"flights": "flights.parquet"},
    )
    """
    return _guarded("sql", query, {} if tables is None else tables, dict(options))


def explain(
    t1: object, t2: object = None, on: str | None = None, **options: Unpack[AnyKeywords]
) -> "Explanation":
    """How the tables would be read and matched, and why, from a sample of them.

    It takes the arguments of `count`, `aggregate`, `rolling` or `sql`, those after the tables by keyword.

    print(joincount.explain(orders, clicks, on="t1.user = t2.user"))
    """
    explanation: Explanation = _guarded("any", t1, t2, {**options, "on": on}, explains=True)
    return explanation


def submit(
    t1: object, t2: object = None, on: str | None = None, **options: Unpack[AnyKeywords]
) -> "CountFuture":
    """Start in the background, with the arguments that `explain` takes. Returns a future at once.

    future = joincount.submit(payments, by="card", time="ts", windows="1h", timeout=60)
    """
    from joincount.futures import CountFuture

    return CountFuture(lambda run: _answer("any", t1, t2, {**options, "on": on}, run))


def _counted(t1: object, t2: object, keywords: dict[str, object], per: str | None) -> Any:
    if keywords.get("per", per) != per:
        raise InputError("per= goes with submit; otherwise call count, count_per_key or count_per_row")
    if keywords.get("select") or keywords.get("by"):
        raise InputError("select= and by= go with aggregate")
    return _guarded("join", t1, t2, keywords, fixed={"per": per, "select": None, "by": ()})


def _guarded(
    form: Form,
    first: object,
    second: object,
    keywords: dict[str, object],
    explains: bool = False,
    fixed: Mapping[str, Any] | None = None,
) -> Any:
    from joincount.guard import Guard
    from joincount.run import Run

    guard = Guard()
    return guard.run(lambda: _answer(form, first, second, keywords, Run(guard), explains, fixed))


def _answer(
    form: Form,
    first: object,
    second: Any,
    keywords: dict[str, object],
    run: "Run",
    explains: bool = False,
    fixed: Mapping[str, Any] | None = None,
) -> object:
    """`fixed` are options that the function's name settles, whatever a config file says."""
    from joincount import driver, request
    from joincount.options import parse_options

    options = parse_options(keywords)._replace(**(fixed or {}))
    if form == "rolling":
        asked = request.rolling_request(first, options)
    else:
        make = {"join": request.join_request, "sql": request.sql_request, "any": request.any_request}[form]
        asked = make(first, second, options)
    return driver.explain(asked, options, run) if explains else driver.execute(asked, options, run).answer
