"""Write a workload's tables, once: a table's folder is named after a hash of its description."""

from __future__ import annotations

import gzip
import hashlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import csv

from benchmarks.job import Files
from benchmarks.workloads import Table
from joincount.generate import bounded_zipf

YEAR_START, YEAR_SECONDS = 1_704_067_200, 366 * 86_400  # 2024


def fingerprint(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:12]


def shard_count(table: Table) -> int:
    return -(-table.rows // table.shard_rows)


def on_disk(table: Table, side: int, data: Path) -> Files:
    folder = data / f"t{side}-{table.rows}-{fingerprint(table)}"
    names = [f"part-{shard:05}{table.suffix}" for shard in range(shard_count(table))]
    if not folder.exists():
        data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=data) as staging:
            unfinished = Path(staging, "table")
            unfinished.mkdir()
            _write_shards(table, side, [unfinished / name for name in names])
            unfinished.rename(folder)
    paths = tuple(str(folder / name) for name in names)
    return Files(str(folder), table.suffix, table.types, table.delimiter, table.header, paths)


def warm_page_cache(files: Files) -> int:
    """Read every file, and return their size."""
    return sum(len(Path(path).read_bytes()) for path in files.paths)


def numbers(table: Table, side: int, shard: int) -> dict[str, NDArray[np.int64]]:
    """A shard's columns as integers, before they are dressed up as ids, times or text."""
    random = np.random.default_rng([side, shard])
    size = min(table.shard_rows, table.rows - shard * table.shard_rows)
    if table.zipf:
        a = bounded_zipf(random, table.zipf, table.distinct, size)
    else:
        a = random.integers(table.distinct, size=size)
    low, high = {
        "int": (0, table.b_max),
        "any-int64": (-(2**63), 2**63 - 1),
        "float": (0, table.b_max * 1_000),
        "time": (YEAR_START, YEAR_START + YEAR_SECONDS - 1),
    }[table.b]
    columns = {"a": a + table.first_key, "b": random.integers(low, high, size=size, endpoint=True)}
    for name in list(table.types)[2:]:
        columns[name] = random.integers(table.second_key if name == "c" else 100_000, size=size)
    return columns


def _write_shards(table: Table, side: int, paths: list[Path]) -> None:
    def draw(shard: int) -> Any:
        return _dress(table, numbers(table, side, shard))

    whole = None
    if table.sort:
        whole = pa.concat_tables(map(draw, range(len(paths))))
        whole = whole.sort_by([("a", "ascending"), ("b", "ascending")])

    def write(shard: int) -> None:
        rows = draw(shard) if whole is None else whole.slice(shard * table.shard_rows, table.shard_rows)
        if table.suffix == ".parquet":
            pq.write_table(rows, paths[shard])
        else:
            text = _as_csv(table, rows)
            paths[shard].write_bytes(gzip.compress(text, 6) if table.suffix.endswith(".gz") else text)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(len(paths))))


def _dress(table: Table, columns: dict[str, NDArray[np.int64]]) -> Any:
    def text(prefix: str, values: NDArray[np.int64]) -> Any:
        return pc.binary_join_element_wise(prefix, pa.array(values).cast(pa.string()), "")

    dressed: dict[str, Any] = dict(columns)
    for name, kind in table.types.items():
        if kind == "text":
            dressed[name] = text("Smith, J. " if table.a == "name" else "user-", columns[name])
    if table.a == "random-id":
        ids = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, size=table.distinct)
        dressed["a"] = ids[columns["a"]]
    if table.b == "float":
        dressed["b"] = columns["b"] / 1_000
    if table.b == "time":
        dressed["b"] = pa.array(columns["b"] * 1_000_000, pa.timestamp("us"))
    return pa.table(dressed)


def _as_csv(table: Table, rows: Any) -> bytes:
    if table.b == "time":
        spaced = rows["b"].cast(pa.timestamp("s")).cast(pa.string())
        rows = rows.set_column(1, "b", pc.replace_substring(spaced, " ", "T"))
    sink = pa.BufferOutputStream()
    if table.header:
        sink.write(table.delimiter.join(rows.column_names).encode() + b"\n")
    quoting = "all_valid" if table.quoted else "none"
    options = csv.WriteOptions(include_header=False, delimiter=table.delimiter, quoting_style=quoting)
    csv.write_csv(rows, sink, options)
    return bytes(sink.getvalue())
