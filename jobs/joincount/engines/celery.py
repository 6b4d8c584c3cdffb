"""The Celery engine, and the app for its workers: `celery -A joincount.engines.celery worker`.

Messages are JSON and carry only paths in the shared scratch folder, where the blocks are.
"""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from celery import Celery, chain, group, shared_task
from kombu import Exchange, Queue

from joincount import resources
from joincount.engines.staged import StagedEngine
from joincount.sources.listing import without_secrets
from joincount_udfs.celery import mailbox
from joincount_udfs.model.errors import EngineError, InputError, JoinCountError

_EXCHANGE = Exchange("joincount", "direct")
QUEUES = {
    step: Queue(f"joincount.{step}", _EXCHANGE, f"joincount.{step}") for step in ("scan", "count", "merge")
}
_QUEUE_OF_STEP = QUEUES | {"finish": QUEUES["scan"]}  # it reads t1 again
_PATIENCE_SECONDS = 5.0  # with no sign of life, before asking who serves the queues
_ROLL_CALL_SECONDS = (1.0, 1.5, 2.0)  # a busy worker may miss one


def make_app(address: str | None = None) -> Any:
    made = Celery("joincount", set_as_current=False)
    made.add_defaults({"task_queues": list(QUEUES.values()), "worker_prefetch_multiplier": 1})
    if address:  # these two win over the environment, as a flag should
        made.conf.update(broker_read_url=address, broker_write_url=address)
    broker = address or made.conf.broker_url or ""
    if not made.conf.result_backend and broker.startswith("redis"):
        made.conf.result_backend = broker
    return made


app = make_app()


def _task(name: str, function: Callable[..., None]) -> None:
    shared_task(  # so that a team's own app has these tasks once it imports this module
        name=f"joincount.{name}",
        serializer="json",
        track_started=True,
        ignore_result=False,
        acks_late=True,
        reject_on_worker_lost=True,
        throws=(JoinCountError,),
    )(function)


def _perform(stage: str, number: int) -> None:
    mailbox.perform(Path(stage), number)


def _merge(stage: str) -> None:
    mailbox.merge(Path(stage))


for _step in ("scan", "count", "finish"):
    _task(_step, _perform)
_task("merge", _merge)


