"""One side of a comparison: a constant, or a column with an optional offset."""

import re
from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

from joincount.query.condition import Constant, HasColumn, Operand
from joincount.query.intervals import IntervalError, read_interval
from joincount.query.syntax import Node, RefusalError
from joincount_udfs.model.datatypes import TABLES, Offset, fold

_NUMBER = r"[+-]?(?:\d{1,200}\.?\d{0,200}|\.\d{1,200})"


class Scope(NamedTuple):
    """What the names of columns refer to."""

    has_column: HasColumn
    aliases: tuple[str, ...] = TABLES  # of the two tables, folded
    default_table: int | None = None  # that of a name without a table; if None, whichever has the column
    shared: tuple[str, ...] = ()  # the columns of a USING, which are the first table's

    def column(self, node: exp.Column) -> Operand:
        first, second = self.aliases
        name, alias = fold(node.name), fold(node.table)
        problem = f"is not a column of {first} or {second}"
        hint = f"write {first}.name or {second}.name, and put text in 'single quotes'"
        if node.db or node.is_star or (alias and alias not in self.aliases):
            raise RefusalError(node, f"{problem}; {hint}")
        if alias:
            return Operand(self.aliases.index(alias), name)
        if self.default_table is not None or name in self.shared:
            return Operand(self.default_table or 0, name)
        owners = [table for table in (0, 1) if self.has_column(table, name)]
        if len(owners) == 2:
            raise RefusalError(
                node, f"{problem} alone: both have it, so write {first}.{node.sql()} or {second}.{node.sql()}"
            )
        if not owners:
            raise RefusalError(node, f"{problem}; {hint}")
        return Operand(owners[0], name)


def read_operand(node: Node, scope: Scope) -> Operand | Constant:
    node = node.unnest()
    if isinstance(node, exp.Column):
        return scope.column(node)
    if isinstance(node, exp.Add | exp.Sub):
        column, amount = node.left.unnest(), node.right
        if isinstance(node, exp.Add) and not isinstance(column, exp.Column):
            column, amount = amount.unnest(), column
        offset = _offset(amount, -1 if isinstance(node, exp.Sub) else 1)
        operand = read_operand(column, scope) if offset and isinstance(column, exp.Column) else None
        if isinstance(operand, Operand):
            return operand._replace(offset=offset)
    elif constant := _constant(node):
        return constant
    raise RefusalError(node, "is not a constant, a column, or a column plus or minus one constant")


def _signed(node: Node) -> tuple[Node, int]:
    node, sign = node.unnest(), 1
    while isinstance(node, exp.Neg):
        node, sign = node.this.unnest(), -sign
    return node, sign


def _constant(node: Node) -> Constant | None:
    node, sign = _signed(node)
    if isinstance(node, exp.Literal) and not node.is_string:
        number = re.fullmatch(rf"{_NUMBER}([eE][+-]?\d{{1,3}})?", node.name)
        text = f"-{node.name}" if sign < 0 else node.name
        return Constant("double" if number[1] else "decimal", text) if number else None
    if sign < 0:
        return None
    if isinstance(node, exp.Literal):
        return Constant("text", node.name)
    if isinstance(node, exp.Boolean):
        return Constant("boolean", str(node.this))
    if not (isinstance(node, exp.Cast) and node.this.is_string):
        return None
    if node.to.is_type("uuid"):
        return Constant("uuid", node.this.name)
    if node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return Constant("date" if node.to.is_type("date") else "timestamp", node.this.name)
    return None


def _offset(node: Node, sign: int) -> Offset | None:
    node, own_sign = _signed(node)
    sign *= own_sign
    if not isinstance(node, exp.Interval):
        number = _constant(node)
        if not number or number.form not in ("decimal", "double"):
            return None
        amount = Decimal(number.text).copy_negate() if sign < 0 else Decimal(number.text)
        return Offset(format(amount, "f"), double=number.form == "double")
    try:
        return read_interval(node.this.name, sign)
    except IntervalError as error:
        raise RefusalError(node, str(error)) from None
