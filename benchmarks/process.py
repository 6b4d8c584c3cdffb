"""A child process in a folder of its own, which is removed with the child and all that it started."""

from __future__ import annotations

import os
import pickle
import re
import select
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.job import OverCap

ROOT = Path(__file__).resolve().parent.parent
CHILD = [sys.executable, "-m", "benchmarks.child"]
BIO_PYTHON = Path(f"{sys.prefix}-bio", "bin", "python")  # `make benchmark` installs polars-bio there


class Crashed(Exception):
    """The child ended without an answer; the message is the end of what it printed."""


class Process:
    def __init__(self, command: list[str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "stderr")
        search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        with self._log.open("wb") as log:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder.name,
                env=os.environ | {"PYTHONPATH": search, "TMPDIR": self._folder.name},
                start_new_session=True,  # so that Ctrl-C reaches only us, and we can stop the whole tree
            )

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def call(self, *request: object, timeout: float) -> Any:
        """Call a method of `benchmarks.child.Server`."""
        requests, replies = self._popen.stdin, self._popen.stdout
        assert requests and replies
        try:
            requests.write(pickle.dumps(request))
            requests.flush()
            if not select.select([replies], [], [], timeout)[0]:
                self.kill()
                raise OverCap
            reply = pickle.load(replies)
        except (EOFError, BrokenPipeError):
            raise self._crashed() from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def output(self, stdin: bytes, timeout: float) -> str:
        """Wait for the process to end, and return what it printed."""
        try:
            printed, _ = self._popen.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise OverCap from None
        if self._popen.returncode:
            raise self._crashed()
        return printed.decode().strip()

    def peak_bytes(self) -> int:
        """Peak resident memory, with that of any server it started. ru_maxrss would include our own."""
        total = 0
        for member in self._tree():
            with suppress(OSError):
                status = Path(f"/proc/{member.pid}/status").read_text()
                total += sum(int(kb) * 1024 for kb in re.findall(r"VmHWM:\s*(\d+)", status))
        return total

    def kill(self) -> None:
        for member in self._tree():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self._popen.wait()

    def close(self, patience: float = 0.0) -> None:
        if self.running and patience:
            with suppress(subprocess.TimeoutExpired):
                self._popen.communicate(timeout=patience)
        self.kill()
        for pipe in filter(None, (self._popen.stdin, self._popen.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()
        self._folder.cleanup()

    def _tree(self) -> list[psutil.Process]:
        if not self.running:
            return []
        root = psutil.Process(self._popen.pid)
        return [root, *root.children(recursive=True)]

    def _crashed(self) -> Crashed:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(5)  # its traceback is printed after the replies are closed
        self.kill()
        return Crashed(
            f"exit status {self._popen.returncode}\n{self._log.read_text(errors='replace')[-2000:]}"
        )
