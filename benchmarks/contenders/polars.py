from __future__ import annotations

import math

import polars as pl

from benchmarks.contenders import Answer, Contender, Frame
from benchmarks.job import ColumnType, Files, Job, Output, Question

TYPES: dict[ColumnType, pl.DataType] = {
    "int8": pl.Int8(),
    "int16": pl.Int16(),
    "int32": pl.Int32(),
    "int": pl.Int64(),
    "float": pl.Float64(),
    "text": pl.String(),
    "time-s": pl.Datetime("us"),
}


class Polars(Contender):
    def run(self, job: Job, cap: float | None) -> Answer:
        question = job.question
        tables = list(map(_lazy, self.frames.values()) if job.frames else map(_scan, job.tables.values()))
        if question.ranges:
            query = _overlapping(tables[0], tables[1], question)
        elif job.form.startswith("rolling"):
            query = _sliding(tables, question, job.form)
        else:
            t1, t2 = (table.select(question.columns) for table in tables)
            if job.form == "plain":
                query = _plain(t1, t2, question)
            else:
                query = _grouped(t1, t2, question, packed=job.form == "grouped")
        answer = query.collect(engine="streaming")
        return int(answer.item()) if question.per == "total" else answer


def _lazy(frame: Frame) -> pl.LazyFrame:
    return (frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)).lazy()


def _scan(files: Files) -> pl.LazyFrame:
    if files.parquet:
        return pl.scan_parquet(files.glob)
    return pl.scan_csv(
        files.glob,
        schema={name: TYPES[kind] for name, kind in files.types.items()},
        separator=files.delimiter,
        has_header=files.header,
        quote_char='"' if files.quoted else None,
    )


