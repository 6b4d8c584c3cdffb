"""What a query does with each stored column, in an expression or not. That guides how CSV is read."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from joincount.query.condition import ColumnId, Constant, Operand, Restriction, Value
from joincount.query.formulas import COMPARISONS, Formula
from joincount.query.query import Query

_GIVING_TEXT = ("lower", "upper", "trim", "ltrim", "rtrim", "concat", "substring")
_TAKING_TEXT = (*_GIVING_TEXT, "length", "like")
_TAKING_ANYTHING = ("is null", "cast", "if")


class Meeting(NamedTuple):
    """Stored columns that have to agree on a type."""

    operands: list[Operand]
    is_equality: bool  # their order does not matter here

    @property
    def columns(self) -> list[ColumnId]:
        return [operand.id for operand in self.operands]


class Uses:
    def __init__(self, query: Query) -> None:
        self.meetings: list[Meeting] = []
        self.restrictions: list[Restriction] = []
        self.ordered: set[ColumnId] = set()  # their order or size matters, and not only their equality
        self.as_text: set[ColumnId] = set()  # a function of text takes them, or gives what they meet
        self.in_formulas: set[ColumnId] = set()
        self._origins: dict[ColumnId, list[Operand]] = {}
        self._texts: set[ColumnId] = set()  # computed columns that are sure to be text
        for column, formula in query.formulas.needed_by(query.operands).items():
            self._note_formula(column, formula)
        for comparison in (*query.condition.equated, *query.ranged):
            self._note_meeting(comparison.operands, comparison.operator)
        for restriction in query.restrictions:
            self._note_restriction(restriction)
        self.ordered |= self.under(query.quantities)
        self.sorted = self.under({operand.id for operand in query.sorted_by.values()})  # by ORDER BY

    def origins(self, value: Value) -> list[Operand]:
        """The stored columns whose values it may pass on unchanged, as COALESCE does."""
        if isinstance(value, Constant):
            return []
        return self._origins.get(value.id, []) if value.id.is_computed else [value]

    def under(self, columns: set[ColumnId]) -> set[ColumnId]:
        return {origin.id for column in columns for origin in self.origins(Operand(*column))}

    def _note_formula(self, column: ColumnId, formula: Formula) -> None:
        function, operands = formula.function, formula.operands
        self.in_formulas |= {operand.id for operand in operands if not operand.id.is_computed}
        taken = self.under({operand.id for operand in operands})
        is_text_cast = formula.is_call("cast", "string")
        if function in _GIVING_TEXT or is_text_cast:
            self._texts.add(column)
        if function == "if":
            self._note_branches(column, formula.arguments[1:])
        elif formula.restriction:
            self._note_restriction(formula.restriction)
        elif function in (*COMPARISONS, "+", "-", "elapsed"):
            self._note_meeting(operands, function)
        elif function == "substring":
            self.as_text |= {origin.id for origin in self.origins(formula.arguments[0])}
        elif function in _TAKING_TEXT or is_text_cast:
            self.as_text |= taken
        elif function not in _TAKING_ANYTHING:
            self.ordered |= taken

    def _note_branches(self, column: ColumnId, branches: tuple[Value, ...]) -> None:
        operands = [branch for branch in branches if isinstance(branch, Operand)]
        self._origins[column] = list(
            dict.fromkeys(one for branch in operands for one in self.origins(branch))
        )
        self._note_meeting(operands, "=")
        if any(operand.id in self._texts for operand in operands):
            self._texts.add(column)
        for constant in branches:
            if isinstance(constant, Constant) and constant.form != "null":
                self._note_restriction(Restriction(Operand(*column), "=", (constant,)))
                if constant.form == "text" and not re.search(r"(?i)\d|true|false|infinity", constant.text):
                    self.as_text |= self.under({column})  # as in coalesce(zip, '')

    def _note_meeting(self, operands: list[Operand], operator: str) -> None:
        is_ordered = operator not in ("=", "<>", "<=>") or any(operand.offset for operand in operands)
        meeting = Meeting(
            [origin for operand in operands for origin in self.origins(operand)], not is_ordered
        )
        if meeting.operands:
            self.meetings.append(meeting)
        if is_ordered:
            self.ordered.update(meeting.columns)
        elif any(operand.id in self._texts for operand in operands):
            self.as_text.update(meeting.columns)

    def _note_restriction(self, restriction: Restriction) -> None:
        for origin in self.origins(restriction.operand):
            self.restrictions.append(restriction._replace(operand=origin))
            if restriction.operand.offset or restriction.operator not in ("=", "<>", "in"):
                self.ordered.add(origin.id)


def connected(sets: Iterable[set[ColumnId]]) -> list[set[ColumnId]]:
    """Those that share a column are merged."""
    groups: list[set[ColumnId]] = []
    for columns in sets:
        touched = [group for group in groups if group & columns]
        groups = [group for group in groups if group not in touched]
        groups.append(columns.union(*touched))
    return groups
