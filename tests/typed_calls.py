"""Calls as a user writes them, for mypy to check. In strict mode it fails if an ignored error goes away."""

from datetime import timedelta
from pathlib import Path
from typing import assert_type

import polars as pl

import joincount


async def calls_that_are_right(frame: pl.DataFrame, conditions: list[str], timeout: float | None) -> None:
    assert_type(joincount.count("a.csv", [Path("b.csv")], conditions, timeout=timeout), int)
    joincount.count_per_key(frame, frame.lazy(), on=("t1.a = t2.a", "t1.b > t2.b"), output=Path("out.csv"))
    joincount.count_per_row("a.csv", "b.csv", t1_delimiter=";", t2_header=False, t2_null=["NA", "-"])
    joincount.count("a.csv", "b.csv", quote="'", t1_escape="\\", t2_comment="#", t1_columns=["a", "b"])
    shared: joincount.Keywords = {"threads": 2, "t1_type": {"zip": "text"}, "type": ["day=date"]}
    joincount.aggregate(frame, frame, ["count(*)", "sum(b)"], on=conditions, by=["a"], **shared)
    joincount.rolling(frame, by="a", time="b", windows=["1h", timedelta(days=1)], closed="left")
    joincount.sql("select count(*) from x join y using (a)", {"x": frame, "y": "b.csv"}, t2_skip_rows=1)
    assert_type(joincount.explain(frame, time="b", windows={"hour": "1h"}).t1.rows, int)
    future = joincount.submit(frame, frame, on=conditions, per="row")
    future.add_done_callback(lambda done: assert_type(done.progress, float))
    await future


def calls_that_are_wrong() -> None:
    joincount.count("a.csv", "b.csv", t3_delimiter=";")  # type: ignore[call-arg]
    joincount.count("a.csv", "b.csv", per="row")  # type: ignore[call-arg]
    joincount.count("a.csv", "b.csv", t1_header="no")  # type: ignore[arg-type]
    joincount.rolling("a.csv", time="b", windows="1h", closed="open")  # type: ignore[arg-type]
