"""What only the Celery engine does."""

import io
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pyarrow.csv
import pyarrow.parquet
import pytest
from celery import Celery, signals
from schedulers import CELERY, JOINCOUNT, PATIENCE, free_port, staircase, wait_for_counts_to_end, wait_until

import joincount
from joincount.engines.celery import CeleryEngine
from joincount_udfs.celery import mailbox, wire
from joincount_udfs.match.packed import Tally
from joincount_udfs.steps.partial import Partial


@pytest.fixture
def on_celery(celery_broker, scratch):
    return {"engine": celery_broker.app, "scratch": scratch, "timeout": PATIENCE}


@pytest.fixture
def published():
    """The messages that this process sends."""
    messages = []

    def record(**message):
        messages.append(message)

    signals.before_task_publish.connect(record)
    yield messages
    signals.before_task_publish.disconnect(record)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("joincount.engines.celery._PATIENCE_SECONDS", 0.5)


@pytest.fixture
def held(web_server):
    return web_server.add_held("t1.csv", staircase(100), workers_only=True)


def test_messages_are_json_paths_sent_through_the_exchange(on_celery, stairs, scratch, published):
    assert sum(joincount.count_per_row(stairs, stairs, **on_celery)["matches"].to_pylist()) == 4950
    ours = [message for message in published if message["sender"].startswith("joincount.")]
    assert {(message["sender"], message["exchange"], message["routing_key"]) for message in ours} == {
        ("joincount.scan", "joincount", "joincount.scan"),
        ("joincount.count", "joincount", "joincount.count"),
        ("joincount.finish", "joincount", "joincount.scan"),
    }
    for message in ours:
        (stage, number), keywords, _ = json.loads(json.dumps(message["body"]))
        assert stage.startswith(str(scratch)) and isinstance(number, int) and not keywords


def test_the_driver_and_the_workers_share_their_downloads(on_celery, web_server, stairs, scratch):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(stairs), parquet := io.BytesIO())
    urls = [web_server.add(f"{number}.parquet", parquet.getvalue()) for number in range(4)]
    assert sum(joincount.count_per_row(urls, stairs, **on_celery)["matches"].to_pylist()) == 4 * 4950
    assert list(web_server.requests.values()) == [1] * 4
    assert list(scratch.iterdir()) == []


def test_a_teams_own_app_that_knows_nothing_of_the_queues(celery_broker, stairs, scratch):
    names = ("broker_transport_options", "result_backend")
    with Celery("team", broker=celery_broker.address, set_as_current=False) as app:
        app.conf.update({name: celery_broker.app.conf[name] for name in names}, task_default_queue="team")
        assert joincount.count(stairs, stairs, engine=app, scratch=scratch, timeout=PATIENCE) == 4950


def test_each_queue_may_have_its_own_worker_and_must_have_one(idle_broker, stairs, scratch, impatient):
    def tasks_of(worker):
        log = (idle_broker.folder / f"{worker}.log").read_text()
        return {step for step in ("scan", "count", "merge") if f"Task joincount.{step}[" in log}

    options = {"engine": idle_broker.app, "scratch": scratch, "timeout": PATIENCE}
    idle_broker.start_worker("io", "-c", "1", "-Q", "joincount.scan")
    with pytest.raises(joincount.EngineError, match=r"joincount\.count, joincount\.merge; start one"):
        joincount.count(stairs, stairs, **options)
    idle_broker.start_worker("cpu", "-c", "1", "-Q", "joincount.count,joincount.merge")
    assert joincount.count(stairs, stairs, **options) == 4950
    assert (tasks_of("io"), tasks_of("cpu")) == ({"scan"}, {"count", "merge"})


