"""--output on Spark: a folder that the executors write."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import PurePosixPath
from typing import NamedTuple, cast
from urllib.parse import unquote, urlsplit

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from joincount.engines.spark import hadoop, session
from joincount.engines.spark.dataframes import SparkTable
from joincount.running.run import Run
from joincount.sources.listing import is_url, without_secrets
from joincount.sources.tables import Table
from joincount_udfs.model.errors import EngineError, InputError, JoinCountError, quoted

_SPARKS_OWN = re.compile(r"\.?(part-\d{5,}-.+|_SUCCESS|_temporary|_(started|committed)_\w+)(\.crc)?")
# So that the files read back as a file that joincount wrote would.
_CSV_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
    "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
}


class _Disk(NamedTuple):
    rename: Callable[[str, str], object]
    remove: Callable[[str], object]
    names_in: Callable[[str], list[str]]


def is_for_executors(spark: SparkSession, path: str) -> bool:
    return is_url(path) or path.endswith("/") or session.is_cluster_mode(spark)


class FolderWriter:
    """Whatever can be refused is refused here, before any work."""

    def __init__(
        self, spark: SparkSession, run: Run, path: str, overwrites: bool, tables: Sequence[Table]
    ) -> None:
        self.spark, self.run, self.path = spark, run, path.rstrip("/")
        self.label = f"--output {without_secrets(path)}"
        self.disk: _Disk | None = None  # if a folder is to be replaced
        with session.jobs(spark, run, "look at the output"), suppress(AnalysisException):  # there is none
            files = hadoop.binary_files(spark, [hadoop.literal(self.path)] * 2).inputFiles()
            if not overwrites:
                raise InputError(f"{self.label} exists already; add --overwrite, or name another")
            self._require_no_input(files, tables)
            self.disk = self._disk()
            if other := min(filterfalse(_SPARKS_OWN.fullmatch, self.disk.names_in(self.path)), default=None):
                raise InputError(
                    f"{self.label} holds {quoted(other)}, which Spark did not write; name another"
                )

    def _require_no_input(self, files: list[str], tables: Sequence[Table]) -> None:
        paths = {PurePosixPath(_real_path(file)) for file in files}
        with_folders = {str(place) for path in paths for place in (path, *path.parents)}
        for table in tables:
            read = (
                table.files_read() if isinstance(table, SparkTable) else [file.path for file in table.files]
            )
            if with_folders & set(map(_real_path, read)):
                raise InputError(f"{self.label} holds files of {table.name}; name another")

    def _disk(self) -> _Disk:
        """Spark's own overwrite would remove the old folder first, and no public call renames one."""
        with suppress(Exception):  # Connect has no JVM to ask, and a workspace may forbid it
            as_path = self.spark._jvm.org.apache.hadoop.fs.Path  # type: ignore[union-attr]
            files = as_path(self.path).getFileSystem(self.spark._jsc.hadoopConfiguration())

            def rename(old: str, new: str) -> None:
                if not files.rename(as_path(old), as_path(new)):
                    raise OSError(f"{without_secrets(old)} could not be renamed")

            def names_in(path: str) -> list[str]:
                return [status.getPath().getName() for status in files.listStatus(as_path(path))]

            return _Disk(rename, lambda path: files.delete(as_path(path), True), names_in)
        if not os.path.isdir(self.path):
            raise InputError(f"{self.label} cannot be replaced safely from this session; remove it first")
        return _Disk(os.rename, lambda path: shutil.rmtree(path, ignore_errors=True), os.listdir)

    def __call__(self, answer: object, delimiter: str | None) -> None:
        frame = cast(DataFrame, answer)
        if not self.disk:
            self._write(frame, self.path, delimiter)
            return
        parent, slash, name = self.path.rpartition("/")
        draft, old = (f"{parent}{slash}_{name}-{word}-{uuid.uuid4().hex[:8]}" for word in ("new", "old"))
        try:
            self._write(frame, draft, delimiter)
            self.run.check()
            self.disk.rename(self.path, old)
            try:
                self.disk.rename(draft, self.path)
            except Exception:
                self.disk.rename(old, self.path)
                raise
            self.disk.remove(old)
        except JoinCountError:
            raise
        except Exception as error:
            raise EngineError(f"cannot replace {self.label}: {str(error).splitlines()[0]}") from error
        finally:
            self.disk.remove(draft)

    def _write(self, frame: DataFrame, path: str, delimiter: str | None) -> None:
        """Spark commits the files at the end."""
        with session.jobs(self.spark, self.run, "write the answer"):
            try:
                if delimiter:
                    frame.write.options(sep=delimiter, **_CSV_OPTIONS).csv(path, mode="error")
                else:
                    frame.write.parquet(path, mode="error")
            except AnalysisException as error:
                raise InputError(
                    f"{self.label} cannot hold the answer: {str(error).splitlines()[0]}"
                ) from None


def _real_path(path: str) -> str:
    """Of a URL, only what follows its host, since one store may have several schemes."""
    url = urlsplit(path) if is_url(path) or path.startswith("file:") else None
    plain = unquote(url.path) if url else path
    return os.path.realpath(plain) if not url or url.scheme == "file" else plain
