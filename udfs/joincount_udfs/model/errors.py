"""The errors that users see, shared by the driver and the workers."""

from collections.abc import Sequence


class JoinCountError(Exception):
    """The base of every error that joincount raises on purpose."""

    exit_status = 1


class InputError(JoinCountError):
    """An argument, the condition or the data is at fault."""

    exit_status = 2


class NoValueError(InputError):
    """An expression has no value for a row that counts."""


class EngineError(JoinCountError):
    """The engine or the machine failed, or something has to be installed."""


class CountTimeoutError(JoinCountError, TimeoutError):
    """The count did not finish in the time allowed, and was stopped."""

    exit_status = 124


class CountCancelledError(JoinCountError):
    """The count was cancelled."""

    exit_status = 130


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def quoted(value: object, limit: int = 80) -> str:
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def unknown_column(table: str, missing: frozenset[str] | set[str], names: Sequence[str]) -> str:
    shown = ", ".join(map(quoted, names[:60])) + (", ..." if len(names) > 60 else "")
    return f"{table} has no column {quoted(min(missing))}; its columns are {shown}"


def scratch_error(folder: str | None, error: OSError) -> EngineError:
    import tempfile

    where = folder or tempfile.gettempdir()
    return EngineError(
        f"cannot write to the scratch folder {where}: {error.strerror}; --scratch names another"
    )


def require_version(package: str, version: str, oldest: tuple[int, int]) -> None:
    if tuple(map(int, version.split(".")[:2])) < oldest:
        wanted = "{}>={}.{}".format(package, *oldest)
        raise EngineError(f"this Python has {package} {version}, which is too old; pip install '{wanted}'")
