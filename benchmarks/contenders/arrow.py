"""The floor under every engine that reads with Arrow: parse the needed columns and throw them away."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.contenders import Contender, cores
from benchmarks.job import ColumnType, Files, FrameKind, Job

ARROW_TYPES: dict[ColumnType, Any] = {
    "int": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "time": pa.timestamp("us"),
}


class Parse(Contender):
    def run(self, job: Job, cap: float | None) -> int:
        shards = [(files, path) for files in job.tables.values() for path in files.paths]
        threads = len(shards) <= cores()  # otherwise a thread for each shard keeps every core busy

        def parse(shard: tuple[Files, str]) -> int:
            return len(read(*shard, job.question.columns, threads))

        with ThreadPoolExecutor(cores()) as pool:
            return sum(pool.map(parse, shards))


def read(files: Files, path: str, columns: list[str], threads: bool = False) -> Any:
    if files.parquet:
        return pq.ParquetFile(path).read(columns, use_threads=threads)
    types = {name: ARROW_TYPES[kind] for name, kind in files.types.items()}
    return csv.read_csv(
        path,
        csv.ReadOptions(column_names=list(types), skip_rows=int(files.header), use_threads=threads),
        csv.ParseOptions(delimiter=files.delimiter),
        csv.ConvertOptions(column_types=types, include_columns=columns),
    )


def load_frame(files: Files, kind: FrameKind) -> Any:
    table = pa.concat_tables([read(files, path, list(files.types), threads=True) for path in files.paths])
    if kind == "polars":
        import polars

        return polars.DataFrame(table)
    return table.to_pandas() if kind == "pandas" else table
