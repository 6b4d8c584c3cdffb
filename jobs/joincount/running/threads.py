"""A pool that still works once the script has ended, when Python's own refuses to."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


class Threads(ThreadPoolExecutor):
    """Tasks are submitted from one thread, and must not wait for one another.

    Nothing of the base class is used, but asyncio accepts no other as a loop's pool.
    """

    def __init__(self, most: int, name: str = "joincount-pool") -> None:
        self._most, self._name = most, name
        self._started: list[threading.Thread] = []
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def task() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        if len(self._started) < self._most:
            with suppress(RuntimeError):  # Python 3.12.0 to 3.12.2 start no thread once the script has ended
                thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                thread.start()
                self._started.append(thread)
        if self._started:
            self._tasks.put(task)
        else:
            task()
        return future

    def _serve(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # it holds its result

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in self._started:
            self._tasks.put(None)
        for thread in self._started:
            thread.join()
