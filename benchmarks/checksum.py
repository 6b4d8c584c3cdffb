"""Reduce an answer to a few figures that ignore row order and each engine's types."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from benchmarks.job import Question

TOLERANCE = 1e-10  # engines add doubles in different orders


@dataclass(frozen=True)
class Digest:
    exact: str
    sums: list[float] = field(default_factory=list)  # one for each column that holds sums of doubles

    def agrees_with(self, other: Digest) -> bool:
        if self.exact != other.exact:
            return False
        return all(math.isclose(x, y, rel_tol=TOLERANCE) for x, y in zip(self.sums, other.sums, strict=True))


def digest(answer: int | pa.Table | Path, question: Question) -> Digest:
    """Hash each row's exact columns, and weight its inexact ones by that hash, which ties them to the row."""
    if isinstance(answer, int):
        return Digest(str(answer))

    import polars as pl
    import polars.selectors as cs

    frame = pl.read_parquet(answer / "*.parquet") if isinstance(answer, Path) else pl.DataFrame(answer)
    rows = frame.with_columns(
        cs.integer().cast(pl.Int64), cs.datetime().dt.replace_time_zone(None).dt.cast_time_unit("ns")
    )
    names = sorted(rows.columns)
    if question.ranges:  # a peer runs another version of Polars, whose hash differs
        weighed = (rows["b"] % 8191 + rows["e"] % 131 * 8191 + 1) * rows["matches"]
        return Digest(f"{len(rows)} rows of {', '.join(names)}, weighed sum {weighed.sum()}")
    inexact = [output.name for output in question.outputs if output.measure in ("sum", "avg")]
    hashes = rows.select(pl.col(name).is_null() if name in inexact else name for name in names).hash_rows()
    weights = hashes / 2.0**64 + 1
    sums = [float((rows[name] * weights).sum()) for name in inexact]
    return Digest(f"{len(rows)} rows of {', '.join(names)}, checksum {(hashes % 2**32).sum()}", sums)
