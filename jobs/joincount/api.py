"""The public functions.

The heavy modules are imported on first use, so that `joincount --help` and `submit` return at once.
"""

from __future__ import annotations  # so that help() shows the aliases by name

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

from joincount.options.keywords import AnyKeywords, Closed, Expression, Expressions, Keywords, Windows
from joincount_udfs.model.errors import InputError, JoinCountError

if TYPE_CHECKING:
    from joincount.results.explanation import Explanation
    from joincount.running.futures import CountFuture
    from joincount.running.run import Run

# Tables come from libraries that may not be installed, so no narrower type can name them all.
Table: TypeAlias = object
Form: TypeAlias = Literal["join", "rolling", "sql", "any"]


def count(t1: Table, t2: Table, on: Expressions | None = None, **options: Unpack[Keywords]) -> int:
    """Count the pairs of rows that match, as `select count(*) from t1 join t2 on ...` does.

    Args:
        t1, t2: The tables: paths, frames or any other kind that `help(joincount)` lists.
        on: The condition in SQL, or a list of conditions that must all hold. It calls the tables `t1`
            and `t2`. A name that both tables have stands for a key, and on Spark DataFrames a `Column`
            will do. The default is "t1.a = t2.a and t1.b > t2.b".
        **options: Such as `engine`, `timeout` or `t1_delimiter`; see `help(joincount)`.

    Returns:
        The exact number of pairs.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> clicks = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [1, 4, 7]})
        >>> joincount.count(orders, clicks, on="t1.user = t2.user and t2.day < t1.day")
        3
    """
    return int(_counted(t1, t2, {**options, "on": on}, None))


def count_per_key(t1: Table, t2: Table, on: Expressions | None = None, **options: Unpack[Keywords]) -> Any:
    """Count the matching pairs for each key of t1. The keys are what the condition tests for equality.

    Args:
        t1, t2: The tables: paths, frames or any other kind that `help(joincount)` lists.
        on: The condition, as for `count`. It must have an equality between the tables.
        **options: Such as `output`, `engine` or `t1_delimiter`; see `help(joincount)`.

    Returns:
        A table of t1's kind, with the key columns and `matches`. It has a row for every non-null key of
        t1, even one with no match. With `output`, the table is written and None is returned.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> clicks = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [1, 4, 7]})
        >>> joincount.count_per_key(orders, clicks, on=["t1.user = t2.user", "t2.day < t1.day"])
          user  matches
        0  ann        3
        1   bo        0
    """
    return _counted(t1, t2, {**options, "on": on}, "key")


def count_per_row(t1: Table, t2: Table, on: Expressions | None = None, **options: Unpack[Keywords]) -> Any:
    """For each row of t1, count the rows of t2 that match it.

    Args:
        t1, t2: The tables: paths, frames or any other kind that `help(joincount)` lists.
        on: The condition, as for `count`.
        **options: Such as `output`, `engine` or `t1_delimiter`; see `help(joincount)`.

    Returns:
        A table of t1's kind, with all of t1's rows and columns and one more column, `matches`. The rows
        keep their order, except in a Spark DataFrame. With `output`, the table is written and None is
        returned.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> clicks = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [1, 4, 7]})
        >>> joincount.count_per_row(orders, clicks, on="t1.user = t2.user and t2.day < t1.day")
          user  day  matches
        0  ann    3        1
        1  ann    9        2
        2   bo    5        0
    """
    return _counted(t1, t2, {**options, "on": on}, "row")


