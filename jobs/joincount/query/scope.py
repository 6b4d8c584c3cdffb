"""What the names of columns refer to."""

from typing import NamedTuple

from sqlglot import exp

from joincount.query.condition import HasColumn, Operand
from joincount.query.formulas import Formulas
from joincount.query.syntax import RefusalError
from joincount_udfs.model.datatypes import TABLES, caseless


class Scope(NamedTuple):
    has_column: HasColumn
    formulas: Formulas
    aliases: tuple[str, ...] = TABLES  # of the two tables, folded
    default_table: int | None = None  # that of a name without a table; if None, whichever has the column
    shared: tuple[str, ...] = ()  # the columns of a USING, which are the first table's
    may_swap: bool = False  # whether the query could be answered with the tables in the other order

    def column(self, node: exp.Column) -> Operand:
        """A name with dots is a struct's field, or has the alias that a DataFrame was given."""
        first, second = self.aliases
        parts, tables = [caseless(part.name) for part in node.parts], [0, 1]
        if len(parts) > 1 and parts[0] in self.aliases:
            tables = [self.aliases.index(parts.pop(0))]
        elif len(parts) == 1 and (self.default_table is not None or parts[0] in self.shared):
            tables = [self.default_table or 0]
        name = ".".join(parts)
        if len(tables) > 1 or len(parts) > 1:
            tables = [table for table in tables if self.has_column(table, name)]
        if self.default_table in tables:
            tables = [self.default_table]
        problem = f"is not a column of {first} or {second}"
        if len(tables) == 2:
            raise RefusalError(
                node, f"{problem} alone: both have it, so write {first}.{node.sql()} or {second}.{node.sql()}"
            )
        if node.is_star or not tables:
            hint = f"write {first}.name or {second}.name, and put text in 'single quotes'"
            raise RefusalError(node, f"{problem}; {hint}")
        return Operand(tables[0], name)
