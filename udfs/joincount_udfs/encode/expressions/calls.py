"""What a function is told when it computes a column, and how it says that some rows have no result."""

from typing import NamedTuple

import pyarrow as pa

from joincount_udfs.model.arrays import Array
from joincount_udfs.model.datatypes import Semantics
from joincount_udfs.model.formulas import Detail


class Problem(NamedTuple):
    rows: Array  # flags
    text: str  # {} stands for the row's first argument
    is_null_without_ansi: bool


class Call:
    def __init__(self, result: pa.DataType, detail: Detail, semantics: Semantics) -> None:
        self.result, self.detail, self.semantics = result, detail, semantics
        self.problems: list[Problem] = []

    @property
    def is_ansi(self) -> bool:
        """Without a session, as in Spark's default."""
        return self.semantics.is_ansi is not False

    def fail(self, rows: Array, text: str, is_null_without_ansi: bool = True) -> None:
        """The function still returns some value for those rows."""
        if rows.any():
            self.problems.append(Problem(rows, text, is_null_without_ansi))
