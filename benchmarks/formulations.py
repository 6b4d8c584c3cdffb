"""The ways to ask a question in SQL, over tables named t1 and t2."""

from __future__ import annotations

from benchmarks.job import Measure, Question


def sql(form: str, question: Question) -> str:
    if form == "range, in seconds":  # what Window.rangeBetween does
        return _range(question, in_seconds=True)
    if form == "range":
        return _range(question)
    return {"plain": _plain, "window": _window, "as-of": _as_of}[form](question)


def call(measure: Measure, column: str) -> str:
    return "count(*)" if measure == "count" else f"{measure}({column})"


def select_list(question: Question, count: str = "count(*)") -> str:
    """The measures over the joined rows. The join has the widest window, and filters give the others."""
    items = []
    for output in question.outputs:
        item = count if output.measure == "count" else call(output.measure, "t2.x")
        if output.window != question.widest:
            item += f" filter (where t2.b >= t1.b - {output.window.interval})"
        items.append(f"{item} as {output.name}")
    return ", ".join(items) or f"{count} as matches"


def _plain(question: Question) -> str:
    """The query as written."""
    right = "t1 as t2" if question.self_join else "t2"
    if question.per == "total":
        return f"select count(*) from t1 join {right} on {question.condition}"
    names = question.keys if question.per == "key" else question.t1_columns
    shown = ", ".join(f"t1.{name} as {name}" for name in names)
    groups = ", ".join(f"t1.{name}" for name in names)
    left = "t1"
    if question.per == "row":
        left, groups = "(select *, row_number() over () as id from t1) t1", f"t1.id, {groups}"
    measures = select_list(question, "count(t2.b)")
    return (
        f"select {shown}, {measures} from {left} left join {right} on {question.condition} group by {groups}"
    )


def _window(question: Question) -> str:
    """Sort both tables together and keep a running count of t2's rows."""
    columns = ", ".join(question.columns)
    both = f"select {columns}, 0 as side from t1 union all select {columns}, 1 as side from t2"
    frame = f"{_partition(question)} order by b, side rows between unbounded preceding and current row"
    running = f"select {columns}, side, sum(side) over ({frame}) as seen from ({both}) u"
    return _gather(question, "seen", f"({running}) t1 where side = 0")


def _range(question: Question, in_seconds: bool = False) -> str:
    """Let a RANGE frame slide over the table, or over both together with no `x` in t1's rows."""
    columns = ", ".join(question.t1_columns)
    items = []
    for output in question.outputs:
        frame = f"order by b range between {output.window.interval} preceding and current row"
        if in_seconds:
            length = int(output.window.length.total_seconds())
            frame = f"order by seconds range between {length} preceding and current row"
        measure = call(output.measure, "x") if question.self_join else f"{output.measure}(x)"
        items.append(f"{measure} over ({_partition(question)} {frame}) as {output.name}")
    if question.self_join:
        source = "(select *, unix_seconds(timestamp(b)) as seconds from t1)" if in_seconds else "t1"
        return f"select {columns}, {', '.join(items)} from {source}"
    x = "x" if question.measures else "true"
    both = f"select {columns}, null as x from t1 union all select {columns}, {x} from t2"
    return f"select {columns}, {', '.join(items)} from ({both}) qualify x is null"


def _as_of(question: Question) -> str:
    """Number t2's rows within each key, and look up the last one before each row of t1."""
    columns = ", ".join(question.columns)
    numbered = f"select {columns}, count(*) over ({_partition(question)} order by b) as n from t2"

    def last(alias: str, comparison: str) -> str:
        return f"asof left join numbered {alias} on {question.equal_keys_and(comparison, alias)}"

    if question.windows:
        matches = "coalesce(hi.n, 0) - coalesce(lo.n, 0)"
        joins = last("hi", "t1.b >= hi.b") + " " + last("lo", f"t1.b - {question.widest.interval} > lo.b")
    else:
        matches, joins = "coalesce(hi.n, 0)", last("hi", "t1.b > hi.b")
    return f"with numbered as ({numbered}) {_gather(question, matches, f't1 {joins}')}"


def _partition(question: Question) -> str:
    return f"partition by {', '.join(question.keys)}" if question.keys else ""


def _gather(question: Question, matches: str, source: str) -> str:
    """Shape the answer from the matches of each row of t1."""
    if question.per == "total":
        return f"select coalesce(sum({matches}), 0) from {source}"
    if question.per == "key":
        keys = ", ".join(f"t1.{key}" for key in question.keys)
        return f"select {keys}, cast(sum({matches}) as bigint) as matches from {source} group by {keys}"
    columns = ", ".join(f"t1.{name}" for name in question.columns)
    return f"select {columns}, cast({matches} as bigint) as matches from {source}"
