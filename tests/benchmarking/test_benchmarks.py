"""The benchmark is only as good as its peers' formulations, its comparison and its verdicts."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from benchmarks import contenders, datasets, peers, report, results, speed
from benchmarks.checksum import checksum
from benchmarks.contenders.arrow import load_frame
from benchmarks.job import Files, Job, Question
from benchmarks.page import Page
from benchmarks.reference import expected_count
from benchmarks.results import Result, Timing
from benchmarks.suites import SUITES
from benchmarks.timing import Budget, in_process, race
from benchmarks.workloads import SMALL, Workload

# Every distinct question and layout of the suites that race the peers.
CASES = [
    case
    for suite in ("local", "questions", "shapes")
    for case in SUITES[suite]
    if case.method == "race" and case.workload.name not in ("large", "unique", "few-keys")
]


def tiny(workload):
    """Few values, so that ties abound, and a key in t1 that t2 lacks."""
    t1, t2 = (
        replace(
            t,
            rows=rows,
            distinct=min(t.distinct, keys),
            b_max=5,
            shard_rows=25,
            second_key=t.second_key and 2,
        )
        for t, rows, keys in [(workload.t1, 60, 4), (workload.t2, 45, 3)]
    )
    return Workload(workload.name, t1, t2)


def job_on(workload, folder, question=None, frames=None):
    t1, t2 = datasets.on_disk(workload.t1, 1, folder), datasets.on_disk(workload.t2, 2, folder)
    return Job("", "", t1, t2, question or Question(), frames)


def nested_loop(job):
    question = job.question
    t1, t2 = (load_frame(files, "arrow").to_pylist() for files in job.tables.values())

    def match(left, right):
        if any(left[key] != right[key] for key in question.keys):
            return False
        if question.window:
            return left["b"] - timedelta(days=7) <= right["b"] <= left["b"]
        return left["b"] > right["b"]

    rows = [left | {"matches": sum(match(left, right) for right in t2)} for left in t1]
    if question.per == "total":
        return sum(row["matches"] for row in rows)
    if question.per == "key":
        per_key = Counter()
        for row in rows:
            per_key[row["a"]] += row["matches"]
        rows = [{"a": a, "matches": matches} for a, matches in per_key.items()]
    return rows


def assert_peers_agree(job, workload):
    expected = nested_loop(job)
    entries = peers.formulations(workload, job.question, job.frames)
    entries = [(engine, form) for engine, form in entries if engine in ("DuckDB", "Polars")]
    assert len(entries) >= 5
    for engine, form in entries:
        entry = replace(job, engine=engine, form=form)
        with ExitStack() as cleanup:
            contender = contenders.start(engine, cleanup)
            contender.prepare(entry)
            answer = contender.run(entry, None)
        if job.question.per == "total":
            assert answer == expected, entry.label
        else:
            found = Counter(frozenset(row.items()) for row in answer.to_pylist())
            assert found == Counter(frozenset(row.items()) for row in expected), entry.label
            assert checksum(answer, job) == checksum(pa.Table.from_pylist(expected), job), entry.label


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_formulation_agrees_with_a_nested_loop(case, tmp_path):
    workload = tiny(case.workload)
    assert_peers_agree(job_on(workload, tmp_path, case.question, case.frames), workload)


@pytest.mark.parametrize(
    "question",
    [Question(), Question(per="key"), Question(per="row"), Question(window=True)],
    ids=["total", "per-key", "per-row", "window"],
)
def test_equal_times_and_the_ends_of_the_window(question, tmp_path):
    def table(name, keys, days):
        path = tmp_path / name / "part.csv"
        path.parent.mkdir()
        times = [(datetime(2024, 1, 1) + timedelta(days=day)).isoformat() for day in days]
        path.write_text("a,b\n" + "".join(f"{key},{time}\n" for key in keys for time in times))
        return Files(str(path.parent), ".csv", {"a": "text", "b": "time"}, ",", True, (str(path),))

    job = Job("", "", table("t1", "xy", [0, 7, 7, 8, 14, 30]), table("t2", "yz", [0, 0, 1, 7, 15]), question)
    assert_peers_agree(job, SMALL.vary("times", b="time"))
    if question.per != "row":
        assert_peers_agree(job, SMALL.vary("unpacked", b="float"))


def test_the_reference_count_agrees_with_a_nested_loop(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.reference.BATCH_ROWS", 50)
    workload = tiny(SMALL)
    expected = nested_loop(job_on(workload, tmp_path))
    assert expected_count(workload, tmp_path) == expected > 0


def test_the_checksum_ignores_order_but_not_which_row_has_which_count(tmp_path):
    job = job_on(tiny(SMALL), tmp_path, Question(per="key"))

    def of(a, matches):
        return checksum(pa.table({"a": a, "matches": matches}), job)

    assert of([1, 2], [5, 6]) == of([2, 1], [6, 5]) != of([1, 2], [6, 5])


def test_a_child_answers_or_is_killed_at_its_cap(tmp_path):
    job = replace(job_on(tiny(SMALL), tmp_path), engine="DuckDB", form="window")
    timing = in_process(job, Budget(repeat=2))
    assert (timing.answer, len(timing.runs)) == (str(nested_loop(job)), 2)
    assert timing.peak_bytes > 10**7
    assert in_process(job, Budget(repeat=2, cap=1e-6)).status == "over cap"


def test_the_best_peer_so_far_caps_the_next():
    times, caps = iter([10.0, 2.0, 2.5, 2.1]), []

    def timer(job, budget):
        caps.append(budget.cap)
        runs, seconds = [], next(times)
        for _ in budget.caps(runs):
            runs.append(seconds)
        return Timing(job, runs=runs)

    timings = race("abcd", timer, Budget(repeat=3, cap=120))
    assert caps == pytest.approx([120, 13.3, 2.9, 2.9])
    assert [len(timing.runs) for timing in timings] == [3, 3, 1, 3]


def result(name="small", ours=1.0, floor=0.5, peer=3.0, answer="7"):
    rival = Timing("peer", runs=[peer], answer=answer) if peer else Timing("peer", "over cap", cap=9.0)
    return Result(name, 2, 2, Timing("joincount", runs=[ours], answer="7"), Timing("", runs=[floor]), [rival])


@pytest.mark.parametrize(
    ("figures", "cells"),
    [
        ({}, "3.00x | 3x | met |"),
        ({"peer": 2.9}, "2.90x | 3x | **missed** |"),
        ({"peer": 2.0, "floor": 0.9}, "2.00x | 3x | met (1.11x the parse) |"),
        ({"peer": 2.0, "floor": 0.7}, "2.00x | 3x | **missed** (1.43x the parse) |"),
        ({"peer": None}, "over 9.00x | 3x | met |"),
    ],
)
def test_verdicts(figures, cells):
    assert cells in report.markdown("local", results.Results("", {}, {"small": result(**figures)}))


def test_runs_merge_into_the_stored_results_unless_partial_or_wrong(tmp_path, monkeypatch):
    page = tmp_path / "speed.md"
    page.write_text("before\n<!-- local -->\nstale\n<!-- /local -->\nafter\n")
    monkeypatch.setattr(speed, "PAGE", Page(page))
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    monkeypatch.setattr(
        speed.Bench,
        "measure",
        lambda _, case, stored: result(case.name, answer="8" if case.name == "skewed" else "7"),
    )

    def run(*arguments):
        return speed.main(["--suite", "local", *arguments])

    assert run("--only", "large") == run("--only", "wide") == 0
    assert run("--only", "unique", "--scale", "0.5") == run("--only", "events", "--ours-only") == 0
    assert run("--only", "skewed") == 1
    assert results.load("local").cases == {"large": result("large"), "wide": result("wide")}

    assert run("--report") == 0
    tables = report.markdown("local", results.load("local"))
    assert page.read_text() == f"before\n<!-- local -->\n\n{tables}\n\n<!-- /local -->\nafter\n"
