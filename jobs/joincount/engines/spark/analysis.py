"""What Spark can tell of a DataFrame without running a job."""

import io
import logging
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import NamedTuple
from urllib.parse import quote

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame

from joincount_udfs.model.errors import InputError

_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")  # Spark 4 logs each error as it is raised
_printing = threading.Lock()


class Described(NamedTuple):
    size: float  # Spark's own estimate, in bytes; infinite if it has none
    may_run_python: bool


def quoted_path(parts: Iterable[str]) -> str:
    return ".".join("`{}`".format(part.replace("`", "``")) for part in parts)


def resolves(frame: DataFrame, column: Column) -> bool:
    with suppress(AnalysisException), _unlogged():
        return bool(frame.select(column).columns)
    return False


@contextmanager
def refusing(table: str, names: Sequence[str] = ()) -> Iterator[None]:
    """`names` are the user's, for the columns that we call c0, c1..."""

    def own_name(ours: re.Match[str]) -> str:
        return names[int(ours[1])] if int(ours[1]) < len(names) else ours[0]

    try:
        with _unlogged():
            yield
    except AnalysisException as error:
        reason = re.sub(r"\bc(\d+)\b", own_name, re.split(r"\n| SQLSTATE", str(error))[0]).rstrip(";")
        raise InputError(f"Spark cannot evaluate an expression on {table}: {reason}") from None


@contextmanager
def _unlogged() -> Iterator[None]:
    """In this thread."""
    thread, loggers = threading.get_ident(), []
    with suppress(ImportError):
        from pyspark.logger import PySparkLogger

        loggers = [PySparkLogger.getLogger(name) for name in _LOGGERS]

    def is_of_another(record: logging.LogRecord) -> bool:
        return record.thread != thread

    for logger in loggers:
        logger.addFilter(is_of_another)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_of_another)


class _Printed(io.StringIO):
    """What this thread prints. That of other threads goes where it went before."""

    def __init__(self) -> None:
        super().__init__()
        self._thread, self._stdout = threading.get_ident(), sys.stdout

    def write(self, text: str) -> int:
        return super().write(text) if threading.get_ident() == self._thread else self._stdout.write(text)


def _explained(frame: DataFrame, mode: str) -> str:
    with _printing, redirect_stdout(_Printed()) as printed, suppress(Exception):  # a workspace may forbid it
        frame.explain(mode=mode)
    return printed.getvalue()


def described(frame: DataFrame) -> Described:
    plan = _explained(frame, "cost").partition("Optimized Logical Plan ==\n")[2]
    found = re.search(r"sizeInBytes=([\d.]+) ([KMGT]?)i?B", plan.partition("\n")[0])
    size = float(found[1]) * 1024 ** " KMGT".index(found[2] or " ") if found else float("inf")
    return Described(size, not plan or bool(re.search("Arrow|Pandas|Python", plan)))


def sources_of(frame: DataFrame) -> list[str]:
    """The URIs of its files. Under a cache Spark tells none, but its plan has the first path of each scan."""
    plan = _explained(frame, "formatted")
    paths = re.findall(r"(?m)^Location: \w+ \[(.*?)(?:, \.\.\. \d+ entries)?\]$", plan)
    return [*frame.inputFiles(), *(quote(path, safe="/:@") for path in paths if "InMemoryRelation" in plan)]