def test_states_go_from_pending_through_started_to_success(on_celery, web_server, held, stairs, monkeypatch):
    results, first_states, last_states = [], [], []
    send, release = CeleryEngine._send, CeleryEngine._release

    def sending(engine, stage):
        results.extend(sent := send(engine, stage))
        first_states.append(sent[-1].state)
        return sent

    def releasing(engine, *error):
        last_states.extend(result.state for result in results)
        release(engine, *error)

    monkeypatch.setattr(CeleryEngine, "_send", sending)
    monkeypatch.setattr(CeleryEngine, "_release", releasing)
    future = joincount.submit(held, stairs, **on_celery)
    wait_until(lambda: web_server.waiting and first_states)
    assert on_celery["engine"].backend.get_state(results[0].id) == "STARTED"
    assert first_states == ["PENDING"]  # the merge
    web_server.opened.set()
    assert future.result() == 4950
    assert set(last_states) == {"SUCCESS"}


def test_a_scratch_folder_that_workers_cannot_see_is_a_failure(on_celery, stairs, published, monkeypatch):
    monkeypatch.setattr(mailbox, "post", lambda *_: None)  # to a worker, the same as another machine's disk
    with pytest.raises(joincount.EngineError, match="a worker cannot see the scratch folder"):
        joincount.count(stairs, stairs, **on_celery)
    first = next(message["headers"]["id"] for message in published if message["sender"] == "joincount.scan")
    assert on_celery["engine"].backend.get_state(first) == "FAILURE"


def test_tasks_are_safe_to_run_twice(on_celery, stairs, monkeypatch):
    def twice_at_once_then_again(engine, stage):
        with ThreadPoolExecutor(2) as pool:
            for number in range(mailbox.task_count(stage)):
                list(pool.map(mailbox.perform, [stage] * 2, [number] * 2))
                (stage / f"{number}.done").unlink()
                mailbox.perform(stage, number)
        return send(engine, stage)

    send = CeleryEngine._send
    monkeypatch.setattr(CeleryEngine, "_send", twice_at_once_then_again)
    assert joincount.count_per_row(stairs, stairs, **on_celery)["matches"].to_pylist() == [*range(100)]


def test_a_killed_pool_process_does_not_change_the_count(on_celery, web_server, held, stairs):
    future = joincount.submit([stairs, held], stairs, **on_celery)
    os.kill(wait_until(lambda: web_server.waiting[:])[0], signal.SIGKILL)
    web_server.opened.set()
    assert future.result() == 2 * 4950


def test_a_killed_worker_does_not_change_the_count(idle_broker, web_server, held, stairs, scratch, impatient):
    workers = [idle_broker.start_worker(name, "-c", "1") for name in ("one", "two")]
    future = joincount.submit([stairs, held], stairs, engine=idle_broker.app, scratch=scratch)
    group = os.getpgid(wait_until(lambda: web_server.waiting[:])[0])
    assert group in [worker.pid for worker in workers]
    os.killpg(group, signal.SIGKILL)
    web_server.opened.set()
    assert future.result(PATIENCE) == 2 * 4950


def test_a_task_that_keeps_killing_its_worker_is_given_up(tmp_path):
    mailbox.post(stage := tmp_path / "scan-0", [None], None)
    (stage / "0.alive").write_text("....")
    with pytest.raises(joincount.EngineError, match="lost its worker 4 times"):
        mailbox.perform(stage, 0)


def test_cancel_ends_a_task_that_is_running(on_celery, web_server, held, stairs, scratch):
    future = joincount.submit(held, stairs, **on_celery)
    wait_until(lambda: web_server.waiting)
    assert [folder.stat().st_mode & 0o777 for folder in scratch.iterdir()] == [0o700]
    asked = web_server.requests["t1.csv"]
    future.cancel()
    wait_for_counts_to_end()
    wait_until(lambda: not web_server.waiting)
    assert web_server.requests["t1.csv"] == asked
    assert list(scratch.iterdir()) == []


def test_an_unreachable_broker_is_named_without_its_password(stairs, scratch):
    place = f"127.0.0.1:{free_port()}/0"
    with pytest.raises(joincount.EngineError, match=f"no Celery broker answers at redis://{place}"):
        joincount.count(stairs, stairs, engine="celery", address=f"redis://:hunter2@{place}", scratch=scratch)


