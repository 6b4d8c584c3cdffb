"""The expressions of a query. Each function that is applied makes a computed column, with a name of its own.

So an expression is an Operand like any stored column, and one that is written twice is computed once.
"""

from collections.abc import Iterable
from typing import NamedTuple

from joincount.query.condition import (
    BOTH,
    FALSE,
    MIRRORED,
    NEITHER,
    NULL,
    NULL_SAFE,
    TRUE,
    ColumnId,
    Constant,
    Operand,
    Restriction,
    Value,
)
from joincount_udfs.model.datatypes import TABLES, Offset, caseless
from joincount_udfs.model.formulas import Threshold
from joincount_udfs.model.plan import T2

COMPARISONS = (*MIRRORED, "in")
_INFIX = (*MIRRORED, NULL_SAFE, "+", "-", "*", "/", "div", "%", "and", "or")
_LONGEST_NAME = 120


class Formula(NamedTuple):
    function: str  # a key of joincount_udfs.encode.expressions.functions.FUNCTIONS
    arguments: tuple[Value, ...]  # only those of a comparison have offsets
    detail: str | Offset | Threshold | None = None
    is_try: bool = False

    @property
    def operands(self) -> list[Operand]:
        return [argument for argument in self.arguments if isinstance(argument, Operand)]

    def is_call(self, function: str, detail: str) -> bool:
        return self.function == function and self.detail == detail

    @property
    def restriction(self) -> Restriction | None:
        """If it compares something with constants."""
        first, *others = self.arguments
        constants = tuple(other for other in others if isinstance(other, Constant))
        if self.function in COMPARISONS and isinstance(first, Operand) and constants:
            return Restriction(first, self.function, constants)
        return None


class Formulas:
    def __init__(self) -> None:
        self._by_column: dict[ColumnId, Formula] = {}  # each after those that it needs
        self._names: dict[Formula, str] = {}
        self._folded_names: set[str] = set()

    def add(
        self,
        function: str,
        *arguments: Value,
        detail: str | Offset | Threshold | None = None,
        is_try: bool = False,
        text: str | None = None,
    ) -> Operand:
        """`text` is how the column is named, if not after the function."""
        formula = Formula(function, arguments, detail, is_try)
        tables = {operand.table for operand in formula.operands} - {NEITHER}
        table = BOTH if len(tables) > 1 else next(iter(tables), NEITHER)
        # The same expression has one name on either table, so that a self join computes it once.
        shape = (
            formula if table == BOTH else formula._replace(arguments=tuple(map(_without_table, arguments)))
        )
        if shape not in self._names:
            self._names[shape] = self._free_name(text or self._spelled(formula, is_mixed=table == BOTH))
        self._by_column.setdefault(ColumnId(table, self._names[shape]), formula)
        return Operand(table, self._names[shape])

    def on_table(self, constant: Operand, table: int) -> Operand:
        """An expression of constants, as a column of a table."""
        self._by_column.setdefault(ColumnId(table, constant.column), self._by_column[constant.id])
        return constant._replace(table=table)

    def replace_arguments(self, column: ColumnId, arguments: tuple[Value, ...]) -> None:
        """With others that have the same values."""
        self._by_column[column] = self._by_column[column]._replace(arguments=arguments)

    def of(self, value: Value) -> Formula | None:
        """None for a constant, a stored column, or anything with an offset."""
        return self._by_column.get(value.id) if isinstance(value, Operand) and not value.offset else None

    def cast_to_date(self, operand: Operand) -> Operand | None:
        """What it casts, if it is such a cast. That changes nothing if it casts a date."""
        cast = self.of(operand)
        return cast.operands[0] if cast and cast.is_call("cast", "date") and cast.operands else None

    def needed_by(self, operands: Iterable[Operand]) -> dict[ColumnId, Formula]:
        """In an order in which they can be computed."""
        wanted = {operand.id for operand in operands}
        for column, formula in reversed(self._by_column.items()):
            if column in wanted:
                wanted.update(operand.id for operand in formula.operands)
        return {column: formula for column, formula in self._by_column.items() if column in wanted}

    def stored_under(self, operands: Iterable[Operand]) -> list[ColumnId]:
        operands = list(operands)
        operands += [operand for formula in self.needed_by(operands).values() for operand in formula.operands]
        return list(dict.fromkeys(operand.id for operand in operands if not operand.id.is_computed))

    def without_t2(self, value: Value) -> Constant | None:
        """What it is beside a row of t1 that a left join found no match for; None if that depends."""
        if isinstance(value, Constant):
            return value
        known: dict[ColumnId, Constant | None] = {}

        def value_of(argument: Value) -> Constant | None:
            if isinstance(argument, Constant):
                return argument
            found = known.get(argument.id, NULL if argument.table == T2 else None)
            return None if argument.offset and found != NULL else found

        for column, formula in self.needed_by([value]).items():
            known[column] = _folded(formula.function, list(map(value_of, formula.arguments)))
        return value_of(value)

    def _free_name(self, text: str) -> str:
        text = text.strip() if len(text) <= _LONGEST_NAME else text.strip()[:_LONGEST_NAME] + "..."
        name = text if caseless(text) not in self._folded_names else f"{text} ({len(self._names)})"
        self._folded_names.add(caseless(name))
        return f" {name}"

    def _spelled(self, formula: Formula, is_mixed: bool) -> str:
        function, parts = formula.function, []
        for argument in formula.arguments:
            inner = self.of(argument)
            text = spelled(argument, is_mixed)
            parts.append(f"({text})" if function in _INFIX and inner and inner.function in _INFIX else text)
        if function in _INFIX:
            return f" {function} ".join(parts)
        return (
            f"{function}({', '.join(parts + ([formula.detail] if isinstance(formula.detail, str) else []))})"
        )


def spelled(value: Value, with_table: bool = False) -> str:
    if isinstance(value, Operand):
        is_plain = with_table and not value.id.is_computed
        text = f"{TABLES[value.table]}.{value.column}" if is_plain else value.column.strip()
        return f"{text} + {value.offset.amount}".replace("+ -", "- ") if value.offset else text
    if value.form in ("decimal", "double", "boolean", "null"):
        return value.text
    return f"'{value.text}'" if value.form == "text" else f"{value.form} '{value.text}'"


def _without_table(value: Value) -> Value:
    return value._replace(table=NEITHER) if isinstance(value, Operand) else value


def _folded(function: str, arguments: list[Constant | None]) -> Constant | None:
    first = arguments[0]
    if function in ("and", "or"):
        deciding = FALSE if function == "and" else TRUE
        if deciding in arguments:
            return deciding
        return None if None in arguments else NULL if NULL in arguments else first
    if function == "is null":
        return first and (TRUE if first == NULL else FALSE)
    if function == "if":
        return first and arguments[1 if first == TRUE else 2]
    if function == "not" and first in (TRUE, FALSE):
        return TRUE if first == FALSE else FALSE
    if function == "value":
        return first
    return NULL if NULL in arguments and function != NULL_SAFE else None