class CeleryEngine(StagedEngine):
    name = "celery"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        engine = self.options.engine
        self.app = (
            self.stack.enter_context(make_app(self.options.address)) if isinstance(engine, str) else engine
        )
        self.broker = without_secrets(self.app.conf.broker_write_url or "")
        if not self.broker or not self.options.scratch:
            raise InputError("the Celery engine needs --address BROKER_URL and --scratch SHARED_FOLDER")
        if not self.app.conf.result_backend:
            raise InputError("Celery's chords need a result backend: use Redis, or set CELERY_RESULT_BACKEND")
        # Workers tell their sizes only to a broadcast, which would add its whole timeout to every count.
        self.workers = self.options.threads or resources.usable_cores()
        try:
            with self.app.connection_for_write(connect_timeout=3) as connection:
                connection.ensure_connection(max_retries=0)
                for queue in QUEUES.values():  # a team's own app and workers know nothing of the exchange
                    queue(connection.default_channel).declare()
        except Exception as error:
            raise EngineError(f"no Celery broker answers at {self.broker} ({type(error).__name__})") from None
        self.results: list[Any] = []
        self.folder = Path(self.stack.enter_context(self.private_folder()))
        self.stack.push(self._release)

    def _release(self, error_type: object, *_: object) -> None:
        with suppress(OSError):  # running tasks stop when it has gone; moved first, so that none adds a file
            shutil.rmtree(self.folder.rename(self.folder.with_suffix(".ended")), ignore_errors=True)
        with suppress(Exception):  # the broker may be what failed
            # Unsubscribe now; the garbage collector would, at any time, and wait if Redis had gone.
            for result in self.results if self.app.backend.is_async else ():
                self.app.backend.result_consumer.cancel_for(result.id)
            if not error_type:
                for result in self.results:
                    self.app.backend.forget(result.id)
            elif self.results:  # these expire: a chord that polls would wait for a forgotten one for ever
                self.app.control.revoke([result.id for result in self.results])

    def start(self, step: str, tasks: Sequence[Any], senders: Any) -> Any:
        stage = self.folder / f"{step}-{len(self.results)}"
        mailbox.post(stage, tasks, senders)
        return stage

    def _send(self, stage: Path) -> list[Any]:
        def signature(step: str, *arguments: Any) -> Any:
            queue = _QUEUE_OF_STEP[step].name  # by name, since a chord's last task travels as JSON
            options = {"queue": queue, "exchange": _EXCHANGE.name, "routing_key": queue, "serializer": "json"}
            return self.app.signature(
                f"joincount.{step}", (str(stage), *arguments), immutable=True, **options
            )

        step = stage.name.partition("-")[0]
        tasks = [signature(step, number) for number in range(int(self.run.steps))]
        last = [] if step == "finish" else [signature("merge")]
        results = [task.freeze() for task in (*tasks, *last)]
        self.results += results
        # A group chained to a task is a chord. The scans' reports and the counts' partials merge alike.
        together = group(tasks, app=self.app)
        (chain(together, *last, app=self.app) if last else together).apply_async()
        return results

    def _wait(self, stage: Path) -> None:
        try:
            self._follow(stage)
        except JoinCountError:
            raise
        except Exception as error:
            raise EngineError(f"Celery failed at {self.broker} ({type(error).__name__})") from None

    def _follow(self, stage: Path) -> None:
        results, patience = self._send(stage), _PATIENCE_SECONDS
        signs, last_sign, pause = None, time.monotonic(), 0.002
        while results:
            self.run.check()
            while results and (state := results[0].state) in ("SUCCESS", "FAILURE", "REVOKED"):
                if state != "SUCCESS":
                    cause = results[0].result
                    raise (
                        cause
                        if isinstance(cause, JoinCountError)
                        else EngineError(f"a Celery task failed: {cause!r}")
                    )
                results, pause = results[1:], 0.002
            self.run.done = sum(1 for _ in stage.glob("*.done"))
            if (now := [alive.stat().st_mtime_ns for alive in stage.glob("*.alive")]) != signs:
                signs, last_sign = now, time.monotonic()
            elif time.monotonic() - last_sign > patience:
                # A task may have died with its whole worker, and Redis would redeliver it only after an hour.
                self._require_workers()
                if not self._has_backlog():
                    results, patience = self._send(stage), patience * 2
                last_sign = time.monotonic()
            time.sleep(pause if results else 0)
            pause = min(pause * 1.1, 0.1)

    def _require_workers(self) -> None:
        unserved = [queue.name for queue in QUEUES.values()]
        for seconds in _ROLL_CALL_SECONDS:
            self.run.check()
            workers = self.app.control.inspect(timeout=seconds).active_queues() or {}
            served = {queue["name"] for queues in workers.values() for queue in queues}
            if not (unserved := [name for name in unserved if name not in served]):
                return
        command = "celery -A joincount.engines.celery worker"
        raise EngineError(f"no worker at {self.broker} serves {', '.join(unserved)}; start one: {command}")

    def _has_backlog(self) -> bool:
        """Whether the workers are merely busy."""
        with self.app.connection_for_write() as connection:
            queues = (queue(connection.default_channel) for queue in QUEUES.values())
            return any(queue.queue_declare().message_count for queue in queues)

    def merged(self, stage: Any) -> Any:
        self._wait(stage)
        return mailbox.merged(stage)

    def sent_to_driver(self, stage: Any) -> Iterator[bytes]:
        self._wait(stage)
        return self.run.checking(mailbox.parcels(stage, 0))
