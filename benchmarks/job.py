"""What a contender is asked to do. Timed processes import this, so it needs only the standard library."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

ColumnType = Literal["int", "float", "text", "time"]
FrameKind = Literal["arrow", "pandas", "polars", "spark"]

WINDOW_DAYS = 7


@dataclass(frozen=True)
class Question:
    """Count t2's rows with the same keys and a smaller `b`, or with `b` in the window that ends at t1's."""

    keys: tuple[str, ...] = ("a",)
    window: bool = False
    per: Literal["total", "key", "row"] = "total"

    @property
    def columns(self) -> list[str]:
        return [*self.keys, "b"]

    @property
    def condition(self) -> str:
        within = f"t2.b between t1.b - interval {WINDOW_DAYS} days and t1.b"
        return self.equal_keys_and(within if self.window else "t1.b > t2.b")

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
    options: dict[str, Any] = field(default_factory=dict)  # keywords of joincount.count

    @property
    def label(self) -> str:
        return f"{self.engine} {self.form}".strip()

    @property
    def tables(self) -> dict[str, Files]:
        return {"t1": self.t1, "t2": self.t2}


class OverCap(Exception):
    """The run was stopped at its time cap."""


class Refused(Exception):
    """joincount declined a strategy that was forced on it."""