@pytest.mark.parametrize("backend", ["another", "none", "another, and no shared folder"])
def test_workers_with_another_result_backend(idle_broker, stairs, scratch, impatient, backend, monkeypatch):
    other = "disabled" if backend == "none" else idle_broker.address.removesuffix("/0") + "/1"
    idle_broker.environment["CELERY_RESULT_BACKEND"] = other
    if "no shared folder" in backend:
        monkeypatch.setattr(mailbox, "has_begun", lambda *_: False)
    idle_broker.start_worker("elsewhere", "-c", "1")
    with pytest.raises(joincount.EngineError, match="set CELERY_RESULT_BACKEND to the same backend"):
        joincount.count(stairs, stairs, engine=idle_broker.app, scratch=scratch, timeout=PATIENCE)
    assert list(scratch.iterdir()) == []


def test_busy_workers_are_waited_for(idle_broker, web_server, held, stairs, scratch, impatient, monkeypatch):
    def asking(engine, awaited):
        answers.append(is_unheard_of(engine, awaited))
        return answers[-1]

    answers, is_unheard_of = [], CeleryEngine._is_unheard_of
    monkeypatch.setattr(CeleryEngine, "_is_unheard_of", asking)
    idle_broker.start_worker("busy", "-c", "1", "--prefetch-multiplier", "50")  # so the queues stay empty
    first = joincount.submit(held, stairs, engine=idle_broker.app, scratch=scratch)
    wait_until(lambda: web_server.waiting)
    second = joincount.submit(stairs, stairs, engine=idle_broker.app, scratch=scratch)
    wait_until(lambda: len(answers) > 2 or second.done())
    web_server.opened.set()
    assert (first.result(PATIENCE), second.result(PATIENCE), any(answers)) == (4950, 4950, False)


def test_workers_of_another_version(on_celery, stairs, monkeypatch):
    monkeypatch.setattr("joincount.engines.celery.__version__", "0.0.1")
    with pytest.raises(joincount.EngineError, match="install the same version"):
        joincount.count(stairs, stairs, **on_celery)


def test_a_scratch_folder_is_required(celery_broker, stairs):
    with pytest.raises(joincount.InputError, match="scratch='SHARED_FOLDER'"):
        joincount.count(stairs, stairs, engine=celery_broker.app)


@pytest.mark.parametrize("by_flag", [False, True])
def test_the_broker_comes_from_the_flag_or_else_the_environment(celery_broker, stairs, scratch, by_flag):
    command = [*JOINCOUNT, "count", stairs, stairs, "--engine", "celery", "--scratch", scratch]
    environment = dict(celery_broker.environment)
    if by_flag:
        command += ["--address", celery_broker.address]
        environment["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{free_port()}/0"
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "4950\n", "")


def test_celery_multi_starts_restarts_and_stops_workers(idle_broker, stairs, scratch):
    folder, workers = idle_broker.folder, []

    def multi(verb):
        files = [f"--pidfile={folder}/%n.pid", f"--logfile={folder}/%n%I.log"]
        command = [*CELERY, "multi", verb, "w1", "-c", "1", "--loglevel=info", "--without-mingle", *files]
        subprocess.run(command, env=idle_broker.environment, cwd=folder, check=True, timeout=PATIENCE)

    def has_ended(worker):
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    try:
        for times, verb in enumerate(["start", "restart"], 1):
            multi(verb)
            log = folder / "w1.log"
            wait_until(
                lambda log=log, times=times: log.exists() and log.read_text().count(" ready.") == times
            )
            workers.append(psutil.Process(int((folder / "w1.pid").read_text())))
            assert joincount.count(stairs, stairs, engine=idle_broker.app, scratch=scratch) == 4950
    finally:
        multi("stopwait")
    wait_until(lambda: all(map(has_ended, workers)))
    assert workers[0].pid != workers[1].pid


def test_the_wire_keeps_integers_of_any_size():
    partial = Partial(2**200, ((3, Tally(2**70, -(2**63), 1, 2**63 - 1, 2)),))
    assert wire.loads(wire.dumps(partial)) == partial
