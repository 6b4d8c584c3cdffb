"""The ways a cell can be spelled. A column's type follows from a census of them."""

from typing import Any

import pyarrow as pa

from joincount_udfs.model.datatypes import DECIMAL, WORD, Reading

WHOLE = "whole"
POINT = "point"  # 5.5, 1e3
COMMA = "comma"  # 5,5
POINT_OR_THOUSANDS = "point or thousands"  # 1.234
SEMICOLON_POINT = "point among semicolons"  # the same in a file whose locale is likely to mean 1234
COMMA_OR_THOUSANDS = "comma or thousands"  # 1,234
MARKED = "marked"  # 1,234,567 or $5 or 5%
QUANTITY = "quantity"  # 9 ms or USD 9; a word, unless the column has to be put in order
NUMBERS = (WHOLE, POINT, COMMA, POINT_OR_THOUSANDS, SEMICOLON_POINT, COMMA_OR_THOUSANDS)

DATE = "date"  # reads one way only
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
DAY_OR_MONTH_FIRST = "day or month first"
SPELLED = "spelled"  # 5 Jan 2024 or 01/02/24 or 9:30
DATES = (DATE, DAY_FIRST, MONTH_FIRST, DAY_OR_MONTH_FIRST)

BOOLEAN = "boolean"
NULL_WORD = "null word"
PLACEHOLDER = "placeholder"  # - or None; no null, yet no sign of a text column either
TEXT_WORD = "word"

SPELLINGS = (TEXT_WORD, NULL_WORD, PLACEHOLDER, BOOLEAN, *NUMBERS, MARKED, QUANTITY, *DATES, SPELLED)
CODES = {spelling: code for code, spelling in enumerate(SPELLINGS)}

NULL_WORDS = ("NA", "N/A", "NULL", "NaN", "null", "nan", "n/a", "#N/A")
NULL_PATTERN = r"(?i:na|#?n/a|null|nan)"
PLACEHOLDER_PATTERN = r"[-.?\x{2013}\x{2014}]+|#[A-Z/0]+[!?]|(?i:none|n\.a\.?)"
LONG_NUMBER = 2**52  # from here on a double, offset a little, merges distinct whole numbers
DECIMAL_DIGITS = 38
TIME_UNITS = {0: "s", 3: "ms", 6: "us", 9: "ns"}


def arrow_type(reading: Reading) -> Any:
    if reading.family in ("timestamp", "instant"):
        return pa.timestamp(TIME_UNITS[reading.scale], "UTC" if reading.family == "instant" else None)
    if reading.family == "decimal" or reading.width != WORD:
        # Numbers too long for Arrow stay digits.
        return pa.decimal128(DECIMAL_DIGITS, reading.scale) if reading.width <= DECIMAL else pa.large_string()
    simple = {"integer": pa.int64(), "double": pa.float64(), "boolean": pa.bool_(), "date": pa.date32()}
    return simple.get(reading.family, pa.large_string())
