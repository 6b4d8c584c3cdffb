"""Memory, scratch files, signals and full disks."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from schedulers import JOINCOUNT, PATIENCE, staircase, started, wait_until

import joincount
from joincount import cli
from joincount.engines import local
from joincount.running import resources
from joincount_udfs.shuffle.store import Store

ROWS = 200_000
# The command, but with a least memory limit that small tables exceed.
SMALL = "from joincount import cli; from joincount.options import convert; convert.MIN_MEMORY = 1; cli.run()"


@pytest.fixture
def little_memory(monkeypatch, scratch):
    monkeypatch.setattr("joincount.options.convert.MIN_MEMORY", 1)
    yield ["--memory-limit", "8MB", "--scratch", str(scratch), "--json"]
    assert list(scratch.iterdir()) == []


def columns_of(shape, seed):
    chance = np.random.default_rng(seed)
    a, b = chance.integers(0, 1000, ROWS), chance.integers(0, 10**6, ROWS)
    if shape in ("one hot key", "all rows equal"):
        a[ROWS // 10 :] = 7
    if shape == "all rows equal":
        a[:], b[:] = 7, 5 - seed
    order = {"sorted by a": np.argsort(a), "sorted by b": np.argsort(b)}.get(shape, slice(None))
    return a[order], b[order]


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize(
    "shape", ["one hot key", "all rows equal", "sorted by a", "sorted by b", "text keys", "one gzip file"]
)
def test_spilling_gives_the_right_answer(shape, per_row, little_memory, tmp_path, capsys):
    tables, paths = [columns_of(shape, seed) for seed in (0, 1)], []
    for number, (a, b) in enumerate(tables):
        paths.append(str(tmp_path / f"t{number}.csv{'.gz' * (shape == 'one gzip file')}"))
        with pa.output_stream(paths[-1]) as file:
            keys = [f"key {key}" for key in a.tolist()] if shape == "text keys" else a
            pyarrow.csv.write_csv(pa.table({"a": keys, "b": b}), file)
    (a1, b1), (a2, b2) = tables
    ordered = np.sort(a2 << 32 | b2)
    expected = np.searchsorted(ordered, a1 << 32 | b1) - np.searchsorted(ordered, a1 << 32)
    output = ["--per", "row", "--output", str(tmp_path / "out.csv")] * per_row

    assert cli.main(["count", *paths, *little_memory, *output]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["count"] == expected.sum()
    assert facts["spilled_bytes"] > 0
    if per_row:
        assert np.array_equal(pyarrow.csv.read_csv(tmp_path / "out.csv")["matches"], expected)


def test_two_ranges_without_a_key_spill_and_are_cut_again(little_memory, tmp_path, capsys):
    from scipy.stats import kendalltau

    x, y = np.random.default_rng(0).normal(size=(2, ROWS))
    pyarrow.parquet.write_table(pa.table({"x": x, "y": x + y}), path := str(tmp_path / "points.parquet"))
    assert cli.main(["count", path, path, "--on", "t1.x < t2.x and t1.y < t2.y", *little_memory]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["count"] == round((kendalltau(x, x + y).statistic + 1) * ROWS * (ROWS - 1) / 4)
    assert facts["spilled_bytes"] > 0


def test_windows_over_a_hot_key_keep_to_the_limit(tmp_path):
    seconds = np.random.default_rng(0).permutation(600_000)
    table = pa.table({"card": np.where(seconds % 10, "hot " * 20, "cold"), "t": seconds, "x": seconds / 8})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    asked = [
        "--by",
        "card",
        "--time",
        "t",
        "--windows",
        "10,100,1000",
        "--select",
        "count(*), max(x), avg(x)",
    ]
    limited = ["--memory-limit", "200MB", "--json", "--output", tmp_path / "out.parquet"]
    done = subprocess.run(
        [*JOINCOUNT, "rolling", tmp_path / "t.parquet", *asked, *limited], capture_output=True
    )
    assert json.loads(done.stdout)["peak_memory_bytes"] < 210e6
    answer = pyarrow.parquet.read_table(tmp_path / "out.parquet").filter(pa.array(seconds >= 1000))
    assert np.array_equal(answer["count_1000"], np.where(answer["t"].to_numpy() % 10, 900, 100))
    assert answer["max_x_10"].equals(answer["x"])


def test_keys_of_100_kb_keep_to_the_limit(tmp_path):
    numbers = np.arange(2000) % 700
    keys = pa.array([f"{number:x>100000}" for number in range(700)]).take(numbers)
    table, path = pa.table({"a": keys, "b": np.arange(2000)}), tmp_path / "t.parquet"
    pyarrow.parquet.write_table(table, path, write_batch_size=8)  # so that a page has about 1 MB
    done = subprocess.run(
        [*JOINCOUNT, "count", path, path, "--memory-limit", "200MB", "--json"], capture_output=True
    )
    facts = json.loads(done.stdout)
    assert facts["count"] == sum(rows * (rows - 1) // 2 for rows in np.bincount(numbers))
    assert facts["peak_memory_bytes"] < 200e6


def test_what_fits_is_not_spilled(stairs, capsys):
    assert cli.main(["count", str(stairs), str(stairs), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["spilled_bytes"] == 0


def test_each_phase_is_reported_once(stairs, capsys):
    assert cli.main(["count", str(stairs), str(stairs), "--json"]) == 0
    phases = json.loads(capsys.readouterr().out)["phases"]
    assert [phase["name"] for phase in phases] == ["start", "list", "plan", "scan", "count"]


def machine(root, files):
    for name, text in {"proc/meminfo": "MemAvailable:   64000000 kB\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)


def test_cgroup_v2_takes_the_tightest_limit_above_the_process(tmp_path, many_cores):
    limits = {"pod/memory.max": "500000000", "pod/job/memory.max": "max"}
    limits |= {"pod/cpu.max": "max 100000", "pod/job/cpu.max": "250000 100000"}
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    root = machine(tmp_path, {"proc/self/cgroup": "0::/pod/job\n", **files})
    assert (resources.usable_cores(root), resources.usable_memory(root)) == (3, 500_000_000)


def test_cgroup_v1_skips_groups_without_a_quota(tmp_path, many_cores):
    limits = {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
    limits |= {"cpu/job/cpu.cfs_quota_us": "200000", "cpu/job/cpu.cfs_period_us": "50000"}
    limits |= {"memory/job/memory.limit_in_bytes": "300000000"}
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    root = machine(tmp_path, {"proc/self/cgroup": "5:cpu,cpuacct:/job\n4:memory:/job\n", **files})
    assert (resources.usable_cores(root), resources.usable_memory(root)) == (4, 300_000_000)


def test_without_a_cgroup_the_machine_is_the_limit(tmp_path, many_cores):
    root = machine(tmp_path, {})
    assert resources.usable_cores(root) == 64
    assert 64_000_000 * 1024 < resources.usable_memory(root) <= 64_000_000 * 1024 + resources.peak_memory()


@pytest.fixture
def large(tmp_path):
    (path := tmp_path / "large.csv").write_text(staircase(ROWS))
    return str(path)


def test_a_spill_file_is_private_has_no_name_and_is_closed(large, little_memory, scratch, monkeypatch):
    def recording(store):
        if store.file and not store.file.closed:
            files.append((store.file, os.fstat(store.file.fileno()).st_mode & 0o777, os.listdir(scratch)))
        close(store)

    files, close = [], Store.close
    monkeypatch.setattr(Store, "close", recording)
    assert cli.main(["count", large, large, *little_memory]) == 0
    assert files
    assert all((file.closed, mode, names) == (True, 0o600, []) for file, mode, names in files)


def test_several_counts_share_a_process_and_a_scratch_folder(large, little_memory, scratch):
    def count(offset):
        return joincount.count(large, large, f"t1.b > t2.b + {offset}", memory_limit="8MB", scratch=scratch)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [(ROWS - n) * (ROWS - n - 1) // 2 for n in range(4)]


def test_a_failure_in_one_thread_is_not_told_as_a_cancellation(stairs, monkeypatch):
    def scan(batches, unit, plan, report, check, sift):
        if unit.number:
            raise MemoryError
        wait_until(check)

    monkeypatch.setattr(local, "scan", scan)
    with pytest.raises(MemoryError):
        joincount.count(stairs, pa.table({"a": [1], "b": [1]}), threads=2)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_removes_private_downloads(web_server, stairs, scratch, sent, status):
    url = web_server.add_held("t1.csv", staircase(100))
    command = [*JOINCOUNT, "count", url, stairs, "--scratch", scratch]
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: web_server.waiting)
        assert [folder.stat().st_mode & 0o777 for folder in scratch.iterdir()] == [0o700]
        process.send_signal(sent)
        assert process.communicate(timeout=PATIENCE) == ("", "joincount: interrupted\n" * (status == 130))
    assert (process.returncode, list(scratch.iterdir())) == (status, [])


def test_ctrl_c_stops_threads_that_are_scanning(endless):
    (many, one, on), folder = endless, endless[1].parent / "many"
    folder.mkdir(exist_ok=True)
    for number, path in enumerate(many):
        shutil.copy(path, folder / f"{number}.csv.gz")
    with started([*JOINCOUNT, "count", folder, one, "--on", on]) as process:
        wait_until(lambda: psutil.Process(process.pid).cpu_times().user > 1.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130


def test_a_timeout_exits_124_and_removes_downloads(web_server, stairs, scratch, capsys):
    url = web_server.add_held("t1.csv", staircase(100))
    assert cli.main(["count", url, str(stairs), "--scratch", str(scratch), "--timeout", "0.3"]) == 124
    assert capsys.readouterr() == ("", "joincount: timed out after 0.3 s\n")
    assert list(scratch.iterdir()) == []


# The command, but the last step runs the given statement first, when the draft of the output is open.
FINISHING = """
import sys, time
from joincount import cli
from joincount.engines import local
from joincount_udfs.model.errors import CountTimeoutError, InputError

