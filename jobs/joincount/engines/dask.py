"""The Dask engine: chained futures. Parcels go from worker to worker, and results merge as a tree."""

import logging
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import distributed
from distributed.comm import CommClosedError

from joincount.engines.staged import StagedEngine
from joincount.options.declared import Options
from joincount.planning.sizing import limits_for
from joincount.running import resources
from joincount.running.run import Run
from joincount.sources.listing import without_secrets
from joincount.version import __version__, require_version
from joincount_udfs.model.errors import CountCancelledError, EngineError, InputError, JoinCountError
from joincount_udfs.steps.tasks import Task, merge_outcomes

_FAN_IN = 16
_CONNECT_SECONDS = 10.0
_PATIENCE_SECONDS = 60.0  # an adaptive cluster may start its workers only when there is work
Stage = list[distributed.Future]


class DaskEngine(StagedEngine["Stage"]):
    name = "dask"

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[object]) -> None:
        super().__init__(options, run, stack, values)
        self.client = self._connect()
        self.is_on_this_machine = isinstance(self.client.cluster, distributed.LocalCluster)
        self.server = f"the Dask scheduler at {self.client.scheduler.address}"
        with self._blaming_dask(), self.run.guard.awaiting(self.server):
            # Cancelling a future does not stop a running task, so each one watches this.
            self.alive = distributed.Event(f"joincount-{uuid.uuid4().hex}", self.client)
            self.alive.set()
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        self.workers = max(1, sum(worker["nthreads"] for worker in workers))
        shares = [worker["memory_limit"] // worker["nthreads"] for worker in workers]
        if shares and not self.options.memory_limit:
            self.limits = limits_for(min(shares) // 2 or 1 << 30, self.options.scratch)
        self.futures: list[distributed.Future] = []
        self.stack.callback(self._release)

    def _connect(self) -> distributed.Client:
        engine, address = self.options.engine, self.options.address
        if not isinstance(engine, str):
            if engine.asynchronous or engine.status != "running":
                raise InputError("engine must be a Dask Client that is open, and not an asynchronous one")
            return engine
        if address and not re.fullmatch(
            r"((tcp|tls|wss?|ucx)://)?([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}/?", address
        ):
            raise InputError(
                f"--address {without_secrets(address)} is not a Dask scheduler's, as tcp://HOST:8786 is"
            )
        try:
            if address:
                # Its own timeout covers only the connection, which a stopped scheduler still accepts.
                with self.run.guard.awaiting(f"the Dask scheduler at {without_secrets(address)}"):
                    client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                return self.stack.enter_context(client)
            folder = self.private_folder()
            cluster = distributed.LocalCluster(
                n_workers=self.options.threads or resources.usable_cores(),
                threads_per_worker=1,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",  # with None it would still listen, on every interface
                silence_logs=logging.CRITICAL,
                local_directory=folder,
            )
        except (OSError, ValueError, RuntimeError) as error:
            if address:
                raise EngineError(f"no Dask scheduler answers at {without_secrets(address)}") from None
            hint = "a script must call joincount under `if __name__ == '__main__':`"
            raise EngineError(f"Dask could not start its workers ({error}); {hint}") from None
        return self.stack.enter_context(
            distributed.Client(self.stack.enter_context(cluster), set_as_default=False)
        )

    def _release(self) -> None:
        with suppress(Exception), self.run.guard.awaiting(self.server):  # the scheduler may be what failed
            self.alive.clear()
            self.client.cancel(self.futures)

    def _submit(
        self, step: str, function: Callable[..., Any], *futures: distributed.Future
    ) -> distributed.Future:
        """Never pure: the same path may hold other rows the next time."""
        self.run.check()
        key = f"joincount_{step}-{uuid.uuid4().hex}"
        with self._blaming_dask():
            self.futures.append(self.client.submit(function, *futures, key=key))
        return self.futures[-1]

    def start(self, step: str, tasks: Sequence[Task], senders: Stage | None) -> Stage:
        stage = []
        for number, task in enumerate(tasks):
            parcels = [
                self._submit("parcel", partial(_parcels_for, number), sender) for sender in senders or ()
            ]
            stage.append(self._submit(step, partial(_run, task, self.alive.name, __version__), *parcels))
        return stage

    def merged(self, stage: Stage) -> Any:
        level = [self._submit("outcome", _outcome, future) for future in stage]
        while len(level) > 1:
            level = [
                self._submit("merge", _merge, *level[n : n + _FAN_IN]) for n in range(0, len(level), _FAN_IN)
            ]
        return self._result(level[0], stage)

    def sent_to_driver(self, stage: Stage) -> Iterator[bytes]:
        for future in stage:
            yield from _parcels_for(0, self._result(future, stage))

    def _result(self, future: distributed.Future, stage: Stage) -> Any:
        last_seen_workers = time.monotonic()
        while True:
            self.run.check()
            self.run.done = sum(task.done() for task in stage)
            with self._blaming_dask():
                # `distributed.wait` needs a default client, and a timeout on `result` would cut a transfer.
                with suppress(TimeoutError):
                    future.exception(timeout=0.2)
                if future.done():
                    return future.result()
                with self.run.guard.awaiting(self.server):
                    if self.client.nthreads():
                        last_seen_workers = time.monotonic()
            if not self.options.timeout and time.monotonic() - last_seen_workers > _PATIENCE_SECONDS:
                raise EngineError(
                    f"the Dask cluster has had no workers for {_PATIENCE_SECONDS:g} s; "
                    "if they take longer to start, --timeout says how long to wait"
                )

    @contextmanager
    def _blaming_dask(self) -> Iterator[None]:
        try:
            yield
        except JoinCountError:
            raise
        except Exception as error:
            if self.client.status != "running" or isinstance(error, CommClosedError):
                failure = EngineError(f"lost the connection to {self.server}; check that it is running")
            else:
                failure = EngineError(f"Dask failed: {type(error).__name__}: {error}")
            self.run.stop(failure)  # so that the clean-up is not given long to reconnect
            raise failure from error


class Sent(NamedTuple):
    """A tuple, so that Dask weighs what it holds."""

    outcome: Any
    parcels: dict[int, list[bytes]]  # by receiver


def _run(task: Any, alive: str, version: str, *received: list[bytes]) -> Sent:
    require_version(version)
    outbox: dict[int, list[bytes]] = {}
    checked = time.monotonic()

    def check() -> None:
        nonlocal checked
        if time.monotonic() - checked > 0.5:
            if not distributed.Event(alive).is_set():
                raise CountCancelledError("the count was cancelled")
            checked = time.monotonic()

    def send(receiver: int, parcel: bytes) -> None:
        outbox.setdefault(receiver, []).append(parcel)

    return Sent(task(chain.from_iterable(received), send, check), outbox)


def _parcels_for(receiver: int, sent: Sent) -> list[bytes]:
    return sent.parcels.get(receiver, [])


def _outcome(sent: Sent) -> Any:
    return sent.outcome


def _merge(*outcomes: Any) -> Any:
    return merge_outcomes(outcomes)
