"""The timed process. It serves requests from standard input, or with --once prints one job's answer."""

from __future__ import annotations

import os
import pickle
import sys
import time
from contextlib import ExitStack

from benchmarks import contenders
from benchmarks.checksum import Digest, digest
from benchmarks.job import Job, OverCap, Refused


class Server:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.answers: dict[str, contenders.Answer] = {}  # on Spark, several jobs share the process

    def start(self, engine: str) -> None:
        self.contender = contenders.start(engine, self.cleanup)

    def prepare(self, job: Job) -> None:
        self.contender.prepare(job)

    def run(self, job: Job, cap: float | None) -> float:
        self.answers.pop(job.label, None)  # freeing it is no part of the next run
        began = time.perf_counter()
        self.answers[job.label] = self.contender.run(job, cap)
        return time.perf_counter() - began

    def digest(self, job: Job) -> Digest:
        return digest(self.answers.pop(job.label), job.question)


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # whatever an engine prints must stay out of the replies
    with open(0, "rb", closefd=False) as requests, ExitStack() as cleanup:
        server = Server(cleanup)
        while requests.peek(1):
            method, *arguments = pickle.load(requests)
            try:
                reply = getattr(server, method)(*arguments)
            except (OverCap, Refused) as error:
                reply = error
            replies.write(pickle.dumps(reply))


def once() -> None:
    job = pickle.load(sys.stdin.buffer)
    with ExitStack() as cleanup:
        print(contenders.start(job.engine, cleanup).run(job, None))


if __name__ == "__main__":
    once() if "--once" in sys.argv else serve()
