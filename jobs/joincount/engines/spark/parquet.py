"""Parquet that only Spark can reach. Spark reads it, since it then fetches only the needed columns."""

import re
from collections import defaultdict
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from joincount.engines.spark import hadoop
from joincount.engines.spark.analysis import quoted_path
from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.session import jobs
from joincount.running.run import Run
from joincount.sources.tables import Table
from joincount_udfs.model.datatypes import caseless
from joincount_udfs.model.errors import InputError, unknown_column
from joincount_udfs.model.units import FileShard


class ParquetTable(SparkTable):
    """Its expressions mean what they do on any other file, so Spark does not evaluate them."""

    def __init__(self, number: int, parts: list[DataFrame], files: list[FileShard], run: Run) -> None:
        super().__init__(number, reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts), run)
        self._parts, self._files = parts, {file.path: file for file in files}

    def find(self, needed: list[str]) -> None:
        """To Spark, a column that a file lacks is null there. On a disk that is an error, and so here."""
        super().find(needed)
        needed = [
            name for name in needed if name in map(caseless, self.original.columns)
        ]  # no struct's field
        if len(self._files) > 1:
            with jobs(self.frame.sparkSession, self.run, f"check the columns of {self.name}"):
                for part in self._parts:
                    for uri in _files_with_an_empty_column(part, needed):
                        self._require(uri, needed)

    def is_read_with(self, first: Table) -> bool:
        return True

    def _require(self, uri: str, needed: list[str]) -> None:
        self.run.check()
        file = self._files[uri]
        names = hadoop.reader(self.frame.sparkSession).parquet(*hadoop.literals([file])).columns
        names += [name for name, _ in file.folders]
        if missing := set(needed) - set(map(caseless, names)):
            raise InputError(f"{file.label}: {unknown_column(self.name, missing, names)}")


def _files_with_an_empty_column(part: DataFrame, needed: list[str]) -> list[str]:
    by_name = {caseless(name): sf.col(quoted_path([name])) for name in part.columns}
    columns = [by_name.get(name, sf.lit(None)) for name in needed]
    # Row groups without nulls are skipped by their statistics, so this first question is cheap.
    if (
        not columns
        or part.where(reduce(lambda a, b: a | b, [column.isNull() for column in columns])).isEmpty()
    ):
        return []
    counts = [sf.count(column) for column in columns]
    fewest = part.groupBy(sf.col(hadoop.URI).alias("uri")).agg(sf.least(*counts, counts[0]).alias("values"))
    return [row.uri for row in fewest.where("values = 0").orderBy("uri").collect()]


def open_parquet(number: int, spark: SparkSession, files: list[FileShard], run: Run) -> ParquetTable | None:
    """None if Spark cannot give the files one schema, as for int32 beside int64, or nanoseconds."""
    # Spark drops the files that lie outside the partition folders, so each layout is read on its own.
    layouts: dict[tuple[str | None, tuple[str, ...]], list[FileShard]] = defaultdict(list)
    for file in files:
        layouts[_above_partitions(file), tuple(column for column, _ in file.folders)].append(file)
    parts = []
    with jobs(spark, run, "read the Parquet schema"):
        try:
            for (base, _), alike in layouts.items():
                reader = hadoop.reader(spark).option("mergeSchema", "true")
                parts.append(
                    (reader.option("basePath", base) if base else reader).parquet(*hadoop.literals(alike))
                )
            return ParquetTable(number, parts, files, run)
        except Exception as error:
            if not re.search("(?i)cannot_merge|failed (to )?merg|illegal.parquet|parquet_type", str(error)):
                raise
            return None


def _above_partitions(file: FileShard) -> str | None:
    if not file.folders:
        return None
    folders = unquote(file.path).split("/")[:-1]
    partitions = [place for place, folder in enumerate(folders) if "=" in folder[1:]]
    return "/".join(folders[: partitions[-len(file.folders)]]) + "/"
