"""Dask and Celery, with real worker processes, started on first use; and a web server to feed them."""

import asyncio
import gzip
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import pytest

PATIENCE = 90  # seconds for anything that must happen, however busy the machine
CELERY = [sys.executable, "-m", "celery", "-A", "joincount.engines.celery"]
JOINCOUNT = [sys.executable, "-m", "joincount"]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def wait_for_counts_to_end():
    wait_until(lambda: not any(thread.name.startswith("joincount") for thread in threading.enumerate()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(command, **options):
    """A process that ends with the block, and its children with it."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a background job; children would inherit it
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def staircase(rows):
    """CSV of one key and distinct values. Joined with itself by default, it has rows-choose-2 matches."""
    return "a,b\n" + "".join(f"1,{b}\n" for b in range(rows))


@pytest.fixture
def stairs(tmp_path):
    """A table that has 4950 matches with itself."""
    (path := tmp_path / "stairs.csv").write_text(staircase(100))
    return path


@pytest.fixture
def scratch(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    return folder


@pytest.fixture(scope="session")
def endless(tmp_path_factory):
    """Tables and a condition that take many minutes to count, and no memory."""
    path = tmp_path_factory.mktemp("endless") / "rows.csv.gz"
    path.write_bytes(gzip.compress(b"a,b\n" + b"1,1\n" * 10_000_000, 6))
    return [path] * 2000, path, "t1.a = t2.a and t1.b > t2.b and t1.b < 0 and t2.b < 0"


@pytest.fixture(scope="session")
def dask_client(tmp_path_factory):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class DaskCluster:
    """A scheduler and a worker, each in a process of its own, which last as long as `stack`."""

    def __init__(self, folder, stack):
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        dask = [sys.executable, "-m", "dask"]
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        worker = ["worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", folder]
        self.server, _ = (
            stack.enter_context(started([*dask, *role, *loopback], cwd=folder, stderr=subprocess.DEVNULL))
            for role in (["scheduler", "--port", str(port)], worker)
        )
        wait_until(lambda: is_listening(port))


class Broker:
    """Redis if it is installed, and Celery's filesystem broker if not. Either lasts as long as `stack`."""

    def __init__(self, folder, stack):
        from joincount.engines.celery import make_app

        self.folder, self.stack = folder, stack
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("CELERY_")}
        settings = self._start_redis() if shutil.which("redis-server") else self._start_filesystem()
        self.environment["CELERY_BROKER_URL"] = self.address
        self.app = stack.enter_context(make_app(self.address))
        self.app.conf.update(settings)

    def _start_redis(self):
        port = free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self.server = self.stack.enter_context(started(command, cwd=self.folder, stdout=subprocess.DEVNULL))
        wait_until(lambda: is_listening(port))
        self.address = f"redis://127.0.0.1:{port}/0"
        return {}

    def _start_filesystem(self):
        names = ("data_folder_in", "data_folder_out", "control_folder", "results")
        inbox, outbox, _, results = folders = [self.folder / name for name in names]
        for folder in folders:
            folder.mkdir()
        settings = {
            "broker_transport_options": {f.name: str(f) for f in folders[:3]} | {"polling_interval": 0.02},
            "result_backend": f"file://{results}",
            "result_chord_retry_interval": 0.1,
            "worker_prefetch_multiplier": 0,  # on this broker a worker at its limit pauses for two seconds
            "worker_timer_precision": 0.05,
        }
        (self.folder / "settings.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
        self.environment |= {"CELERY_CONFIG_MODULE": "settings", "PYTHONPATH": str(self.folder)}
        self.address, ended = "filesystem://", threading.Event()

        def deliver():  # with one folder for both, a worker could take a message before it is written
            while not ended.wait(0.01):
                for message in outbox.iterdir():
                    if message.read_bytes().endswith(b"}"):
                        message.rename(inbox / message.name)

        threading.Thread(target=deliver, daemon=True).start()
        self.stack.callback(ended.set)
        return settings

    def start_worker(self, name, *arguments):
        log = self.folder / f"{name}.log"
        quick = ["--without-mingle", "--without-gossip", "--loglevel", "info", "--logfile", log]
        command = [*CELERY, "worker", "--hostname", f"{name}@test", *quick, *arguments]
        worker = self.stack.enter_context(
            started(command, env=self.environment, cwd=self.folder, stdout=subprocess.DEVNULL)
        )
        wait_until(lambda: worker.poll() is not None or (log.exists() and " ready." in log.read_text()))
        assert worker.poll() is None
        return worker


@pytest.fixture(scope="session")
def celery_broker(tmp_path_factory):
    """With one worker of two processes, which serves every queue."""
    with ExitStack() as stack:
        broker = Broker(tmp_path_factory.mktemp("celery"), stack)
        broker.start_worker("all", "--concurrency", "2")
        yield broker


@pytest.fixture
def idle_broker(tmp_path_factory):
    """With no worker yet."""
    with ExitStack() as stack:
        yield Broker(tmp_path_factory.mktemp("celery"), stack)


class WebServer:
    """Serves `files`, each bytes or a handler, and knows nothing of Range."""

    def __init__(self):
        self.files, self.requests = {}, Counter()
        self.waiting = []  # the process behind each request that is being held
        self.opened = threading.Event()

    async def handle(self, request):
        from aiohttp import web

        name = request.path[1:]
        self.requests[name] += 1
        if name not in self.files:
            raise web.HTTPNotFound
        file = self.files[name]
        return await file(request) if callable(file) else web.Response(body=file)

    def add(self, name, file):
        self.files[name] = file.encode() if isinstance(file, str) else file
        return f"{self.url}/{name}"

    def add_held(self, name, text, workers_only=False):
        """A file that does not come until `opened` is set. With `workers_only`, the driver may sample it."""
        from aiohttp import web

        async def hold(request):
            process = _process_at(request.transport.get_extra_info("peername"))
            if not (workers_only and process == os.getpid()):
                self.waiting.append(process)
                try:
                    while not self.opened.is_set():
                        await asyncio.sleep(0.01)
                finally:
                    self.waiting.remove(process)
            return web.Response(text=text)

        return self.add(name, hold)


def _process_at(address):
    import psutil

    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            if any(connection.laddr == address for connection in process.net_connections("tcp4")):
                return process.pid
    return None


@pytest.fixture
def web_server():
    from aiohttp import web

    server, loop = WebServer(), asyncio.new_event_loop()

    async def start():
        runner = web.ServerRunner(
            web.Server(server.handle, handler_cancellation=True, access_log=None), shutdown_timeout=0.1
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    runner = loop.run_until_complete(start())
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield server
    server.opened.set()
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(PATIENCE)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
