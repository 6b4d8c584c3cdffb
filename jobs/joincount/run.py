"""One run's clock: its phases, its progress, and the means to stop it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

from joincount_udfs.model.errors import CountCancelledError, CountTimeoutError, JoinCountError

T = TypeVar("T")
# How far along the run is when each phase starts and ends.
_SPANS = {"fetch": (0.0, 0.05), "scan": (0.05, 0.75), "count": (0.75, 0.95), "scan+count": (0.05, 0.95)}
_SPANS["finish"] = (0.95, 1.0)


class Phase(NamedTuple):
    name: str
    started: float
    wall_seconds: float
    cpu_seconds: float  # of this process


class _Terminated(BaseException):
    pass


class Run:
    def __init__(self) -> None:
        self.phases: list[Phase] = []
        self.current = "start"
        self.done = self.steps = 0.0
        self._progress = 0.0
        self._stopped_by: Exception | None = None
        self.bar: _Bar | None = None

    @property
    def is_stopped(self) -> bool:
        return self._stopped_by is not None

    @property
    def progress(self) -> float:
        """From 0 to 1. It stands still while a scan is repeated."""
        start, end = _SPANS.get(self.current, (0.0, 0.0))
        self._progress = max(self._progress, start + (end - start) * min(self.done / (self.steps or 1), 1))
        return self._progress

    def stop(self, reason: Exception | None = None) -> None:
        self._stopped_by = self._stopped_by or reason or CountCancelledError("the count was cancelled")

    def check(self) -> None:
        if reason := self._stopped_by:
            raise type(reason)(*reason.args) if isinstance(reason, JoinCountError) else reason

    def checking(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.check()
            yield item

    def advance(self, steps: float = 1) -> None:
        self.done += steps

    @contextmanager
    def phase(self, name: str, steps: float = 0) -> Iterator[None]:
        self.check()
        self.current, self.done, self.steps = name, 0, steps
        started, wall, cpu = time.time(), time.perf_counter(), time.process_time()
        yield
        self.phases.append(Phase(name, started, time.perf_counter() - wall, time.process_time() - cpu))

    @contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        """For use inside a pool, whose threads have to stop before it can be left."""
        try:
            yield
        except BaseException as error:
            self.stop(error if isinstance(error, Exception) else None)
            raise

    @contextmanager
    def watching(self, watch: Callable[[], object], every: float = 0.1) -> Iterator[None]:
        """Call `watch` from another thread for as long as the block lasts."""
        ended = threading.Event()

        def loop() -> None:
            while not ended.wait(every):
                watch()

        watcher = threading.Thread(target=loop, name="joincount-watch", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()

    @contextmanager
    def running(self, timeout: float | None) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(_unwinding_on_sigterm())
            if timeout:
                timer = threading.Timer(
                    timeout, self.stop, [CountTimeoutError(f"timed out after {timeout:g} s")]
                )
                timer.daemon = True
                timer.start()
                stack.callback(timer.cancel)
            if sys.stderr and sys.stderr.isatty():
                self.bar = _Bar(self)
                stack.callback(self.bar.close)
                stack.enter_context(self.watching(self.bar.draw, 0.2))
            try:
                yield
            except JoinCountError:
                if isinstance(self._stopped_by, CountTimeoutError):
                    self.check()  # a timeout is an OSError, and may have been taken for a file's
                raise


def result_of(future: Future[T]) -> T:
    """Wakes often, because a signal that lands on another thread does not end this one's wait."""
    while not wait([future], 0.1).done:
        pass
    return future.result()


class _Bar:
    def __init__(self, run: Run) -> None:
        self.run, self.lock, self.is_closed = run, threading.Lock(), False
        self.bar: Any = None

    def draw(self) -> None:
        from tqdm import tqdm

        with self.lock:
            if not self.is_closed:
                layout = "{desc:<10} {percentage:3.0f}%|{bar}| {elapsed}"
                self.bar = self.bar or tqdm(desc=self.run.current, total=1, leave=False, bar_format=layout)
                self.bar.n = self.run.progress
                self.bar.set_description_str(self.run.current)

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            if self.bar is not None:
                self.bar.close()


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM still ends the process, but after the scratch files and the cluster's tasks have gone."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield
        return

    def unwind(*_: object) -> None:
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
