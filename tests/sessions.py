"""Spark sessions, started on first use."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version

import pytest

_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
_SESSIONS = {"classic": "spark"}
if not version("pyspark").startswith("3."):  # whose package has no Connect server
    _SESSIONS["connect"] = "connect_spark"
_SERVER = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate()
print("ready", flush=True)
sys.stdin.read()  # ends with the tests, however they end
spark.stop()
"""


def _settings(tmp_path_factory):
    return {
        "spark.master": "local[2]",  # more than one task at a time
        "spark.driver.host": "127.0.0.1",  # nothing listens beyond this machine
        "spark.ui.enabled": "false",  # it would take a fixed port
        "spark.ui.showConsoleProgress": "false",  # tests read stderr
        "spark.sql.shuffle.partitions": "3",  # the default of 200 is mostly waiting
        "spark.sql.codegen.wholeStage": "false",  # compiling each query takes longer than running it
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.session.timeZone": "UTC",  # the same answers on every machine
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),  # not in the checkout
        "spark.local.dir": str(tmp_path_factory.mktemp("blocks")),  # so that a test can lose shuffle files
        # A file system that only Hadoop can open; see `far`.
        "spark.hadoop.fs.viewfs.mounttable.default.link./far": tmp_path_factory.getbasetemp().as_uri(),
    }


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A classic session."""
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(_CONNECT_MODE, raising=False)
        session = SparkSession.builder.config(map=_settings(tmp_path_factory)).getOrCreate()
    yield session
    session.stop()


@contextmanager
def connect_server(tmp_path_factory):
    """A real Connect server, in a process and a working folder of its own."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = _settings(tmp_path_factory) | {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",  # the default is every interface
        "spark.connect.grpc.binding.port": str(port),  # so that two runs can share a machine
    }
    folder = tmp_path_factory.mktemp("connect")
    command, pipe = [sys.executable, "-c", _SERVER, json.dumps(settings)], subprocess.PIPE
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=log, text=True) as server,
    ):
        assert server.stdout.readline() == "ready\n", (folder / "log").read_text()
        yield f"sc://127.0.0.1:{port}", server.pid


@pytest.fixture(scope="session")
def connect_address(tmp_path_factory):
    with connect_server(tmp_path_factory) as (address, _):
        yield address


@pytest.fixture(scope="session")
def connect_session(connect_address):
    from pyspark.sql.connect.session import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(_CONNECT_MODE, "1")
        session = SparkSession(connect_address)
    yield session
    session.stop()


@pytest.fixture
def connect_spark(connect_session, monkeypatch):
    """The one Connect session. PySpark's functions choose their kind of session from the environment,
    so that is switched for one test at a time."""
    monkeypatch.setenv(_CONNECT_MODE, "1")
    return connect_session


@pytest.fixture(params=list(_SESSIONS.values()), ids=list(_SESSIONS))
def any_spark(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def far(tmp_path_factory):
    """Returns a function that names a temporary path as only Spark can open it."""
    return lambda path: f"viewfs:/far/{path.relative_to(tmp_path_factory.getbasetemp())}"
