"""What a contender is asked to do. Timed processes import this, so it needs only the standard library."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, NamedTuple

ColumnType = Literal["int8", "int16", "int32", "int", "float", "text", "time-s", "time-us", "time-ns"]
FrameKind = Literal["arrow", "pandas", "polars", "spark"]
Measure = Literal["count", "sum", "avg", "max"]
Per = Literal["total", "key", "row"]
TwoRanges = Literal["overlapping", "concordant"]

_TWO_RANGES = {"overlapping": "t1.b < t2.e and t2.b < t1.e", "concordant": "t1.b < t2.b and t1.e < t2.e"}
MEASURE_NAMES: dict[Measure, str] = {"count": "n", "sum": "total", "avg": "mean", "max": "top"}


class Window(NamedTuple):
    """The time up to a row's `b`, with both ends included."""

    size: int
    unit: Literal["hour", "day"] = "day"

    @property
    def name(self) -> str:
        """As Polars and `joincount.rolling` spell it: 1h, 30d."""
        return f"{self.size}{self.unit[0]}"

    @property
    def length(self) -> timedelta:
        return timedelta(hours=self.size) if self.unit == "hour" else timedelta(days=self.size)

    @property
    def interval(self) -> str:
        return f"interval {self.size} {self.unit}s"


class Output(NamedTuple):
    """One column that a question with windows adds to t1's."""

    name: str
    measure: Measure
    window: Window


@dataclass(frozen=True)
class Question:
    """Count t2's rows with the same keys and a smaller `b`, or measure their `x` in windows of time."""

    keys: tuple[str, ...] = ("a",)
    per: Per = "total"
    windows: tuple[Window, ...] = ()  # always asked per row
    measures: tuple[Measure, ...] = ()  # with none, there is one window and its count is named `matches`
    self_join: bool = False
    ranges: TwoRanges | None = None  # in place of the smaller `b`
    carried: tuple[str, ...] = ()  # more columns of t1, which only the answer has
    kept: tuple[str, ...] = ()  # if the answer has just these of t1's

    @property
    def columns(self) -> list[str]:
        return [*self.keys, "b", "e"] if self.ranges else [*self.keys, "b"]

    @property
    def t1_columns(self) -> list[str]:
        """The columns that a per-row answer repeats."""
        return list(self.kept) or ([*self.columns, "x", *self.carried] if self.self_join else self.columns)

    @property
    def outputs(self) -> list[Output]:
        if not self.measures:
            return [Output("matches", "count", window) for window in self.windows]
        return [
            Output(f"{MEASURE_NAMES[measure]}_{window.name}", measure, window)
            for window in self.windows
            for measure in self.measures
        ]

    @property
    def widest(self) -> Window:
        return max(self.windows, key=lambda window: window.length)

    @property
    def condition(self) -> str:
        if self.ranges:
            return self.equal_keys_and(_TWO_RANGES[self.ranges])
        if self.windows:
            return self.equal_keys_and(f"t2.b between t1.b - {self.widest.interval} and t1.b")
        return self.equal_keys_and("t1.b > t2.b")

    def equal_keys_and(self, comparison: str, right: str = "t2") -> str:
        return " and ".join([*(f"t1.{key} = {right}.{key}" for key in self.keys), comparison])


@dataclass(frozen=True)
class Files:
    """One table on disk, with everything a peer needs to read it without guessing."""

    folder: str
    suffix: str
    types: dict[str, ColumnType]
    delimiter: str
    header: bool
    paths: tuple[str, ...]
    quoted: bool = False

    @property
    def parquet(self) -> bool:
        return self.suffix == ".parquet"

    @property
    def gzip(self) -> bool:
        return self.suffix.endswith(".gz")

    @property
    def glob(self) -> str:
        return f"{self.folder}/*{self.suffix}"

    def declared(self, type_names: dict[ColumnType, str]) -> str:
        """The columns as in CREATE TABLE."""
        return ", ".join(f"{name} {type_names[kind]}" for name, kind in self.types.items())


@dataclass(frozen=True)
class Job:
    engine: str
    form: str
    t1: Files
    t2: Files
    question: Question
    frames: FrameKind | None = None
    options: dict[str, str | int] = field(default_factory=dict)  # keywords of joincount.count

    @property
    def label(self) -> str:
        return f"{self.engine} {self.form}".strip()

    @property
    def tables(self) -> dict[str, Files]:
        return {"t1": self.t1} if self.question.self_join else {"t1": self.t1, "t2": self.t2}


class OverCap(Exception):
    """The run was stopped at its time cap."""


class Refused(Exception):
    """joincount declined a strategy that was forced on it."""
