"""joincount on two Dask or Celery worker processes, started here on loopback."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack

from benchmarks.contenders.ours import Local

WORKERS = 2


class OnDask(Local):
    def __init__(self, cleanup: ExitStack) -> None:
        from distributed import Client, LocalCluster

        super().__init__(cleanup)
        cluster = LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
        )
        cleanup.enter_context(cluster)
        self.engine_options = {"engine": cleanup.enter_context(Client(cluster))}


class OnCelery(Local):
    def __init__(self, cleanup: ExitStack) -> None:
        from celery import Celery

        super().__init__(cleanup)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        address = f"redis://127.0.0.1:{port}/0"
        os.environ.update(CELERY_BROKER_URL=address, CELERY_RESULT_BACKEND=address)
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory())

        redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        _serve("Redis", redis, lambda: _listening(port), cleanup)
        worker = ["-A", "joincount.engines.celery", "worker", "-c", str(WORKERS)]
        with Celery(broker=address, set_as_current=False) as app:
            _serve(
                "The Celery worker",
                [sys.executable, "-m", "celery", *worker],
                lambda: bool(app.control.ping(timeout=0.3)),
                cleanup,
            )
        self.engine_options = {"engine": "celery", "address": address, "scratch": scratch}


def _serve(name: str, command: list[str], ready: Callable[[], bool], cleanup: ExitStack) -> None:
    process = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
    cleanup.callback(process.terminate)
    while not ready():
        if process.poll() is not None:
            raise RuntimeError(f"{name} exited with status {process.returncode}")
        time.sleep(0.05)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
