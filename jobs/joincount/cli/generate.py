"""Write a test workload: tables t1 and t2 of two integer columns, in tab-separated shards without a header.

NumPy and Arrow are imported where they are used, because every command loads this module for its options.
"""

from __future__ import annotations

import argparse
import math
import numbers
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from joincount.cli.arguments import Once
from joincount.running.guard import Guard, current_guard
from joincount_udfs.model.errors import InputError, quoted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_OWN_SHARD = re.compile(r"t[12]-(0|[1-9][0-9]*)\.csv")
_ANY_TABLE = re.compile(r"t[12]|t[12](-[0-9]+)?\.(csv|tsv|txt|parquet)(\.\w+)?", re.IGNORECASE)
_PIECE_ROWS = 125_000  # what one thread holds at a time, however long a shard is
_LARGEST = 2**62


@dataclass(frozen=True)
class _Table:
    number: int
    rows: int
    distinct: int
    zipf: float | None
    shard_rows: int
    seed: int

    def shards(self) -> range:
        """An empty table still gets one file, so that it can be found."""
        return range(max(1, (self.rows + self.shard_rows - 1) // self.shard_rows))

    def file_name(self, shard: int) -> str:
        return f"t{self.number}-{shard}.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `joincount generate`; each is stored under the name of its `generate` keyword."""
    parser.add_argument("folder", metavar="DIR", help="where to write t1-<n>.csv and t2-<n>.csv")
    for table in ("t1", "t2"):
        parser.add_argument(
            f"--{table}-size",
            action=Once,
            type=int,
            default=1_000_000,
            metavar="ROWS",
            help=f"rows in {table}; its b is uniform in 0..ROWS (default: %(default)s)",
        )
        parser.add_argument(
            f"--{table}-conflict-ratio",
            action=Once,
            type=int,
            default=100,
            metavar="N",
            help=f"about how many rows of {table} share a value of a, which is drawn from 0..ROWS // N "
            "(default: %(default)s)",
        )
        parser.add_argument(
            f"--{table}-distinct",
            action=Once,
            type=int,
            metavar="N",
            help=f"draw {table}'s a from the N values 0..N-1, whatever its conflict ratio",
        )
    parser.add_argument(
        "--zipf",
        action=Once,
        type=float,
        metavar="EXPONENT",
        help="skew a in both tables: the k-th value gets weight 1 / k^EXPONENT; try 1.2 (default: uniform)",
    )
    parser.add_argument(
        "--shard-rows",
        action=Once,
        type=int,
        default=125_000,
        metavar="ROWS",
        help="rows a file (default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        action=Once,
        type=int,
        default=0,
        metavar="N",
        help="the same seed and options give the same files (default: %(default)s)",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace all t1-<n>.csv and t2-<n>.csv in DIR; other files are left alone",
    )


def generate(
    folder: str | os.PathLike[str],
    *,
    t1_size: int = 1_000_000,
    t2_size: int = 1_000_000,
    t1_conflict_ratio: int = 100,
    t2_conflict_ratio: int = 100,
    t1_distinct: int | None = None,
    t2_distinct: int | None = None,
    zipf: float | None = None,
    shard_rows: int = 125_000,
    seed: int = 0,
    overwrite: bool = False,
) -> list[Path]:
    """Write both tables into `folder` and return their files in order, t1's first.

    `b` is uniform in 0..size and `a` in 0..size // conflict_ratio, both ends included. `distinct` sets the
    number of possible values of `a` directly, and `zipf` skews them towards 0.
    """
    if zipf is not None and not (isinstance(zipf, int | float) and 0 < zipf < math.inf):
        raise InputError(f"--zipf must be a number above 0, such as 1.2; got {quoted(zipf)}")
    shard_rows = _whole("--shard-rows", shard_rows, least=1)
    seed = _whole("--seed", seed, least=0)
    tables = []
    for number, size, ratio, distinct in (
        (1, t1_size, t1_conflict_ratio, t1_distinct),
        (2, t2_size, t2_conflict_ratio, t2_distinct),
    ):
        size = _whole(f"--t{number}-size", size, least=0)
        ratio = _whole(f"--t{number}-conflict-ratio", ratio, least=1)
        values = size // ratio + 1 if distinct is None else _whole(f"--t{number}-distinct", distinct, least=1)
        tables.append(_Table(number, size, values, zipf, shard_rows, seed))

    target = Path(folder)
    try:
        return _write_tables(target, tables, _files_to_replace(target, overwrite))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write to {target}: {reason}") from error


def _whole(option: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{option} must be a whole number; got {quoted(value)}")
    if not least <= int(value) <= _LARGEST:
        raise InputError(f"{option} must be between {least} and 2^62; got {value}")
    return int(value)


def _files_to_replace(folder: Path, overwrite: bool) -> list[Path]:
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder to write the tables into")
    found = sorted(path for path in folder.iterdir() if _ANY_TABLE.fullmatch(path.name))
    if found and not overwrite:
        raise InputError(
            f"{folder} already holds a table ({found[0].name}); choose another folder, "
            "or pass --overwrite to replace its t1-<n>.csv and t2-<n>.csv files"
        )
    shards = [path for path in found if _OWN_SHARD.fullmatch(path.name)]
    for path in shards:
        if path.is_dir():
            raise InputError(f"{path} is a folder, which --overwrite does not replace; move it away")
    return shards


def _write_tables(folder: Path, tables: list[_Table], replaced: list[Path]) -> list[Path]:
    """Write into a hidden folder first, so that a failure leaves `folder` as it was."""
    import tempfile
    from concurrent.futures import ThreadPoolExecutor

    from joincount.running.resources import usable_cores

    folder.mkdir(parents=True, exist_ok=True)
    shards = [(table, shard) for table in tables for shard in table.shards()]
    guard = current_guard()
    with tempfile.TemporaryDirectory(prefix=".generating-", dir=folder) as staging:
        guard.remove_if_left(staging)
        pool = ThreadPoolExecutor(usable_cores())
        try:
            futures = [pool.submit(_write_shard, Path(staging), table, n, guard) for table, n in shards]
            written = [future.result() for future in futures]
        except BaseException:
            guard.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        for path in replaced:
            path.unlink()
        return [path.replace(folder / path.name) for path in written]


def _write_shard(folder: Path, table: _Table, shard: int, guard: Guard) -> Path:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    path = folder / table.file_name(shard)
    rows = min(table.shard_rows, table.rows - shard * table.shard_rows)
    random = np.random.default_rng([table.number, shard, table.seed])  # independent of thread timing
    options = csv.WriteOptions(include_header=False, delimiter="\t", batch_size=16_384)
    with path.open("wb") as file:
        for start in range(0, rows, _PIECE_ROWS):
            guard.check()
            size = min(_PIECE_ROWS, rows - start)
            if table.zipf is None:
                a = random.integers(table.distinct, size=size)
            else:
                a = bounded_zipf(random, table.zipf, table.distinct, size)
            b = random.integers(table.rows, size=size, endpoint=True)
            # pa.array would import pandas, which takes longer than writing the default workload.
            columns = [pa.Array.from_buffers(pa.int64(), size, [None, pa.py_buffer(x)]) for x in (a, b)]
            csv.write_csv(pa.RecordBatch.from_arrays(columns, names=["a", "b"]), file, options)
    return path


def bounded_zipf(random: np.random.Generator, exponent: float, values: int, size: int) -> NDArray[np.int64]:
    """Draw from 0..values-1, where k has weight (k + 1) ** -exponent.

    This is rejection-inversion, which needs no table of weights: draw a point under the curve
    x ** -exponent, round x, and keep the draw if the point lies in a part of area round(x) ** -exponent.
    """
    import numpy as np

    power = 1.0 - exponent

    def area_up_to(x: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.expm1(power * np.log(x)) / power if power else np.log(x)

    low, high = area_up_to(np.array([1.5, values + 0.5]))
    drawn = np.empty(0, np.int64)
    while len(drawn) < size:
        area = random.uniform(low - 1.0, high, size - len(drawn))
        x = np.exp(np.log1p(power * area) / power if power else area)
        rank = np.clip(np.rint(x), 1, values)
        kept = rank[area >= area_up_to(rank + 0.5) - rank**-exponent]
        drawn = np.concatenate([drawn, np.minimum(kept.astype(np.int64), values) - 1])
    return drawn