def finish(rows, unit, plan, output, answers, check):
    print("finishing", flush=True)
    {}
    while not check():
        time.sleep(0.01)

local.parts_of_unit = finish
cli.run()
"""


@pytest.mark.parametrize(
    ("statement", "sent", "status"),
    [
        ("pass", signal.SIGINT, 130),
        ("pass", signal.SIGTERM, -signal.SIGTERM),
        ("raise InputError('bad')", None, 2),
        ("check.__self__.run.stop(CountTimeoutError('late'))", None, 124),
    ],
)
def test_a_draft_is_removed_and_the_earlier_output_kept(stairs, scratch, statement, sent, status):
    (output := scratch / "out.csv").write_text("earlier")
    output.chmod(0o600)
    arguments = ["count", stairs, stairs, "--per", "row", "--output", output]
    with started(
        [sys.executable, "-c", FINISHING.format(statement), *arguments], stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == b"finishing\n"
        if sent:
            assert [file.stat().st_mode & 0o777 for file in scratch.iterdir()] == [0o600, 0o600]
            run.send_signal(sent)
        assert run.wait(PATIENCE) == status
    assert (list(scratch.iterdir()), output.read_text()) == ([output], "earlier")


@pytest.mark.parametrize("full_at", ["spill", "download", "out.csv", "out.parquet"])
def test_a_full_disk_is_told_clearly_and_keeps_the_earlier_output(full_at, large, web_server, scratch):
    (output := scratch / (full_at if "." in full_at else "out.csv")).write_text("earlier")
    t1 = web_server.add("t1.csv", staircase(4000)) if full_at == "download" else large
    arguments = ["count", t1, large, "--per", "row", "--output", output, "--scratch", scratch]
    arguments += ["--memory-limit", "8MB"] * (full_at == "spill")
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (25_000, 25_000))"
    command = [sys.executable, "-B", "-c", f"{limit}; {SMALL}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    place = output if "." in full_at else f"to the scratch folder {scratch}"
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith(f"joincount: cannot write {place}: File too large")
    assert (list(scratch.iterdir()), output.read_text()) == ([output], "earlier")
