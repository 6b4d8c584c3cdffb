"""The Celery engine, and the app for its workers: `celery -A joincount.engines.celery worker`.

Messages are JSON and carry only paths in the shared scratch folder, where the blocks are.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from celery import Celery, chain, group, shared_task
from celery.canvas import Signature
from celery.result import AsyncResult
from kombu import Exchange, Queue

from joincount.engines.staged import StagedEngine
from joincount.options.declared import Options
from joincount.running import guard, resources
from joincount.running.run import Run
from joincount.sources.listing import without_secrets
from joincount.version import __version__, require_version
from joincount_udfs.celery import mailbox
from joincount_udfs.model.errors import EngineError, InputError, JoinCountError
from joincount_udfs.read.remote import keeping_in
from joincount_udfs.steps.tasks import Task

_EXCHANGE = Exchange("joincount", "direct")
QUEUES = {
    step: Queue(f"joincount.{step}", _EXCHANGE, f"joincount.{step}") for step in ("scan", "count", "merge")
}
_QUEUE_OF_STEP = QUEUES | {"finish": QUEUES["scan"]}  # it reads t1 again
_PATIENCE_SECONDS = 5.0  # with no sign of life, before asking who serves the queues
_ROLL_CALL_SECONDS = (1.0, 1.5, 2.0)  # a busy worker may miss one
_MAX_LOSSES = 3  # of tasks that leave their queue and are never heard of again


def make_app(address: str | None = None) -> Celery:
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
    with suppress(OSError):  # the mailbox tells of a folder that cannot be seen
        require_version(Path(stage).with_name("version").read_text())
    with keeping_in(str(Path(stage).parent)):
        mailbox.perform(Path(stage), number)


def _merge(stage: str) -> None:
    mailbox.merge(Path(stage))


for _step in ("scan", "count", "finish"):
    _task(_step, _perform)
_task("merge", _merge)


class CeleryEngine(StagedEngine[Path]):
    name = "celery"

    def __init__(self, options: Options, run: Run, stack: ExitStack, values: Sequence[object]) -> None:
        super().__init__(options, run, stack, values)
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
        self.server = f"Celery's broker at {self.broker}, or its result backend,"
        try:
            with (
                self.run.guard.awaiting(self.server),
                self.app.connection_for_write(connect_timeout=3) as connection,
            ):
                connection.ensure_connection(max_retries=0)
                for queue in QUEUES.values():  # a team's own app and workers know nothing of the exchange
                    queue(connection.default_channel).declare()
        except Exception as error:
            raise EngineError(f"no Celery broker answers at {self.broker} ({type(error).__name__})") from None
        self.results: list[AsyncResult] = []
        self.task_counts: dict[Path, int] = {}  # by stage
        self.folder = Path(self.private_folder())
        self.stack.push(self._release)
        (self.folder / "version").write_text(__version__)

    def download_folder(self) -> str:
        """The workers keep theirs there too, so whoever reads a file first fetches it for all."""
        return str(self.folder)

    def _release(self, error_type: object, *_: object) -> None:
        guard.remove(str(self.folder))  # running tasks stop when it has gone
        with suppress(Exception), self.run.guard.awaiting(self.server):  # the broker may be what failed
            # Unsubscribe now; the garbage collector would, at any time, and wait if Redis had gone.
            for result in self.results if self.app.backend.is_async else ():
                self.app.backend.result_consumer.cancel_for(result.id)
            if not error_type:
                for result in self.results:
                    self.app.backend.forget(result.id)
            elif self.results:  # these expire: a chord that polls would wait for a forgotten one for ever
                self.app.control.revoke([result.id for result in self.results])

    def start(self, step: str, tasks: Sequence[Task], senders: Path | None) -> Path:
        stage = self.folder / f"{step}-{len(self.results)}"
        mailbox.post(stage, tasks, senders)
        self.task_counts[stage] = len(tasks)
        return stage

    def _send(self, stage: Path) -> list[AsyncResult]:
        def signature(step: str, *arguments: int) -> Signature:
            queue = _QUEUE_OF_STEP[step].name  # by name, since a chord's last task travels as JSON
            options = {"queue": queue, "exchange": _EXCHANGE.name, "routing_key": queue, "serializer": "json"}
            return self.app.signature(
                f"joincount.{step}", (str(stage), *arguments), immutable=True, **options
            )

        step = stage.name.partition("-")[0]
        tasks = [signature(step, number) for number in range(self.task_counts[stage])]
        last = [] if step == "finish" else [signature("merge")]
        results = [task.freeze() for task in (*tasks, *last)]
        self.results += results
        # A group chained to a task is a chord. The scans' reports and the counts' partials merge alike.
        together = group(tasks, app=self.app)
        canvas = chain(together, *last, app=self.app) if last else together
        with self.run.guard.awaiting(self.server):
            canvas.apply_async()
        return results

    def _wait(self, stage: Path) -> None:
        try:
            self._follow(stage)
        except JoinCountError:
            raise
        except Exception as error:
            failure = EngineError(
                f"Celery failed at {self.broker} ({type(error).__name__}); "
                "check that its broker and its result backend are running"
            )
            self.run.stop(failure)  # so that the clean-up is not given long to reconnect
            raise failure from None

    def _follow(self, stage: Path) -> None:
        results, succeeded = self._send(stage), 0
        patience, is_first_sending, losses = _PATIENCE_SECONDS, True, 0
        heartbeats, last_sign, pause = None, time.monotonic(), 0.002
        while succeeded < len(results):
            self.run.check()
            if self._has_succeeded(results[succeeded]):
                succeeded, pause = succeeded + 1, 0.002
                continue
            self.run.done = mailbox.done_count(stage)
            if (now := mailbox.heartbeats(stage)) != heartbeats:
                heartbeats, last_sign = now, time.monotonic()
            elif time.monotonic() - last_sign > patience:
                # A task may have died with its whole worker, and Redis would redeliver it only after an hour.
                with self.run.guard.awaiting(self.server):
                    self._require_workers()
                    is_idle = not self._has_backlog()
                    is_lost = is_idle and self._is_unheard_of(results[succeeded:])
                if is_lost:
                    losses += 1
                    if losses == _MAX_LOSSES or (is_first_sending and mailbox.has_begun(stage, succeeded)):
                        raise self._other_backend()
                if is_idle:
                    results, succeeded = self._send(stage), 0
                    patience, is_first_sending = patience * 2, False
                last_sign = time.monotonic()
            time.sleep(pause)
            pause = min(pause * 1.1, 0.1)

    def _has_succeeded(self, result: AsyncResult) -> bool:
        with self.run.guard.awaiting(self.server):
            state = result.state
        if state in ("FAILURE", "REVOKED"):
            if isinstance(result.result, JoinCountError):
                raise result.result
            raise EngineError(f"a Celery task failed: {result.result!r}")
        return bool(state == "SUCCESS")

    def _is_unheard_of(self, awaited: list[AsyncResult]) -> bool:
        """Whether no worker holds any of these tasks, and the backend never saw the first one start."""
        held = self.app.control.inspect().query_task(*(result.id for result in awaited)) or {}
        return not any(held.values()) and awaited[0].state == "PENDING"

    def _other_backend(self) -> EngineError:
        backend = without_secrets(str(self.app.conf.result_backend))
        return EngineError(
            f"the Celery workers take the tasks, but their results never reach {backend}; "
            "set CELERY_RESULT_BACKEND to the same backend for the workers and for joincount"
        )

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

    def merged(self, stage: Path) -> Any:
        self._wait(stage)
        return mailbox.merged(stage)

    def sent_to_driver(self, stage: Path) -> Iterator[bytes]:
        self._wait(stage)
        return self.run.checking(mailbox.parcels(stage, 0))
