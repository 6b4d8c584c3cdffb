"""The floor under every engine that reads with Arrow: parse the needed columns and throw them away."""

from __future__ import annotations

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.contenders import Contender, Frame, cores
from benchmarks.job import ColumnType, Files, FrameKind, Job

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "int8": pa.int8(),
    "int16": pa.int16(),
    "int32": pa.int32(),
    "int": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "time-s": pa.timestamp("s"),
    "time-us": pa.timestamp("us"),
    "time-ns": pa.timestamp("ns"),
}
PIECE_BYTES = 1 << 20
TRIAL_PIECES = 8


class Settings(NamedTuple):
    """Ways to read, of which none is always the fastest."""

    mapped: bool = False
    block_bytes: int = 1 << 20  # of CSV
    dictionary: bool = False  # leave Parquet's text keys encoded


class Piece(NamedTuple):
    """What one call parses: a file, or several small ones end to end."""

    files: Files
    paths: tuple[str, ...]


class Parse(Contender):
    def prepare(self, job: Job) -> None:
        """Try each setting on a few pieces, and keep the fastest."""
        self.pieces = [piece for files in job.tables.values() for piece in _pieces(files)]
        if job.t1.parquet:
            choices = [Settings(m, dictionary=d) for m in (False, True) for d in (False, True)]
        else:
            choices = [Settings(m, size) for m in (False, True) for size in (1 << 18, 1 << 20, 1 << 22)]
        sample = self.pieces[-TRIAL_PIECES:] if len(self.pieces) > cores() else self.pieces[-1:]

        def seconds(settings: Settings) -> float:
            began = time.perf_counter()
            _parse(sample, job.question.columns, settings)
            return time.perf_counter() - began

        self.settings = min(choices * 2, key=seconds)  # twice, as the first tries are cold

    def run(self, job: Job, cap: float | None) -> int:
        return _parse(self.pieces, job.question.columns, self.settings)


def _pieces(files: Files) -> list[Piece]:
    step = 1
    if files.suffix == ".csv" and not files.header:
        step = max(1, PIECE_BYTES // os.path.getsize(files.paths[0]))
    return [Piece(files, files.paths[first : first + step]) for first in range(0, len(files.paths), step)]


def _parse(pieces: list[Piece], columns: list[str], settings: Settings) -> int:
    threads = len(pieces) <= cores()  # otherwise a thread for each piece keeps every core busy

    def parse(piece: Piece) -> int:
        source: str | pa.NativeFile = piece.paths[0]
        if len(piece.paths) > 1:
            source = pa.BufferReader(b"".join(Path(path).read_bytes() for path in piece.paths))
        elif settings.mapped and not piece.files.gzip:
            source = pa.memory_map(source)
        return len(read(piece.files, source, columns, threads, settings))

    if threads:
        return sum(map(parse, pieces))
    with ThreadPoolExecutor(cores()) as pool:
        return sum(pool.map(parse, pieces))


def read(
    files: Files,
    source: str | pa.NativeFile,
    columns: list[str],
    threads: bool = False,
    settings: Settings | None = None,
) -> pa.Table:
    settings = settings or Settings()
    if files.parquet:
        encoded = ["a"] if settings.dictionary else None
        return pq.ParquetFile(source, read_dictionary=encoded).read(columns, use_threads=threads)
    types = {name: ARROW_TYPES[kind] for name, kind in files.types.items()}
    return csv.read_csv(
        source,
        csv.ReadOptions(
            column_names=list(types),
            skip_rows=int(files.header),
            use_threads=threads,
            block_size=settings.block_bytes,
        ),
        csv.ParseOptions(delimiter=files.delimiter, quote_char='"' if files.quoted else False),
        csv.ConvertOptions(column_types=types, include_columns=columns, null_values=[], check_utf8=False),
    )


def load_frame(files: Files, kind: FrameKind) -> Frame:
    with ThreadPoolExecutor(cores()) as pool:
        table = pa.concat_tables(pool.map(lambda path: read(files, path, list(files.types)), files.paths))
    # Parquet has no unit of seconds, and gives such times back in milliseconds.
    table = table.cast(pa.schema({name: ARROW_TYPES[kind] for name, kind in files.types.items()}))
    if kind == "polars":
        import polars

        return polars.DataFrame(table).rechunk()
    return table.to_pandas() if kind == "pandas" else table
