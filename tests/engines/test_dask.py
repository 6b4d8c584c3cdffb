"""What only the Dask engine does."""

import os
import signal
import subprocess

import psutil
import pytest
from distributed import Client, LocalCluster
from schedulers import JOINCOUNT, PATIENCE, free_port, staircase, wait_for_counts_to_end, wait_until

import joincount
from joincount_udfs.model.report import Report
from joincount_udfs.steps.partial import Partial


def listening():
    found = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        found |= {(process.pid, c.laddr) for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    return found


def test_its_own_cluster_listens_on_loopback_only_and_is_closed_after(web_server, stairs, scratch):
    url, before = web_server.add_held("t1.csv", staircase(100)), listening()
    future = joincount.submit(url, stairs, engine="dask", threads=2, scratch=scratch)
    wait_until(lambda: web_server.waiting or future.done())
    opened = listening() - before
    web_server.opened.set()
    assert future.result(PATIENCE) == 4950
    workers = {pid for pid, _ in opened} - {os.getpid()}
    assert len(workers) == 2
    assert {address.ip for _, address in opened} == {"127.0.0.1"}
    wait_until(lambda: not any(map(psutil.pid_exists, workers)) and not listening() & opened)
    assert list(scratch.iterdir()) == []


def test_the_command_prints_the_count_and_nothing_else(stairs):
    command = [*JOINCOUNT, "count", stairs, stairs, "--engine", "dask", "--threads", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "4950\n", "")


def test_an_address_leaves_the_cluster_running_and_empty(dask_client, stairs):
    assert joincount.count(stairs, stairs, engine="dask", address=dask_client.scheduler.address) == 4950
    assert len(dask_client.nthreads()) == 2
    wait_until(lambda: not dask_client.cluster.scheduler.tasks)


def test_no_block_passes_through_the_client(dask_client, tmp_path, monkeypatch):
    (table := tmp_path / "table.csv").write_text(staircase(300_000))
    gathered, gather = [], dask_client._gather

    async def recording(*arguments, **options):
        gathered.extend(results := await gather(*arguments, **options))
        return results

    monkeypatch.setattr(dask_client, "_gather", recording)
    monkeypatch.setattr("joincount.engines.dask._FAN_IN", 2)  # a tree of several levels
    assert joincount.count(table, table, engine=dask_client) == 300_000 * 299_999 // 2
    assert [type(result) for result in gathered] == [Report, Partial]


def test_a_killed_worker_does_not_change_the_count(dask_client, web_server, stairs):
    url = web_server.add_held("t1.csv", staircase(100), workers_only=True)
    future = joincount.submit([stairs, url], stairs, engine="dask", address=dask_client.scheduler.address)
    os.kill(wait_until(lambda: web_server.waiting[:])[0], signal.SIGKILL)
    web_server.opened.set()
    assert future.result(PATIENCE) == 2 * 4950
    dask_client.wait_for_workers(2, timeout=PATIENCE)


def test_cancel_ends_a_task_that_is_running(dask_client, web_server, stairs):
    url = web_server.add_held("t1.csv", staircase(100), workers_only=True)
    future = joincount.submit(url, stairs, engine="dask", address=dask_client.scheduler.address)
    wait_until(lambda: web_server.waiting)
    asked = web_server.requests["t1.csv"]
    future.cancel()
    wait_for_counts_to_end()
    wait_until(lambda: not web_server.waiting and not dask_client.cluster.scheduler.tasks)
    assert web_server.requests["t1.csv"] == asked


def test_workers_of_another_version(dask_client, stairs, monkeypatch):
    monkeypatch.setattr("joincount.engines.dask.__version__", "0.0.1")
    with pytest.raises(joincount.EngineError, match="install the same version"):
        joincount.count(stairs, stairs, engine=dask_client)


def test_no_scheduler(stairs, monkeypatch):
    monkeypatch.setattr("joincount.engines.dask._CONNECT_SECONDS", 0.3)
    with pytest.raises(joincount.EngineError, match=r"no Dask scheduler answers at tcp://127\.0\.0\.1"):
        joincount.count(stairs, stairs, engine="dask", address=f"tcp://127.0.0.1:{free_port()}")


def test_no_workers_and_then_a_closed_client(stairs, monkeypatch):
    monkeypatch.setattr("joincount.engines.dask._PATIENCE_SECONDS", 0.1)
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
        ) as idle,
        Client(idle, set_as_default=False) as client,
    ):
        with pytest.raises(joincount.EngineError, match=r"has had no workers .* `timeout`"):
            joincount.count(stairs, stairs, engine=client)
        with pytest.raises(joincount.CountTimeoutError):
            joincount.count(stairs, stairs, engine=client, timeout=0.7)
    with pytest.raises(joincount.InputError, match="Client that is open"):
        joincount.count(stairs, stairs, engine=client)


@pytest.mark.parametrize("address", ["127.0.0.1:abc", "redis://127.0.0.1:6379/0"])
def test_an_address_that_cannot_be_a_schedulers(address, stairs):
    with pytest.raises(joincount.InputError, match="tcp://HOST:8786"):
        joincount.count(stairs, stairs, engine="dask", address=address)
