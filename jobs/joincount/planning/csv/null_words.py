"""NA in a CSV text column may be a missing value, or Namibia. Where that matters, the user has to say."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import eq, ge, gt, le, lt, ne

from joincount.planning.uses import Uses
from joincount.query.condition import NULL_SAFE, ColumnId, Restriction
from joincount.query.query import Query
from joincount_udfs.model.datatypes import Family, Reading
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.spelling import spellings

_TESTS = {"=": eq, "in": eq, "<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


def doubtful_words(census: Census, reading: Reading) -> tuple[str, ...]:
    if reading.family != Family.TEXT or reading.declared:
        return ()
    return tuple(spellings.details(census, spellings.NULL_WORD))


def refuse_doubtful_words(query: Query, uses: Uses, words: Mapping[ColumnId, tuple[str, ...]]) -> None:
    def refuse(column: ColumnId, reason: str, matters: Callable[[str], bool] = bool) -> None:
        if found := list(filter(matters, words.get(column, ()))):
            raise InputError(refusal(column, found, reason))

    for equality in query.condition.equated:
        left, right = equality.left.id, equality.right.id
        refuse(left, f"{right.label} has it too", words.get(right, ()).__contains__)
        if equality.left in query.shown_keys:
            refuse(left, "as text it would be a key of the answer")
        if (
            equality.operator == NULL_SAFE
            or equality == query.condition.unequal
            or right.is_computed
            or left.is_computed
        ):
            for column in (left, right):
                refuse(column, "as text it would be compared like any other")
    for operand in (operand for comparison in query.ranged for operand in comparison.operands):
        refuse(operand.id, "as text it would take part in the range")
    for restriction in query.restrictions:
        refuse(restriction.operand.id, "as text it would pass the filter", partial(_passes, restriction))
    for operand in query.arguments:
        refuse(operand.id, "as text it would count in a measure")
    for operand in query.by:
        refuse(operand.id, "as text it would be a group apart from the missing values")
    for column in sorted(uses.in_formulas):
        refuse(column, "an expression would tell the two apart")


def _passes(restriction: Restriction, word: str) -> bool:
    return any(
        _TESTS[restriction.operator](word, constant.text.strip()) for constant in restriction.constants
    )


def refusal(column: ColumnId, words: Iterable[str], reason: str) -> str:
    listed = " or ".join(map(quoted, words))
    nulls = " ".join(f"--null {shlex.quote(word)}" for word in words)
    return (
        f"{column.label} has {listed}, which may be a missing value or text, and {reason}; "
        f"{nulls} reads it as missing, and --type {quoted(column.name + '=text')} as text"
    )
