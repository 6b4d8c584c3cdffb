"""`submit`: a count in the background, as a Future that asyncio can wait on too."""

import asyncio
import concurrent.futures.thread  # noqa: F401  (its exit hook has to be older than ours)
import inspect
import sys
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from joincount.run import Run

_working: dict["CountFuture", threading.Thread] = {}
_callback_tasks: set["asyncio.Task[Any]"] = set()  # an event loop holds its tasks only weakly


def _finish_before_exit() -> None:
    """Thread pools refuse work once Python exits, so wait first; or stop, if Ctrl-C ended the script."""
    for future, thread in _working.copy().items():
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            future.cancel()
        thread.join()


threading._register_atexit(_finish_before_exit)  # type: ignore[attr-defined]  # `atexit` runs too late


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _drive(coroutine: Coroutine[Any, Any, object]) -> None:
    if loop := _running_loop():
        _callback_tasks.add(task := loop.create_task(coroutine))
        task.add_done_callback(_callback_tasks.discard)
    else:
        asyncio.run(coroutine)


class CountFuture(Future[Any]):
    """To its base class it is pending until it ends, because a running Future could not be cancelled."""

    def __init__(self, t1: Any, t2: Any, keywords: dict[str, Any]) -> None:
        super().__init__()
        self._run = Run()
        self._wanted: dict[object, object] = {}  # the callbacks, each under a ticket of its own
        self._is_announced = False
        _working[self] = threading.Thread(target=self._work, args=(t1, t2, keywords), name="joincount")
        _working[self].start()

    def _work(self, t1: Any, t2: Any, keywords: dict[str, Any]) -> None:
        with suppress(InvalidStateError):  # it was cancelled
            try:
                from joincount.driver import execute
                from joincount.options import parse_options

                answer = execute(t1, t2, parse_options(keywords), self._run).answer
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(answer)
        del _working[self]

    @property
    def state(self) -> str:
        """One of running, finished, failed and cancelled."""
        if not self.done():
            return "running"
        return "cancelled" if self.cancelled() else "failed" if self.exception() else "finished"

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        return 1.0 if self.state == "finished" else self._run.progress

    def __repr__(self) -> str:
        return f"<CountFuture {self.state}, {self.progress:.0%}>"

    def running(self) -> bool:
        return not self.done()

    def cancel(self) -> bool:
        """Stop the work, even if it has started."""
        if not super().cancel():
            return False
        self._run.stop()
        with self._condition:
            is_first, self._is_announced = not self._is_announced, True
        if is_first:
            self.set_running_or_notify_cancel()  # wakes concurrent.futures.wait
        return True

    def add_done_callback(self, fn: Callable[[Any], object], *, context: object = None) -> None:
        """`fn` may be an `async def`. If an event loop is running here, `fn` is called on it."""
        loop, ticket = _running_loop(), object()
        self._wanted[ticket] = fn

        def call() -> None:
            if self._wanted.pop(ticket, None) is not None and inspect.iscoroutine(outcome := fn(self)):
                _drive(outcome)

        def dispatch(_: object) -> None:
            if loop and not loop.is_closed():
                loop.call_soon_threadsafe(call)
            else:
                call()

        super().add_done_callback(dispatch)

    def remove_done_callback(self, fn: Callable[[Any], object]) -> None:
        """`asyncio.wait` calls this."""
        for ticket, wanted in self._wanted.copy().items():
            if wanted == fn:
                self._wanted.pop(ticket, None)

    def __await__(self) -> Generator[Any, None, Any]:
        return asyncio.wrap_future(self).__await__()
