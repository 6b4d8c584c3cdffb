"""Tasks that take their orders and parcels from a shared folder, and are safe to run twice.

A stage is a folder. For its task n it holds n.task, written by the driver; n.alive, which the task touches
while it runs; and n.done, which appears whole, with the outcome and where the parcels lie.
"""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from joincount_udfs.celery import wire
from joincount_udfs.model.errors import CountCancelledError, EngineError, scratch_error
from joincount_udfs.steps.tasks import merge_outcomes

HEARTBEAT_SECONDS = 1.0
_MAX_ATTEMPTS = 4  # a task that kills its worker would otherwise be delivered for ever


def post(stage: Path, tasks: Sequence[Any], senders: Path | None) -> None:
    try:
        stage.mkdir()
        for number, task in enumerate(tasks):
            (stage / f"{number}.task").write_text(wire.dumps((task, senders and senders.name)))
    except OSError as error:
        raise scratch_error(str(stage.parents[1]), error) from None


def task_count(stage: Path) -> int:
    return sum(1 for _ in stage.glob("*.task"))


def done_count(stage: Path) -> int:
    return sum(1 for _ in stage.glob("*.done"))


def heartbeats(stage: Path) -> list[int]:
    """It changes for as long as any task is running."""
    return [alive.stat().st_mtime_ns for alive in stage.glob("*.alive")]


def has_begun(stage: Path, number: int) -> bool:
    """Whether a worker has taken up this task. The merge has the number after the last."""
    return (stage / ("merged" if number == task_count(stage) else f"{number}.alive")).exists()


def perform(stage: Path, number: int) -> None:
    orders, alive = stage / f"{number}.task", stage / f"{number}.alive"
    if not os.access(orders, os.R_OK):
        raise EngineError(
            f"a worker cannot see the scratch folder {stage.parents[1]}; --scratch must be shared with "
            "every worker, at the same path, and the workers must run as the same user"
        )
    if (stage / f"{number}.done").exists():
        return

    def check() -> None:
        if not orders.exists():
            raise CountCancelledError("the count was cancelled")

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(alive)

    ended = threading.Event()
    threading.Thread(target=beat, daemon=True).start()
    try:
        with alive.open("ab") as attempts:
            attempts.write(b".")
            if attempts.tell() > _MAX_ATTEMPTS:
                raise EngineError(
                    f"a task lost its worker {_MAX_ATTEMPTS} times; a lower --memory-limit may help"
                )
        task, senders = wire.loads(orders.read_text())
        received = parcels(stage.with_name(senders), number) if senders else ()
        _run(task, received, stage / f"{number}.done", check)
    except OSError as error:
        check()
        raise scratch_error(str(stage.parents[1]), error) from None
    finally:
        ended.set()


def _run(task: Any, received: Iterable[bytes], done: Path, check: Callable[[], None]) -> None:
    extents: dict[int, list[tuple[int, int]]] = {}
    with tempfile.NamedTemporaryFile(dir=done.parent, suffix=".parcels", delete=False) as file:

        def send(receiver: int, parcel: bytes) -> None:
            extents.setdefault(receiver, []).append((file.tell(), len(parcel)))
            file.write(parcel)

        outcome = task(received, send, check)
    _publish(done, (outcome, os.path.basename(file.name), extents))


def _publish(path: Path, value: Any) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(wire.dumps(value))
    os.replace(file.name, path)


def _results(stage: Path) -> Iterator[Any]:
    for number in range(task_count(stage)):
        yield wire.loads((stage / f"{number}.done").read_text())


def parcels(stage: Path, receiver: int) -> Iterator[bytes]:
    for _, name, extents in _results(stage):
        with (stage / name).open("rb") as file:
            for offset, size in extents.get(receiver, ()):
                file.seek(offset)
                yield file.read(size)


def merge(stage: Path) -> None:
    _publish(stage / "merged", merge_outcomes([outcome for outcome, _, _ in _results(stage)]))


def merged(stage: Path) -> Any:
    return wire.loads((stage / "merged").read_text())
