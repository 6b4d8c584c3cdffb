"""The ways a cell can be spelled. A column's type follows from a census of them."""

import pyarrow as pa

from joincount_udfs.model.datatypes import DECIMAL_DIGITS, TIME_UNITS, Family, Reading, Width
from joincount_udfs.model.report import Census

WHOLE = "whole"
POINT = "point"  # 5.5, 1e3
COMMA = "comma"  # 5,5
POINT_OR_THOUSANDS = "point or thousands"  # 1.234
SEMICOLON_POINT = "point among semicolons"  # the same in a file whose locale is likely to mean 1234
COMMA_OR_THOUSANDS = "comma or thousands"  # 1,234
COMMA_GROUPS = "grouped by commas"  # 1,234,567 or 1,234.5
POINT_GROUPS = "grouped by points"  # 1.234.567 or 1.234,5
OTHER_GROUPS = "grouped by spaces"  # 1 234,5 or 1'234.5
GROUPED = (COMMA_GROUPS, POINT_GROUPS, OTHER_GROUPS)
MARKED = "marked"  # $5 or 5% or 1,23.456
QUANTITY = "quantity"  # 9 ms or USD 9; a word, unless the column has to be put in order
NUMBERS = (WHOLE, POINT, COMMA, POINT_OR_THOUSANDS, SEMICOLON_POINT, COMMA_OR_THOUSANDS)

DATE = "date"  # reads one way only
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
DAY_OR_MONTH_FIRST = "day or month first"
SPELLED = "spelled"  # Jan 2024 or 01/02/24 or 25:61
LIKE_A_TIME = "like a time"  # 31-Jan or 9:30 EST; a word, unless the column has to be put in order
DATES = (DATE, DAY_FIRST, MONTH_FIRST, DAY_OR_MONTH_FIRST)
CLOCK = "time of day"
INFINITY = "infinity"  # a number among numbers, and a time among times

BOOLEAN = "boolean"
NULL_WORD = "null word"
PLACEHOLDER = "placeholder"  # - or None; no null, yet no sign of a text column either
TEXT_WORD = "word"

SPELLINGS = (
    TEXT_WORD,
    NULL_WORD,
    PLACEHOLDER,
    BOOLEAN,
    *NUMBERS,
    *GROUPED,
    MARKED,
    QUANTITY,
    *DATES,
    SPELLED,
    LIKE_A_TIME,
    CLOCK,
    INFINITY,
)
CODES = {spelling: code for code, spelling in enumerate(SPELLINGS)}

# What else a census notes. The last three come with details, as NULL_WORD does in text.
PADDED = "padded"  # 007
IRREGULAR = "irregular"  # +7, 7e0 or -0
WHOLE_SHAPE = "whole shape"
FRACTION_SHAPE = "fraction shape"
OFFSET = "offset"  # from UTC, as in -05:00
NO_OFFSET = "no offset"
DELIMITED = "delimited"  # a spelling, in files with one delimiter

NULL_WORDS = ("NA", "N/A", "NULL", "NaN", "#N/A")  # in any letter case
NULL_PATTERN = f"(?i:{'|'.join(NULL_WORDS)})"
EMPTY_CELLS = ("", "\\N")  # null in every column
USUAL_NULLS = (*EMPTY_CELLS, *NULL_WORDS, *(word.lower() for word in NULL_WORDS))
_FULL_WIDTH_NUMBER = r"[\x{ff0b}-\x{ff19}]+"  # as a word among numbers, it would be parted from its equal
# How programs print a missing value. They are placeholders, and among text as doubtful as the null words.
PRINTED_NULL_PATTERN = r"None|NaT|<NA>|<nil>|[(<\[](?i:null)[)>\]]"
PLACEHOLDER_PATTERN = (
    rf"[-.?\x{{2013}}\x{{2014}}]+|#[A-Z/0]+[!?]|(?i:none|n\.a\.?)|{_FULL_WIDTH_NUMBER}|{PRINTED_NULL_PATTERN}"
)
LONG_NUMBER = 2**52  # from here on a double, offset a little, merges distinct whole numbers


def note_detail(census: Census, subject: str, detail: str) -> None:
    census.note(f"{subject}: {detail}", 1)


def delimited(spelling: str, delimiter: str) -> str:
    return f"{DELIMITED}: {delimiter}{spelling}"


def details(census: Census, subject: str) -> list[str]:
    prefix = f"{subject}: "
    return sorted(name.removeprefix(prefix) for name in census.counts if name.startswith(prefix))


def arrow_type(reading: Reading) -> pa.DataType:
    if reading.family in (Family.TIMESTAMP, Family.INSTANT):
        return pa.timestamp(TIME_UNITS[reading.scale], "UTC" if reading.family == Family.INSTANT else None)
    if reading.family == Family.TIME_OF_DAY:
        return (pa.time32 if reading.scale < 6 else pa.time64)(TIME_UNITS[reading.scale])
    if reading.family == Family.DECIMAL or reading.width != Width.WORD:
        # Numbers too long for Arrow stay digits.
        return (
            pa.decimal128(DECIMAL_DIGITS, reading.scale)
            if reading.width <= Width.DECIMAL
            else pa.large_string()
        )
    simple = {
        Family.INTEGER: pa.int64(),
        Family.DOUBLE: pa.float64(),
        Family.BOOLEAN: pa.bool_(),
        Family.DATE: pa.date32(),
    }
    return simple.get(reading.family, pa.large_string())
