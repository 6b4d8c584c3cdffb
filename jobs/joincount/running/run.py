"""One run's clock: its phases, its progress, and the means to stop it."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from joincount.running.guard import Guard, current_guard
from joincount_udfs.model.errors import CountTimeoutError, JoinCountError

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
# How far along the run is when each phase starts and ends.
_SPANS = {
    "fetch": (0.0, 0.05),
    "scan": (0.05, 0.75),
    "count": (0.75, 0.95),
    "scan+count": (0.05, 0.95),
    "finish": (0.95, 1.0),
}


class Phase(NamedTuple):
    name: str
    started: float
    wall_seconds: float
    cpu_seconds: float  # of this process


class Run:
    def __init__(self, guard: Guard | None = None) -> None:
        self.guard = guard or current_guard()
        self.phases: list[Phase] = []
        self.current = "start"
        self.done = self.steps = 0.0
        self._progress = 0.0

    @property
    def is_stopped(self) -> bool:
        return self.guard.reason is not None

    @property
    def progress(self) -> float:
        """From 0 to 1. It stands still while a scan is repeated."""
        start, end = _SPANS.get(self.current, (0.0, 0.0))
        self._progress = max(self._progress, start + (end - start) * min(self.done / (self.steps or 1), 1))
        return self._progress

    def stop(self, reason: Exception | None = None) -> None:
        self.guard.stop(reason)

    def check(self) -> None:
        self.guard.check()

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
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if self.phases and self.phases[-1].name == name:  # one phase, in several parts
            earlier = self.phases.pop()
            started, wall, cpu = earlier.started, earlier.wall_seconds + wall, earlier.cpu_seconds + cpu
        self.phases.append(Phase(name, started, wall, cpu))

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
        with suppress(RuntimeError):  # Python 3.12.0 to 3.12.2 start no thread once the script has ended
            watcher.start()
        try:
            yield
        finally:
            ended.set()
            if watcher.is_alive():
                watcher.join()

    @contextmanager
    def running(self, timeout: float | None) -> Iterator[None]:
        with ExitStack() as stack:
            if timeout:
                self.guard.stop_after(timeout)
            if sys.stderr and sys.stderr.isatty():
                bar = _Bar(self)
                stack.callback(bar.close)
                stack.enter_context(self.watching(bar.draw, 0.2))
            try:
                yield
            except JoinCountError:
                if isinstance(self.guard.reason, CountTimeoutError):
                    self.check()  # a timeout is an OSError, and may have been taken for a file's
                raise


def result_of(future: Future[T]) -> T:
    """Wakes often, because a signal that lands on another thread does not end this one's wait."""
    while not wait([future], 0.1).done:
        pass
    return future.result()


class _Bar:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.bar: tqdm | None = None

    def draw(self) -> None:
        from tqdm import tqdm

        if self.bar is None:
            layout = "{desc:<10} {percentage:3.0f}%|{bar}| {elapsed}"
            self.bar = tqdm(desc=self.run.current, total=1, leave=False, bar_format=layout)
        self.bar.n = self.run.progress
        self.bar.set_description_str(self.run.current)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
