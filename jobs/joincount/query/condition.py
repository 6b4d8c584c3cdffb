"""A join condition, once it is known to be one that joincount can count."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from joincount_udfs.model.datatypes import TABLES, Offset

MIRRORED = {"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
HasColumn: TypeAlias = Callable[[int, str], bool]  # whether a table has a column of this folded name


class ColumnId(NamedTuple):
    table: int
    name: str  # folded

    @property
    def label(self) -> str:
        return f"{TABLES[self.table]}.{self.name}"


class Operand(NamedTuple):
    table: int
    column: str  # folded
    offset: Offset | None = None

    @property
    def id(self) -> ColumnId:
        return ColumnId(self.table, self.column)


class Constant(NamedTuple):
    form: str  # decimal, double, text, uuid, boolean, date or timestamp
    text: str


class Comparison(NamedTuple):
    """t1's operand is on the left."""

    left: Operand
    operator: str
    right: Operand


class Restriction(NamedTuple):
    operand: Operand
    operator: str
    constant: Constant


class Condition(NamedTuple):
    text: str
    equalities: tuple[Comparison, ...]
    range: tuple[Comparison, ...]  # none, one, or a lower and an upper bound
    restrictions: tuple[Restriction, ...] = ()

    @property
    def range_operands(self) -> list[Operand]:
        return [operand for left, _, right in self.range for operand in (left, right)]

    @property
    def ordered_columns(self) -> set[ColumnId]:
        """Those whose order matters, and not only their equality."""
        operands = [operand for operand, operator, _ in self.restrictions if operator not in ("=", "<>")]
        for left, operator, right in self.range:
            if operator != "<>":
                operands += [left, right]
        return {operand.id for operand in operands}

    @property
    def groups(self) -> list[list[Operand]]:
        """The operands that get one type together: each equality's, the range's, each restriction's."""
        groups = [[left, right] for left, _, right in self.equalities]
        if self.range:
            groups.append(self.range_operands)
        return groups + [[restriction.operand] for restriction in self.restrictions]

    def columns(self, table: int) -> list[str]:
        return list(dict.fromkeys(op.column for group in self.groups for op in group if op.table == table))


DEFAULT = Condition(
    "t1.a = t2.a and t1.b > t2.b",
    (Comparison(Operand(0, "a"), "=", Operand(1, "a")),),
    (Comparison(Operand(0, "b"), ">", Operand(1, "b")),),
)


def parse_condition(sql: str | None, has_column: HasColumn) -> Condition:
    if sql is None or sql == DEFAULT.text:
        return DEFAULT
    from joincount.query.parser import parse  # sqlglot takes longer to import than a small count

    return parse(sql, has_column)