def aggregate(
    t1: Table,
    t2: Table,
    select: Expressions,
    on: Expressions | None = None,
    per: Literal["key", "row"] | None = None,
    by: Expressions | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """Compute counts, sums, means, minimums and maximums over the rows of t2 that match.

    Args:
        t1, t2: The tables: paths, frames or any other kind that `help(joincount)` lists.
        select: The measures in SQL, as one text or a list, such as "count(*) as n, sum(price) as spent".
            They are of t2's columns, and each may have a `filter (where ...)`.
        on: The condition, as for `count`.
        per: "key" to answer for each key of t1, or "row" for each of its rows.
        by: Columns or expressions of t1 to group by, instead of `per`.
        **options: Such as `output`, `engine` or `t1_delimiter`; see `help(joincount)`.

    Returns:
        A table of t1's kind, with a row for each key, row or group of t1 and a column for each measure.
        Without `per` or `by` it has one row. With `output`, the table is written and None is returned.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> clicks = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [1, 4, 7]})
        >>> earlier = "t1.user = t2.user and t2.day < t1.day"
        >>> joincount.aggregate(orders, clicks, "count(*) as n, max(day) as latest", earlier, per="row")
          user  day  n  latest
        0  ann    3  1       1
        1  ann    9  2       4
        2   bo    5  0    <NA>
    """
    if select is None:
        raise InputError("select is a list of measures, as in 'count(*) as n, sum(t2.x) as total'")
    return _guarded("join", t1, t2, {**options, "select": select, "on": on, "per": per, "by": by})


def rolling(
    table: Table,
    by: Expressions | None = None,
    time: Expression | None = None,
    windows: Windows | None = None,
    closed: Closed | None = None,
    select: Expressions | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """For each row of a table, compute measures over windows that end at that row's time.

    Args:
        table: A path, a frame or any other kind that `help(joincount)` lists. It need not be sorted.
        by: The column or columns that a window's rows must share. Without it, a window draws on all rows.
        time: The column of dates, timestamps or numbers that the windows run over. Required.
        windows: A length, a list of lengths, or a dict that names them. A length is a text such as "90s",
            "1h30m", "7d" or "1mo", a timedelta, or a number if `time` holds numbers. Required.
        closed: Which ends a window includes: "right" (the default), "left", "both" or "none". With
            "left", a row sees only strictly earlier rows.
        select: The measures, as for `aggregate`. The default is "count(*) as n".
        **options: Such as `output`, `engine` or `delimiter`; see `help(joincount)`.

    Returns:
        A table of the same kind, with one more column for each measure and window, named like `n_7d`.
        The rows keep their order, except in a Spark DataFrame. With `output`, the table is written and
        None is returned.

    Example:
        >>> import joincount, pandas as pd
        >>> days = pd.to_datetime(["2024-01-05", "2024-01-20", "2024-01-25"])
        >>> orders = pd.DataFrame({"user": "ann", "day": days, "price": [10, 25, 5]})
        >>> joincount.rolling(orders, by="user", time="day", windows=["7d", "30d"], select="sum(price) as s")
          user        day  price  s_7d  s_30d
        0  ann 2024-01-05     10    10     10
        1  ann 2024-01-20     25    25     35
        2  ann 2024-01-25      5    30     40
    """
    named = {"by": by, "time": time, "windows": windows, "closed": closed, "select": select}
    return _guarded("rolling", table, None, {**options, **named})


def sql(query: str, tables: Mapping[str, Table] | None = None, **options: Unpack[Keywords]) -> Any:
    """Answer a SELECT that joins two tables and aggregates the pairs.

    Args:
        query: One inner, left or cross join. It may aggregate the second table's columns, group by the
            first table's, and have WHERE, ORDER BY and LIMIT.
        tables: The tables, under the names that the query uses. On Spark, a name that is not given here
            is a table or view of the session.
        **options: Such as `output`, `engine` or `delimiter`; see `help(joincount)`.

    Returns:
        The query's answer, as a table of the same kind as the first table in FROM. With `output`, the
        table is written and None is returned.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> joincount.sql(
        ...     "select a.user, count(*) as n from orders a join orders b"
        ...     " on a.user = b.user and b.day <= a.day group by a.user",
        ...     {"orders": orders},
        ... )
          user  n
        0  ann  3
        1   bo  1
    """
    return _guarded("sql", query, {} if tables is None else tables, dict(options))


def explain(
    t1: Table, t2: Table | None = None, on: Expressions | None = None, **options: Unpack[AnyKeywords]
) -> Explanation:
    """Show how a call would read and match its tables, from a sample of them, without running it.

    Args:
        t1, t2: The two tables of `count` or `aggregate`, the one table of `rolling`, or the query and
            the tables of `sql`.
        on: The condition, as for `count`.
        **options: That function's other arguments and options, by keyword.

    Returns:
        An object to print. It has the same facts as fields, such as `t1.rows`, `t1.types`, `strategy`
        and `pairs`, the number of pairs with equal keys. Its numbers are estimates.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> plan = joincount.explain(orders, orders, on="t1.user = t2.user and t2.day < t1.day")
        >>> plan.t1.rows, plan.pairs, plan.engine
        (3, 5, 'local')
    """
    explanation: Explanation = _guarded("any", t1, t2, {**options, "on": on}, explains=True)
    return explanation


def submit(
    t1: Table, t2: Table | None = None, on: Expressions | None = None, **options: Unpack[AnyKeywords]
) -> CountFuture:
    """Start a call in the background, and return at once.

    Args:
        t1, t2: The two tables of `count` or `aggregate`, the one table of `rolling`, or the query and
            the tables of `sql`.
        on: The condition, as for `count`.
        **options: That function's other arguments and options, by keyword. `per="key"` and `per="row"`
            stand for `count_per_key` and `count_per_row`.

    Returns:
        A `concurrent.futures.Future` that can also be awaited. Its `result()` returns or raises what that
        function would. It has a `state` and a `progress`, and `cancel()` stops the work.

    Example:
        >>> import joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
        >>> future = joincount.submit(orders, orders, on="t1.user = t2.user", timeout=60)
        >>> future.result()
        5
    """
    from joincount.running.futures import CountFuture

    return CountFuture(lambda run: _answer("any", t1, t2, {**options, "on": on}, run))


def _counted(t1: object, t2: object, keywords: dict[str, object], per: str | None) -> Any:
    if keywords.get("per", per) != per:
        raise InputError("per= goes with submit; otherwise call count, count_per_key or count_per_row")
    if keywords.get("select") is not None or keywords.get("by") is not None:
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
    from joincount.running.guard import Guard
    from joincount.running.run import Run

    guard = Guard()
    return guard.run(lambda: _answer(form, first, second, keywords, Run(guard), explains, fixed))


def _answer(
    form: Form,
    first: object,
    second: Any,
    keywords: dict[str, object],
    run: Run,
    explains: bool = False,
    fixed: Mapping[str, Any] | None = None,
) -> object:
    """`fixed` are options that the function's name settles, whatever a config file says."""
    from joincount import driver, request
    from joincount.options import declared, wording
    from joincount.sources import opening

    try:
        if form != "sql":
            first, second, keywords = request.without_spark_columns(first, second, keywords)
        options = declared.parse_options(keywords)._replace(**(fixed or {}))
        if form == "rolling":
            asked = request.rolling_request(first, options)
        else:
            make = {"join": request.join_request, "sql": request.sql_request, "any": request.any_request}[
                form
            ]
            asked = make(first, second, options)
        return driver.explain(asked, options, run) if explains else driver.execute(asked, options, run).answer
    except JoinCountError as error:
        tables = second.values() if isinstance(second, Mapping) else [first, second]
        paths = opening.paths_among(*tables, *map(keywords.get, ("output", "config", "scratch", "address")))
        error.args = (wording.in_keywords(str(error), paths),)
        raise
