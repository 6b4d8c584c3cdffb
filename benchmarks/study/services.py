"""Start the engines, with the speed suite's settings. Everything listens on loopback only."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from typing import Any

from benchmarks.contenders.schedulers import OnCelery, OnDask


@contextmanager
def spark_session() -> Iterator[Any]:
    from benchmarks.contenders.spark import Spark

    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        with chdir(folder):  # the session keeps its shuffle files where it starts
            session = Spark(cleanup).session
        yield session


@contextmanager
def engine_options(engine: str) -> Iterator[list[str]]:
    """The options that make `joincount count` use the engine.

    A cluster gets a process of its own, so that the sampler sees Dask's scheduler among our descendants.
    """
    if engine in ("local", "spark"):
        yield ["--engine", engine]
        return
    command, pipe = [sys.executable, "-m", __name__, engine], subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log) as host,
    ):
        assert host.stdout is not None
        if not (options := host.stdout.readline()):
            log.seek(0)
            raise RuntimeError(f"{engine} did not start:\n{log.read()[-3000:]}")
        yield json.loads(options)


def serve(engine: str) -> None:
    """Start a cluster, print its options, and keep it up until standard input closes."""
    with open(os.dup(1), "w") as reply, ExitStack() as cleanup:
        os.dup2(2, 1)  # the servers' banners go to the log
        if engine == "dask":
            options = {
                "engine": "dask",
                "address": OnDask(cleanup).engine_options["engine"].scheduler.address,
            }
        else:
            options = OnCelery(cleanup).engine_options
        print(json.dumps([word for name in options for word in (f"--{name}", options[name])]), file=reply)
        reply.flush()
        sys.stdin.read()


if __name__ == "__main__":
    serve(sys.argv[1])
