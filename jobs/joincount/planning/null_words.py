"""NA in a CSV text column may be a missing value, or Namibia. Where that matters, the user has to say."""

from collections.abc import Iterable, Mapping
from operator import eq, ge, gt, le, lt, ne

from joincount.query.condition import ColumnId
from joincount.query.query import Query
from joincount_udfs.model.datatypes import Family, Reading
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import Per
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import spellings

_TESTS = {"=": eq, "<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


def doubtful_words(census: Census, reading: Reading) -> tuple[str, ...]:
    if reading.family != Family.TEXT or reading.declared:
        return ()
    return tuple(spellings.details(census, spellings.NULL_WORD))


def refuse_doubtful_words(query: Query, words: Mapping[ColumnId, tuple[str, ...]]) -> None:
    condition = query.compared

    def refuse(column: ColumnId, found: Iterable[str], reason: str) -> None:
        if found := list(found):
            raise InputError(refusal(column, found, reason))

    for left, _, right in condition.equalities:
        shared = [word for word in words[left.id] if word in words[right.id]]
        refuse(left.id, shared, f"{right.id.label} has it too")
        if query.per == Per.KEY:
            refuse(left.id, words[left.id], "as text it would be a key of the answer")
    for operand in condition.range_operands:
        refuse(operand.id, words[operand.id], "as text it would take part in the range")
    for operand, operator, constant in condition.restrictions:
        passing = [word for word in words[operand.id] if _TESTS[operator](word, constant.text.strip())]
        refuse(operand.id, passing, "as text it would pass the filter")
    for operand in query.arguments:
        refuse(operand.id, words[operand.id], "as text it would count in a measure")
    for operand in query.by:
        refuse(operand.id, words[operand.id], "as text it would be a group apart from the missing values")


def refusal(column: ColumnId, words: Iterable[str], reason: str) -> str:
    listed = " or ".join(map(quoted, words))
    nulls = " ".join(f"--null {quoted(word) if '#' in word else word}" for word in words)
    return (
        f"{column.label} has {listed}, which may be a missing value or text, and {reason}; "
        f"{nulls} reads it as missing, and --type {quoted(column.name + '=text')} as text"
    )
