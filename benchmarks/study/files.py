"""Tables on disk, with what a study must know about them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import arrow
from benchmarks.job import Files
from benchmarks.study.tables import Table
from joincount.cli.generate import generate

LAYOUT = Files("", ".csv", {"a": "int", "b": "int"}, delimiter="\t", header=False, paths=())


class Stored(NamedTuple):
    """One table's shards, and a copy of its rows from which to count pairs and to check answers."""

    paths: list[Path]
    rows: Table

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in self.paths)


def write_tables(folder: Path, rows: int, distinct: int, zipf: float | None = None) -> tuple[Stored, Stored]:
    generate(folder, t1_size=rows, t2_size=rows, t1_distinct=distinct, t2_distinct=distinct, zipf=zipf)
    return load(sorted(folder.glob("t1-*.csv"))), load(sorted(folder.glob("t2-*.csv")))


def load(paths: list[Path]) -> Stored:
    shards = [parse(path) for path in paths]
    columns = (np.concatenate([shard[name].to_numpy() for shard in shards]) for name in "ab")
    return Stored(paths, Table(*columns))


def parse(path: Path) -> Any:
    return arrow.read(LAYOUT, str(path), ["a", "b"])
