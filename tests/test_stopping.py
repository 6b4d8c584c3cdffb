"""A count ends when it is told to, whatever it is waiting for, and leaves no file behind."""

import os
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import pytest
from schedulers import JOINCOUNT, PATIENCE, Broker, DaskCluster, staircase, started, wait_until
from sessions import connect_server

import joincount

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
# The command, whose timeout is made to pass when the test sends SIGWINCH, and not by the clock.
TIMING_OUT = """
import signal
from joincount import cli

guard = cli.Guard()
cli.Guard = lambda: guard
signal.signal(signal.SIGWINCH, lambda *_: guard.stop_after(0))
cli.run()
"""
ENDINGS = {
    signal.SIGINT: (130, "joincount: interrupted\n"),
    signal.SIGTERM: (-signal.SIGTERM, ""),
    signal.SIGWINCH: (124, "joincount: timed out after 0 s\n"),
}


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.fixture(params=["celery", "dask"])
def cluster(request, tmp_path_factory):
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp(request.param)
        if request.param == "celery":
            cluster = Broker(folder, stack)
            cluster.start_worker("all", "-c", "1")
        else:
            cluster = DaskCluster(folder, stack)
        cluster.options = {"engine": request.param, "address": cluster.address}
        cluster.flags = ["--engine", request.param, "--address", cluster.address]
        yield cluster


@pytest.fixture
def held(web_server):
    """A table whose first request, the driver's sample, is answered, and whose second is not."""
    from aiohttp import web

    async def answer_once(request):
        web_server.files["t1.csv"] = hold
        return web.Response(text=staircase(100))

    def arm():
        wait_until(lambda: not web_server.waiting)
        return web_server.add("t1.csv", answer_once)

    web_server.add_held("t1.csv", staircase(100))
    hold = web_server.files["t1.csv"]
    return arm


@pytest.mark.parametrize("sent", ENDINGS, ids=["ctrl-c", "sigterm", "timeout"])
def test_the_command_leaves_a_server_that_stops_in_mid_count(
    cluster, web_server, held, stairs, scratch, sent
):
    arguments = ["count", held(), stairs, "--scratch", scratch, *cluster.flags]
    with started([sys.executable, "-c", TIMING_OUT, *arguments], **PIPES) as process:
        wait_until(lambda: web_server.waiting)
        with frozen(cluster.server.pid):
            process.send_signal(sent)
            out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, err) == ENDINGS[sent]
    assert (out, list(scratch.iterdir())) == ("", [])


def test_a_server_that_has_stopped_before_the_count(cluster, stairs, scratch, monkeypatch):
    monkeypatch.setattr("joincount.running.guard.SILENCE_SECONDS", 1)
    with frozen(cluster.server.pid):
        command = [
            *JOINCOUNT,
            "count",
            stairs,
            stairs,
            "--scratch",
            scratch,
            "--timeout",
            "3",
            *cluster.flags,
        ]
        assert subprocess.run(command, timeout=PATIENCE).returncode == 124
        with pytest.raises(joincount.CountTimeoutError):
            joincount.count(stairs, stairs, scratch=scratch, timeout=0.5, **cluster.options)
        with pytest.raises(joincount.EngineError, match="answer"):
            joincount.explain(stairs, stairs, scratch=scratch, **cluster.options)


@pytest.mark.parametrize("call", ["count(*tables, **options)", "submit(*tables, **options).result()"])
def test_ctrl_c_ends_a_script_whose_server_has_stopped(cluster, web_server, held, stairs, scratch, call):
    options = cluster.options | {"scratch": str(scratch)}
    script = f"import joincount, sys; tables, options = sys.argv[1:], {options}; joincount.{call}"
    with started([sys.executable, "-c", script, held(), stairs]) as process:
        wait_until(lambda: web_server.waiting)
        with frozen(cluster.server.pid):
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == -signal.SIGINT
    assert list(scratch.iterdir()) == []


def test_cancel_and_silence_end_a_future(cluster, web_server, held, stairs, scratch, monkeypatch):
    silent = joincount.submit(held(), stairs, scratch=scratch, **cluster.options)
    wait_until(lambda: web_server.waiting)
    cancelled = joincount.submit(stairs, stairs, scratch=scratch, **cluster.options)
    wait_until(lambda: cancelled.progress)
    with frozen(cluster.server.pid):
        assert cancelled.cancel()
        monkeypatch.setattr("joincount.running.guard.SILENCE_SECONDS", 1)
        with pytest.raises(joincount.EngineError, match="has not answered for 1 s"):
            silent.result(PATIENCE)
        wait_until(lambda: not list(scratch.iterdir()))


def test_a_server_that_dies_in_mid_count_is_named(cluster, web_server, held, stairs, scratch):
    with started(
        [*JOINCOUNT, "count", held(), stairs, "--scratch", scratch, *cluster.flags], **PIPES
    ) as process:
        wait_until(lambda: web_server.waiting)
        cluster.server.kill()
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out, err.count("\n"), list(scratch.iterdir())) == (1, "", 1, [])
    assert cluster.address in err and "running" in err


@pytest.fixture
def large(tmp_path):
    """Its answer for each row does not fit in a pipe."""
    (path := tmp_path / "large.csv").write_text(staircase(100_000))
    return path


def wait_for_output(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0]


def jvm_of(pid):
    return next(child.pid for child in psutil.Process(pid).children(True) if child.name() == "java")


