"""The types of the public functions' keywords, for editors and type checkers."""

from __future__ import annotations  # so that help() shows the aliases by name

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from pyspark.sql import Column

Names: TypeAlias = str | Sequence[str]
Expression: TypeAlias = "str | Column"
Expressions: TypeAlias = "Expression | Sequence[Expression]"
Types: TypeAlias = Mapping[str, str] | Names
Length: TypeAlias = str | int | float | timedelta
Windows: TypeAlias = Length | Sequence[Length] | Mapping[str, Length]
Closed: TypeAlias = Literal["right", "left", "both", "none"]


class ReadingKeywords(TypedDict, total=False):
    """How to read CSV files. Each applies to both tables, or after `t1_` or `t2_` to one."""

    delimiter: str
    quote: str
    escape: str
    comment: str
    header: bool
    columns: Names
    skip_rows: int
    encoding: str
    null: Names
    type: Types
    date_format: str
    decimal: str
    thousands: str

    t1_delimiter: str
    t1_quote: str
    t1_escape: str
    t1_comment: str
    t1_header: bool
    t1_columns: Names
    t1_skip_rows: int
    t1_encoding: str
    t1_null: Names
    t1_type: Types
    t1_date_format: str
    t1_decimal: str
    t1_thousands: str

    t2_delimiter: str
    t2_quote: str
    t2_escape: str
    t2_comment: str
    t2_header: bool
    t2_columns: Names
    t2_skip_rows: int
    t2_encoding: str
    t2_null: Names
    t2_type: Types
    t2_date_format: str
    t2_decimal: str
    t2_thousands: str


class Keywords(ReadingKeywords, total=False):
    """The options that every function takes. `help(joincount)` says what each one means.

    Use it to annotate options that several calls share:

        options: joincount.Keywords = {"threads": 4, "t1_delimiter": ";"}
        joincount.count("orders.csv", "clicks.csv", **options)
    """

    keep: Names | None
    output: str | os.PathLike[str] | None
    overwrite: bool
    engine: object
    address: str | None
    strategy: str | None
    hot_key_rows: int | None
    threads: int | None
    memory_limit: str | int | None
    scratch: str | os.PathLike[str] | None
    timeout: float | None
    stats: bool
    config: str | os.PathLike[str] | None


class AnyKeywords(Keywords, total=False):
    """For `explain` and `submit`, which also take the arguments of `aggregate` and `rolling` by keyword."""

    select: Expressions | None
    per: Literal["key", "row"] | None
    by: Expressions | None
    time: Expression | None
    windows: Windows | None
    closed: Closed | None
