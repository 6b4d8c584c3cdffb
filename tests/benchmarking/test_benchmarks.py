"""The benchmark is only as good as its peers' formulations, its comparison and its arithmetic."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import fmean

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import contenders, datasets, peers, report, results, speed
from benchmarks import workloads as w
from benchmarks.checksum import Digest, digest
from benchmarks.contenders.arrow import load_frame
from benchmarks.job import Files, Job, OverCap, Question, Window
from benchmarks.measure import Bench
from benchmarks.reference import expected_count
from benchmarks.results import Result, Timing
from benchmarks.suites import SUITES
from benchmarks.timing import Runner, race, take_turns


def cases_of(*suites):
    cases = [(suite, case) for suite in suites for case in SUITES[suite] if case.method == "race"]
    return [pytest.param(case, id=f"{suite}:{case.name}") for suite, case in cases]


def tiny(workload):
    """Few values, so that ties abound, and a key in t1 that t2 lacks."""

    def shrunk(table, rows, keys):
        second_key = min(table.second_key, 2)
        return replace(table, rows=rows, distinct=keys, b_max=5, shard_rows=25, second_key=second_key)

    return w.Workload(workload.name, shrunk(workload.t1, 60, 4), shrunk(workload.t2, 45, 3))


def job_on(workload, folder, question=None, frames=None):
    t1, t2 = datasets.on_disk(workload.t1, 1, folder), datasets.on_disk(workload.t2, 2, folder)
    return Job("", "", t1, t2, question or Question(), frames)


def nested_loop(job):
    question = job.question
    t1 = load_frame(job.t1, "arrow").to_pylist()
    t2 = t1 if question.self_join else load_frame(job.t2, "arrow").to_pylist()

    def measured(left):
        same_key = [right for right in t2 if all(left[key] == right[key] for key in question.keys)]
        if not question.windows:
            return {"matches": sum(left["b"] > right["b"] for right in same_key)}
        columns = {}
        for name, measure, window in question.outputs:
            values = [row.get("x") for row in same_key if left["b"] - window.length <= row["b"] <= left["b"]]
            if measure == "count":
                columns[name] = len(values)
            else:
                columns[name] = {"sum": sum, "avg": fmean, "max": max}[measure](values) if values else None
        return columns

    rows = [left | measured(left) for left in t1]
    if question.per == "total":
        return sum(row["matches"] for row in rows)
    if question.per == "row":
        return rows
    per_key = Counter()
    for row in rows:
        per_key[row["a"]] += row["matches"]
    return [{"a": a, "matches": matches} for a, matches in per_key.items()]


def answer_of(job, engine, form=""):
    job = replace(job, engine=engine, form=form)
    with ExitStack() as cleanup:
        contender = contenders.start(engine, cleanup)
        contender.prepare(job)
        return contender.run(job, None)


def assert_agree(job, entries):
    expected, digests = nested_loop(job), []

    def in_order(rows):
        return sorted(rows, key=lambda row: (row["a"], row.get("b"), row.get("x")))

    def close_to(value):
        return pytest.approx(value, rel=1e-12) if isinstance(value, float) else value

    for entry in entries:
        answer = answer_of(job, *entry)
        digests.append(digest(answer, job.question))
        if job.question.per == "total":
            assert answer == expected, entry
        else:
            found = pl.DataFrame(answer).to_arrow().to_pylist()
            for row, wanted in zip(in_order(found), in_order(expected), strict=True):
                assert row == {name: close_to(value) for name, value in wanted.items()}, entry
    assert all(other.agrees_with(digests[0]) for other in digests)


def assert_peers_agree(job, workload):
    entries = peers.entries(workload, job.question, job.frames, every=True)
    entries = [entry for entry in entries if entry.engine in ("DuckDB", "Polars")]  # the others are optional
    assert len(entries) >= 5
    assert_agree(job, entries)


@pytest.mark.parametrize("case", cases_of("csv", "frames", "parquet", "shapes", "measures"))
def test_every_formulation_agrees_with_a_nested_loop(case, tmp_path):
    workload = tiny(case.workload)
    assert_peers_agree(job_on(workload, tmp_path, case.question, case.frames), workload)


@pytest.mark.parametrize("case", cases_of("csv", "frames", "parquet", "shapes", "measures"))
def test_joincount_is_asked_the_same_question(case, tmp_path):
    job = job_on(tiny(case.workload), tmp_path, case.question, case.frames)
    assert_agree(job, [("joincount", ""), ("DuckDB", "plain")])


@pytest.mark.parametrize("workload", [w.BED, w.SORTED_BED])
def test_bedtools_and_the_command_print_the_same_rows(workload, tmp_path):
    (case,) = (case for case in SUITES["ranges"] if case.workload is workload)
    (result,) = Bench(tmp_path, scale=0.001, repeat=1).measure([case], {})
    assert result.ours.ok and result.peer.label.startswith("bedtools") and result.agrees()


@pytest.mark.parametrize("case", cases_of("frames", "measures"))
def test_equal_times_and_the_ends_of_the_windows(case, tmp_path):
    def table(name, keys, hours, amounts):
        times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in hours]
        rows = [{"a": key, "b": time} for key in keys for time in times]
        types = {"a": "text", "b": "time-us"}
        if amounts:
            rows = [row | {"x": number * 7 % 11 - 5.5} for number, row in enumerate(rows)]
            types["x"] = "float"
        path = tmp_path / f"{name}.parquet"
        pq.write_table(pa.Table.from_pylist(rows), path)
        return Files(str(tmp_path), ".parquet", types, ",", True, (str(path),))

    t1 = table("t1", "xy", [0, 1, 24, 24, 25, 72, 168, 169, 720, 721, 2000], case.question.self_join)
    t2 = table("t2", "yz", [0, 0, 1, 24, 168, 722], bool(case.question.measures))
    assert_peers_agree(Job("", "", t1, t2, case.question, case.frames), tiny(case.workload))


@pytest.mark.parametrize("case", cases_of("csv", "parquet", "shapes"))
def test_the_bare_parse_reads_every_row(case, tmp_path):
    assert answer_of(job_on(tiny(case.workload), tmp_path, case.question), "Arrow parse") == 60 + 45


def test_peers_get_the_narrowest_types_that_fit():
    assert w.FEW_KEYS.t1.types == {"a": "int8", "b": "int32"}
    assert w.SMALL.t1.types == {"a": "int16", "b": "int32"}
    assert w.STRIDES.t1.types == {"a": "int", "b": "int32"}
    assert w.OUTLIERS.t1.types == w.WIDE.t1.types == {"a": "int", "b": "int"}


def test_keys_and_times_are_what_their_names_say(tmp_path):
    def first_row(workload):
        return load_frame(job_on(tiny(workload), tmp_path).t1, "arrow").to_pylist()[0]

    assert [len(first_row(workload)["a"]) for workload in (w.SHORT_TEXT, w.UUIDS, w.LONG_TEXT)] == [
        12,
        36,
        76,
    ]
    assert first_row(w.SHORT_TEXT)["b"].microsecond == 0
    assert first_row(w.LONG_TEXT)["b"].microsecond > 0
    assert first_row(w.UUIDS)["b"].nanosecond > 0


def test_the_reference_count_agrees_with_a_nested_loop(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.reference.BATCH_ROWS", 50)
    workload = tiny(w.SMALL)
    expected = nested_loop(job_on(workload, tmp_path))
    assert expected_count(workload, tmp_path) == expected > 0


def test_a_digest_ignores_order_and_rounding_but_not_which_row_has_which_value():
    question = Question(per="row", windows=(Window(1),), measures=("count", "sum"))

    def agrees(a, counts, sums):
        first = pa.table({"a": [1, 2, 3], "n_1d": [5, 6, 0], "total_1d": [0.3, 0.7, None]})
        second = pa.table({"a": a, "n_1d": counts, "total_1d": sums})
        return digest(first, question).agrees_with(digest(second, question))

    assert agrees([3, 2, 1], [0, 6, 5], [None, 0.7, 0.1 + 0.2])
    assert not agrees([1, 2, 3], [6, 5, 0], [0.3, 0.7, None])
    assert not agrees([1, 2, 3], [5, 6, 0], [0.7, 0.3, None])
    assert not agrees([1, 2, 3], [5, 6, 0], [0.3, 0.7, 0.0])
    assert not agrees([1, 2, 3], [5, 6, 0], [0.3, 0.700001, None])


def test_a_child_is_killed_at_its_cap(tmp_path):
    with closing(Runner(replace(job_on(tiny(w.SMALL), tmp_path), engine="DuckDB", form="window"))) as runner:
        runner.trial(cap=1e-6)
        assert runner.timing.status == "over cap"


def test_a_case_is_measured_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "entries", lambda *_: [peers.Entry("DuckDB", "window")])
    case = replace(SUITES["csv"][0], workload=tiny(w.SMALL))
    (result,) = Bench(tmp_path).measure([case], {})
    assert [len(timing.runs) for timing in (result.ours, result.floor, result.peer, result.as_written)] == [
        5
    ] * 4
    expected = Digest(str(nested_loop(job_on(case.workload, tmp_path))))
    assert result.answers() == {"joincount": expected, "DuckDB window": expected, "DuckDB plain": expected}
    assert result.ours.peak_bytes > 10**7


class Scripted(Runner):
    """Takes the seconds that it is given, the last of them again and again, and logs each run."""

    def __init__(self, name, seconds, log):
        super().__init__(Job(name, "", None, None, Question()))
        self.seconds, self.log = seconds, log

    def _once(self, cap):
        self.log.append(self.job.engine)
        seconds = self.seconds.pop(0) if len(self.seconds) > 1 else self.seconds[0]
        if seconds > cap:
            raise OverCap
        return seconds

    def _answer(self):
        return Digest("7")


def test_the_race_caps_each_peer_and_judges_close_ones_warm():
    log = []
    times = {"a": [2.0], "b": [9.0], "c": [2.5, 1.5], "d": [1.8]}
    runners = [Scripted(name, seconds, log) for name, seconds in times.items()]
    assert race(runners).job.engine == "c"
    assert "".join(log) == "abcacdd"
    assert (runners[1].timing.status, runners[1].timing.cap) == ("over cap", 2.65)


@pytest.mark.parametrize(("peer_seconds", "turns"), [(3.0, "ofp" * 5), (11.0, "ofp" * 2 + "of" * 3)])
def test_contenders_take_turns_after_one_untimed_run(peer_seconds, turns):
    log = []
    ours, floor = Scripted("o", [9.0, 1.0], log), Scripted("f", [0.5], log)
    take_turns([ours, floor], 5, race([Scripted("p", [peer_seconds], log)]))
    assert "".join(log) == "pof" + turns
    assert ours.timing.runs == [1.0] * 5


@pytest.mark.parametrize(
    ("ratio", "shown"),
    [(0.999, "0.99x"), (1, "1.0x"), (2.99, "2.9x"), (0.3 / 0.1, "3.0x"), (14.98, "14x"), (129, "120x")],
)
def test_ratios_have_two_digits_and_are_never_rounded_up(ratio, shown):
    assert report.times(ratio) == shown


def result(name):
    seconds = {"large": 3.09, "wide": 0.999, "events": 2.0}.get(name, 1.0)
    ours = Timing("joincount", runs=[1.0], answer=Digest("7"))
    peer = Timing("peer", runs=[seconds], answer=Digest("8" if name == "skewed" else "7"))
    raced = [Timing("slow", "over cap", cap=9.0), peer]
    return Result(
        name, 2, 2, ours, Timing("", runs=[0.5]), raced, as_written=Timing("plain", runs=[4 * seconds])
    )


def test_runs_are_stored_unless_partial_or_wrong_and_reach_the_pages(tmp_path, monkeypatch):
    page, readme = tmp_path / "docs" / "speed.md", tmp_path / "README.md"
    (tmp_path / "docs" / "plots").mkdir(parents=True)
    page.write_text((speed.ROOT / "docs" / "speed.md").read_text())
    readme.write_text("<!-- headline -->\nstale\n<!-- /headline -->\n")
    monkeypatch.setattr(speed, "ROOT", tmp_path)
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    monkeypatch.setattr(Bench, "measure", lambda _, cases, stored: [result(case.name) for case in cases])

    def run(*arguments):
        return speed.main(["--suite", "csv", *arguments])

    assert run("--only", "large") == run("--only", "wide", "events") == 0
    for partial in ["--scale", "0.5"], ["--ours-only"], ["--repeat", "4"]:
        assert run("--only", "unique", *partial) == 0
    assert run("--only", "skewed") == 1
    assert results.load("csv").cases == {name: result(name) for name in ("large", "wide", "events")}

    assert speed.main(["--report"]) == 0
    assert "| large | 1.0 | peer | 3.1 | 3.0x | 12 | 12x |" in page.read_text()
    assert "| wide | 1.0 | peer | 1.0 | **0.99x** | 4.0 | 3.9x |" in page.read_text()
    assert "as written, on DuckDB | 3 | 8.0x | 12x | 3.9x | 0 |" in readme.read_text()
    assert "on one machine | 3 | 2.0x | 3.0x | 0.99x | 1 |" in readme.read_text()


@pytest.mark.parametrize("case", cases_of("ranges"))
def test_the_peers_for_two_ranges_agree_with_the_plain_join(case, tmp_path):
    job = job_on(tiny(case.workload), tmp_path, case.question, case.frames)
    entries = [
        entry
        for entry in peers.entries(case.workload, case.question, case.frames, True)
        if entry.engine != "polars-bio"
    ]
    plain, *others = (
        digest(answer_of(job, *entry), job.question)
        for entry in [("DuckDB", "plain"), ("joincount",), *entries]
    )
    assert others == [plain, plain]