def _plain(t1: pl.LazyFrame, t2: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    keys, matches = question.keys, pl.col("b") > pl.col("b_right")
    count = matches.cast(pl.Int64).sum()  # len() has only 32 bits
    if question.per == "total":
        pairs = t1.join(t2, on=keys).filter(matches) if keys else t1.join_where(t2, matches)
        return pairs.select(count)
    if question.per == "key":
        return t1.join(t2, on=keys, how="left").group_by(keys).agg(matches=count)
    t1 = t1.with_row_index("id")
    counts = t1.join(t2, on=keys).filter(matches).group_by("id").len("matches")
    return t1.join(counts, on="id", how="left").select(*question.columns, pl.col("matches").fill_null(0))


def _grouped(t1: pl.LazyFrame, t2: pl.LazyFrame, question: Question, packed: bool) -> pl.LazyFrame:
    """Sort inside each group, then cumulate over all groups at once, which beats cumulating inside each.

    `tie` orders equal values: 0 for t1 (or where its window opens), 1 for t2, 2 where a window closes.
    Packing `b` and `tie` in one integer is faster, where they fit, and answers per row need it.
    """
    b, tie, keys = pl.col("b"), pl.col("tie"), question.keys
    parts = [t1.with_columns(b=b - question.widest.length), t2, t1] if question.windows else [t1, t2]
    parts = [part.with_columns(tie=pl.lit(order, pl.Int8)) for order, part in enumerate(parts)]
    rows = pl.concat(parts, how="vertical_relaxed")  # one side's integers may be narrower
    in_order = tie.sort_by(b, maintain_order=True).alias("event")  # the parts are already in tie order
    if packed:
        rows = rows.with_columns(event=b.to_physical() * 4 + tie)
        in_order = pl.col("event").sort()

    tie = (pl.col("event") & 3).cast(pl.Int64)
    seen = (tie & 1).cum_sum()
    unpacked = (pl.col("event") // 4).cast(t1.collect_schema()["b"]).alias("b")
    if question.windows:
        # Windows of one length close in the order in which they open, and earlier groups cancel out.
        rows = rows.group_by(keys).agg(in_order).explode("event").with_columns(seen=seen)
        matches = pl.col("seen").filter(tie == 2) - pl.col("seen").filter(tie == 0)
        return rows.select(pl.col(keys).filter(tie == 2), unpacked.filter(tie == 2), matches=matches)
    if keys:
        size = pl.col("size")
        groups = rows.group_by(keys).agg(in_order, size=pl.col("tie").sum())
        rows = groups.with_columns(earlier=size.cum_sum() - size).explode("event")
        seen -= pl.col("earlier")
    else:
        rows = rows.select(in_order)

    if question.per == "total":
        return rows.select((seen * (1 - tie)).sum())
    rows = rows.with_columns(matches=seen).filter(tie == 0)
    if question.per == "key":
        return rows.group_by(keys).agg(pl.sum("matches"))
    return rows.select(*keys, unpacked, "matches")


def _overlapping(t1: pl.LazyFrame, t2: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    """Those that have begun less those that have ended, key by key. It holds only if no interval is empty."""
    firsts, seconds = (table.collect().partition_by(question.keys, as_dict=True) for table in (t1, t2))
    parts = []
    for key, rows in firsts.items():
        others = seconds.get(key, rows.clear())
        begun = pl.lit(others["b"]).sort().search_sorted(pl.col("e"), "left")
        ended = pl.lit(others["e"]).sort().search_sorted(pl.col("b"), "right")
        parts.append(rows.lazy().with_columns(matches=begun - ended))
    return pl.concat(parts)


def _sliding(tables: list[pl.LazyFrame], question: Question, form: str) -> pl.LazyFrame:
    """Slide windows over one table, or over both together, where t1's rows add nothing to any measure."""
    keys, x = list(question.keys), pl.col("x")
    if question.self_join:
        rows = tables[0].with_columns(counted=pl.lit(1, pl.Int32))
    else:
        t1 = tables[0].with_columns(counted=pl.lit(0, pl.Int32))
        t2 = tables[1].with_columns(counted=pl.lit(1, pl.Int32))
        if question.measures:  # neutral values keep Polars off its slower paths for nulls
            t1, t2 = t1.with_columns(x=0.0, x_max=-math.inf), t2.with_columns(x_max=x)
        rows = pl.concat([t1, t2.select(t1.collect_schema().names())])
    rows = rows.sort("b" if form.endswith("in time order") else [*keys, "b"])

    if form.startswith("rolling_by"):
        rows = rows.with_columns(_rolling_by(output, question).over(keys) for output in question.outputs)
    else:
        rows = _rolling(rows, question)
    if not question.self_join:
        rows = rows.filter(pl.col("counted") == 0)

    counts = {output.window: output.name for output in question.outputs if output.measure == "count"}
    measures = []
    for output in question.outputs:
        value = pl.col(output.name)
        if output.measure != "count" and not question.self_join:  # over no rows it is null
            value = pl.when(pl.col(counts[output.window]) > 0).then(value)
        measures.append(value)
    return rows.select(*question.t1_columns, *measures)


def _measured(output: Output, question: Question) -> pl.Expr:
    if output.measure == "count":
        return pl.col("counted")
    return pl.col("x_max" if output.measure == "max" and not question.self_join else "x")


def _rolling_by(output: Output, question: Question) -> pl.Expr:
    column = _measured(output, question)
    functions = {"avg": column.rolling_mean_by, "max": column.rolling_max_by}
    function = functions.get(output.measure, column.rolling_sum_by)
    return function("b", output.window.name, closed="both").alias(output.name)


def _rolling(rows: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    """One `rolling` for each window. Keys of one length keep their sorted order, so the results line up."""
    keys = list(question.keys)
    rows = rows.collect(engine="streaming").lazy()  # so that the sort is done once
    parts = []
    for window in question.windows:
        measures = []
        for output in question.outputs:
            if output.window == window:
                column = _measured(output, question)
                count = pl.len() if question.self_join else column.sum()
                choices = {"count": count, "sum": column.sum(), "avg": column.mean(), "max": column.max()}
                measures.append(choices[output.measure].alias(output.name))
        windows = rows.rolling("b", period=window.name, closed="both", group_by=keys)
        parts.append(windows.agg(measures).drop(*keys, "b"))
    return pl.concat([rows, *parts], how="horizontal")
