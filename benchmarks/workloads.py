"""The data that the suites run on, described but not yet written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from benchmarks.job import ColumnType

M = 1_000_000
TEXT_KEYS = ("text-id", "name", "short-text", "long-text", "uuid")
NARROW_TYPES: dict[ColumnType, int] = {"int8": 2**7, "int16": 2**15, "int32": 2**31}


@dataclass(frozen=True)
class Table:
    rows: int
    distinct: int  # how many values `a` is drawn from
    b_max: int
    a: Literal["int", "random-id", "text-id", "name", "short-text", "long-text", "uuid"] = "int"
    b: Literal["int", "any-int64", "float", "time-s", "time-us", "time-ns"] = "int"
    zipf: float | None = None
    hot_share: float = 0  # of the rows, which have the first key
    first_key: int = 0
    stride: int = 1  # between neighbouring values of `a`
    outliers: bool = False  # one huge `a` and one huge `b` in every shard
    second_key: int = 0  # how many values a second key, `c`, is drawn from
    amounts: bool = False  # a column of doubles, `x`
    # A second value, `e`: the end of an interval that begins at `b`, or a measurement that tends to match.
    e: Literal["end", "correlated"] | None = None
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
        types: dict[str, ColumnType] = {"a": "int", "b": "int"}
        if self.a in TEXT_KEYS:
            types["a"] = "text"
        elif self.a == "int":
            types["a"] = self._narrowest((self.first_key + self.distinct) * self.stride)
        if self.b == "int":
            types["b"] = self._narrowest(4 * self.b_max + 3)  # Polars packs two more bits beside it
        elif self.b != "any-int64":
            types["b"] = self.b
        if self.second_key:
            types["c"] = self._narrowest(self.second_key)
        if self.e:
            types["b"] = types["e"] = "int32" if self.e == "end" else "float"
        if self.amounts:
            types["x"] = "float"
        for number in range(self.unused_columns):
            types[f"x{number}"] = self._narrowest(100_000) if number % 2 else "text"
        return types

    def _narrowest(self, largest: int) -> ColumnType:
        """A CSV column's type is the reader's choice. Parquet and frames come with theirs."""
        if self.outliers or self.suffix == ".parquet":
            return "int"
        return next((kind for kind, limit in NARROW_TYPES.items() if largest < limit), "int")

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
            chance = table.hot_share**2 + 1 / (table.distinct * (table.second_key or 1))
        return chance * self.t1.rows * self.t2.rows / self.rows


def alike(name: str, rows: int, distinct: int, **details: Any) -> Workload:
    table = Table(rows, distinct, b_max=rows, **details)
    return Workload(name, table, table)


SMALL = alike("small", M, 10_000)
FEW_KEYS = alike("few-keys", 5 * M, 50)
LARGE = alike("large", 20 * M, 200_000)
SKEWED = alike("skewed", 20 * M, M, zipf=1.2)
UNIQUE = alike("unique", 20 * M, 20 * M)
WIDE = alike("wide", 5 * M, 100_000, a="random-id", b="any-int64")
EVENTS = alike("events", 5 * M, 100_000, a="text-id", b="time-s", header=True)
INTEGERS = alike("integers", 5 * M, 50_000)
STRIDES = INTEGERS.vary("strides", stride=2**20)
OUTLIERS = INTEGERS.vary("outliers", outliers=True)
LOPSIDED = Workload("3000-against-12M", Table(3_000, 120_000, 12 * M), Table(12 * M, 120_000, 12 * M))
HUNDRED_ROWS = alike("100-rows", 100, 10)
WARM_UP = alike("warm-up", 500_000, 50_000)

# Frames are loaded from the same files that the Parquet suite reads.
SHORT_TEXT = alike("short-text", 5 * M, 100_000, a="short-text", b="time-s", suffix=".parquet")
LONG_TEXT = SHORT_TEXT.vary("long-text", a="long-text", b="time-us")
UUIDS = SHORT_TEXT.vary("uuids", a="uuid", b="time-ns")
IDS = SHORT_TEXT.vary("ids", a="random-id", b="time-us")
ZIPF_IDS = IDS.vary("zipf-ids", zipf=1.2, b="time-ns")
UNIQUE_IDS = IDS.vary("unique-ids", distinct=5 * M, b="time-ns")
UNIQUE_UUIDS = UUIDS.vary("unique-uuids", distinct=5 * M, b="time-s")

NINE_MEASURES = Workload("nine-measures", SHORT_TEXT.t1, replace(SHORT_TEXT.t2, amounts=True))
FEATURES = SHORT_TEXT.vary("features", amounts=True)
ZIPF_FEATURES = FEATURES.vary("zipf-features", rows=4 * M, zipf=1.2)
HOT_FEATURES = FEATURES.vary("hot-features", rows=4 * M, hot_share=0.2)
EVERYDAY = [
    FEATURES.vary(f"features-{rows}", rows=rows, distinct=rows // 50) for rows in (10_000, 100_000, 600_000)
]
SPARK_WINDOWS = FEATURES.vary("windows", rows=4 * M)
SPARK_WIDE = FEATURES.vary("wide-windows", rows=1_500_000, distinct=30_000, unused_columns=30)
SPARK_ZIPF_WINDOWS = ZIPF_FEATURES.vary("zipf-windows")
BUSY_KEYS = FEATURES.vary("busy-keys", distinct=1_000)  # about 40 rows of a key in three days

_INTERVALS = Table(5 * M, 24, 150 * M, a="text-id", e="end", zipf=0.5, suffix=".parquet")
OVERLAPS = Workload("overlaps", _INTERVALS, _INTERVALS)
BED = OVERLAPS.vary("bed", rows=M, shard_rows=M, suffix=".bed")
SORTED_BED = BED.vary("sorted-bed", sort=True)
CONCORDANCE = alike("concordance", 2 * M, 1, b="any-int64", e="correlated", suffix=".parquet")

SEVERAL_KEYS = INTEGERS.vary("several-keys", distinct=500, second_key=100)
SHAPES = [
    INTEGERS.vary("one-file", shard_rows=5 * M),
    INTEGERS.vary("10000-files", shard_rows=1_000),
    INTEGERS.vary("sorted", sort=True),
    Workload("20M-against-1000", LARGE.t1, replace(LARGE.t2, rows=1_000)),
    Workload("disjoint-keys", INTEGERS.t1, replace(INTEGERS.t2, first_key=INTEGERS.t1.distinct)),
    INTEGERS.vary("floats", b="float"),
    SMALL.vary("unused-columns", unused_columns=30, header=True),
    INTEGERS.vary("quoted", a="name", header=True, quoted=True),
    INTEGERS.vary("gzip", suffix=".csv.gz"),
    HUNDRED_ROWS,
]
