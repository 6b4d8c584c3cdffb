"""What the names of columns refer to."""

from typing import NamedTuple

from sqlglot import exp

from joincount.query.condition import HasColumn, Operand
from joincount.query.formulas import Formulas
from joincount.query.syntax import RefusalError
from joincount_udfs.model.datatypes import TABLES, fold


class Scope(NamedTuple):
    has_column: HasColumn
    formulas: Formulas
    aliases: tuple[str, ...] = TABLES  # of the two tables, folded
    default_table: int | None = None  # that of a name without a table; if None, whichever has the column
    shared: tuple[str, ...] = ()  # the columns of a USING, which are the first table's
    may_swap: bool = False  # whether the query could be answered with the tables in the other order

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
