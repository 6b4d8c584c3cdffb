"""`submit`: a count in the background, as a Future that asyncio can wait on too."""

import asyncio
import atexit
import concurrent.futures.process  # libraries need these two, which cannot be imported at exit
import concurrent.futures.thread  # noqa: F401
import inspect
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, Literal

from joincount.running.guard import Guard
from joincount.running.run import Run
from joincount_udfs.model.errors import EngineError

_working: dict["CountFuture", threading.Event] = {}  # each is set when its files have gone
_callback_tasks: set["asyncio.Task[Any]"] = set()  # an event loop holds its tasks only weakly


@atexit.register
def _stop_the_rest() -> None:
    """Python has waited for every count by now, unless Ctrl-C ended that wait."""
    working = _working.copy()
    for future in working:
        future.cancel()
    for ended in working.values():
        ended.wait()


os.register_at_fork(after_in_child=_working.clear)  # their threads stay in the parent


def _has_ctrl_c_ended_the_script() -> bool:
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    is_at_a_prompt = hasattr(sys, "ps1") and threading.main_thread().is_alive()
    return is_interrupted and not is_at_a_prompt


def _explained(error: BaseException) -> BaseException:
    """Once the script has ended, Python's thread pools refuse work, and some libraries need them."""
    if threading.main_thread().is_alive() or not isinstance(error, RuntimeError | EngineError):
        return error
    return EngineError(f"{error}; the script had ended, so try waiting for future.result() in it")


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _drive(coroutine: Coroutine[Any, Any, object]) -> None:
    if loop := _running_loop():
        task = loop.create_task(coroutine)
        _callback_tasks.add(task)
        task.add_done_callback(_callback_tasks.discard)
    else:
        asyncio.run(coroutine)


class CountFuture(Future[Any]):
    """What `submit` returns: a `concurrent.futures.Future` that can be awaited, and cancelled while it runs.

    `result(timeout)` only stops waiting. `cancel()`, or the `timeout` given to `submit`, stops the work.

    Example:
        >>> import asyncio, joincount, pandas as pd
        >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"]})
        >>> async def main():
        ...     future = joincount.submit(orders, orders, on="t1.user = t2.user")
        ...     return await future, future.state, future.progress
        >>> asyncio.run(main())
        (5, 'finished', 1.0)
    """

    # To its base class it is pending until it ends, because a running Future could not be cancelled.

    def __init__(self, work: Callable[[Run], object]) -> None:
        super().__init__()
        self._run = Run(Guard())
        self._wanted: dict[object, object] = {}  # the callbacks, each under a ticket of its own
        self._first_cancel = threading.Lock()  # taken once, and never released
        _working[self] = threading.Event()
        outcome = self._run.guard.start(lambda: work(self._run))
        # Python waits for this thread at exit. The work's own is a daemon, so that it can be left behind.
        threading.Thread(target=self._follow, args=[outcome], name="joincount", daemon=False).start()

    def _follow(self, outcome: Future[Any]) -> None:
        def cancel_after_ctrl_c() -> None:
            if _has_ctrl_c_ended_the_script():
                self.cancel()

        guard = self._run.guard
        try:
            guard.wait(cancel_after_ctrl_c)
        finally:
            guard.remove_leftovers()
            _working.pop(self).set()
        with suppress(InvalidStateError):  # it was cancelled
            try:
                answer = guard.result(outcome)
            except BaseException as error:
                self.set_exception(_explained(error))
            else:
                self.set_result(answer)

    @property
    def state(self) -> Literal["running", "finished", "failed", "cancelled"]:
        """One of running, finished, failed and cancelled."""
        if not self.done():
            return "running"
        if self.cancelled():
            return "cancelled"
        return "failed" if self.exception() else "finished"

    @property
    def progress(self) -> float:
        """The share of the work that is done, from 0 to 1."""
        return 1.0 if self.state == "finished" else self._run.progress

    def __repr__(self) -> str:
        return f"<CountFuture {self.state}, {self.progress:.0%}>"

    def running(self) -> bool:
        """Whether the work has yet to finish, fail or be cancelled."""
        return not self.done()

    def cancel(self) -> bool:
        """Stop the work, even if it has started. Returns False if it has already finished or failed."""
        if not super().cancel():
            return False
        self._run.stop()
        if self._first_cancel.acquire(blocking=False):
            self.set_running_or_notify_cancel()  # wakes concurrent.futures.wait
        return True

    def add_done_callback(self, fn: Callable[["CountFuture"], object], *, context: object = None) -> None:
        """Call `fn(future)` when the work finishes, fails or is cancelled.

        `fn` may be an `async def`. If an event loop is running here, `fn` is called on it. `context` is
        accepted for asyncio's sake, and is not used.
        """
        loop, ticket = _running_loop(), object()
        self._wanted[ticket] = fn

        def call() -> None:
            if self._wanted.pop(ticket, None) is None:  # it was removed
                return
            outcome = fn(self)
            if inspect.iscoroutine(outcome):
                _drive(outcome)

        def dispatch(_: object) -> None:
            if loop and not loop.is_closed():
                loop.call_soon_threadsafe(call)
            else:
                call()

        super().add_done_callback(dispatch)

    def remove_done_callback(self, fn: Callable[["CountFuture"], object]) -> None:
        """Withdraw a callback that has not run yet. `asyncio.wait` needs this."""
        for ticket, wanted in self._wanted.copy().items():
            if wanted == fn:
                self._wanted.pop(ticket, None)

    def __await__(self) -> Generator[Any, None, Any]:
        return asyncio.wrap_future(self).__await__()
