"""The ways to ask a question in SQL, over tables named t1 and t2."""

from __future__ import annotations

from benchmarks.job import WINDOW_DAYS, Question

INTERVAL = f"interval '{WINDOW_DAYS}' day"


def sql(form: str, question: Question, interval: str = INTERVAL) -> str:
    return {"plain": _plain, "window": _window, "range": _range, "as-of": _as_of}[form](question, interval)


def _plain(question: Question, interval: str) -> str:
    """The query as written."""
    within = f"t2.b >= t1.b - {interval} and t2.b <= t1.b"
    on = question.equal_keys_and(within if question.window else "t1.b > t2.b")
    if question.per == "total":
        return f"select count(*) from t1 join t2 on {on}"
    names = question.keys if question.per == "key" else question.columns
    shown = ", ".join(f"t1.{name} as {name}" for name in names)
    groups = ", ".join(f"t1.{name}" for name in names)
    left = "t1"
    if question.per == "row":
        left, groups = "(select *, row_number() over () as id from t1) t1", f"t1.id, {groups}"
    return f"select {shown}, count(t2.b) as matches from {left} left join t2 on {on} group by {groups}"


def _window(question: Question, interval: str) -> str:
    """Sort both tables together and keep a running count of t2's rows."""
    if not question.window:
        return _over_both(question, "order by b, side rows between unbounded preceding and current row")
    if question.per == "row":
        raise ValueError("the window form splits each row of t1 in two; use the range form")
    # A row of t1 subtracts the running count where its window opens, and adds it where it closes.
    keys = "".join(f"{key}, " for key in question.keys)
    ends = (
        f"select {keys}b as moment, 0 as edge from t2 "
        f"union all select {keys}b - {interval} as moment, -1 as edge from t1 "
        f"union all select {keys}b as moment, 1 as edge from t1"
    )
    frame = f"{_partition(question)} order by moment, edge rows between unbounded preceding and current row"
    running = f"select {keys}edge, sum(1 - edge * edge) over ({frame}) as seen from ({ends}) ends"
    return _gather(question, "edge * seen", f"({running}) t1 where edge <> 0")


def _range(question: Question, interval: str) -> str:
    """Let a RANGE frame slide over both tables. For time windows only."""
    return _over_both(question, f"order by b range between {interval} preceding and current row")


def _as_of(question: Question, interval: str) -> str:
    """Number t2's rows within each key, and look up the last one before each row of t1."""
    columns = ", ".join(question.columns)
    numbered = f"select {columns}, count(*) over ({_partition(question)} order by b) as n from t2"

    def last(alias: str, comparison: str) -> str:
        return f"asof left join numbered {alias} on {question.equal_keys_and(comparison, alias)}"

    if question.window:
        matches = "coalesce(hi.n, 0) - coalesce(lo.n, 0)"
        joins = f"{last('hi', 't1.b >= hi.b')} {last('lo', f't1.b - {interval} > lo.b')}"
    else:
        matches, joins = "coalesce(hi.n, 0)", last("hi", "t1.b > hi.b")
    return f"with numbered as ({numbered}) {_gather(question, matches, f't1 {joins}')}"


def _partition(question: Question) -> str:
    return f"partition by {', '.join(question.keys)}" if question.keys else ""


def _over_both(question: Question, frame: str) -> str:
    columns = ", ".join(question.columns)
    both = f"select {columns}, 0 as side from t1 union all select {columns}, 1 as side from t2"
    running = (
        f"select {columns}, side, sum(side) over ({_partition(question)} {frame}) as seen from ({both}) u"
    )
    return _gather(question, "seen", f"({running}) t1 where side = 0")


def _gather(question: Question, matches: str, source: str) -> str:
    """Shape the answer from the matches of each row of t1."""
    if question.per == "total":
        return f"select coalesce(sum({matches}), 0) from {source}"
    if question.per == "key":
        keys = ", ".join(f"t1.{key}" for key in question.keys)
        return f"select {keys}, cast(sum({matches}) as bigint) as matches from {source} group by {keys}"
    columns = ", ".join(f"t1.{name}" for name in question.columns)
    return f"select {columns}, cast({matches} as bigint) as matches from {source}"
