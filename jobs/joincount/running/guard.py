"""Work runs on a thread of its own, so that its caller can leave whatever the work is waiting for.

A call into Redis, Dask, the JVM or a full pipe may never return, and Python cannot interrupt a thread. So a
timeout, a cancel or a signal first asks the work to stop. If it has not ended a few seconds later, the guard
removes its files and leaves it behind.
"""

import os
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import TypeVar

from joincount_udfs.model.errors import CountCancelledError, CountTimeoutError, EngineError, JoinCountError

T = TypeVar("T")
GRACE_SECONDS = 3.0  # for the work to clean up after itself
SILENCE_SECONDS = 120.0  # a server that takes longer over one small request is taken for dead
_TICK_SECONDS = 0.1  # a signal that lands on another thread does not end this one's wait
# These end a process that does not handle them. SIGQUIT is left as the way to end one at once.
_FATAL_SIGNALS = (
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
)
_current: ContextVar["Guard"] = ContextVar("guard")


class Guard:
    """`start` and `wait` are the caller's side; the other methods are for any thread."""

    def __init__(self) -> None:
        self._reason: Exception | None = None
        self._timeout = self._deadline = float("inf")
        self._awaited: str | None = None  # the server that owes an answer
        self._silence = 0.0
        self._leftovers: set[str] = set()
        self._errands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._has_caller = False
        self.has_ended = False

    @property
    def reason(self) -> Exception | None:
        """Why the work should stop, if it should."""
        if self._reason is None and time.monotonic() > self._deadline:
            self._reason = CountTimeoutError(f"timed out after {self._timeout:g} s")
        return self._reason

    def stop(self, reason: Exception | None = None) -> None:
        self._reason = self.reason or reason or CountCancelledError("the count was cancelled")

    def stop_after(self, seconds: float) -> None:
        self._timeout, self._deadline = seconds, time.monotonic() + seconds

    def check(self) -> None:
        reason = self.reason
        if isinstance(reason, JoinCountError):
            raise type(reason)(*reason.args)  # a copy, since many threads raise it
        if reason:
            raise reason

    @contextmanager
    def awaiting(self, server: str) -> Iterator[None]:
        """The block only asks `server` for something small, so a long silence fails the count."""
        self._awaited, self._silence = server, 0.0
        try:
            yield
        finally:
            self._awaited = None

    def remove_if_left(self, path: str) -> None:
        """Name a file or folder that the work removes itself, unless it is left behind."""
        self._leftovers.add(path)
        self.check()

    def on_callers_thread(self, function: Callable[[], T]) -> T:
        """For what belongs to that thread, such as Spark's job group. The caller cannot leave meanwhile."""
        if not self._has_caller:
            return function()
        outcome: Future[T] = Future()
        self._errands.put(lambda: _settle(outcome, function, Exception))
        while True:
            self.check()
            with suppress(TimeoutError):
                outcome.exception(_TICK_SECONDS)
                break
        return outcome.result()

    def run(self, work: Callable[[], T]) -> T:
        """The result of `work`, or its error; or the reason to stop, within seconds of there being one."""
        self._has_caller = True
        with _signals_stopping(self):
            try:
                outcome = self.start(work)
                self.wait()
            except BaseException:  # Ctrl-C, or an error from the program's own signal handler
                self.stop()
                self.wait()
                raise
            finally:
                self.remove_leftovers()  # also after a second Ctrl-C
        return self.result(outcome)

    def start(self, work: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()

        def perform() -> None:
            _current.set(self)
            _settle(outcome, work, BaseException)
            _release_frames(outcome.exception())
            self.has_ended = True
            self._errands.put(None)

        threading.Thread(
            target=copy_context().run, args=[perform], name="joincount-work", daemon=True
        ).start()
        return outcome

    def wait(self, on_tick: Callable[[], object] = lambda: None) -> None:
        """Until the work ends, or has had its time to stop."""
        grace = GRACE_SECONDS
        while not self.has_ended and grace > 0:
            before = time.monotonic()
            try:
                errand = self._errands.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                errand = None
            if self.reason:
                grace -= time.monotonic() - before
            elif errand:
                errand()
            else:
                self._notice_silence()
            on_tick()

    def _notice_silence(self) -> None:
        self._silence += _TICK_SECONDS  # not by the clock, which runs on while this process is suspended
        server = self._awaited
        if server and self._silence > SILENCE_SECONDS:
            self.stop(EngineError(f"{server} has not answered for {SILENCE_SECONDS:g} s"))

    def result(self, outcome: Future[T]) -> T:
        if not outcome.done():
            self.check()
        return outcome.result()

    def remove_leftovers(self) -> None:
        for path in self._leftovers.copy():
            remove(path)


def current_guard() -> Guard:
    """That of the work which this thread is doing. Outside any, a new one that nobody waits on."""
    return _current.get(None) or Guard()


def remove(path: str) -> None:
    """Remove a file or a folder, if it is there."""
    with suppress(OSError):
        if not os.path.isdir(path):
            os.remove(path)
            return
        import shutil

        os.rename(path, f"{path}.ended")  # first, so that no running task adds a file
        shutil.rmtree(f"{path}.ended", ignore_errors=True)


def _settle(outcome: Future[T], function: Callable[[], T], caught: type[BaseException]) -> None:
    try:
        outcome.set_result(function())
    except caught as error:
        outcome.set_exception(error)


def _release_frames(error: BaseException | None) -> None:
    """A traceback keeps suspended generators alive, whose clean-up would then block the caller's thread."""
    if isinstance(error, JoinCountError | BrokenPipeError):  # the frames of a bug are kept for the debugger
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__


@contextmanager
def _signals_stopping(guard: Guard) -> Iterator[None]:
    """A fatal signal still ends the process, but after the scratch files and the cluster's tasks have gone.

    One that the program handles or ignores, as under nohup, is left alone.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        guard.stop()

    earlier = {
        number: signal.signal(number, stop)
        for number in _FATAL_SIGNALS
        if signal.getsignal(number) == signal.SIG_DFL
    }
    # PySpark's handler for Ctrl-C first calls the JVM, which may be what does not answer.
    if getattr(signal.getsignal(signal.SIGINT), "__module__", "").startswith("pyspark"):
        earlier[signal.SIGINT] = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if received:
            os.kill(os.getpid(), received[0])
            raise SystemExit(128 + received[0])  # the first process of a container survives its own signal
