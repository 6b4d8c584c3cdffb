"""Ranges as the windows take them: one operand of each table, with its open end if it has one."""

import re
from collections.abc import Sequence
from itertools import permutations

from joincount.planning.binding import Binder
from joincount.planning.solving import Mover
from joincount.query.algebra import Algebra
from joincount.query.condition import ColumnId, Comparison, Condition, Constant, Operand
from joincount.query.differences import difference_of
from joincount.query.query import Query
from joincount_udfs.model.datatypes import End
from joincount_udfs.model.plan import T1

_YEARS_OF_NANOSECONDS = range(1677, 2263)


def with_plain_ranges(query: Query, binder: Binder) -> Query:
    condition, mover = query.condition, Mover(binder)
    outside = [difference_of(one, query.formulas) for one in condition.excluded]
    condition = condition._replace(
        range=mover.moved(condition.range),
        excluded=mover.moved(condition.excluded),
        filled=(*condition.filled, *(leaf for one in outside if one for leaf in one.leaves)),
    )
    condition = _with_far_dates_as_ends(condition, binder)
    filled = {*condition.required, *query.said_to_be_filled}

    def with_ends(comparisons: Sequence[Comparison]) -> tuple[Comparison, ...]:
        return tuple(_with_ends(comparison, filled) for comparison in comparisons)

    aggregates = tuple(one._replace(range=with_ends(mover.moved(one.range))) for one in query.aggregates)
    return query._replace(
        condition=condition._replace(range=with_ends(condition.range)), aggregates=aggregates
    )


def _with_ends(comparison: Comparison, filled: set[ColumnId]) -> Comparison:
    if not comparison.unless:
        return comparison
    open_when = {test.table: test.column for test in comparison.unless}

    def ended(operand: Operand) -> Operand:
        if operand.table not in open_when and operand.id in filled:
            return operand
        return operand._replace(end=End(_is_upper(operand, comparison), open_when.get(operand.table)))

    return comparison._replace(left=ended(comparison.left), right=ended(comparison.right))


def _is_upper(operand: Operand, comparison: Comparison) -> bool:
    return (comparison.operator[0] == ">") == (operand.table == T1)


def _with_far_dates_as_ends(condition: Condition, binder: Binder) -> Condition:
    """Nanoseconds end in 2262, so beside them `coalesce(closed, '9999-12-31')` is exactly an open end."""

    def is_in_nanoseconds(operand: Operand) -> bool:
        return not operand.offset and str(binder.type_of(operand)).startswith("timestamp[ns")

    comparisons, filled = [], list(condition.filled)
    for comparison in condition.range:
        for side, other in permutations(comparison.operands):
            choice = binder.formulas.of(side)
            if not choice or choice.function != "if" or comparison.unless or comparison.operator == "<>":
                continue
            test, default, column = choice.arguments
            year = re.match(r"\d{4}(?=-)", default.text) if isinstance(default, Constant) else None
            if not (
                year and isinstance(column, Operand) and test == Algebra(binder.formulas).is_null(column)
            ):
                continue
            is_beyond = (
                int(year[0]) >= _YEARS_OF_NANOSECONDS.stop
                if _is_upper(side, comparison)
                else int(year[0]) < _YEARS_OF_NANOSECONDS.start
            )
            if is_beyond and is_in_nanoseconds(column) and is_in_nanoseconds(other):
                binder.type_of(side)  # which refuses a constant that is no date
                left, right = (column, other) if side.table == T1 else (other, column)
                comparison = Comparison(left, comparison.operator, right, (binder.formulas.add("or", test),))
                filled.append(other)
        comparisons.append(comparison)
    return condition._replace(range=tuple(comparisons), filled=tuple(filled))
