"""The command's standard streams, any of which may be closed, full, or never read."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TextIO

from joincount.running.guard import Guard
from joincount_udfs.model.errors import EngineError, printable


class _Stderr(io.TextIOWrapper):
    """No note that cannot be written may cost the answer."""

    def __init__(self, encoding: str, guard: Guard) -> None:
        copy = io.FileIO(os.dup(2), "w")  # which `quiet_children` leaves alone
        super().__init__(copy, encoding, "backslashreplace", write_through=True)
        self.guard = guard

    def write(self, text: str) -> int:
        # As a count is stopped, the threads of the engines' libraries print what that does to them.
        thread = threading.current_thread()
        is_ours = thread is threading.main_thread() or thread.name.startswith("joincount")
        if is_ours or not self.guard.reason:
            with suppress(OSError):
                self._write(text)
        return len(text)

    def _write(self, text: str) -> None:
        super().write(text)


class _SubmittedStderr(_Stderr):
    """spark-submit joins a Python driver's stderr to its stdout, so notes go to the JVM's own stderr."""

    def _write(self, text: str) -> None:
        try:
            from py4j.java_gateway import GatewayParameters, JavaGateway

            port, secret = int(os.environ["PYSPARK_GATEWAY_PORT"]), os.environ["PYSPARK_GATEWAY_SECRET"]
            gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=secret))
            with closing(gateway):
                gateway.jvm.java.lang.System.err.print(text)
        except Exception:  # the JVM has gone, and the note is worth more than its place
            super()._write(text)


def prepare(guard: Guard) -> None:
    for number, mode in enumerate(
        (os.O_RDONLY, os.O_RDONLY, os.O_WRONLY)
    ):  # a closed stdout stays unwritable
        try:
            os.fstat(number)
        except OSError:  # the next file to be opened would take this number, and libraries would print in it
            os.set_inheritable(os.open(os.devnull, mode), True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    encoding = sys.stderr.encoding if sys.stderr else "utf-8"
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ and os.path.sameopenfile(1, 2)
    sys.stderr = (_SubmittedStderr if is_submitted else _Stderr)(encoding, guard)


@contextmanager
def quiet_children() -> Iterator[None]:
    """Processes started in the block write their stderr to a file, which is shown only if the block fails."""
    import tempfile

    with tempfile.TemporaryFile() as log, open(os.dup(2), "wb", buffering=0) as stderr:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception:
            log.seek(0)
            with suppress(OSError):
                stderr.write(log.read())
            raise
        finally:
            os.dup2(stderr.fileno(), 2)


def require_stdout() -> TextIO:
    if sys.stdout is None:
        raise EngineError("cannot write standard output: it is closed")
    return sys.stdout


@contextmanager
def writing_stdout() -> Iterator[TextIO]:
    stdout = require_stdout()
    try:
        yield stdout
        stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EngineError(f"cannot write standard output: {error.strerror or error}") from None


def drop_stdout() -> None:
    """After a failure, Python would try again at exit to write what is left, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def tell(message: str, patience: float | None = None) -> None:
    """Print on stderr, waiting at most `patience` seconds for a reader that has stalled."""

    def write() -> None:
        with suppress(OSError):
            print(f"joincount: {printable(message)}", file=sys.stderr, flush=True)

    if sys.stderr:
        writer = threading.Thread(target=write, name="joincount-tell", daemon=True)
        writer.start()
        writer.join(patience)
