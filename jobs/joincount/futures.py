"""`submit`: a count in the background, as a Future that asyncio can wait on too."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from joincount.run import Run


class CountFuture(Future[Any]):
    """To its base class it is pending until it ends, because a running Future could not be cancelled."""

    def __init__(self, t1: Any, t2: Any, keywords: dict[str, Any]) -> None:
        super().__init__()
        self._run = Run()
        self._removed: list[object] = []
        self._is_announced = False
        threading.Thread(target=self._work, args=(t1, t2, keywords), name="joincount").start()

    def _work(self, t1: Any, t2: Any, keywords: dict[str, Any]) -> None:
        with suppress(InvalidStateError):  # it was cancelled
            try:
                from joincount.job import execute
                from joincount.options import parse_options

                answer = execute(t1, t2, parse_options(keywords), self._run).answer
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(answer)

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
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None

        def call(loop: asyncio.AbstractEventLoop | None) -> None:
            outcome = None if any(fn is removed for removed in self._removed) else fn(self)
            if inspect.iscoroutine(outcome):
                asyncio.run_coroutine_threadsafe(outcome, loop) if loop else asyncio.run(outcome)

        def dispatch(_: object) -> None:
            if loop and not loop.is_closed():
                loop.call_soon_threadsafe(call, loop)
            else:
                call(None)

        super().add_done_callback(dispatch)

    def remove_done_callback(self, fn: Callable[[Any], object]) -> None:
        """`asyncio.wait` calls this."""
        self._removed.append(fn)

    def __await__(self) -> Generator[Any, None, Any]:
        return asyncio.wrap_future(self).__await__()
