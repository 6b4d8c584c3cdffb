"""What a function is told when it computes a column, and how it says that some rows have no result."""

from typing import NamedTuple

import pyarrow as pa

from joincount_udfs.model.arrays import Array
from joincount_udfs.model.datatypes import Semantics
from joincount_udfs.model.formulas import Detail


class Problem(NamedTuple):
    rows: Array  # flags
    text: str  # {} stands for the row's first argument


class Call:
    def __init__(self, result: pa.DataType, detail: Detail, semantics: Semantics) -> None:
        self.result, self.detail, self.semantics = result, detail, semantics
        self.problems: list[Problem] = []

    def fail(self, rows: Array, text: str) -> None:
        """The function still returns some value for those rows."""
        if rows.any():
            self.problems.append(Problem(rows, text))
