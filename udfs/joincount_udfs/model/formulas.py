"""An expression on one table, as the steps that compute its columns one after another."""

from typing import NamedTuple, TypeAlias

import pyarrow as pa

from joincount_udfs.model.datatypes import Filter, Offset, Semantics, Term


class Threshold(NamedTuple):
    """A test of a floating-point value y, such as `(y - x) / k <= c`, that holds on one side of a bound."""

    operations: tuple[str, ...]  # applied to y in turn, each with an argument; the last argument is c
    are_single: tuple[bool, ...]  # whether each is rounded to a float
    operator: str
    is_mirrored: bool = False  # the result is negated first, as for the lower end of `abs(...) <= c`


# What a function needs besides its arguments: a unit, a type or a pattern; an interval; or how to compare.
Detail: TypeAlias = str | Offset | Threshold | Filter | tuple[Term, Term] | None


class Step(NamedTuple):
    name: str  # of the column that it makes
    function: str  # a key of encode.expressions.functions.FUNCTIONS
    arguments: tuple["str | pa.Table", ...]  # the name of a column, or a constant as a table of one cell
    result: pa.Schema  # of one field
    label: str  # for messages
    detail: Detail = None
    semantics: Semantics = Semantics()
    is_try: bool = False  # a row for which it fails is null, and no error