@pytest.mark.parametrize("sent", ENDINGS, ids=["ctrl-c", "sigterm", "timeout"])
def test_a_reader_that_has_stalled(web_server, large, scratch, sent):
    url = web_server.add("t1.csv", large.read_text())
    command = [sys.executable, "-c", TIMING_OUT, "count", url, large, "--per", "row", "--scratch", scratch]
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        wait_for_output(process)
        process.send_signal(sent)
        assert process.wait(PATIENCE) == ENDINGS[sent][0]
    assert list(scratch.iterdir()) == []


def test_a_named_pipe_that_nobody_opens(stairs, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    command = [*JOINCOUNT, "count", stairs, stairs, "--per", "row", "--output", pipe, "--timeout", "2"]
    assert subprocess.run(command, timeout=PATIENCE).returncode == 124


@pytest.mark.parametrize(
    ("sent", "is_frozen"), [(signal.SIGINT, False), (signal.SIGTERM, False), (signal.SIGINT, True)]
)
def test_spark_is_stopped_while_it_writes_rows(large, scratch, sent, is_frozen):
    arguments = [large, large, "--engine", "spark", "--per", "row", "--output", scratch / "out.csv"]
    with started([*JOINCOUNT, "count", *arguments], **PIPES) as process, ExitStack() as stack:
        wait_until(lambda: list(scratch.iterdir()))
        if is_frozen:
            stack.enter_context(frozen(jvm_of(process.pid)))
        os.killpg(process.pid, sent)  # as a terminal or a scheduler does
        assert process.wait(PATIENCE) == ENDINGS[sent][0]
        stack.close()
        assert "Traceback" not in process.stderr.read()
    assert list(scratch.iterdir()) == []


OWN_SESSION = """
import joincount, sys
from pyspark.sql import SparkSession

builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
print("ready", flush=True)
open(sys.argv[2]).read()
try:
    joincount.count(sys.argv[1], sys.argv[1], engine=spark, timeout=1)
except TimeoutError:
    print("timed out", flush=True)
joincount.count(sys.argv[1], sys.argv[1], engine="spark")
"""


def test_a_script_whose_jvm_has_stopped(stairs, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    with started([sys.executable, "-c", OWN_SESSION, stairs, gate], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        with frozen(jvm_of(process.pid)):
            gate.write_text("")
            wait_for_output(process)
            assert process.stdout.readline() == b"timed out\n"
            script = psutil.Process(process.pid)
            wait_until(lambda: len(script.net_connections()) >= 3)  # its own, and one for each count
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == -signal.SIGINT


def test_a_connect_server_that_stops(large, scratch, tmp_path_factory):
    with connect_server(tmp_path_factory) as (address, pid):
        command = [*JOINCOUNT, "count", large, large, "--engine", "spark", "--address", address]
        with started([*command, "--per", "row", "--output", scratch / "out.csv"], **PIPES) as process:
            wait_until(lambda: list(scratch.iterdir()))
            with frozen(jvm_of(pid)):
                process.send_signal(signal.SIGINT)
                assert process.wait(PATIENCE) == 130
                assert subprocess.run([*command, "--timeout", "5"], timeout=PATIENCE).returncode == 124
            assert "Traceback" not in process.stderr.read()
    assert list(scratch.iterdir()) == []


# The command, which waits for the test when the draft of its output is open.
PAUSING = """
import sys
from joincount import cli
from joincount.results.destination import Destination

def write(destination, schema, rendered, write=Destination.write):
    def after_a_pause():
        print("writing", flush=True)
        open(gate).read()
        yield from rendered

    write(destination, schema, after_a_pause())

gate, Destination.write = sys.argv.pop(), write
cli.run()
"""


@pytest.fixture
def pausing(stairs, scratch, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    arguments = ["count", stairs, stairs, "--per", "key", "--output", scratch / "out.csv"]
    return [sys.executable, "-c", PAUSING, *arguments, gate]


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGUSR1, signal.SIGALRM])
def test_a_fatal_signal_removes_the_draft(pausing, scratch, sent):
    with started(["env", "--default-signal", *pausing], **PIPES) as process:
        assert process.stdout.readline() == "writing\n" and list(scratch.iterdir())
        process.send_signal(sent)
        assert process.communicate(timeout=PATIENCE) == ("", "")
    assert (process.returncode, list(scratch.iterdir())) == (-sent, [])


def test_nohup_keeps_the_count_going(pausing, scratch):
    with started(["nohup", *pausing], **PIPES) as process:
        assert process.stdout.readline() == "writing\n"
        process.send_signal(signal.SIGHUP)
        pausing[-1].write_text("")
        assert process.wait(PATIENCE) == 0
    assert (scratch / "out.csv").read_text() == "a,matches\n1,4950\n"


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_generate_leaves_no_hidden_folder(scratch, sent):
    with started([*JOINCOUNT, "generate", scratch, "--t1-size", "500000000"], **PIPES) as process:
        wait_until(lambda: list(scratch.glob(".*/*")))
        process.send_signal(sent)
        _, err = process.communicate(timeout=PATIENCE)
    assert ((process.returncode, err), list(scratch.iterdir())) == (ENDINGS[sent], [])


def test_a_stream_that_belongs_to_the_callers_thread(stairs):
    import sqlite3

    import pyarrow as pa

    with closing(sqlite3.connect(":memory:")) as database:
        batches = (pa.record_batch({"a": [a], "b": [b]}) for a, b in database.execute("select 1, 7"))
        stream = pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64(), "b": pa.int64()}), batches)
        assert joincount.count(stream, stairs) == 7
