"""Files that only Spark can reach. Spark lists them and carries their bytes; our reader parses them."""

import io
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import functions as sf

from joincount.engines.spark.session import jobs
from joincount.run import Run
from joincount.sources import listing
from joincount.sources.tables import FileTable, Shard
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.report import Fault
from joincount_udfs.model.units import USUAL_COMPRESSION, FileShard
from joincount_udfs.spark.feeds import Feed, file_key

WHOLE_BYTES = 64 << 20  # a larger file comes as lines, so that no task has to hold it
_SAMPLED_FILES, _SAMPLE_BYTES, _HEAD_LINES = 8, 1 << 20, 2000


def _literal(uri: str) -> str:
    """Spark takes every path for a glob."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", unquote(uri))


def _reader(spark: Any) -> Any:
    """A session may be set to skip the files that it cannot read, which would leave a count short."""
    return spark.read.options(ignoreCorruptFiles="false", ignoreMissingFiles="false")


def list_files(spark: Any, paths: list[str], run: Run) -> list[FileShard]:
    def load(path: str) -> Any:
        try:
            return (
                _reader(spark)
                .format("binaryFile")
                .option("recursiveFileLookup", "true")
                .load(path)
                .select("path", "length")
            )
        except AnalysisException:
            return None

    def exists(path: str) -> bool:
        try:
            return (found := load(path)) is not None and bool(found.columns)
        except AnalysisException:  # Connect only looks when it is asked for the columns
            return False

    files = []
    with jobs(spark, run, "list the files"):
        for path in paths:
            label = listing.without_secrets(path)
            if not exists(path):
                raise InputError(f"{label} does not exist, or matches no file")
            root = re.split(r"[^/]*[*?[{]", path)[0].rstrip("/")
            table = re.sub(r"(/[^/]+=[^/]*)+$", "", root)
            listing.refuse_versioned(label, (log for log in listing.TABLE_LOGS if exists(f"{table}/{log}")))
            found = sorted(load(path).collect(), key=lambda row: listing.natural_order(row.path))
            listing.refuse_versioned(label, (row.path for row in found))
            for uri, size in found:
                below = file_key(uri).partition(file_key(root) + "/")[2]
                if not listing.is_hidden(uri.rpartition("/")[2]):
                    files.append(
                        listing.describe_file(uri, listing.without_secrets(unquote(uri)), size, None, below)
                    )
    return listing.checked(files, ", ".join(map(listing.without_secrets, paths)))


def read_parquet(spark: Any, paths: list[str], files: list[FileShard]) -> Any:
    reader = _reader(spark).option("mergeSchema", "true")
    if any(file.folders for file in files):
        root = re.split(r"[^/]*[*?[{]", paths[0])[0]
        return (reader.option("basePath", root) if root != paths[0] else reader).parquet(*paths)
    return reader.parquet(*(_literal(file.path) for file in files))


class CarriedTable(FileTable):
    is_spark = True

    def __init__(self, number: int, files: list[FileShard], encoding: str, spark: Any, run: Run) -> None:
        super().__init__(number, files, encoding)
        self.spark, self.run = spark, run
        self.small: list[FileShard] = []
        self.large: list[FileShard] = []
        for file in files:
            is_small = file.size * (USUAL_COMPRESSION if file.compression else 1) <= WHOLE_BYTES
            if not is_small and (file.compression == "zip" or re.match("utf-(16|32)", encoding)):
                raise InputError(
                    f"{file.label} is too large to carry whole, and has no plain lines; convert it"
                )
            if not is_small and file.compression == "bz2":
                reason = "Spark would not notice if it were truncated"
                raise InputError(f"{file.label} is too large to carry whole, and {reason}; use gzip")
            (self.small if is_small else self.large).append(file)
        if encoding != "utf-8":
            self.uncuttable = {file.path for file in self.large}
        with jobs(spark, run, f"sample {self.name}"):
            self.heads_by_path = self._small_heads() | self._large_heads()

    def _whole(self, files: list[FileShard]) -> Any:
        reader = _reader(self.spark).format("binaryFile").option("recursiveFileLookup", "true")
        return reader.load([_literal(file.path) for file in files]).select("path", "content")

    def _lines(self, files: list[FileShard]) -> Any:
        reader = _reader(self.spark).option("recursiveFileLookup", "true").option("lineSep", "\n")
        lines = reader.text([_literal(file.path) for file in files])
        return lines.select(
            "_metadata.file_path", "_metadata.file_block_start", sf.col("value").cast("binary")
        )

    def _small_heads(self) -> dict[str, bytes]:
        if not (files := self.small[:: -(-len(self.small) // _SAMPLED_FILES) or 1]):
            return {}
        rows = self._whole(files).select("path", sf.substring("content", 1, _SAMPLE_BYTES)).collect()
        return {file_key(path): bytes(content) for path, content in rows}

    def _large_heads(self) -> dict[str, bytes]:
        """Each split of a file needs the top of it, for the header."""
        heads = {}
        for file in self.large:
            rows = (
                self._lines([file]).where(sf.col("file_block_start") == 0).select("value").head(_HEAD_LINES)
            )
            heads[file_key(file.path)] = b"".join(bytes(row.value) + b"\n" for row in rows)
        return heads

    def probes(self, count: int) -> list[Shard]:
        large = [file._replace(compression=None) for file in self.large[:_SAMPLED_FILES]]
        return [
            file._replace(
                probe=True, stop=64 << 10, content=io.BytesIO(self.heads_by_path[file_key(file.path)])
            )
            for file in (*self.small, *large)
            if file_key(file.path) in self.heads_by_path
        ]

    def line_of(self, fault: Fault) -> int | None:
        self.uncuttable.update(file.path for file in self.large if file.label == fault.path)
        return None

    def feeds(self, keeps_all_columns: bool) -> Iterator[tuple[Any, Feed]]:
        def by_path(files: list[FileShard]) -> dict[str, FileShard]:
            return {file_key(file.path): file for file in files}

        if self.small:
            yield self._whole(self.small), Feed("whole", self.number, by_path(self.small))
        cuttable = []
        for file in self.large:
            plain = file._replace(compression=None)  # Spark has decompressed it
            if file.path in self.uncuttable:
                yield self._lines([file]).coalesce(1), Feed("lines", self.number, by_path([plain]))
            else:
                head = self.heads_by_path[file_key(file.path)]
                cuttable.append(
                    plain._replace(stop=file.size, head=head[: head.find(b"\n", 16 << 10) + 1 or None])
                )
        if cuttable:
            yield self._lines(cuttable), Feed("lines", self.number, by_path(cuttable))
