"""Lazy tables and pipes on every engine."""

import os

import polars as pl
import pyarrow as pa
import pytest
from test_engines import engine, listed  # noqa: F401

import joincount
from joincount.engines.staged import StagedEngine
from joincount.running import guard
from joincount.sources.batches import BatchSource
from joincount.sources.spool import Spool


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    os.write(writing, b"id,a,b\n0,1,5\n1,1,2\n2,2,9\n")
    os.close(writing)
    yield f"/dev/fd/{reading}"
    os.close(reading)


def test_spooled_rows_reach_the_workers(engine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(BatchSource, "new_spool", lambda _: Spool(0, engine["scratch"]))
    t1 = pl.LazyFrame({"a": [2, 1, 2, 3], "b": [5, 5, 1, 5]})
    t2 = pa.table({"a": [1, 2, 2], "b": [0, 0, 3]}).to_reader(1)
    assert joincount.count_per_key(t1, t2, **engine).rows() == [(2, 3), (1, 1), (3, 0)]


def test_an_answer_outlasts_the_copy_of_a_pipe(engine, pipe):  # noqa: F811
    assert [row["matches"] for row in listed(joincount.count_per_row(pipe, pipe, **engine))] == [1, 0, 0]


def test_a_worker_that_cannot_see_the_copy(dask_client, pipe, scratch, monkeypatch):
    scan = StagedEngine.scan

    def scan_without_the_folder(*arguments):
        guard.remove(str(next(scratch.iterdir())))
        return scan(*arguments)

    monkeypatch.setattr(StagedEngine, "scan", scan_without_the_folder)
    with pytest.raises(joincount.InputError, match=rf"^{pipe} was copied .* give `scratch` a folder"):
        joincount.count(pipe, pipe, engine=dask_client, scratch=scratch)
