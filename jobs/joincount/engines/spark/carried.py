"""Files that only Spark can reach. Spark lists them and carries their bytes; our reader parses them."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from joincount.engines.spark import hadoop
from joincount.engines.spark.queries import union
from joincount.engines.spark.session import jobs
from joincount.running.run import Run
from joincount.sources import listing
from joincount.sources.tables import FileTable, Shard
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.report import Fault
from joincount_udfs.model.units import USUAL_COMPRESSION, FileShard
from joincount_udfs.spark.feeds import Feed, file_key

WHOLE_BYTES = 64 << 20  # a larger file comes as lines, so that no task has to hold it
_WHOLE_PARQUET_BYTES = 512 << 20
_FILES_IN_A_JOB = 200
_SAMPLED_FILES, _SAMPLE_BYTES, _HEAD_LINES = 8, 1 << 20, 2000


def list_files(spark: SparkSession, paths: list[str], run: Run) -> list[FileShard]:
    storage = hadoop.Hadoop(spark, run)
    files = []
    with jobs(spark, run, "list the files"):
        for path in paths:
            files += listing.checked(storage.files_at(path), listing.without_secrets(path))
    return listing.checked(files, ", ".join(map(listing.without_secrets, paths)))


class CarriedTable(FileTable):
    is_spark = True

    def __init__(
        self, number: int, files: list[FileShard], encoding: str, spark: SparkSession, run: Run
    ) -> None:
        super().__init__(number, files, encoding)
        self.spark, self.run = spark, run
        self.small: list[FileShard] = []
        self.large: list[FileShard] = []
        for file in files:
            is_small = file.size * (USUAL_COMPRESSION if file.compression else 1) <= WHOLE_BYTES
            if file.is_parquet and file.size > _WHOLE_PARQUET_BYTES:
                problem = (
                    "Spark's reader refuses the table's types, and this file is too large to carry whole"
                )
                raise InputError(f"{file.label}: {problem}; pass a DataFrame that has been given one schema")
            is_small |= file.is_parquet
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

    def _whole(self, files: list[FileShard]) -> DataFrame:
        return hadoop.binary_files(self.spark, hadoop.literals(files)).select(
            sf.col(hadoop.URI).alias("uri"), "content"
        )

    def _lines(self, files: list[FileShard]) -> DataFrame:
        reader = hadoop.reader(self.spark).option("recursiveFileLookup", "true").option("lineSep", "\n")
        lines = reader.text(hadoop.literals(files))
        return lines.select(hadoop.URI, "_metadata.file_block_start", sf.col("value").cast("binary"))

    def _small_heads(self) -> dict[str, bytes]:
        if not self.small:
            return {}
        files, length = self.small[:: math.ceil(len(self.small) / _SAMPLED_FILES)], _SAMPLE_BYTES
        if files[0].is_parquet:  # no part of such a file can be read without its end
            files, length = [min(self.small, key=lambda file: file.size)], _WHOLE_PARQUET_BYTES
        rows = self._whole(files).select("uri", sf.substring("content", 1, length)).collect()
        return {file_key(path): bytes(content) for path, content in rows}

    def _large_heads(self) -> dict[str, bytes]:
        """Each split of a file needs the top of it, for the header. One task for each file stops there."""
        lines: defaultdict[str, list[bytes]] = defaultdict(list)
        for first in range(0, len(self.large), _FILES_IN_A_JOB):
            files = self.large[first : first + _FILES_IN_A_JOB]
            tops = [self._lines([file]).coalesce(1).limit(_HEAD_LINES) for file in files]
            for uri, split_start, line in union(tops).collect():
                if not split_start:
                    lines[file_key(uri)].append(bytes(line) + b"\n")
        return {file_key(file.path): b"".join(lines[file_key(file.path)]) for file in self.large}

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

    def feeds(self) -> Iterator[tuple[DataFrame, Feed]]:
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
