"""Listing the paths that only Spark can reach, with nothing but its DataFrame reader."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as sf

from joincount.running.run import Run
from joincount.sources import listing, logs
from joincount.sources.listing import Entry
from joincount.sources.names import DATA_SUFFIXES
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.units import COMPRESSIONS, FileShard
from joincount_udfs.spark.feeds import file_key

_FOLDERS_IN_A_GLOB = 500
URI = "_metadata.file_path"  # encoded, for every format; binaryFile's own `path` is not


def literal(path: str) -> str:
    """Spark takes every path for a glob."""
    return re.sub(r"[\\*?\[\]{},]", r"\\\g<0>", path)


def literals(files: Sequence[FileShard]) -> list[str]:
    return [literal(unquote(file.path)) for file in files]


def reader(spark: SparkSession) -> DataFrameReader:
    """A session may be set to skip the files that it cannot read, which would leave a count short."""
    return spark.read.options(ignoreCorruptFiles="false", ignoreMissingFiles="false")


def binary_files(spark: SparkSession, paths: list[str]) -> DataFrame:
    return reader(spark).format("binaryFile").option("recursiveFileLookup", "true").load(paths)


class Hadoop:
    def __init__(self, spark: SparkSession, run: Run) -> None:
        self.spark, self.run = spark, run
        self.without_logs: set[str] = set()  # the paths of a list share most of their folders

    def files_at(self, path: str) -> list[FileShard]:
        found = self._load(path)
        if found is None:
            raise InputError(f"{listing.without_secrets(path)} does not exist, or matches no file")
        root = re.split(r"[^/]*[*?[{]", path)[0]
        globs = path[len(root) :].rstrip("/").split("/") if root != path else []
        sizes = {row[0]: row[1] for row in found.select(URI, "length").collect()}
        uris = {unquote(uri): uri for uri in sorted(sizes, key=listing.natural_order)}
        entries = [Entry(plain, _below(uri, root, len(globs)), sizes[uri]) for plain, uri in uris.items()]
        entries = listing.data_among(entries, self, globs)
        self._refuse_unlisted(entries, globs)
        files = [
            listing.describe_file(uris[e.path], listing.without_secrets(e.path), e.size, None, e.below)
            for e in entries
        ]
        # Each look costs a job, so one file speaks for all that have no suffix. A wrong guess fails by name.
        unknown = [file for file in files if file.size and listing.has_no_format(file)]
        if unknown and listing.is_parquet(self.top(unquote(min(unknown, key=lambda f: f.size).path), 5)):
            return [file._replace(is_parquet=True) if listing.has_no_format(file) else file for file in files]
        return files

    def _load(self, path: str) -> DataFrame | None:
        self.run.check()
        try:
            # Given a lone path, Spark follows a sink's log, even to the place that the sink was copied from.
            found = binary_files(self.spark, [path, path])
            return found if found.columns else None  # Connect only looks when it is asked for the columns
        except AnalysisException:
            return None

    def _refuse_unlisted(self, entries: Sequence[Entry], globs: Sequence[str]) -> None:
        """Spark never lists a file such as _2024.csv, but it does tell whether a glob matches one."""
        takes_any_name = bool(globs and re.fullmatch(r"\*[.\w]*", globs[-1]))
        folders = {
            entry.path.rpartition("/")[0]
            for entry in entries
            if entry.below and (takes_any_name or entry.below.count("/") >= len(globs))
        }
        pattern = "_*{" + ",".join(DATA_SUFFIXES) + "}{," + ",".join(COMPRESSIONS) + "}"
        for folder in self._holding(sorted(folders), pattern):
            found = self._load(f"{literal(folder)}/{pattern}")
            if found is not None and not found.inputFiles():  # or else it is a hidden folder
                raise listing.unclear_error(f"a file in {listing.without_secrets(folder)} that starts with _")

    def _holding(self, folders: Sequence[str], pattern: str) -> Iterator[str]:
        """The folders in which a glob matches. One question clears many, and halving finds the others."""
        if not folders or (len(folders) <= _FOLDERS_IN_A_GLOB and not self._may_match(folders, pattern)):
            return
        if len(folders) == 1:
            yield folders[0]
            return
        half = len(folders) // 2
        yield from self._holding(folders[:half], pattern)
        yield from self._holding(folders[half:], pattern)

    def _may_match(self, folders: Sequence[str], pattern: str) -> bool:
        top = re.match(r"([^/:]+:(//[^/]*)?)?", folders[0])
        assert top  # the scheme and host, which have to stay outside the braces
        choices = ",".join(literal(f"{folder[top.end() :]}/".lstrip("/")) + pattern for folder in folders)
        glob = f"{top[0]}/{{{choices}}}"
        try:
            return self._load(glob) is not None
        except Exception:  # a reader may be allowed to see nothing but the table; ask of each folder alone
            self.run.check()
            return len(folders) > 1

    def logs_in(self, folders: Sequence[str]) -> Iterator[tuple[str, logs.Log]]:
        any_log = "{" + ",".join(log.glob for log in logs.LOGS) + "}"
        unseen = [folder for folder in folders if folder not in self.without_logs]
        holders = list(self._holding(unseen, any_log))
        self.without_logs |= set(unseen) - set(holders)
        for folder in holders:
            yield from ((folder, log) for log in logs.LOGS if self._may_match([folder], log.glob))

    def committed(self, sink: str) -> set[str]:
        """Spark will not read the log as a file, but obeys it when it is given the sink's own folder."""
        uris = binary_files(self.spark, [sink]).inputFiles()
        return {unquote(uri).rpartition("/")[2] for uri in uris}

    def dead_parts(self, folder: str, jobs: Mapping[str, str]) -> set[str]:
        """Spark will not read Databricks' marks, but does tell whether they are there."""
        job, *other_jobs = set(jobs.values())
        has_retries = len({re.sub("-tid-.*-", "", name) for name in jobs}) < len(jobs)
        is_whole = not (other_jobs or has_retries) and self._may_match([folder], f"_committed_{job}")
        if not is_whole and self._may_match([folder], "_{started,committed}_*"):
            raise InputError(
                f"{listing.without_secrets(folder)} may hold parts that Databricks never committed, and "
                "Spark does not show its _committed_ files; on Databricks pass spark.read.load(...), and "
                "elsewhere a local or an s3:// path"
            )
        return set()

    def top(self, path: str, size: int) -> bytes:
        rows = binary_files(self.spark, [literal(path)]).select(sf.substring("content", 1, size)).collect()
        return b"".join(bytes(row[0]) for row in rows)


def _below(uri: str, root: str, glob_parts: int) -> str:
    """The part of a file's path that is under the table's folder. Spark has made the path absolute."""
    path = file_key(uri)
    folder = "/".join(
        part
        for part in file_key(quote(root, safe="/:")).rpartition("../")[2].split("/")
        if part not in ("", ".")
    )
    if folder and f"/{folder}/" in f"{path}/":
        return path.partition(f"/{folder}/")[2]
    if not folder and re.match(r"/|[^/]+:/", root):  # the top of a disk or a bucket
        return path.lstrip("/")
    parts = path.split("/")  # it is in a working folder that only Spark knows
    partitions = sum("=" in part for part in parts[:-1])
    return "/".join(parts[-max(glob_parts, partitions + 1) :])
