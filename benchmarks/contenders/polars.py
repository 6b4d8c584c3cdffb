from __future__ import annotations

from datetime import timedelta
from typing import Any

import polars as pl

from benchmarks.contenders import Contender
from benchmarks.job import WINDOW_DAYS, ColumnType, Files, Job, Question

TYPES: dict[ColumnType, Any] = {
    "int": pl.Int64,
    "float": pl.Float64,
    "text": pl.String,
    "time": pl.Datetime("us"),
}
WINDOW = timedelta(days=WINDOW_DAYS)


class Polars(Contender):
    def run(self, job: Job, cap: float | None) -> Any:
        question = job.question
        tables = map(_lazy, self.frames.values()) if job.frames else map(_scan, job.tables.values())
        t1, t2 = (table.select(question.columns) for table in tables)
        if job.form == "plain":
            query = _plain(t1, t2, question)
        else:
            query = _grouped(t1, t2, question, TYPES[job.t1.types["b"]], packed=job.form == "grouped")
        answer = query.collect(engine="streaming")
        if question.per == "total":
            return int(answer.item())
        return answer.to_arrow(compat_level=pl.CompatLevel.newest())


def _lazy(frame: Any) -> pl.LazyFrame:
    return (frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)).lazy()


def _scan(files: Files) -> pl.LazyFrame:
    if files.parquet:
        return pl.scan_parquet(files.glob)
    schema = {name: TYPES[kind] for name, kind in files.types.items()}
    return pl.scan_csv(files.glob, schema=schema, separator=files.delimiter, has_header=files.header)


def _plain(t1: pl.LazyFrame, t2: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    b, other = pl.col("b"), pl.col("b_right")
    matches = other.is_between(b - WINDOW, b) if question.window else b > other
    if question.per == "total":
        pairs = t1.join(t2, on=question.keys).filter(matches) if question.keys else t1.join_where(t2, matches)
        return pairs.select(matches.cast(pl.Int64).sum())  # len() has only 32 bits
    groups = list(question.keys)
    if question.per == "row":
        t1, groups = t1.with_row_index("id"), ["id", *question.columns]
    pairs = t1.join(t2, on=question.keys, how="left")
    return pairs.group_by(groups).agg(matches=matches.cast(pl.Int64).sum()).drop("id", strict=False)


def _grouped(
    t1: pl.LazyFrame, t2: pl.LazyFrame, question: Question, b_type: Any, packed: bool
) -> pl.LazyFrame:
    """Sort inside each group, then cumulate over all groups at once, which beats cumulating inside each.

    `tie` orders equal values: 0 for t1 (or where its window opens), 1 for t2, 2 where a window closes.
    Packing `b` and `tie` in one integer is faster, where they fit.
    """
    b, tie, keys = pl.col("b"), pl.col("tie"), question.keys
    parts = [t1.with_columns(b=b - WINDOW), t2, t1] if question.window else [t1, t2]
    rows = pl.concat([part.with_columns(tie=pl.lit(order, pl.Int8)) for order, part in enumerate(parts)])
    in_order = tie.sort_by(b, maintain_order=True).alias("event")  # the parts are already in tie order
    if packed:
        rows = rows.with_columns(event=b.cast(pl.Int64) * 4 + tie)
        in_order = pl.col("event").sort()

    tie = (pl.col("event") & 3).cast(pl.Int64)
    seen = (tie & 1).cum_sum()
    if not keys:
        rows = rows.select(in_order)
    elif question.window:  # rows of earlier groups cancel out between a window's two ends
        rows = rows.group_by(keys).agg(in_order).explode("event")
    else:
        size = pl.col("size")
        groups = rows.group_by(keys).agg(in_order, size=pl.col("tie").sum())
        rows = groups.with_columns(earlier=size.cum_sum() - size).explode("event")
        seen -= pl.col("earlier")
    matches = seen * (tie - 1 if question.window else 1 - tie)

    if question.per == "total":
        return rows.select(matches.sum())
    rows = rows.with_columns(matches=matches).filter(tie != 1)
    if question.per == "key":
        return rows.group_by(keys).agg(pl.sum("matches"))
    if question.window or not packed:
        raise ValueError("the grouped form gives per-row answers only for one packed comparison")
    return rows.select(*keys, (pl.col("event") // 4).cast(b_type).alias("b"), "matches")
