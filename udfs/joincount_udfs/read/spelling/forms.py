"""Cells that differ only in their digits have one form, and a column has few forms.

    cells    25/01/2024   3,890.1   07/11/2023   4,002.5
    forms    10/00/0000   1,000.0   00/00/0000   1,000.0

So a pattern is tried once for each form, not for each cell. A form shows whether the first digit is a zero.
"""

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, binary_of, flags_of, numbers_of, parts_of, pc


def matches(cells: pa.Array, pattern: str) -> Array:
    return flags_of(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


class Forms:
    def __init__(self, cells: pa.Array) -> None:
        """`cells` has no nulls and no empty cells."""
        offsets, self.content = parts_of(cells)
        self.cells, self.starts = cells, offsets[:-1]
        digits = self.content - np.uint8(ord("0"))
        digits *= digits < 10
        blurred = self.content - digits
        has_sign = (blurred[self.starts] < ord("0")) & (offsets[1:] - self.starts > 1)
        firsts = self.starts + has_sign
        blurred[firsts] += digits[firsts] > 0
        encoded = binary_of(offsets, blurred).view(pa.large_string()).dictionary_encode()
        self.distinct: pa.Array = encoded.dictionary
        self.ids = numbers_of(encoded.indices).astype(np.intp)  # of each cell's form

    def match(self, pattern: str) -> Array:
        """For each cell."""
        return matches(self.distinct, pattern).take(self.ids)

    def number(self, starts: Array, stops: Array) -> Array:
        """The digits between two places in each cell. The places are given for each form."""
        widths = stops - starts
        found = np.zeros(len(self.ids), np.int32)
        ends = self.starts + self.of_cells(stops)
        for place in range(int(widths.max(initial=0)), 0, -1):
            digits = self.content.take(ends - place, mode="wrap") - np.uint8(ord("0"))
            found *= 10
            found += digits if widths.min() >= place else digits * self.of_cells(widths >= place)
        return found

    def of_cells(self, values: Array) -> Array:
        """From a value for each form to one for each cell; or to just one, if they are all the same."""
        return values[:1] if (values == values[:1]).all() else values.take(self.ids)
