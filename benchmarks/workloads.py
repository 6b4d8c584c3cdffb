"""The data that the suites run on, described but not yet written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from benchmarks.job import ColumnType

M = 1_000_000


@dataclass(frozen=True)
class Table:
    rows: int
    distinct: int  # how many values `a` is drawn from
    b_max: int
    a: Literal["int", "random-id", "text-id", "name"] = "int"
    b: Literal["int", "any-int64", "float", "time"] = "int"
    zipf: float | None = None
    first_key: int = 0
    second_key: int = 0  # how many values a second key, `c`, is drawn from
    unused_columns: int = 0
    sort: bool = False
    shard_rows: int = 125_000
    suffix: str = ".csv"
    header: bool = False  # commas go with a header, tabs without one
    quoted: bool = False

    @property
    def delimiter(self) -> str:
        return "," if self.header else "\t"

    @property
    def types(self) -> dict[str, ColumnType]:
        types: dict[str, ColumnType] = {"a": "text" if self.a in ("text-id", "name") else "int"}
        types["b"] = "float" if self.b == "float" else "time" if self.b == "time" else "int"
        if self.second_key:
            types["c"] = "int"
        for number in range(self.unused_columns):
            types[f"x{number}"] = "int" if number % 2 else "text"
        return types

    def scaled(self, scale: float) -> Table:
        """Shrink in proportion, but leave alone what is already small."""

        def times(value: int, least: int) -> int:
            return max(min(value, least), round(value * scale))

        return replace(
            self,
            rows=times(self.rows, 100),
            distinct=times(self.distinct, 50),
            b_max=times(self.b_max, 100),
            first_key=times(self.first_key, 50),
            shard_rows=times(self.shard_rows, 1_000),
        )


@dataclass(frozen=True)
class Workload:
    name: str
    t1: Table
    t2: Table

    def vary(self, name: str, **changes: Any) -> Workload:
        return Workload(name, replace(self.t1, **changes), replace(self.t2, **changes))

    def as_parquet(self) -> Workload:
        return self.vary(self.name, suffix=".parquet")

    def scaled(self, scale: float) -> Workload:
        return Workload(self.name, self.t1.scaled(scale), self.t2.scaled(scale))

    @property
    def rows(self) -> int:
        return self.t1.rows + self.t2.rows

    def pairs_per_row(self, keys: tuple[str, ...]) -> float:
        """About how many pairs with equal keys a plain join visits, for each row that it reads."""
        table = self.t1
        if not keys:
            chance = 1.0
        elif table.first_key != self.t2.first_key:
            chance = 0.0
        elif table.zipf:
            weights = [rank**-table.zipf for rank in range(1, table.distinct + 1)]
            chance = sum(weight**2 for weight in weights) / sum(weights) ** 2
        else:
            chance = 1 / (table.distinct * (table.second_key or 1))
        return chance * self.t1.rows * self.t2.rows / self.rows


def alike(name: str, rows: int, distinct: int, **details: Any) -> Workload:
    table = Table(rows, distinct, b_max=rows, **details)
    return Workload(name, table, table)


SMALL = alike("small", M, 10_000)
FEW_KEYS = alike("few-keys", 5 * M, 50)
LARGE = alike("large", 20 * M, 200_000)
SKEWED = alike("skewed", 20 * M, M, zipf=1.2)
ONE_KEY = alike("one-key", 20 * M, 1)
UNIQUE = alike("unique", 20 * M, 20 * M)
WIDE = alike("wide", 5 * M, 100_000, a="random-id", b="any-int64")
EVENTS = alike("events", 5 * M, 100_000, a="text-id", b="time", header=True)
INTEGERS = alike("integers", 5 * M, 50_000)
HUNDRED_ROWS = alike("100-rows", 100, 10)
WARM_UP = alike("warm-up", 500_000, 50_000)

SHAPES = [
    INTEGERS.vary("one-file", shard_rows=5 * M),
    INTEGERS.vary("10000-files", shard_rows=1_000),
    INTEGERS.vary("sorted", sort=True),
    Workload("1000-against-20M", replace(LARGE.t1, rows=1_000), LARGE.t2),
    Workload("20M-against-1000", LARGE.t1, replace(LARGE.t2, rows=1_000)),
    Workload("disjoint-keys", INTEGERS.t1, replace(INTEGERS.t2, first_key=INTEGERS.t1.distinct)),
    INTEGERS.vary("floats", b="float"),
    SMALL.vary("unused-columns", unused_columns=30, header=True),
    INTEGERS.vary("quoted", a="name", header=True, quoted=True),
    INTEGERS.vary("gzip", suffix=".csv.gz"),
    HUNDRED_ROWS,
]
SEVERAL_KEYS = INTEGERS.vary("several-keys", distinct=500, second_key=100)
